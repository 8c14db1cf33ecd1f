//! The budget for replies that HTTP clients have not read yet, for the whole process.
//!
//! Past it, no server is read, so that a client that is only slow loses nothing. A client that has stopped
//! reading then loses its connection, which frees its share and lets the servers go on.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::Notify;

/// Past the budget, a connection that takes nothing for this long is dropped.
pub(crate) const STALL: Duration = Duration::from_millis(500);
/// And after this long, so is one that only trickles.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A smaller reply goes straight into the socket's buffer.
const COUNTED_FROM: usize = 16 * 1024;

static BYTES: AtomicUsize = AtomicUsize::new(0);
static BUDGET: AtomicUsize = AtomicUsize::new(usize::MAX);
static EXCEEDED_AT: Mutex<Option<Instant>> = Mutex::new(None);
static RELIEVED: Notify = Notify::const_new();

struct Counted(Vec<u8>);

pub(crate) fn set_budget(bytes: usize) {
    BUDGET.store(bytes, Relaxed);
}

pub(crate) fn bytes() -> usize {
    BYTES.load(Relaxed)
}

pub(crate) fn is_exceeded() -> bool {
    bytes() > BUDGET.load(Relaxed)
}

/// Whether the servers have been held back for as long as they may be.
pub(crate) fn is_overdue() -> bool {
    is_exceeded() && exceeded_at().is_some_and(|since| since.elapsed() >= LONGEST_PAUSE)
}

/// Returns when a server may be read again.
pub(crate) async fn room() {
    while is_exceeded() {
        let relieved = RELIEVED.notified();
        if is_exceeded() {
            relieved.await;
        }
    }
}

pub(crate) fn add(length: usize) {
    let (before, budget) = (BYTES.fetch_add(length, Relaxed), BUDGET.load(Relaxed));
    if before <= budget && before + length > budget {
        *exceeded_at() = Some(Instant::now());
    }
}

pub(crate) fn remove(length: usize) {
    let (before, budget) = (BYTES.fetch_sub(length, Relaxed), BUDGET.load(Relaxed));
    if before > budget && before - length <= budget {
        RELIEVED.notify_waiters();
    }
}

/// The same bytes, counted until the last of them has been written.
pub(crate) fn counted(bytes: Vec<u8>) -> Bytes {
    if bytes.len() < COUNTED_FROM {
        return bytes.into();
    }
    add(bytes.len());
    Bytes::from_owner(Counted(bytes))
}

fn exceeded_at() -> MutexGuard<'static, Option<Instant>> {
    EXCEEDED_AT.lock().unwrap_or_else(PoisonError::into_inner)
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        remove(self.0.len());
    }
}
