//! Lets many members use one server, so that nothing crosses between them.
//!
//! - Every request on the wire has an id that only its member's call has. Progress tokens are
//!   replaced by that id. A member that has the server to itself keeps its own ids and tokens.
//! - Every call ends exactly once: in `finish`, or by being cancelled.
//! - What the server says of its own accord goes to a member only if it can be no other client's.
//!
//! The mux never translates. Requests pass through it as they are, with a session or without.

mod attribution;
mod broadcasts;
mod calls;
mod members;
mod notifications;
mod outbox;
mod pending_call;
mod server_requests;
mod server_state;
mod settings;
mod tables;
mod tasks;
mod turns;

use std::rc::Rc;

use broadcasts::Broadcasts;
pub(crate) use members::Profile;
use members::Role;
pub(super) use members::{Logs, MemberId};
pub(super) use outbox::Outgoing;
use pending_call::{PendingCall, Requester};
use server_requests::ServerRequests;
use server_state::ServerState;
pub(crate) use settings::{Coverage, Settings};
use tables::Tables;
use turns::Turns;

use super::delivery::Delivery;
use super::server::{ServerEvent, ServerInfo};
use crate::ids::{Client, ClientId, MuxTimer, Ticket, UpstreamId};
use crate::io::{Io, Meter, log};
use crate::json::quote;
use crate::transport::Traffic;
use crate::wire::{Fault, Id, Key, Kind, Message, Method, code, excerpt, mcp};

pub(super) struct Mux {
    tables: Tables,
    server_requests: ServerRequests,
    server_state: ServerState,
    broadcasts: Broadcasts,
    turns: Turns,
}

impl Mux {
    pub(super) fn new(io: &Io, upstream: UpstreamId, settings: Settings, client_state: Meter) -> Self {
        let timer = |name: MuxTimer| io.timer(upstream.timer(name)).coarse(settings::TIMER_GRAIN);
        Self {
            tables: Tables::new(upstream, settings, client_state, timer(MuxTimer::Calls)),
            server_requests: ServerRequests::new(timer(MuxTimer::ServerRequests)),
            server_state: ServerState::new(timer(MuxTimer::ServerState)),
            broadcasts: Broadcasts::new(timer(MuxTimer::Broadcasts)),
            turns: Turns::new(timer(MuxTimer::Turns)),
        }
    }

    pub(super) fn server(&self) -> Option<&ServerInfo> {
        self.tables.server.as_deref()
    }

    /// For the clients that initialize from now on. `text` is JSON.
    pub(super) fn set_instructions(&mut self, text: Option<&str>) {
        if let Some(ServerInfo { description, .. }) = self.tables.server.as_deref_mut() {
            description.remove(&[], &["instructions"]);
            text.into_iter().for_each(|text| description.set(&["instructions"], text));
        }
    }

    pub(super) fn profile(&self, member: MemberId) -> Option<&Profile> {
        self.tables.members.get(member)?.profile.as_deref()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tables.calls.is_empty()
    }

    /// Whether ending the connection would lose something. A process's tasks end with it, as a session's do.
    pub(super) fn is_in_use(&self) -> bool {
        !self.tables.members.is_empty() || (!self.tables.settings.is_process && !self.tables.tasks.is_empty())
    }

    /// Whether a call has timed out since this was last asked.
    pub(super) fn take_hang_suspicion(&mut self) -> bool {
        std::mem::take(&mut self.tables.calls.suspects_hang)
    }

    /// Does nothing for a client that has joined already.
    pub(super) fn join(&mut self, client: Client) {
        let role = if client.upstream.is_shared() { Role::Sharing } else { Role::Exclusive };
        self.tables.members.join(client.id, client.id, role).caller = client.caller;
    }

    /// A client that has the server to itself, and initialized elsewhere.
    pub(super) fn rejoin(&mut self, client: ClientId, profile: Profile) {
        self.tables.members.join(client, client, Role::Exclusive).profile = Some(Rc::new(profile));
    }

    /// A member that makes one call for `client`.
    pub(super) fn join_for_call(
        &mut self,
        io: &mut Io,
        client: ClientId,
        profile: Option<Rc<Profile>>,
        logs: Logs,
    ) -> MemberId {
        let id = io.serial();
        self.tables.members.join(id, client, Role::StandIn);
        self.redeclare(io, id, profile, logs);
        id
    }

    /// A member that hears of changes for `client`.
    pub(super) fn join_for_listen(&mut self, io: &mut Io, client: ClientId) -> MemberId {
        let id = io.serial();
        let member = self.tables.members.join(id, client, Role::StandIn);
        (member.hears_changes, member.logs) = (true, Logs::Off);
        id
    }

    /// What a stand-in's latest request says of its client.
    pub(super) fn redeclare(&mut self, io: &mut Io, id: MemberId, profile: Option<Rc<Profile>>, logs: Logs) {
        let Some(member) = self.tables.members.get_mut(id) else { return };
        (member.profile, member.logs) = (profile, logs);
        if let Logs::From(_) = logs {
            self.server_state.ask_for_all_logs(io, &mut self.tables);
        }
    }

    pub(super) fn leave(&mut self, io: &mut Io, id: MemberId) {
        let Some(member) = self.tables.members.remove(id) else { return };
        self.server_requests.abandon(io, &mut self.tables, id);
        for key in Vec::from_iter(self.tables.calls.of_member(id).cloned()) {
            self.stop_call(io, &key, None, "the client has gone");
        }
        for uri in member.subscriptions {
            self.server_state.drop_subscription(io, &mut self.tables, id, &uri);
        }
        self.tables.tasks.forget(id);
        self.reconsider(io);
    }

    /// Tells a server that asked for roots too early to ask again, now that a call can carry its request.
    pub(super) fn offer_roots(&mut self) {
        if self.tables.is_ready && std::mem::take(&mut self.server_requests.owes_roots) {
            self.tables.out.send(Message::notification(Method::RootsChanged, "{}"));
        }
    }

    /// `member` must have joined. In deliveries, it is the client.
    pub(super) fn submit(&mut self, io: &mut Io, member: MemberId, ticket: Ticket, message: Message) {
        match message.kind() {
            Kind::Request => self.handle_request(io, member, ticket, message, None),
            Kind::Response => self.server_requests.handle_reply(io, &mut self.tables, member, message),
            Kind::Notification if message.method() == Method::Cancelled => {
                if !self.cancel(io, member, message) {
                    return;
                }
            }
            Kind::Notification => return self.handle_member_notification(member, message),
        }
        self.reconsider(io);
    }

    /// A request that stands by itself: it names its own log level, and brings no server request.
    pub(super) fn submit_sessionless(
        &mut self,
        io: &mut Io,
        member: MemberId,
        ticket: Ticket,
        request: Message,
        logs: Logs,
    ) {
        self.handle_request(io, member, ticket, request, Some(logs));
        self.reconsider(io);
    }

    pub(super) fn handle_event(&mut self, io: &mut Io, event: ServerEvent) {
        let tables = &mut self.tables;
        tables.calls.note_server_active();
        match event {
            ServerEvent::Traffic(Traffic::Message { message, origin }) => {
                origin.iter().for_each(|origin| tables.calls.note_heard(io, origin));
                if message.method().is_change() && message.key(mcp::NOTIFIED_SUBSCRIPTION).is_none() {
                    return self.broadcasts.push(io, tables, &self.server_state, message, origin);
                }
                self.broadcasts.release(io, tables, &self.server_state);
                match message.kind() {
                    Kind::Response => self.handle_answer(io, message),
                    Kind::Request => self.server_requests.handle_request(io, tables, &mut self.turns, message, origin),
                    Kind::Notification if message.method() == Method::Cancelled => {
                        notifications::route_cancellation(io, tables, &mut self.server_requests, message, origin)
                    }
                    Kind::Notification => return notifications::route(io, tables, message, origin),
                }
            }
            ServerEvent::Traffic(Traffic::Heard(key)) => return tables.calls.note_heard(io, &key),
            ServerEvent::Traffic(Traffic::Bounced(request)) => {
                if let Err(key) = tables.calls.requeue(request) {
                    let reason = "the server keeps rejecting its own session id (HTTP 404 or 400)";
                    self.fail_call(&key, &Fault::new(code::REFUSED, reason));
                }
            }
            ServerEvent::Ready(server) => {
                tables.was_restarted = tables.server.replace(server).is_some();
                tables.is_ready = true;
                self.server_state.restore(io, tables);
            }
            ServerEvent::Lost(fault) => {
                // A server that never had a handshake gets none now, so there is no wait.
                tables.is_ready = tables.server.is_none();
                // The next session counts its requests from the start, and a late answer must not fit.
                self.server_requests.withdraw_all(tables);
                if let Some(fault) = fault {
                    self.fail_calls(&fault, |call| !call.is_waiting());
                    self.tables.calls.forget_requesters();
                    self.tables.tasks.forget_members();
                }
            }
            ServerEvent::Failed(fault) => self.fail_calls(&fault, PendingCall::is_waiting),
        }
        self.reconsider(io);
    }

    pub(super) fn handle_timer(&mut self, io: &mut Io, timer: MuxTimer) {
        match timer {
            MuxTimer::Calls => self.expire_calls(io),
            MuxTimer::ServerRequests => self.server_requests.expire(io, &mut self.tables, &mut self.turns),
            MuxTimer::Broadcasts => self.broadcasts.release(io, &mut self.tables, &self.server_state),
            MuxTimer::ServerState => self.server_state.handle_timer(io, &mut self.tables),
            MuxTimer::Turns => {}
        }
        self.reconsider(io);
    }

    pub(super) fn set_paused(&mut self, io: &Io, paused: bool) {
        self.tables.calls.set_paused(io, paused);
    }

    pub(super) fn poll_delivery(&mut self) -> Option<Delivery> {
        self.tables.out.to_clients.pop_front()
    }

    pub(super) fn poll_outgoing(&mut self) -> Option<Outgoing> {
        self.tables.out.to_server.pop_front()
    }

    /// `own_logs` is none for a request of a session.
    fn handle_request(
        &mut self,
        io: &mut Io,
        member: MemberId,
        ticket: Ticket,
        mut request: Message,
        own_logs: Option<Logs>,
    ) {
        let tables = &mut self.tables;
        let (Some(id), Some(sender)) = (request.id(), tables.members.get(member)) else { return };
        let requester = Requester { member, client: sender.client, ticket };
        let holder = tables.task_holder(member, own_logs.is_some());
        let answer = match request.method() {
            _ if holder.is_some_and(|holder| !tables.tasks.admit(holder, &mut request)) => {
                Some(Message::error(&id, &Fault::new(code::INVALID_PARAMS, "task not found")))
            }
            _ if own_logs.is_some() => None,
            Method::Initialize => self.answer_initialize(member, &id, &request),
            Method::SetLevel => self.server_state.set_level(io, tables, member, &id, &request),
            Method::Subscribe => self.server_state.subscribe(tables, member, &id, &request),
            Method::Unsubscribe => self.server_state.unsubscribe(tables, member, &id, &request),
            _ => None,
        };
        let tables = &mut self.tables;
        if let Some(answer) = answer {
            tables.out.deliver(member, Some(ticket), answer);
        } else if let Err(key) =
            tables.calls.open(io, requester, tables.members.is_exclusive(member), id, request, own_logs)
        {
            let reason = "too many bytes are waiting for the server (--max-message, --max-memory)";
            self.fail_call(&key, &Fault::new(code::OVERLOADED, reason));
        }
    }

    /// From the handshake that has already been made.
    fn answer_initialize(&mut self, member: MemberId, id: &Id, request: &Message) -> Option<Message> {
        let Tables { server, members, settings, .. } = &mut self.tables;
        let server = server.as_ref()?;
        let profile = Profile::new(request.get(&["params", "capabilities"]), request.get(&["params", "clientInfo"]));
        let member = match members.reserve(member, profile.capabilities.len() + profile.info.len())? {
            Ok(member) => member,
            Err(fault) => return Some(Message::error(id, &fault)),
        };
        (member.profile, member.hears_changes) = (Some(Rc::new(profile)), true);
        if let Some(answer) = &server.verbatim {
            return Some(answer.clone().with_id(id));
        }
        let asked = request.string(&["params", "protocolVersion"]).and_then(|name| mcp::legacy_revision(&name));
        let mut result = server.description.clone();
        result.set(&["protocolVersion"], &quote(asked.unwrap_or(mcp::LATEST_LEGACY)));
        if settings.is_stateless {
            // These need a session: a stream to notify on, or an owner from one request to the next.
            result.remove(&["capabilities"], &["tasks"]);
            for (_, capability, _) in mcp::CHANGING_LISTS {
                result.remove(&["capabilities", capability], &["subscribe", "listChanged"]);
            }
        }
        Some(Message::result(id, result.text()))
    }

    fn handle_member_notification(&mut self, member: MemberId, notification: Message) {
        let has_roots = || self.tables.members.get(member).is_some_and(|it| it.capabilities().get("roots").is_some());
        if self.tables.settings.has_one_caller && notification.method() == Method::Initialized && has_roots() {
            self.offer_roots();
        }
        let is_for_server = match notification.method() {
            Method::Initialized => true,
            _ if self.tables.members.is_exclusive(member) => true,
            Method::Progress => self.server_requests.is_progress_of(member, &notification),
            Method::RootsChanged => !self.tables.upstream.is_shared() || self.tables.settings.has_one_caller,
            // With no id, it would pass by the check of whose task it is.
            method if method == Method::TaskStatus || method.is_about_task() => false,
            _ => true,
        };
        if is_for_server && self.tables.is_ready {
            self.tables.out.send(notification);
        }
    }

    /// Returns whether that was an open call.
    fn cancel(&mut self, io: &mut Io, member: MemberId, notification: Message) -> bool {
        let Some(wanted) = notification.cancelled_exactly() else { return false };
        let Some((key, call)) = self.tables.calls.find_awaited(member, wanted) else {
            if self.tables.is_partly_seen(member) {
                self.tables.out.send(notification);
            }
            return false;
        };
        let cancelled = call.requester.map(|requester| Delivery::cancelled(member, requester.ticket, call.id.clone()));
        self.tables.out.to_clients.extend(cancelled);
        self.stop_call(io, &key, Some(notification), "");
        true
    }

    /// Tells the server, if it has heard of the call, with the client's notification or our reason.
    fn stop_call(&mut self, io: &Io, key: &Key, notification: Option<Message>, reason: &str) {
        if let Some(wire_id) = self.tables.calls.cancel(io, key, self.server_requests.is_empty()) {
            let mut notification = notification.unwrap_or_else(|| Message::cancellation(&wire_id, reason));
            notification.set(&["params", "requestId"], wire_id.text());
            self.tables.out.send(notification);
        }
    }

    fn expire_calls(&mut self, io: &mut Io) {
        let timeout = self.tables.settings.timeouts.call.unwrap_or_default();
        let reason = format!("timed out: the server was silent for {} ms (--timeout)", timeout.as_millis());
        let fault = Fault::new(code::TIMED_OUT, reason);
        for key in self.tables.calls.expire(io, &self.server_requests.blocked_calls()) {
            if let Some(PendingCall { requester: Some(requester), id, .. }) = self.tables.calls.get(&key) {
                self.tables.out.deliver(requester.member, Some(requester.ticket), Message::error(id, &fault));
            }
            (self.tables.calls.suspects_hang, io.status.has_failed) = (true, true);
            self.stop_call(io, &key, None, "timed out");
        }
    }

    fn handle_answer(&mut self, io: &mut Io, answer: Message) {
        // An error with no id may be about a notification, or anybody's. A transport that knows better adds the id.
        let Some(key) = answer.answered() else {
            let text = if self.tables.settings.has_plugins { String::new() } else { excerpt(answer.text().as_bytes()) };
            return io.log_refusal("the server sent an answer with no id, which belongs to no call", &text);
        };
        match self.tables.calls.remove_answered(key) {
            Some(call) => self.finish(&call, answer),
            None => log!(io, Debug, "dropped an answer to no open request"),
        }
    }

    fn finish(&mut self, call: &PendingCall, mut answer: Message) {
        let tables = &mut self.tables;
        self.server_state.note_answer(tables, call, &answer);
        let Some(requester) = call.audience() else { return };
        self.turns.note_answer(call, &answer);
        if let Some(holder) = tables.task_holder(requester.member, call.is_sessionless()) {
            tables.tasks.note_answer(holder, call, &mut answer);
        }
        if call.method == Method::Listen && answer.get(&["result", "_meta", mcp::SUBSCRIPTION_ID]).is_some() {
            answer.set(&["result", "_meta", mcp::SUBSCRIPTION_ID], call.id.text());
        }
        tables.out.deliver(requester.member, Some(requester.ticket), answer.with_id(&call.id));
    }

    fn fail_call(&mut self, key: &Key, fault: &Fault) {
        if let Some(call) = self.tables.calls.remove(key) {
            self.finish(&call, Message::error(&call.wire_id, fault));
        }
    }

    fn fail_calls(&mut self, fault: &Fault, is_affected: impl Fn(&PendingCall) -> bool) {
        for key in self.tables.calls.find(is_affected) {
            self.fail_call(&key, fault);
        }
    }

    /// After any change: server requests may have found their client, and calls their turn.
    fn reconsider(&mut self, io: &mut Io) {
        self.server_requests.assign_if_changed(io, &mut self.tables, &mut self.turns);
        if self.tables.calls.waiting_count() == 0 || !self.tables.is_ready || self.server_state.holds_calls() {
            return;
        }
        let mut holders = None;
        for _ in 0..self.tables.calls.waiting_count() {
            let Some(key) = self.tables.calls.pop_waiting() else { continue };
            let dormant = || self.server_requests.dormant_calls(&self.tables.settings);
            match self.turns.admit(io, &self.tables, &key, &mut holders, dormant) {
                Ok(true) => self.tables.send_call(io, &key),
                Ok(false) => self.tables.calls.push_waiting(key),
                Err(fault) => self.fail_call(&key, &fault),
            }
        }
    }
}
