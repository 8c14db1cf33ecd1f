//! What is known of one server: what it lists, its era, and its last words.

use std::collections::{HashSet, VecDeque};

use super::report::{List, News};
use crate::telemetry::redaction;

const MAX_NAMES: usize = 10_000;
const STDERR_LINES: usize = 20;

#[derive(Default)]
pub(crate) struct ServerFacts {
    /// Of every tool and prompt that it has ever listed.
    pub(crate) names: HashSet<String, foldhash::fast::RandomState>,
    /// Its last whole list, with the size of each definition.
    pub(crate) tools: Option<Vec<(String, u64)>>,
    earlier_pages: Vec<(String, u64)>,
    pub(crate) era: Option<String>,
    pub(crate) restarts: u64,
    pub(crate) stderr: VecDeque<String>,
}

impl ServerFacts {
    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub(super) fn take_page(&mut self, List { kind, items, has_more, .. }: List) {
        let room = MAX_NAMES.saturating_sub(self.names.len());
        let new =
            Vec::from_iter(items.iter().filter(|(name, _)| !self.has(name)).take(room).map(|(name, _)| name.clone()));
        self.names.extend(new);
        if kind == "tools" {
            // Two clients may be paging at once.
            let mut seen = HashSet::new();
            self.earlier_pages.extend(items);
            self.earlier_pages.retain(|(name, _)| seen.len() < MAX_NAMES && seen.insert(name.clone()));
            if !has_more {
                self.tools = Some(std::mem::take(&mut self.earlier_pages));
            }
        }
    }

    pub(super) fn take_news(&mut self, News { era, restarts, stderr }: News) {
        (self.era, self.restarts) = (era.or(self.era.take()), restarts.unwrap_or(self.restarts));
        self.stderr.extend(stderr.map(|line| format!("{:.1000}", redaction::redact(&line))));
        self.stderr.drain(..self.stderr.len().saturating_sub(STDERR_LINES));
    }
}
