//! Keeps a server that fails at each start from saying the same in the log each time.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::timers::Instant;

/// After this long with no failed start, a failure is news again.
const MEMORY: Duration = Duration::from_secs(300);
const MAX_LINES: usize = 4096;

#[derive(Default)]
pub(crate) struct StartLog {
    of_failed_starts: BTreeSet<u64>,
    of_this_start: BTreeSet<u64>,
    failures: u32,
    forget_at: Instant,
}

impl StartLog {
    /// Whether no failed start has said this yet.
    pub(crate) fn is_news(&mut self, now: Instant, line: impl Iterator<Item = char>) -> bool {
        if self.failures > 0 && now >= self.forget_at {
            *self = Self::default();
        }
        let mut hasher = DefaultHasher::new();
        line.for_each(|letter| letter.hash(&mut hasher));
        if self.of_this_start.len() + self.of_failed_starts.len() < MAX_LINES {
            self.of_this_start.insert(hasher.finish());
        }
        !self.of_failed_starts.contains(&hasher.finish())
    }

    /// Returns how many starts have failed of late.
    pub(crate) fn note_failure(&mut self, now: Instant) -> u32 {
        self.of_failed_starts.extend(std::mem::take(&mut self.of_this_start));
        (self.failures, self.forget_at) = (self.failures + 1, now + MEMORY);
        self.failures
    }
}
