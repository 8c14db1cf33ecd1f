//! What the bridge tells its operator: the log, and the traffic for `--trace`, `--record` and `--devtools`.
//!
//! Any module logs with the macros of `tracing`. `log` is the subscriber that writes those events.

pub(crate) mod activity;
mod devtools;
pub(crate) mod log;
pub(crate) mod observers;
mod printer;
mod recorder;
pub(crate) mod redaction;
mod spool;
