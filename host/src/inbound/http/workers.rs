//! Threads that serve connections in place of the one that accepts them.
//!
//! A hand-over between threads costs more than a small call does. So a connection stays where it was accepted, unless
//! it has TLS or that thread is busy. It never moves later.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::{Handle, Runtime, RuntimeFlavor};
use tracing::warn;

use crate::os::runtime;

/// The thread's load is judged over at least this long.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(250);
const BUSY_FROM: f64 = 0.75;
/// More than these would only wait for the core.
const MAX_DEFAULT: usize = 4;

/// A process has one listener, and its workers last as long as it does.
static RUNTIME: OnceLock<Option<Runtime>> = OnceLock::new();

pub(super) struct Workers {
    /// With none, it follows the number of processors.
    count: Option<usize>,
    load: Mutex<Load>,
}

/// Of the accepting thread.
struct Load {
    sampled_at: Instant,
    worked: Duration,
    is_busy: bool,
}

impl Workers {
    pub(super) fn new(count: Option<usize>) -> Self {
        let load = Load { sampled_at: Instant::now(), worked: time_worked(), is_busy: false };
        // Such a runtime spreads its tasks by itself.
        let is_spread = Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
        Self { count: if is_spread { Some(0) } else { count }, load: Mutex::new(load) }
    }

    /// The workers, if a new connection should go to them. They start with the first that does.
    pub(super) fn place(&self, has_tls: bool) -> Option<&'static Runtime> {
        let is_busy =
            || self.load.lock().unwrap_or_else(PoisonError::into_inner).is_busy(Instant::now(), time_worked());
        if has_tls || is_busy() { RUNTIME.get_or_init(|| self.start()).as_ref() } else { None }
    }

    fn start(&self) -> Option<Runtime> {
        let spare_processors = || std::thread::available_parallelism().map_or(0, |count| count.get() - 1);
        let count = self.count.unwrap_or_else(|| spare_processors().min(MAX_DEFAULT));
        let started = (count > 0).then(|| runtime::workers(Some(count)).enable_all().build())?;
        started.inspect_err(|error| warn!("cannot start the worker threads: {error}")).ok()
    }
}

impl Load {
    fn is_busy(&mut self, now: Instant, worked: Duration) -> bool {
        let elapsed = now - self.sampled_at;
        if elapsed >= SHORTEST_SAMPLE {
            let is_busy = worked.saturating_sub(self.worked) >= elapsed.mul_f64(BUSY_FROM);
            *self = Self { sampled_at: now, worked, is_busy };
        }
        self.is_busy
    }
}

fn time_worked() -> Duration {
    Handle::current().metrics().worker_total_busy_duration(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_busy_while_it_works_most_of_the_time_but_not_after_a_short_burst() {
        let start = Instant::now();
        let mut load = Load { sampled_at: start, worked: Duration::ZERO, is_busy: false };
        for (now, worked, expected) in
            [(20, 20, false), (1000, 100, false), (2000, 1000, true), (2010, 1000, true), (3000, 1200, false)]
        {
            let is_busy = load.is_busy(start + Duration::from_millis(now), Duration::from_millis(worked));
            assert_eq!(is_busy, expected, "at {now} ms");
        }
    }
}
