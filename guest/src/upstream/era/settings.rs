//! What the user chose about eras, and the limits on translating.

use std::time::Duration;

use mcp_bridge_common::config::{Back, Config, Limits, ServerEra};

use crate::upstream::server::Era;

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) memory: Memory,
    /// Where it is not to be detected.
    pub(super) era: Option<Era>,
    /// Where it is known for the shared connection. A server of both eras may speak the other to a session.
    pub(super) shared_era: Option<Era>,
    pub(super) is_remote: bool,
    /// Then a connection that is shared may have roots too.
    pub(super) has_one_caller: bool,
    /// A merger speaks the era of a client that has it alone, and otherwise the modern one.
    pub(super) is_merger: bool,
    pub(super) limits: Limits,
    pub(super) handshake_timeout: Duration,
    pub(super) park_timeout: Duration,
}

/// Translation keeps what one era remembers and the other does not.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Memory {
    Lasting,
    /// A client's next request goes to another core. So subscriptions, log levels and server requests are
    /// not offered across eras, and a shared server hears only of the one client.
    OneRequest,
}

pub(super) const NO_SERVER_REQUESTS: &str = "on the edge, a server cannot ask anything of a client of the other era";

impl Settings {
    pub(in crate::upstream) fn new(config: &Config) -> Self {
        let (is_remote, timeouts) = (matches!(config.back, Back::Remote(_)), config.timeouts);
        let is_merger = config.back == Back::Merge;
        // A process that is still starting is not a server that has fallen silent.
        let silence = timeouts.call.filter(|_| is_remote);
        Self {
            memory: Memory::Lasting,
            era: match config.server.era {
                ServerEra::Auto => None,
                ServerEra::Legacy => Some(Era::Legacy),
                ServerEra::Modern => Some(Era::Modern),
            },
            shared_era: is_merger.then_some(Era::Modern),
            is_merger,
            is_remote,
            has_one_caller: config.isolates_callers() && config.back == Back::Process,
            limits: config.limits,
            handshake_timeout: silence.map_or(timeouts.init, |silence| silence.min(timeouts.init)),
            park_timeout: timeouts.park,
        }
    }

    pub(in crate::upstream) fn assume_of_shared(&mut self, has_sessions: bool) {
        self.shared_era = Some(if has_sessions { Era::Legacy } else { Era::Modern });
    }
}
