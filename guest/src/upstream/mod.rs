//! The connections to the server, as a front sees them: one that clients share, and one for each
//! client that has its own.

mod handover;
mod intercepted;
mod lobby;
mod request_log;
mod stages;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use handover::{Handover, Standing};
use request_log::RequestLog;
use stages::Upstream;

use crate::io::{Alarm, Channel, Instant, Io};
use crate::json::Json;
use crate::machine::Event;
use crate::wire::{Id, Message};

/// A session, the stdio client, or a single request that has no session.
pub(crate) type ClientId = u64;

/// Chosen by whoever submits a request, and found again on all that belongs to it.
pub(crate) type Ticket = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner {
    Shared,
    /// Shared by the requests that have no session, and one caller's credentials. The number is a serial.
    Caller(u64),
    Client(ClientId),
}

impl Owner {
    pub(crate) fn is_shared(self) -> bool {
        !matches!(self, Self::Client(_))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Client {
    pub(crate) id: ClientId,
    /// Who the gate says this is.
    pub(crate) caller: u64,
    pub(crate) upstream: Owner,
}

pub(crate) struct Delivery {
    pub(crate) client: ClientId,
    /// The request that this answers or arose from.
    pub(crate) ticket: Option<Ticket>,
    pub(crate) content: Content,
}

/// Each request ends in one response, or in `Cancelled`, unless its client leaves first.
pub(crate) enum Content {
    Message(Message),
    Cancelled(Id),
}

impl Delivery {
    pub(crate) fn message(client: ClientId, ticket: Option<Ticket>, message: Message) -> Self {
        Self { client, ticket, content: Content::Message(message) }
    }
}

#[derive(Default)]
pub(crate) struct Upstreams {
    open: BTreeMap<Owner, Box<Upstream>>,
    deliveries: VecDeque<Delivery>,
    /// The earliest alarm of each, so that a deadline wakes its owner alone.
    deadlines: BTreeSet<(Instant, Owner)>,
    request_log: RequestLog,
}

impl Upstreams {
    pub(crate) fn start_shared(&mut self, io: &mut Io) {
        io.set_health(false, None);
        self.open(io, Owner::Shared);
        self.drive(io, Owner::Shared, Upstream::start);
    }

    pub(crate) fn submit(&mut self, io: &mut Io, client: Client, ticket: Ticket, message: Message) {
        self.request_log.note_request(io, client.id, ticket, &message);
        self.open(io, client.upstream);
        self.drive(io, client.upstream, |upstream, io| upstream.submit(io, client, ticket, message));
    }

    /// Cancels the client's calls, and frees all that it held.
    pub(crate) fn leave(&mut self, io: &mut Io, client: Client) {
        self.request_log.note_departure(io, client.id);
        self.drive(io, client.upstream, |upstream, io| match client.upstream.is_shared() {
            true => upstream.leave(io, client.id),
            false => upstream.close(io),
        });
    }

    /// Closes a connection that nobody is using. Returns whether nobody was.
    pub(crate) fn close_if_unused(&mut self, io: &mut Io, owner: Owner) -> bool {
        let is_unused = self.open.get(&owner).is_none_or(|upstream| !upstream.is_in_use());
        if is_unused {
            self.drive(io, owner, Upstream::close);
        }
        is_unused
    }

    /// Stops or starts reading from the server.
    pub(crate) fn set_paused(&mut self, io: &mut Io, owner: Owner, paused: bool) {
        self.open(io, owner);
        self.drive(io, owner, |upstream, io| upstream.set_paused(io, paused));
    }

    pub(crate) fn close_all(&mut self, io: &mut Io) {
        for owner in Vec::from_iter(self.open.keys().copied()) {
            self.drive(io, owner, Upstream::close);
        }
    }

    pub(crate) fn handle_event(&mut self, io: &mut Io, channel: Channel, event: Event) {
        if let Some(owner) = io.owner_of(channel) {
            self.drive(io, owner, |upstream, io| upstream.handle_event(io, event));
        }
    }

    pub(crate) fn handle_timeout(&mut self, io: &mut Io) {
        let due = self.deadlines.extract_if(..(io.now + Duration::from_nanos(1), Owner::Shared), |_| true);
        for (_, owner) in Vec::from_iter(due) {
            self.open.entry(owner).and_modify(|upstream| upstream.deadline = None);
            self.drive(io, owner, Upstream::handle_timeout);
        }
        if let Some((next, _)) = self.deadlines.first() {
            Alarm::default().set(io, *next);
        }
    }

    pub(crate) fn poll(&mut self, io: &mut Io) -> Option<Delivery> {
        self.deliveries.pop_front().inspect(|delivery| self.request_log.note_delivery(io, delivery))
    }

    /// Whether a sender that can wait should.
    pub(crate) fn is_congested(&self, io: &Io, owner: Owner) -> bool {
        self.open.get(&owner).is_some_and(|upstream| upstream.is_congested(&io.config))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    fn open(&mut self, io: &mut Io, owner: Owner) {
        self.open.entry(owner).or_insert_with(|| Box::new(Upstream::new(io, owner)));
    }

    fn drive(&mut self, io: &mut Io, owner: Owner, work: impl FnOnce(&mut Upstream, &mut Io)) {
        let Some(upstream) = self.open.get_mut(&owner) else { return };
        let deadline = io.deadline_of(|io| {
            work(upstream, io);
            upstream.settle(io, &mut self.deliveries);
        });
        let is_gone = upstream.is_gone();
        if is_gone || deadline.is_some_and(|new| upstream.deadline.is_none_or(|old| new < old)) {
            if let Some(old) = std::mem::replace(&mut upstream.deadline, deadline) {
                self.deadlines.remove(&(old, owner));
            }
            self.deadlines.extend(deadline.filter(|_| !is_gone).map(|at| (at, owner)));
        }
        if is_gone {
            self.open.remove(&owner);
        }
    }
}

/// For a replica, whose client's connection began before it and lasts after it.
impl Upstreams {
    /// As JSON, for `take_over`.
    pub(crate) fn hand_over(&self, client: Client) -> Option<String> {
        self.open.get(&client.upstream)?.hand_over(client.id)
    }

    pub(crate) fn take_over(&mut self, io: &mut Io, client: Client, written: Json) {
        self.open(io, client.upstream);
        self.drive(io, client.upstream, |upstream, io| upstream.take_over(io, client.id, Handover::read(written)));
    }

    /// Asks to hear what the server says of its own accord.
    pub(crate) fn listen(&mut self, io: &mut Io, client: Client) {
        self.drive(io, client.upstream, Upstream::listen);
    }

    /// Ends the session at the server, which `leave` would keep for other replicas.
    pub(crate) fn hang_up(&mut self, io: &mut Io, client: Client) {
        self.drive(io, client.upstream, Upstream::hang_up);
    }

    pub(crate) fn standing(&self, client: Client) -> Option<&Standing> {
        Some(&self.open.get(&client.upstream)?.standing)
    }

    /// Whether nothing is on its way to the server.
    pub(crate) fn is_quiet(&self, client: Client) -> bool {
        self.open.get(&client.upstream).is_none_or(|upstream| upstream.is_quiet())
    }
}
