//! What the tests share.

pub(crate) mod exchanges;
mod host;
pub(crate) mod messages;
pub(crate) mod plugin;
mod random;

use std::time::Duration;

pub(crate) use exchanges::{EVENT_STREAM, JSON};
pub(crate) use host::{Channel, Host, Peer, STDIO, header};
pub(crate) use random::{Random, seeds};

pub(crate) fn seconds(count: f64) -> Duration {
    Duration::from_secs_f64(count)
}

/// Alarms ring late by up to a fifth of a second, and never early.
#[track_caller]
pub(crate) fn assert_took(actual: Duration, expected: f64) {
    assert!((seconds(expected)..=seconds(expected + 0.2)).contains(&actual), "{actual:?}, not {expected} s");
}
