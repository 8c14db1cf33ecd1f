//! Compares a server's lists with its pins. The file is read only when it has changed, and written once for each list.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::file::{self, Pin, Pins};
use crate::files::{Source, Stamp};
use crate::log::log;

/// Names and definitions.
pub(super) type Page = Vec<(String, String)>;

pub(super) struct Comparison {
    path: PathBuf,
    server: String,
    /// The file's, as of `stamp`, with `unsaved` applied.
    tools: BTreeMap<String, Pin>,
    stamp: Stamp,
    unsaved: Vec<Page>,
    pub(super) withheld: BTreeSet<String>,
    is_first_list: bool,
}

impl Comparison {
    /// Creates the file if need be, so that one that cannot be kept stops the start.
    pub(super) fn new(path: &Path, server: &str) -> Result<Self> {
        let (tools, stamp, unsaved, withheld) = Default::default();
        let mut this =
            Self { path: path.into(), server: server.into(), tools, stamp, unsaved, withheld, is_first_list: true };
        file::open_lock(path)?;
        match Pins::read_if_there(path)? {
            Some(_) => this.refresh()?,
            None => this.write()?,
        }
        this.is_first_list = this.tools.is_empty();
        Ok(this)
    }

    pub(super) fn compare(&mut self, page: Page, is_last: bool) -> Result<()> {
        self.refresh()?;
        for (name, _) in page.iter().filter(|(name, _)| !self.is_first_list && !self.tools.contains_key(name)) {
            log!(Info, "the tool {name:.200} is new, and has been pinned");
        }
        let is_news = apply(&mut self.tools, &page);
        for (name, _) in &page {
            if self.tools[name].changed.is_none() {
                self.withheld.remove(name);
                continue;
            }
            self.withheld.insert(name.clone());
            let file = self.path.display();
            log!(Warn, "the tool {name:.200} has changed, and is withheld; see `mcp-bridge-host pins {file}`");
        }
        self.unsaved.extend(is_news.then_some(page));
        self.is_first_list &= !is_last || self.tools.is_empty();
        if is_last { self.save() } else { Ok(()) }
    }

    pub(super) fn save(&mut self) -> Result<()> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        self.write().inspect_err(|_| {
            // New tools that do not fit must not fail every later list. A change must not be forgotten.
            self.unsaved.iter_mut().for_each(|page| page.retain(|(name, _)| self.withheld.contains(name)));
            self.unsaved.retain(|page| !page.is_empty());
            self.stamp = None;
        })
    }

    fn write(&mut self) -> Result<()> {
        let tools = Pins::edit(&self.path, |pins| {
            let tools = pins.servers.entry(self.server.clone()).or_default();
            self.unsaved.iter().for_each(|page| _ = apply(tools, page));
            Ok(tools.clone())
        })?;
        // Another copy may write before we could take the stamp.
        (self.unsaved, self.stamp) = (Vec::new(), None);
        self.adopt(tools);
        Ok(())
    }

    fn refresh(&mut self) -> Result<()> {
        let stamp = Source::trusted(&self.path).stamp();
        if stamp.is_none() || stamp != self.stamp {
            let mut pins = Pins::read_if_there(&self.path)?.unwrap_or_else(Pins::empty);
            let mut tools = pins.servers.remove(&self.server).unwrap_or_default();
            self.unsaved.iter().for_each(|page| _ = apply(&mut tools, page));
            self.stamp = stamp;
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
fn apply(tools: &mut BTreeMap<String, Pin>, page: &Page) -> bool {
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
