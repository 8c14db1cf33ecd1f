//! When to try a request again, and when to give up.

use std::time::Duration;

use crate::io::{Instant, Io};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(2);
/// `Retry-After` is obeyed for at least this long in all, whatever `--retry-for` says.
const RETRY_AFTER_BUDGET: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Retries {
    failures: u32,
    failing_since: Instant,
}

impl Retries {
    /// The wait before the next try, if there is time left for one. `asked` is what the server asked for.
    pub(super) fn next(&mut self, io: &mut Io, budget: Duration, asked: Option<Duration>) -> Option<Duration> {
        if self.failures == 0 {
            self.failing_since = io.now;
        }
        let back_off = io.back_off(self.failures, LONGEST_BACK_OFF);
        let budget = if asked.is_some() { budget.max(RETRY_AFTER_BUDGET) } else { budget };
        let left = (self.failing_since + budget).saturating_sub(io.now);
        let delay = asked.map_or(back_off.min(left), |asked| asked.max(back_off));
        self.failures += 1;
        (!left.is_zero() && delay <= left).then_some(delay)
    }
}
