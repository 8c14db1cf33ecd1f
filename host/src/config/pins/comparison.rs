//! Compares a server's lists with its pins. The file is read only when it has changed, and written once for each list.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use tracing::{info, warn};

use super::file::{self, Pin, PinFile};
use crate::config::source::{FileVersion, Source};

/// Names and definitions.
pub(crate) type ToolPage = Vec<(String, String)>;

pub(crate) struct Comparison {
    path: PathBuf,
    server: String,
    /// The file's, as of `version`, with `unsaved` applied.
    tools: BTreeMap<String, Pin>,
    version: FileVersion,
    unsaved: Vec<ToolPage>,
    pub(super) withheld: BTreeSet<String>,
    is_first_list: bool,
}

#[derive(serde::Serialize)]
pub(crate) struct Change {
    tool: String,
    was: String,
    now: String,
    sha256: String,
}

fn digest(definition: &str) -> String {
    format!("{:x}", Sha256::digest(definition))
}

impl Comparison {
    /// Creates the file if need be, so that one that cannot be kept stops the start.
    pub(super) fn new(path: &Path, server: &str) -> Result<Self> {
        let (tools, version, unsaved, withheld) = Default::default();
        let mut this =
            Self { path: path.into(), server: server.into(), tools, version, unsaved, withheld, is_first_list: true };
        file::open_lock(path)?;
        match PinFile::read_if_there(path)? {
            Some(_) => this.refresh()?,
            None => this.write()?,
        }
        this.is_first_list = this.tools.is_empty();
        Ok(this)
    }

    pub(crate) fn compare(&mut self, page: ToolPage, is_last: bool) -> Result<()> {
        self.refresh()?;
        for (name, _) in page.iter().filter(|(name, _)| !self.is_first_list && !self.tools.contains_key(name)) {
            info!("the tool {name:.200} is new, and has been pinned");
        }
        let has_changed = apply(&mut self.tools, &page);
        for (name, _) in &page {
            if self.tools[name].changed.is_none() {
                self.withheld.remove(name);
                continue;
            }
            self.withheld.insert(name.clone());
            let file = self.path.display();
            warn!("the tool {name:.200} has changed, and is withheld; see `mcp-bridge-host pins {file}`");
        }
        self.unsaved.extend(has_changed.then_some(page));
        self.is_first_list &= !is_last || self.tools.is_empty();
        if is_last { self.save() } else { Ok(()) }
    }

    pub(super) fn changes(&self) -> Vec<Change> {
        let change = |(tool, pin): (&String, &Pin)| {
            let now = pin.changed.clone()?;
            Some(Change { tool: tool.clone(), was: pin.accepted.clone(), sha256: digest(&now), now })
        };
        self.tools.iter().filter_map(change).collect()
    }

    /// Only the very definition that was shown, which has this hash.
    pub(crate) fn accept(&mut self, tool: &str, sha256: &str) -> Result<()> {
        PinFile::edit(&self.path, |pins| {
            let pin = pins
                .servers
                .get_mut(&self.server)
                .and_then(|tools| tools.get_mut(tool))
                .context("there is no such pin")?;
            pin.accepted = pin
                .changed
                .take_if(|now| digest(now) == sha256)
                .context("the tool has changed again; look at it once more")?;
            Ok(())
        })?;
        self.version = None;
        self.refresh()
    }

    pub(crate) fn save(&mut self) -> Result<()> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        self.write().inspect_err(|_| {
            // New tools that do not fit must not fail every later list. A change must not be forgotten.
            self.unsaved.iter_mut().for_each(|page| page.retain(|(name, _)| self.withheld.contains(name)));
            self.unsaved.retain(|page| !page.is_empty());
            self.version = None;
        })
    }

    fn write(&mut self) -> Result<()> {
        let tools = PinFile::edit(&self.path, |pins| {
            let tools = pins.servers.entry(self.server.clone()).or_default();
            self.unsaved.iter().for_each(|page| _ = apply(tools, page));
            Ok(tools.clone())
        })?;
        // Another copy may write before we could read the file's version.
        (self.unsaved, self.version) = (Vec::new(), None);
        self.adopt(tools);
        Ok(())
    }

    fn refresh(&mut self) -> Result<()> {
        let version = Source::trusted(&self.path).version();
        if version.is_none() || version != self.version {
            let mut pins = PinFile::read_if_there(&self.path)?.unwrap_or_else(PinFile::empty);
            let mut tools = pins.servers.remove(&self.server).unwrap_or_default();
            self.unsaved.iter().for_each(|page| _ = apply(&mut tools, page));
            self.version = version;
            self.adopt(tools);
        }
        Ok(())
    }

    fn adopt(&mut self, tools: BTreeMap<String, Pin>) {
        self.withheld = tools.iter().filter(|(_, pin)| pin.changed.is_some()).map(|(name, _)| name.clone()).collect();
        self.tools = tools;
    }
}

/// Returns whether anything has changed.
fn apply(tools: &mut BTreeMap<String, Pin>, page: &ToolPage) -> bool {
    let before = Vec::from_iter(page.iter().map(|(name, _)| tools.get(name).cloned()));
    // First, since a page may have one name twice.
    for (name, definition) in page {
        tools.entry(name.clone()).or_insert_with(|| Pin { accepted: definition.clone(), changed: None }).changed = None;
    }
    for (name, definition) in page {
        if let Some(pin) = tools.get_mut(name).filter(|pin| pin.accepted != *definition) {
            pin.changed = Some(definition.clone());
        }
    }
    page.iter().zip(before).any(|((name, _), before)| tools.get(name) != before.as_ref())
}
