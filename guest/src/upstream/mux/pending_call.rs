//! A request on its way through the mux: it waits, it runs, and it is answered or cancelled.

use super::members::{Logs, MemberId};
use crate::ids::{ClientId, Ticket};
use crate::io::Instant;
use crate::wire::{Id, Message, Method};

pub(super) struct PendingCall {
    /// None for a call of the mux's own.
    pub(super) requester: Option<Requester>,
    pub(super) id: Id,
    pub(super) wire_id: Id,
    pub(super) progress_token: Option<Id>,
    pub(super) method: Method,
    pub(super) subject: Option<Box<str>>,
    /// For a call that has no session to set its level.
    pub(super) own_logs: Option<Logs>,
    pub(super) state: CallState,
    pub(super) opened: Instant,
    pub(super) heard: Instant,
    /// How often the server has turned it away for a lost session.
    pub(super) bounces: u8,
}

#[derive(Clone, Copy)]
pub(super) struct Requester {
    pub(super) member: MemberId,
    pub(super) client: ClientId,
    pub(super) ticket: Ticket,
}

pub(super) enum CallState {
    Waiting(Message),
    Running,
    /// The server may go on with it for a while, so what it says could still be about this call.
    Cancelled {
        until: Instant,
    },
}

impl PendingCall {
    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.state, CallState::Waiting(_))
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.state, CallState::Running)
    }

    pub(super) fn is_sessionless(&self) -> bool {
        self.own_logs.is_some()
    }

    /// Who is still there to hear about it.
    pub(super) fn audience(&self) -> Option<Requester> {
        self.requester.filter(|_| !matches!(self.state, CallState::Cancelled { .. }))
    }

    /// Whose call the server could be speaking of, when it does not say.
    pub(super) fn candidate(&self) -> Option<Requester> {
        self.requester.filter(|_| !self.is_waiting() && !matches!(self.method, Method::Ping | Method::Listen))
    }
}
