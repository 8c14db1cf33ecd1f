//! The state that all parts of the mux work on.

use super::calls::Calls;
use super::members::{MemberId, Members};
use super::outbox::{Outbox, Outgoing};
use super::settings::{Coverage, Settings};
use super::tasks::{Holder, Tasks};
use crate::ids::UpstreamId;
use crate::io::{Io, Meter, Timer};
use crate::upstream::server::ServerInfo;
use crate::wire::Key;

pub(super) struct Tables {
    pub(super) upstream: UpstreamId,
    pub(super) settings: Settings,
    pub(super) server: Option<Box<ServerInfo>>,
    pub(super) is_ready: bool,
    /// Whether there has been more than one handshake.
    pub(super) was_restarted: bool,
    pub(super) members: Members,
    pub(super) calls: Calls,
    pub(super) tasks: Tasks,
    pub(super) out: Outbox,
}

impl Tables {
    pub(super) fn new(upstream: UpstreamId, settings: Settings, client_state: Meter, call_timer: Timer) -> Self {
        Self {
            upstream,
            settings,
            server: None,
            // Until there is a handshake, only messages that need none get this far.
            is_ready: true,
            was_restarted: false,
            members: Members::new(client_state, settings.limits.max_kept()),
            calls: Calls::new(upstream, &settings, call_timer),
            tasks: Tasks::new(settings.limits.max_in_flight.saturating_mul(2)),
            out: Outbox::default(),
        }
    }

    pub(super) fn server_has_sessions(&self) -> bool {
        self.server.as_ref().is_none_or(|server| server.has_sessions())
    }

    /// See [`Coverage::Partial`].
    pub(super) fn is_partly_seen(&self, member: MemberId) -> bool {
        self.settings.coverage == Coverage::Partial && self.members.is_exclusive(member)
    }

    /// None where the server's tasks are all the member's, or cannot be kept track of.
    pub(super) fn task_holder(&self, member: MemberId, is_sessionless: bool) -> Option<Holder> {
        if self.members.is_exclusive(member) || (is_sessionless && self.settings.coverage == Coverage::Partial) {
            return None;
        }
        Some(if is_sessionless { Holder::Caller(self.members.get(member)?.caller) } else { Holder::Member(member) })
    }

    /// The member that may hear a message that names no call, when no call is open.
    pub(super) fn default_audience(&self) -> Option<MemberId> {
        self.members.exclusive().or(self.calls.only_requester()).filter(|member| self.members.get(*member).is_some())
    }

    pub(super) fn send_call(&mut self, io: &Io, key: &Key) {
        let Some((message, requester)) = self.calls.start(io, key) else { return };
        let member = requester.and_then(|requester| self.members.get(requester.member));
        let sender = member.and_then(|member| Some((member.profile.clone()?, member.logs)));
        self.out.to_server.push_back(Outgoing { message, sender });
    }
}
