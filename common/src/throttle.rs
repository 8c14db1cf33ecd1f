//! Keeps a peer from flooding the log with lines of one kind.

use std::time::Duration;

const WINDOW: Duration = Duration::from_secs(10);
const LINES_OF_A_KIND: u32 = 3;
const MAX_KINDS: usize = 64;
/// Lines that begin alike, but for their numbers, are of one kind.
const KIND_LENGTH: usize = 40;

#[derive(Default)]
pub struct Throttle {
    window_ends: Duration,
    counts: Vec<(String, u32)>,
    left_out: u64,
}

impl Throttle {
    pub const fn new() -> Self {
        Self { window_ends: Duration::ZERO, counts: Vec::new(), left_out: 0 }
    }

    /// The line to log, if any. It says how many were left out before it. `now` is from any start.
    pub fn admit(&mut self, now: Duration, kind: &str, line: impl FnOnce() -> String) -> Option<String> {
        if now >= self.window_ends {
            self.window_ends = now + WINDOW;
            self.counts.clear();
        }
        let kind: String = kind.chars().filter(|letter| !letter.is_ascii_digit()).take(KIND_LENGTH).collect();
        if self.counts.len() < MAX_KINDS && self.counts.iter().all(|(known, _)| *known != kind) {
            self.counts.push((kind.clone(), 0));
        }
        let Some((_, count)) = self.counts.iter_mut().find(|(known, count)| *known == kind && *count < LINES_OF_A_KIND)
        else {
            self.left_out += 1;
            return None;
        };
        *count += 1;
        Some(match std::mem::take(&mut self.left_out) {
            0 => line(),
            left_out => format!("{} (refusals not logged before this one: {left_out})", line()),
        })
    }
}
