//! The reports that have not been read yet. A core's thread only copies them here, and another thread reads them.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// So that a call costs no wake-up.
const GATHERING: Duration = Duration::from_millis(5);
/// With more than this waiting, a core's thread reads them itself.
const MAX_BYTES: usize = 4 << 20;

/// A core that reports.
pub(crate) struct Reporter {
    /// None for a merger.
    pub(crate) server: Option<String>,
    pub(crate) name_of_caller: Box<dyn Fn(u64) -> Option<String> + Send + Sync>,
}

#[derive(Default)]
pub(super) struct Backlog {
    waiting: Mutex<Waiting>,
    has_some: Condvar,
    /// Keeps the order, and lets nobody go on while another is halfway through.
    reading: Mutex<()>,
}

#[derive(Default)]
struct Waiting {
    lines: Vec<(Arc<Reporter>, Vec<u8>)>,
    bytes: usize,
}

impl Backlog {
    /// Returns whether it is full.
    pub(super) fn push(&self, reporter: &Arc<Reporter>, lines: &[u8]) -> bool {
        let mut waiting = self.waiting();
        if waiting.lines.is_empty() {
            self.has_some.notify_one();
        }
        match waiting.lines.last_mut() {
            Some((last, earlier)) if Arc::ptr_eq(last, reporter) && earlier.ends_with(b"\n") => earlier.extend(lines),
            _ => waiting.lines.push((reporter.clone(), lines.into())),
        }
        waiting.bytes += lines.len();
        waiting.bytes > MAX_BYTES
    }

    pub(super) fn wait(&self) {
        drop(self.has_some.wait_while(self.waiting(), |waiting| waiting.lines.is_empty()));
        std::thread::sleep(GATHERING);
    }

    pub(super) fn drain(&self, read: impl Fn(&Reporter, &[u8])) {
        let _reading = self.reading.lock();
        let taken = std::mem::take(&mut *self.waiting());
        taken.lines.iter().for_each(|(reporter, lines)| read(reporter, lines));
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
