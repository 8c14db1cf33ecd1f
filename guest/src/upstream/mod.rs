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
mod pending;
mod request_log;
mod server;

use std::collections::{BTreeMap, VecDeque};

use connection::Upstream;
pub(crate) use connection::{SessionStatus, Settings, Snapshot};
pub(crate) use delivery::{Content, Delivery};
pub(crate) use era::Memory;
pub(crate) use mux::{Coverage, Profile};
use request_log::RequestLog;
pub(crate) use server::ServerInfo;

use crate::access::Access;
use crate::ids::{CallerId, Client, Ticket, UpstreamId, UpstreamTimer};
use crate::io::{Channel, Io};
use crate::machine::Event;
use crate::wire::{Message, mcp};

pub(crate) struct Upstreams {
    settings: Settings,
    open: BTreeMap<UpstreamId, Box<Upstream>>,
    deliveries: VecDeque<Delivery>,
    /// Of requests that never reached a connection.
    refusals: VecDeque<Delivery>,
    pub(crate) access: Access,
    request_log: RequestLog,
}

impl Upstreams {
    pub(crate) fn new(settings: Settings, access: Access) -> Self {
        let request_log = RequestLog::new(settings.mux.has_plugins);
        Self {
            settings,
            open: BTreeMap::new(),
            deliveries: VecDeque::new(),
            refusals: VecDeque::new(),
            access,
            request_log,
        }
    }

    pub(crate) fn start_shared(&mut self, io: &mut Io) {
        io.status.set_health(false);
        self.open(io, UpstreamId::Shared, 0);
        self.drive(io, UpstreamId::Shared, Upstream::start);
    }

    pub(crate) fn submit(&mut self, io: &mut Io, client: Client, ticket: Ticket, message: Message) {
        self.request_log.note_request(io, client.id, ticket, &message);
        match self.access.admit(io, client, ticket, message) {
            Ok(message) => {
                self.open(io, client.upstream, client.caller);
                self.drive(io, client.upstream, |upstream, io| upstream.submit(io, client, ticket, message));
            }
            Err(refusal) => self.refusals.extend(refusal.map(|it| Delivery::message(client.id, Some(ticket), it))),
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
        let notifications = changes.notifications.into_iter();
        self.deliveries
            .extend(notifications.map(|(client, ticket, message)| Delivery::message(client, ticket, message)));
        changes.revoked
    }

    pub(crate) fn close(&mut self, io: &mut Io, id: UpstreamId) {
        self.drive(io, id, Upstream::close);
    }

    /// Cancels the client's calls, and frees all that it held.
    pub(crate) fn leave(&mut self, io: &mut Io, client: Client) {
        self.request_log.note_departure(io, client.id);
        self.access.leave(client.id);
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
        let delivery = self.refusals.pop_front().or_else(|| {
            std::iter::from_fn(|| self.deliveries.pop_front()).find_map(|mut delivery| {
                let Delivery { client, ticket, content } = &mut delivery;
                match content {
                    Content::Message(message) => self.access.screen(*client, *ticket, message).then_some(())?,
                    Content::Cancelled(id) => self.access.note_cancelled(*client, *ticket, id),
                }
                Some(delivery)
            })
        });
        delivery.inspect(|delivery| self.request_log.note_delivery(io, delivery))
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

    fn open(&mut self, io: &mut Io, id: UpstreamId, caller: CallerId) {
        self.open.entry(id).or_insert_with(|| Box::new(Upstream::new(io, id, caller, &self.settings)));
    }

    fn drive(&mut self, io: &mut Io, id: UpstreamId, work: impl FnOnce(&mut Upstream, &mut Io)) {
        let Some(upstream) = self.open.get_mut(&id) else { return };
        work(upstream, io);
        upstream.settle(io, &mut self.deliveries);
        if upstream.is_gone() {
            self.open.remove(&id);
        }
    }
}
