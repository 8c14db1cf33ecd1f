//! The wall clock.

use std::time::SystemTime;

/// Milliseconds since the Unix epoch. Copies of the bridge compare these, and a machine may sleep.
pub(crate) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub(crate) fn now_seconds() -> u64 {
    now_ms() / 1000
}
