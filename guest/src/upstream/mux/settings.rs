//! What the user chose about sharing a server.

use std::time::Duration;

use mcp_bridge_common::config::{Back, Config, Limits, Timeouts};

/// Each of the mux's timers stands for a whole table, which is searched when it comes.
pub(super) const TIMER_GRAIN: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) coverage: Coverage,
    pub(super) limits: Limits,
    pub(super) timeouts: Timeouts,
    /// A process does not say which call a server request belongs to; an HTTP stream does.
    pub(super) is_process: bool,
    /// An HTTP client can go without a word.
    pub(super) clients_may_vanish: bool,
    pub(super) is_stateless: bool,
    /// All clients of a process are one caller's, so any of them may be asked what the server wants to know.
    pub(super) has_one_caller: bool,
    pub(in crate::upstream) has_plugins: bool,
}

/// How much of a client's traffic passes through this mux.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Coverage {
    Whole,
    /// Other cores serve the client too. So its ids must stay as they are, and it may answer a server request,
    /// cancel a call or name a task that this mux has not seen.
    Partial,
}

impl Settings {
    pub(in crate::upstream) fn new(config: &Config) -> Self {
        Self {
            coverage: Coverage::Whole,
            limits: config.limits,
            timeouts: config.timeouts,
            is_process: config.back == Back::Process,
            clients_may_vanish: config.http().is_some(),
            is_stateless: config.http().is_some_and(|http| http.stateless),
            has_one_caller: config.isolates_callers() && config.back == Back::Process,
            has_plugins: config.interception.has_plugins(),
        }
    }
}
