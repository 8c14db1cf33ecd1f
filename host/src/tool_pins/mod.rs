//! The host's side of `--pin-tools`. The core says what a definition is, and withholds the tool;
//! docs/cores.md has the lines that it exchanges with us.

mod comparison;
mod file;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use comparison::{Comparison, Page};
use file::MAX_FILE;
pub(crate) use file::{Pin, Pins};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

use crate::channel::Output;
use crate::runtime::machine::{Event, FailureKind};

/// The pages of a list that its client does not finish are saved after this long.
const SAVE_AFTER: Duration = Duration::from_millis(500);

/// One server's part of a file.
pub(crate) struct ToolPins {
    comparison: Mutex<Comparison>,
    withheld: watch::Sender<BTreeSet<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Line {
    Last(Page),
    Earlier { part_of_list: Page },
}

impl ToolPins {
    pub(crate) fn new(path: &Path, server: Option<&str>) -> Result<Arc<Self>> {
        let comparison = Comparison::new(path, server.unwrap_or("default"))?;
        Ok(Arc::new(Self { withheld: watch::Sender::new(comparison.withheld.clone()), comparison: comparison.into() }))
    }

    pub(crate) async fn serve(self: Arc<Self>, mut lists: Output) {
        if let Err(error) = self.answer(&mut lists).await {
            lists.port().fail(FailureKind::Broken, format!("{error:#}"));
        }
    }

    async fn answer(self: &Arc<Self>, lists: &mut Output) -> Result<()> {
        let (port, mut news, mut unread) = (lists.port().clone(), self.withheld.subscribe(), Vec::new());
        let mut has_unsaved_pages = false;
        news.mark_changed();
        loop {
            let bytes = tokio::select! {
                biased;
                _ = news.changed() => {
                    let line = format!("{}\n", json!({ "withheld": *news.borrow_and_update() }));
                    port.pass(Event::Data, line.into()).await;
                    continue;
                }
                bytes = lists.next() => bytes,
                () = tokio::time::sleep(SAVE_AFTER), if has_unsaved_pages => {
                    has_unsaved_pages = false;
                    self.update(Comparison::save).await?;
                    continue;
                }
            };
            let Some(bytes) = bytes else { return self.update(Comparison::save).await };
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                unread.extend(piece);
                ensure!(unread.len() <= MAX_FILE, "a list of tools is larger than {MAX_FILE} bytes");
                if piece.ends_with(b"\n") {
                    let (page, is_last) = match serde_json::from_slice(&std::mem::take(&mut unread))? {
                        Line::Last(page) => (page, true),
                        Line::Earlier { part_of_list } => (part_of_list, false),
                    };
                    has_unsaved_pages = !is_last;
                    self.update(move |comparison| comparison.compare(page, is_last)).await?;
                    let line = format!("{}\n", json!({ "withheld": *news.borrow_and_update(), "isAnswer": true }));
                    port.pass(Event::Data, line.into()).await;
                }
            }
        }
    }

    /// Off the loop, since it may wait for the disk or for another process.
    async fn update(self: &Arc<Self>, work: impl FnOnce(&mut Comparison) -> Result<()> + Send + 'static) -> Result<()> {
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
