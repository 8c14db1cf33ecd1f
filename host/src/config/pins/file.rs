//! The file of `--pin-tools`: the first definition that was seen of each tool, and any that differs.
//!
//! Copies of the bridge share a file. It is replaced whole, so only a writer takes the lock.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::config::document;
use crate::config::source::Source;
use crate::os::private;

const FORMAT: &str = "mcp-bridge-tool-pins";
const VERSION: u32 = 1;
pub(crate) const MAX_FILE: usize = 32 << 20;

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct PinFile {
    format: String,
    version: u32,
    pub(crate) servers: BTreeMap<String, BTreeMap<String, Pin>>,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct Pin {
    pub(crate) accepted: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) changed: Option<String>,
}

impl PinFile {
    /// A damaged file is an error, since starting afresh would accept every change.
    pub(crate) fn edit<T>(path: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let _lock = private::lock_beside(path).with_context(|| cannot_keep(path))?;
        let before = Self::read_if_there(path)?;
        let mut pins = before.clone().unwrap_or_else(Self::empty);
        let outcome = change(&mut pins)?;
        if before.as_ref() != Some(&pins) {
            let text = serde_json::to_string_pretty(&pins)? + "\n";
            ensure!(text.len() <= MAX_FILE, "the pins would be larger than {MAX_FILE} bytes");
            private::replace_file(path, text.as_bytes()).with_context(|| cannot_keep(path))?;
        }
        Ok(outcome)
    }

    pub(super) fn empty() -> Self {
        Self { format: FORMAT.into(), version: VERSION, servers: BTreeMap::new() }
    }

    pub(super) fn read_if_there(path: &Path) -> Result<Option<Self>> {
        path.metadata().is_ok_and(|file| file.len() > 0).then(|| Self::read(path)).transpose()
    }

    fn read(path: &Path) -> Result<Self> {
        let text = document::read(&Source::trusted(path), &mut Vec::new(), |root, _| {
            root.expect_format(FORMAT, VERSION, "--pin-tools").map(|()| root.to_json())
        })?;
        serde_json::from_str(&text).with_context(|| format!("{} is damaged", path.display()))
    }
}

pub(super) fn open_lock(path: &Path) -> Result<File> {
    private::create_file(&path.with_added_extension("lock")).with_context(|| cannot_keep(path))
}

fn cannot_keep(path: &Path) -> String {
    format!("cannot keep the pins in {}", path.display())
}
