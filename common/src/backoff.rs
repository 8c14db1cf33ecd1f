//! How long to wait before trying again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);

/// Exponential back-off: the wait doubles from 0.1 s up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    longest: Duration,
}

impl Backoff {
    pub const fn up_to(longest: Duration) -> Self {
        Self { longest }
    }

    /// `retries` counts the tries in a row that have been repeated already. `random` takes up to half off the wait,
    /// so that many bridges do not come back at once.
    pub fn delay(self, retries: u32, random: u32) -> Duration {
        let half = (FIRST * (1 << retries.min(16))).min(self.longest) / 2;
        half + half * (random % 1024) / 1024
    }
}
