//! Tells a core of each caller before its first request, and again when it changes.

use std::collections::HashMap;
use std::sync::Arc;

use mcp_bridge_common::rights::{CallerUpdate, Rights};
use tokio::sync::watch;

use crate::access::Callers;
use crate::wasm::machine::{Channel, Chunk, Event};

pub(crate) struct Briefing {
    callers: Arc<Callers>,
    changed: watch::Receiver<()>,
    /// Once the core has asked.
    channel: Option<Channel>,
    told: HashMap<u64, Option<Arc<Rights>>, foldhash::fast::RandomState>,
}

impl Briefing {
    pub(super) fn new(callers: Arc<Callers>) -> Self {
        Self { changed: callers.changed.subscribe(), callers, channel: None, told: HashMap::default() }
    }

    /// With none for a new instance, which has not asked yet.
    pub(super) fn set_channel(&mut self, channel: Option<Channel>) {
        self.channel = channel;
        self.told.clear();
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.channel.is_some()
    }

    /// Returns when the next call of `news` may have some.
    pub(super) async fn changed(&mut self) {
        _ = self.changed.changed().await;
        self.changed.mark_changed();
    }

    pub(super) fn introduce(&mut self, id: u64) -> Option<Event> {
        let channel = self.channel.filter(|_| !self.told.contains_key(&id))?;
        let rights = self.callers.get(id)?.rights.clone();
        let bytes = line(id, Some(&rights));
        self.told.insert(id, rights);
        Some(Event::Data(Chunk { channel, bytes }))
    }

    pub(super) fn news(&mut self) -> Option<Event> {
        let channel = self.channel.filter(|_| self.changed.has_changed().unwrap_or_default())?;
        self.changed.mark_unchanged();
        let mut bytes = Vec::new();
        self.told.retain(|id, told| {
            let rights = self.callers.get(*id).map(|caller| caller.rights.clone());
            if rights.as_ref() != Some(told) {
                bytes.extend(line(*id, rights.as_ref()));
            }
            rights.map(|rights| *told = rights).is_some()
        });
        (!bytes.is_empty()).then_some(Event::Data(Chunk { channel, bytes }))
    }
}

/// Of a caller that has gone, or that has these rights if there are roles.
fn line(caller: u64, known: Option<&Option<Arc<Rights>>>) -> Vec<u8> {
    let update = CallerUpdate { caller, rights: known.map(|rights| rights.as_deref().cloned().unwrap_or_default()) };
    format!("{}\n", serde_json::json!(update)).into()
}
