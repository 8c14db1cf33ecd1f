//! What the stages have learned of the server. The host is told of its health and state, and the router
//! decides from the rest whether to go on.

use super::timers::{Instant, Timer};
use crate::json;
use crate::machine::{Action, Channel, Chunk, Opening};

/// Beyond the reach of any serial.
const REPORTS: Channel = Channel::MAX;

pub(crate) struct Status {
    /// Set when the process has ended that the bridge stands in for.
    pub(crate) exit_code: Option<i32>,
    /// Whether the connection has ever failed.
    pub(crate) has_failed: bool,
    /// Whether the server has been out of reach since its last handshake.
    pub(crate) is_unreachable: bool,
    pub(crate) restarts: u64,
    /// Open calls that were dropped on purpose. A pipe does not wait for their answers.
    pub(crate) dropped_calls: usize,
    reports: Reports,
    recovery: Timer,
    pub(super) actions: Vec<Action>,
}

enum Reports {
    Unwanted,
    Unopened { grant: u32 },
    Open,
}

impl Status {
    pub(super) fn new(grant: Option<u32>, recovery: Timer) -> Self {
        let reports = grant.map_or(Reports::Unwanted, |grant| Reports::Unopened { grant });
        let (exit_code, has_failed, is_unreachable, restarts, dropped_calls, actions) = Default::default();
        Self { exit_code, has_failed, is_unreachable, restarts, dropped_calls, reports, recovery, actions }
    }

    pub(crate) fn set_health(&mut self, is_healthy: bool) {
        self.recovery.stop();
        self.actions.push(Action::Health(is_healthy));
    }

    pub(crate) fn set_unhealthy_until(&mut self, until: Instant) {
        self.set_health(false);
        self.recovery.set(until);
    }

    pub(crate) fn handle_timer(&mut self) {
        if self.recovery.has_expired() {
            self.set_health(true);
        }
    }

    /// Tells the host how the server is, if it has asked. docs/cores.md lists the states.
    pub(crate) fn report(&mut self, state: &str, cause: Option<&str>) {
        match self.reports {
            Reports::Unwanted => return,
            Reports::Unopened { grant } => self.actions.push(Action::Open(Opening { channel: REPORTS, grant })),
            Reports::Open => {}
        }
        self.reports = Reports::Open;
        let fields = [("state", Some(state)), ("cause", cause)].into_iter();
        let line = json::object(fields.filter_map(|(name, text)| Some((name, json::quote(text?))))) + "\n";
        self.actions.push(Action::Write(Chunk { channel: REPORTS, bytes: line.into_bytes() }));
    }

    pub(super) fn close(&mut self) {
        if let Reports::Open = std::mem::replace(&mut self.reports, Reports::Unwanted) {
            self.actions.push(Action::Close(REPORTS));
        }
    }
}
