//! What one caller may use. The host decides by this code too, so `access check` and the core cannot disagree.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::glob::{self, Glob};

/// The name of a server that is in no list.
pub const DEFAULT_SERVER: &str = "default";

/// Those of all of a caller's roles together. A pattern is `SERVER/NAME`, or `*`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rights {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    /// So many calls in so many seconds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rates: Vec<[u32; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_flight: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sessions: Option<u32>,
}

/// A line on the channel of `callersGrant`. With no rights, the caller has been revoked.
#[derive(Serialize, Deserialize)]
pub struct CallerUpdate {
    pub caller: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rights: Option<Rights>,
}

/// A key of `MCP_BRIDGE_CALLERS`.
#[derive(Serialize, Deserialize)]
pub struct ExportedKey {
    /// In hexadecimal.
    pub sha256: String,
    /// In seconds since the Unix epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<u64>,
    pub rights: Rights,
}

/// The patterns that are about one server, each with its place among all.
#[derive(Default)]
pub struct ServerRights {
    allowed: Vec<(usize, Glob)>,
    denied: Vec<(usize, Glob)>,
}

/// With the place of the pattern that decided.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Allowed(usize),
    Denied(usize),
    NotAllowed,
    /// A server might take the name for another.
    Unclear,
}

/// What a caller has spent of its rates.
#[derive(Default)]
pub struct Buckets {
    /// When each will be full again.
    full_at: Vec<Duration>,
}

impl Rights {
    pub fn at(&self, server: &str) -> ServerRights {
        let globs = |patterns: &[String], new| {
            patterns.iter().enumerate().filter_map(|(place, it)| Some((place, name_glob(it, server, new)?))).collect()
        };
        ServerRights { allowed: globs(&self.allow, Glob::allowing), denied: globs(&self.deny, Glob::denying) }
    }
}

/// The part of a pattern after the server, if it is about that server. A server's name may have slashes itself.
pub fn name_glob(pattern: &str, server: &str, new: fn(&str) -> Glob) -> Option<Glob> {
    let Some((first, _)) = pattern.match_indices('/').next() else { return (pattern == "*").then(|| new("*")) };
    let whole = pattern.match_indices('/').nth(server.matches('/').count()).map(|(end, _)| end);
    let end = whole.into_iter().chain([first]).find(|end| new(&pattern[..*end]).matches(server))?;
    Some(new(&pattern[end + 1..]))
}

impl ServerRights {
    /// `name` is a tool's, a prompt's, or a resource's URI.
    pub fn decide(&self, name: &str) -> Decision {
        let find = |globs: &[(usize, Glob)], name| globs.iter().find(|(_, glob)| glob.matches(name)).map(|it| it.0);
        let decoded = percent_decoded(name);
        let climbs = || decoded.split(['/', '\\', '?', '#']).any(|segment| matches!(segment, "." | ".."));
        if !self.is_unlimited() && !is_plain(name) && (glob::is_unclear(name) || glob::is_unclear(&decoded) || climbs())
        {
            return Decision::Unclear;
        }
        match find(&self.denied, name).or_else(|| if decoded == name { None } else { find(&self.denied, &decoded) }) {
            Some(place) => Decision::Denied(place),
            None => find(&self.allowed, name).map_or(Decision::NotAllowed, Decision::Allowed),
        }
    }

    pub fn allows(&self, name: &str) -> bool {
        matches!(self.decide(name), Decision::Allowed(_))
    }

    /// Whether they have the same globs, wherever those stand.
    pub fn is_like(&self, other: &Self) -> bool {
        let lists = [(&self.allowed, &other.allowed), (&self.denied, &other.denied)];
        lists.into_iter().all(|(ours, theirs)| ours.iter().map(|it| &it.1).eq(theirs.iter().map(|it| &it.1)))
    }

    pub fn is_unlimited(&self) -> bool {
        self.denied.is_empty() && self.allowed.iter().any(|(_, glob)| glob.matches_all())
    }

    /// If so, the caller is not told that there is such a server.
    pub fn is_empty(&self) -> bool {
        self.allowed.is_empty() || self.denied.iter().any(|(_, glob)| glob.matches_all())
    }
}

impl Buckets {
    /// Takes one call from each rate. The error is the one that has none left, and how long until it has.
    pub fn take(&mut self, rates: &[[u32; 2]], now: Duration) -> Result<(), ([u32; 2], Duration)> {
        self.full_at.resize(rates.len(), now);
        let period = |[_, seconds]: [u32; 2]| Duration::from_secs(seconds.into());
        // A debt from a slower rate, since edited, does not outlast one period of this.
        let after =
            |rate: [u32; 2], full_at: Duration| full_at.clamp(now, now + period(rate)) + period(rate) / rate[0].max(1);
        for (&rate, full_at) in rates.iter().zip(&mut self.full_at) {
            *full_at = (*full_at).min(now + period(rate));
            let wait = after(rate, *full_at).saturating_sub(now + period(rate));
            if !wait.is_zero() {
                return Err((rate, wait));
            }
        }
        rates.iter().zip(&mut self.full_at).for_each(|(&rate, full_at)| *full_at = after(rate, *full_at));
        Ok(())
    }
}

/// Most names of tools are, and need no closer look.
fn is_plain(name: &str) -> bool {
    name.len() <= glob::MAX_NAME && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

fn percent_decoded(name: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(name).decode_utf8_lossy()
}
