//! Where the members near the top of a document lie.
//!
//! An object may have millions of keys. So past the first few, keys are sorted into groups by their first byte and
//! length, and a group that grows large is no longer indexed. A look-up walks the text only for a key of such a group.

use std::ops::Range;

use super::Json;

/// Members are indexed to this depth: the envelope, and what `params` or `result` holds.
pub(super) const INDEXED_DEPTH: usize = 2;

const UNGROUPED: usize = 64;
const GROUP_SIZE: u8 = 4;
const LENGTHS: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) depth: usize,
    /// With its quotes.
    pub(super) key: Range<usize>,
    pub(super) value: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Index {
    pub(super) members: Vec<Member>,
    /// How many keys of each group have been seen, once there are many.
    counts: Option<Box<[u8; 128 * LENGTHS]>>,
}

impl Index {
    pub(super) fn new() -> Self {
        Self { members: Vec::with_capacity(8), counts: None }
    }

    /// Whether a member with this key, quotes and all, should be added.
    #[inline(always)]
    pub(super) fn admits(&mut self, key: &[u8]) -> bool {
        self.members.len() < UNGROUPED || self.count(key) <= GROUP_SIZE
    }

    pub(super) fn bytes(&self) -> usize {
        self.members.capacity() * size_of::<Member>() + self.counts.as_ref().map_or(0, |counts| counts.len())
    }

    pub(super) fn is_complete(&self) -> bool {
        self.counts.is_none()
    }

    /// Whether every member with this key has been added.
    pub(super) fn covers(&self, key: &str) -> bool {
        self.counts.as_ref().is_none_or(|counts| counts[group(key.as_bytes())] <= GROUP_SIZE)
    }

    fn count(&mut self, key: &[u8]) -> u8 {
        let inner = &key[1..key.len() - 1];
        let group = if inner.contains(&b'\\') {
            group(Json::trusted(&String::from_utf8_lossy(key)).as_str().unwrap_or_default().as_bytes())
        } else {
            group(inner)
        };
        let count = &mut self.counts.get_or_insert_with(|| Box::new([0; 128 * LENGTHS]))[group];
        *count = count.saturating_add(1);
        *count
    }
}

fn group(key: &[u8]) -> usize {
    usize::from(key.first().map_or(0, |first| first & 127)) * LENGTHS + key.len().min(LENGTHS - 1)
}
