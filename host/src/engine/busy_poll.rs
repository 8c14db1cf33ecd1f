//! Busy polling. Waking a processor can take longer than a whole call, so while the peers are quick the driver
//! stays awake for their next message.

use std::time::{Duration, Instant};

const LONGEST_POLL: Duration = Duration::from_micros(200);
/// One call brings fewer events at once. Where calls overlap, sleeping gathers larger batches.
const LARGE_BATCH: usize = 5;
const SKIPPED_AFTER_LARGE_BATCH: u8 = 32;

/// Each time polling finds nothing, the driver polls less often, down to once in 256 waits. So slow peers cost next
/// to no processor time, and on a busy machine we seldom give our turn away.
#[derive(Default)]
pub(crate) struct BusyPoller {
    /// How many waits are slept through after a poll that found nothing.
    penalty: u8,
    to_skip: u8,
}

impl BusyPoller {
    /// Lets the other tasks run and polls for their I/O, until `is_ready` or for a moment.
    pub(crate) async fn poll(&mut self, is_ready: impl Fn() -> bool) {
        if is_ready() || !self.is_due() {
            return;
        }
        let began = Instant::now();
        while !is_ready() && began.elapsed() < LONGEST_POLL {
            // The peer that we wait for may be waiting for this processor.
            std::thread::yield_now();
            tokio::task::yield_now().await;
        }
        self.note(began.elapsed() >= LONGEST_POLL);
    }

    pub(crate) fn note_batch(&mut self, events: usize) {
        if events >= LARGE_BATCH {
            self.to_skip = self.to_skip.max(SKIPPED_AFTER_LARGE_BATCH);
        }
    }

    fn is_due(&mut self) -> bool {
        let is_due = self.to_skip == 0;
        self.to_skip = self.to_skip.saturating_sub(1);
        is_due
    }

    fn note(&mut self, found_nothing: bool) {
        if found_nothing {
            self.penalty = self.penalty.saturating_add(1).saturating_mul(2);
            self.to_skip = self.penalty;
        } else {
            self.penalty -= self.penalty.div_ceil(4);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::BusyPoller;

    /// Of 10,000 waits, where every `nth` poll finds nothing.
    fn polls_made(poller: &mut BusyPoller, nth: usize) -> usize {
        let mut polls = 0;
        for _ in 0..10_000 {
            if poller.is_due() {
                polls += 1;
                poller.note(polls % nth == 0);
            }
        }
        polls
    }

    #[test]
    fn a_slow_peer_is_seldom_polled_for_even_if_the_other_is_quick() {
        assert!(polls_made(&mut BusyPoller::default(), 1) < 50);
        assert!(polls_made(&mut BusyPoller::default(), 2) < 100);
    }

    #[test]
    fn peers_that_become_quick_are_polled_for_again() {
        let mut poller = BusyPoller::default();
        polls_made(&mut poller, 1);
        assert!(polls_made(&mut poller, 25) > 9_000);
    }

    #[test]
    fn overlapping_calls_are_not_polled_for() {
        let mut poller = BusyPoller::default();
        poller.note_batch(3);
        assert!(poller.is_due());
        poller.note_batch(16);
        assert!(!poller.is_due());
    }
}
