//! What the user chose for the HTTP endpoint, and what follows from it.

use std::time::Duration;

use mcp_bridge_common::config::{Back, Config, Http, Limits};

use super::refusal::Refusal;
use crate::ids::Client;
use crate::io::{Io, Meter};
use crate::upstream::Upstreams;

/// A slower answer in a session goes on a stream, which can be resumed.
const SESSION_HEAD_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Settings {
    pub(super) http: Http,
    pub(super) limits: Limits,
    pub(crate) isolation: Isolation,
    /// How many callers may have a process of their own.
    pub(super) max_isolated: Option<usize>,
    pub(crate) serves_sse: bool,
    /// Whether a stream's events are kept, for a client that resumes it.
    pub(crate) is_resumable: bool,
    /// How long a reply may wait for its answer before it becomes a stream, if it cannot be resumed.
    pub(crate) head_delay: Duration,
    /// How long a server request waits for its client to open a stream. None where that may be another core's.
    pub(crate) reader_timeout: Option<Duration>,
    pub(crate) param_policy: ParamPolicy,
    /// In the place of random ids.
    pub(crate) session_ids: Option<Box<dyn SessionIds>>,
    /// What is kept for clients that are not reading.
    pub(super) undelivered: Meter,
}

/// Who gets a connection to the server of their own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Isolation {
    None,
    /// For their sessions, and their requests that have none. Callers with no credentials share one.
    Callers,
    Sessions,
    /// And each caller, for its requests that have no session.
    SessionsAndCallers,
}

/// Which calls' `Mcp-Param-*` headers are worth listing the tools for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ParamPolicy {
    AllCalls,
    /// So a header that is missing may go unnoticed.
    CallsWithParams,
}

pub(crate) trait SessionIds {
    /// Whether an id can be issued at all.
    fn check(&self) -> Result<(), Refusal>;
    /// For a session whose `initialize` has succeeded.
    fn issue(&self, io: &mut Io, upstreams: &Upstreams, client: Client, revision: &str) -> Option<String>;
}

impl Settings {
    pub(crate) fn new(config: &Config, http: &Http) -> Self {
        Self {
            http: http.clone(),
            limits: config.limits,
            isolation: match config.back {
                _ if config.isolates_sessions() => Isolation::SessionsAndCallers,
                // Its links tell the members who is calling.
                Back::Merge => Isolation::Callers,
                _ if config.isolates_callers() => Isolation::Callers,
                _ => Isolation::None,
            },
            max_isolated: (config.isolates_callers() && config.back == Back::Process).then(|| http.max_isolated()),
            serves_sse: !http.stateless,
            is_resumable: !http.stateless,
            // A stream would bring only keep-alives, and a modern status must match its error.
            head_delay: http.keep_alive,
            reader_timeout: Some(config.timeouts.server_request),
            // A list from all members would make a call wait for the slowest.
            param_policy: if config.back == Back::Merge { ParamPolicy::CallsWithParams } else { ParamPolicy::AllCalls },
            session_ids: None,
            undelivered: Meter::default(),
        }
    }

    pub(super) fn head_delay(&self, is_resumable: bool) -> Duration {
        if is_resumable { SESSION_HEAD_DELAY } else { self.head_delay }
    }
}
