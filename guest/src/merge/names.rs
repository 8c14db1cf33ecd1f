//! The names under which clients see a member's tools and prompts.

use mcp_bridge_common::config::{self, Merge};

const SEPARATOR: &str = "__";
/// With the `_` before it.
const HASH_LENGTH: usize = 7;

pub(super) struct Names {
    server: String,
    /// With the separator, unless it is empty.
    prefix: String,
    /// What every name that is shown begins with.
    start: String,
    max_length: usize,
}

impl Names {
    pub(super) fn new(member: &config::Member, max_length: usize) -> Self {
        let max_length = max_length.max(Merge::SHORTEST_NAME_LIMIT);
        let prefix = if member.prefix.is_empty() { String::new() } else { member.prefix.clone() + SEPARATOR };
        let mut start = if prefix.is_empty() { String::new() } else { clean(&prefix) };
        start.truncate(max_length - HASH_LENGTH);
        Self { server: member.name.clone(), prefix, start, max_length }
    }

    /// It depends on nothing but the server and `own`.
    pub(super) fn shown(&self, own: &str) -> String {
        let whole = format!("{}{own}", self.prefix);
        let mut name = clean(&whole);
        if name == whole && name.len() <= self.max_length {
            return name;
        }
        name.truncate(self.max_length - HASH_LENGTH);
        format!("{name}_{:06x}", hash([&self.server, "\0", own]))
    }

    /// How well a name fits this member, if it could be one of its own at all.
    pub(super) fn fit(&self, shown: &str) -> Option<usize> {
        (shown.starts_with(&self.start) || shown.starts_with(&self.prefix)).then_some(self.prefix.len())
    }

    /// The member's own name, where it can be told without a list.
    pub(super) fn own<'a>(&self, shown: &'a str) -> Option<&'a str> {
        shown.strip_prefix(&self.prefix)
    }
}

/// If so, only a list can say what it stands for.
pub(super) fn may_be_hashed(shown: &str) -> bool {
    let end = shown.as_bytes().last_chunk::<HASH_LENGTH>();
    end.is_some_and(|[mark, digits @ ..]| *mark == b'_' && digits.iter().all(u8::is_ascii_hexdigit))
}

fn clean(name: &str) -> String {
    let lead = if name.starts_with(|letter: char| letter.is_ascii_digit() || letter == '-') || name.is_empty() {
        "_"
    } else {
        ""
    };
    let letters = name.chars().map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' });
    lead.chars().chain(letters).collect()
}

/// FNV-1a, folded to 24 bits. Clients store these names, so it must never change.
fn hash(parts: [&str; 3]) -> u32 {
    let bytes = parts.into_iter().flat_map(str::bytes);
    let hash = bytes.fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (hash >> 24) ^ (hash & 0xff_ffff)
}
