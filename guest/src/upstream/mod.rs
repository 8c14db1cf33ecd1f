//! The connections to the server, as a front sees them: one that clients share, and one for each
//! client that has its own.
//!
//! A call meets the stages of a connection in this order, and `connection.rs` moves it between them:
//!
//! 1. `pending` holds it until there has been a handshake.
//! 2. `era` makes a modern client of a legacy server look legacy.
//! 3. `mux` lets many clients use one server.
//! 4. `era` again makes a modern server look legacy to legacy clients.
//! 5. `handshake` makes the first handshake, and another after every crash or lost session.

mod connection;
mod delivery;
mod era;
mod handshake;
mod mux;
mod own_lists;
mod pending;
mod request_log;
mod server;

use std::collections::{BTreeMap, VecDeque};

use connection::Upstream;
pub(crate) use connection::{SessionStatus, Settings, Snapshot};
pub(crate) use delivery::{Content, Delivery};
pub(crate) use era::Memory;
use mcp_bridge_common::config::Config;
pub(crate) use mux::{Coverage, Profile};
use own_lists::{OwnLists, Progress};
use request_log::RequestLog;
pub(crate) use server::ServerInfo;

use crate::access::Access;
use crate::ids::{CallerId, Client, ClientId, Ticket, UpstreamId, UpstreamTimer};
use crate::io::{Channel, Headers, Io};
use crate::machine::Event;
use crate::reports::{Ending, Inventory, Requests, Route};
use crate::wire::{Fault, Id, Kind, Message, Method, header, mcp};

pub(crate) struct Upstreams {
    settings: Settings,
    open: BTreeMap<UpstreamId, Box<Upstream>>,
    /// Each with the connection that it came from, or would have.
    deliveries: VecDeque<(UpstreamId, Delivery)>,
    /// Of requests that never reached a connection.
    refusals: VecDeque<(UpstreamId, Delivery)>,
    pub(crate) access: Access,
    reports: Requests,
    inventory: Inventory,
    own_lists: OwnLists,
    request_log: RequestLog,
}

impl Upstreams {
    pub(crate) fn new(config: &Config, settings: Settings) -> Self {
        let (access, reports, inventory) = (Access::new(config), Requests::new(config), Inventory::new(config));
        let ((open, deliveries, refusals, own_lists), request_log) =
            (Default::default(), RequestLog::new(settings.mux.has_plugins));
        Self { settings, open, deliveries, refusals, access, reports, inventory, own_lists, request_log }
    }

    pub(crate) fn start_shared(&mut self, io: &mut Io) {
        io.status.set_health(false);
        self.open(io, UpstreamId::Shared, 0);
        self.drive(io, UpstreamId::Shared, Upstream::start);
        if self.inventory.may_ask() {
            self.list(io, Client { id: 0, caller: 0, upstream: UpstreamId::Shared }, None);
        }
    }

    pub(crate) fn submit(&mut self, io: &mut Io, client: Client, ticket: Ticket, mut message: Message) {
        match self.reports.begin(io, (client.id, client.caller, ticket), &mut message) {
            Ok(()) => self.submit_unreported(io, client, ticket, message),
            Err(fault) => self.answer_with(client, ticket, message.id().map(|id| Message::error(&id, &fault))),
        }
    }

    /// Of the HTTP request whose messages are submitted next.
    pub(crate) fn note_headers(&mut self, headers: &Headers) {
        if self.reports.is_on() {
            self.reports.traceparent = header(headers, "traceparent").map(Into::into);
        }
    }

    /// For a request that a front has judged itself.
    pub(crate) fn refuse(&mut self, io: &mut Io, client: Client, ticket: Ticket, mut request: Message, fault: &Fault) {
        _ = self.reports.begin(io, (client.id, client.caller, ticket), &mut request);
        self.answer_with(client, ticket, request.id().map(|id| Message::error(&id, fault)));
    }

    /// For what comes from a merger, which reports its clients' requests itself.
    pub(crate) fn submit_unreported(&mut self, io: &mut Io, client: Client, ticket: Ticket, message: Message) {
        self.request_log.note_request(io, client.id, ticket, &message);
        let message = match self.access.admit(io, client, ticket, message) {
            Ok(message) => message,
            Err(refusal) => return self.answer_with(client, ticket, refusal),
        };
        if self.inventory.must_ask(io, &message) && !self.own_lists.is_asking(client) {
            self.list(io, client, Some(&message));
        }
        self.open(io, client.upstream, client.caller);
        self.drive(io, client.upstream, |upstream, io| upstream.submit(io, client, ticket, message));
    }

    /// Takes whole lines from the host.
    pub(crate) fn take_orders(&mut self, io: &mut Io, lines: &[u8]) {
        if self.reports.take_orders(lines) {
            Vec::from_iter(self.open.keys().copied()).into_iter().for_each(|id| self.drive(io, id, Upstream::restart));
        }
    }

    /// A request of the bridge's own, which no role limits. `client` must make no other kind.
    pub(crate) fn submit_own(&mut self, io: &mut Io, client: Client, request: Message) {
        self.open(io, client.upstream, client.caller);
        self.drive(io, client.upstream, |upstream, io| upstream.submit(io, client, 0, request));
    }

    /// Takes the host's news of callers. Returns those that have been revoked.
    pub(crate) fn update_callers(&mut self, lines: &[u8]) -> Vec<CallerId> {
        let changes = self.access.update(lines);
        for (client, ticket, message) in changes.notifications {
            self.deliveries.push_back((UpstreamId::Shared, Delivery::message(client, ticket, message)));
        }
        changes.revoked
    }

    pub(crate) fn close(&mut self, io: &mut Io, id: UpstreamId) {
        self.drive(io, id, Upstream::close);
    }

    /// Cancels the client's calls, and frees all that it held.
    pub(crate) fn leave(&mut self, io: &mut Io, client: Client) {
        self.request_log.note_departure(io, client.id);
        self.access.leave(client.id);
        self.own_lists.forget(client);
        for request in self.reports.of(Some(client.id)) {
            self.report(io, Some(client.upstream), request, &Ending::Abandoned);
        }
        self.drive(io, client.upstream, |upstream, io| match client.upstream.is_shared() {
            true => upstream.leave(io, client.id),
            false => upstream.close(io),
        });
    }

    /// Closes a connection that nobody is using. Returns whether nobody was.
    pub(crate) fn close_if_unused(&mut self, io: &mut Io, id: UpstreamId) -> bool {
        let is_unused = self.open.get(&id).is_none_or(|upstream| !upstream.is_in_use());
        if is_unused {
            self.drive(io, id, Upstream::close);
        }
        is_unused
    }

    /// Stops or starts reading from the server.
    pub(crate) fn set_paused(&mut self, io: &mut Io, client: Client, paused: bool) {
        self.open(io, client.upstream, client.caller);
        self.drive(io, client.upstream, |upstream, io| upstream.set_paused(io, paused));
    }

    pub(crate) fn close_all(&mut self, io: &mut Io) {
        self.reports.of(None).into_iter().for_each(|request| self.report(io, None, request, &Ending::Abandoned));
        for id in Vec::from_iter(self.open.keys().copied()) {
            self.drive(io, id, Upstream::close);
        }
    }

    pub(crate) fn handle_event(&mut self, io: &mut Io, channel: Channel, event: Event) {
        if let Some(id) = io.owner_of(channel) {
            self.drive(io, id, |upstream, io| upstream.handle_event(io, event));
        }
    }

    pub(crate) fn handle_timer(&mut self, io: &mut Io, id: UpstreamId, timer: UpstreamTimer) {
        self.drive(io, id, |upstream, io| upstream.handle_timer(io, timer));
    }

    pub(crate) fn poll(&mut self, io: &mut Io) -> Option<Delivery> {
        let (upstream, delivery) = self.refusals.pop_front().or_else(|| self.next_for_client(io))?;
        self.request_log.note_delivery(io, &delivery);
        let ended = match &delivery.content {
            _ if !self.reports.is_on() => None,
            Content::Message(answer) if answer.kind() == Kind::Response => {
                answer.id().map(|id| (id, Ending::Answered(answer)))
            }
            Content::Message(_) => None,
            Content::Cancelled(id) => Some((id.clone(), Ending::Cancelled)),
        };
        if let Some(((id, ending), ticket)) = ended.zip(delivery.ticket) {
            self.report(io, Some(upstream), (delivery.client, ticket, id), &ending);
        }
        Some(delivery)
    }

    /// Whether a sender that can wait should.
    pub(crate) fn is_congested(&self, id: UpstreamId) -> bool {
        self.open.get(&id).is_some_and(|upstream| upstream.is_congested())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// What the handshake of the shared connection has found, if that is enough to know of the server.
    pub(crate) fn shared_has_sessions(&self) -> Option<bool> {
        let server = self.open.get(&UpstreamId::Shared)?.server()?;
        (server.is_era_certain && server.version == mcp::MODERN).then(|| server.has_sessions())
    }

    /// Spares the shared connection, which is yet to be opened, from finding that out.
    pub(crate) fn assume_of_shared(&mut self, has_sessions: bool) {
        self.settings.era.assume_of_shared(has_sessions);
    }

    /// What another core needs in order to go on with a client's own connection.
    pub(crate) fn snapshot(&self, client: Client) -> Option<Snapshot> {
        self.open.get(&client.upstream)?.snapshot(client.id)
    }

    pub(crate) fn restore(&mut self, io: &mut Io, client: Client, snapshot: Snapshot) {
        self.open(io, client.upstream, client.caller);
        self.drive(io, client.upstream, |upstream, io| upstream.restore(io, client.id, snapshot));
    }

    /// Asks to hear what the server says of its own accord, which a borrowed session otherwise does not.
    pub(crate) fn listen(&mut self, io: &mut Io, client: Client) {
        self.drive(io, client.upstream, Upstream::listen);
    }

    /// Ends a borrowed session at the server, which `leave` would keep.
    pub(crate) fn end_session(&mut self, io: &mut Io, client: Client) {
        self.drive(io, client.upstream, Upstream::end_session);
    }

    pub(crate) fn session_status(&self, client: Client) -> Option<&SessionStatus> {
        Some(&self.open.get(&client.upstream)?.session)
    }

    /// Whether nothing is on its way to the server.
    pub(crate) fn is_quiet(&self, client: Client) -> bool {
        self.open.get(&client.upstream).is_none_or(|upstream| upstream.is_quiet())
    }

    fn answer_with(&mut self, client: Client, ticket: Ticket, answer: Option<Message>) {
        self.refusals
            .extend(answer.map(|answer| (client.upstream, Delivery::message(client.id, Some(ticket), answer))));
    }

    fn next_for_client(&mut self, io: &mut Io) -> Option<(UpstreamId, Delivery)> {
        loop {
            let (upstream, mut delivery) = self.deliveries.pop_front()?;
            if let Content::Message(answer) = &delivery.content {
                self.inventory.note(io, answer);
            }
            if OwnLists::owns(&delivery) {
                let progress = self.own_lists.take(io, &delivery);
                self.follow(io, progress);
                continue;
            }
            match &mut delivery.content {
                Content::Message(message) => {
                    if !self.access.screen(delivery.client, delivery.ticket, message) {
                        continue;
                    }
                }
                Content::Cancelled(id) => self.access.note_cancelled(delivery.client, delivery.ticket, id),
            }
            return Some((upstream, delivery));
        }
    }

    fn list(&mut self, io: &mut Io, client: Client, call: Option<&Message>) {
        // Prompts matter only to the check of patterns, which is not worth a request on every new connection.
        for method in [Some(Method::ListTools), call.is_none().then_some(Method::ListPrompts)].into_iter().flatten() {
            let progress = self.own_lists.begin(io, client, method, call);
            self.follow(io, progress);
        }
    }

    fn follow(&mut self, io: &mut Io, progress: Progress) {
        match progress {
            Progress::Ask(client, ticket, request) => {
                self.open(io, client.upstream, client.caller);
                self.drive(io, client.upstream, |upstream, io| upstream.submit(io, client, ticket, request));
            }
            Progress::Done(client) if client.upstream.is_shared() => self.leave(io, client),
            Progress::Done(_) | Progress::Waiting => {}
        }
    }

    fn report(&mut self, io: &mut Io, upstream: Option<UpstreamId>, request: (ClientId, Ticket, Id), ending: &Ending) {
        let Self { open, access, reports, settings, .. } = self;
        let has_failed = matches!(ending, Ending::Answered(answer) if answer.get(&["error"]).is_some());
        reports.end(io, request, ending, |caller, list, name| {
            let member = upstream.and_then(|id| open.get(&id)?.member_for(list, name));
            let is_denied = has_failed
                && match &member {
                    Some((server, own)) => access.hides(caller, Some(server), own),
                    None if settings.merge.is_some() => access.hides(caller, Some(""), name),
                    None => access.hides(caller, None, name),
                };
            Route { member, is_denied }
        });
    }

    fn open(&mut self, io: &mut Io, id: UpstreamId, caller: CallerId) {
        self.open.entry(id).or_insert_with(|| Box::new(Upstream::new(io, id, caller, &self.settings)));
    }

    fn drive(&mut self, io: &mut Io, id: UpstreamId, work: impl FnOnce(&mut Upstream, &mut Io)) {
        let Some(upstream) = self.open.get_mut(&id) else { return };
        work(upstream, io);
        upstream.settle(io, &mut |delivery| self.deliveries.push_back((id, delivery)));
        if upstream.is_gone() {
            self.open.remove(&id);
        }
    }
}
