//! Where the members near the top of a document lie.
//!
//! An object may have millions of keys. So past the first few, keys are sorted into groups by their depth, first
//! byte and length, and a group that grows large is no longer indexed. A look-up walks the text only for a key of such a group.

use std::ops::Range;

use super::Json;

/// Members are indexed to this depth: the envelope, what `params` or `result` holds, and their `_meta`.
pub(super) const INDEXED_DEPTH: usize = 3;

const UNGROUPED: usize = 64;
const GROUP_SIZE: u8 = 4;
const LENGTHS: usize = 16;
const GROUPS: usize = 128 * LENGTHS;

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) tag: Tag,
    pub(super) has_escapes: bool,
    /// With its quotes.
    pub(super) key: Range<usize>,
    pub(super) value: Range<usize>,
}

/// A key's depth, length, and first and last byte. A look-up compares these, and seldom more than one key's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tag(u32);

#[derive(Clone, Debug)]
pub(super) struct Index {
    pub(super) members: Vec<Member>,
    /// A bit for each tag among them. Half of all look-ups are for a key that is not there, and most end here.
    filter: u64,
    /// How many keys of each group have been seen, once there are many.
    counts: Option<Box<[[u8; GROUPS]; INDEXED_DEPTH]>>,
}

impl Tag {
    #[inline(always)]
    pub(super) fn new(depth: usize, key: &[u8]) -> Self {
        let (first, last) = (*key.first().unwrap_or(&0), *key.last().unwrap_or(&0));
        Self(u32::from_le_bytes([depth as u8, key.len().min(LENGTHS - 1) as u8, first, last]))
    }

    /// Of a key as it is written, quotes and all.
    #[cold]
    pub(super) fn of_escaped(depth: usize, key: &[u8]) -> Self {
        Self::new(depth, Json::trusted(&String::from_utf8_lossy(key)).as_str().unwrap_or_default().as_bytes())
    }

    #[inline(always)]
    pub(super) fn depth(self) -> usize {
        self.0.to_le_bytes()[0].into()
    }

    #[inline(always)]
    fn bit(self) -> u64 {
        1 << (self.0.wrapping_mul(0x9e37_79b1) >> 26)
    }

    fn group(self) -> usize {
        let [_, length, first, _] = self.0.to_le_bytes();
        usize::from(first & 127) * LENGTHS + usize::from(length)
    }
}

impl Index {
    pub(super) fn new() -> Self {
        Self { members: Vec::with_capacity(8), filter: 0, counts: None }
    }

    /// Whether a member with such a key should be added.
    #[inline(always)]
    pub(super) fn admits(&mut self, tag: Tag) -> bool {
        self.members.len() < UNGROUPED || self.count(tag) <= GROUP_SIZE
    }

    #[inline(always)]
    pub(super) fn push(&mut self, member: Member) {
        self.filter |= member.tag.bit();
        self.members.push(member);
    }

    /// Whether it is certain that no object of the document has such a key.
    #[inline(always)]
    pub(super) fn lacks(&self, tag: Tag) -> bool {
        self.filter & tag.bit() == 0 && tag.depth() <= INDEXED_DEPTH && self.covers(tag)
    }

    pub(super) fn bytes(&self) -> usize {
        self.members.capacity() * size_of::<Member>() + self.counts.as_ref().map_or(0, |_| GROUPS * INDEXED_DEPTH)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.counts.is_none()
    }

    /// Whether every member with such a key has been added.
    #[inline(always)]
    pub(super) fn covers(&self, tag: Tag) -> bool {
        self.counts.as_ref().is_none_or(|counts| counts[tag.depth() - 1][tag.group()] <= GROUP_SIZE)
    }

    fn count(&mut self, tag: Tag) -> u8 {
        let counts = self.counts.get_or_insert_with(|| Box::new([[0; GROUPS]; INDEXED_DEPTH]));
        let count = &mut counts[tag.depth() - 1][tag.group()];
        *count = count.saturating_add(1);
        *count
    }
}
