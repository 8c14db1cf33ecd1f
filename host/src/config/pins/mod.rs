//! The stored definitions of tools, for `--pin-tools`.

mod comparison;
mod file;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
pub(crate) use comparison::{Change, Comparison, ToolPage};
pub(crate) use file::{MAX_FILE, Pin, PinFile};
use tokio::sync::watch;

/// One server's part of a file.
pub(crate) struct ToolPins {
    comparison: Mutex<Comparison>,
    withheld: watch::Sender<BTreeSet<String>>,
}

impl ToolPins {
    pub(crate) fn new(path: &Path, server: Option<&str>) -> Result<Arc<Self>> {
        let comparison = Comparison::new(path, server.unwrap_or("default"))?;
        Ok(Arc::new(Self { withheld: watch::Sender::new(comparison.withheld.clone()), comparison: comparison.into() }))
    }

    /// The names of the tools that have changed.
    pub(crate) fn withheld(&self) -> watch::Receiver<BTreeSet<String>> {
        self.withheld.subscribe()
    }

    /// It may wait for the disk.
    pub(crate) fn changes(&self) -> Vec<Change> {
        self.comparison.lock().unwrap_or_else(PoisonError::into_inner).changes()
    }

    /// Off the loop, since it may wait for the disk or for another process.
    pub(crate) async fn update(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Comparison) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let pins = self.clone();
        let run = move || {
            let mut comparison = pins.comparison.lock().unwrap_or_else(PoisonError::into_inner);
            let outcome = work(&mut comparison);
            if *pins.withheld.borrow() != comparison.withheld {
                pins.withheld.send_replace(comparison.withheld.clone());
            }
            outcome
        };
        tokio::task::spawn_blocking(run).await?
    }
}
