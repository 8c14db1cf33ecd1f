//! The outcome of a raw system call.

use std::io;

pub(super) fn checked(outcome: impl Into<i64>) -> io::Result<i32> {
    let outcome = outcome.into();
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(outcome as i32) }
}
