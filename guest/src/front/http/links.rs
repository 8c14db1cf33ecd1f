//! The links over which a merger reaches this server. Each is one request that lasts, with lines in both directions.

use mcp_bridge_common::config::Limits;

use crate::front::cut_short;
use crate::ids::{CallerId, Client, ClientId, Ticket};
use crate::io::{Channel, Io};
use crate::machine::{Action, Reply};
use crate::map::Map;
use crate::upstream::{Content, Delivery, Upstreams};
use crate::wire::{Fault, Id, Key, Kind, Message, Method, link};

pub(super) struct Links {
    limits: Limits,
    open: Map<Channel, Link>,
    channels: Map<ClientId, Channel>,
}

struct Link {
    caller: CallerId,
    /// None where each request is a client of its own, since it may be anybody's.
    session: Option<Client>,
    reader: link::Reader,
    requests: Map<Ticket, LinkRequest>,
    tickets: Map<Key, Ticket>,
}

struct LinkRequest {
    client: Client,
    id: Id,
    method: Method,
}

impl Links {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, open: Map::new(), channels: Map::new() }
    }

    pub(super) fn has(&self, channel: Channel) -> bool {
        self.open.contains_key(&channel)
    }

    pub(super) fn of_caller(&self, caller: CallerId) -> Vec<Channel> {
        self.open.iter().filter(|(_, link)| link.caller == caller).map(|(channel, _)| *channel).collect()
    }

    pub(super) fn open(&mut self, io: &mut Io, channel: Channel, caller: CallerId, session: Option<Client>) {
        self.channels.extend(session.map(|client| (client.id, channel)));
        let (reader, requests, tickets) = (link::Reader::new(self.limits), Map::new(), Map::new());
        self.open.insert(channel, Link { caller, session, reader, requests, tickets });
        io.act(Action::Reply(Reply { channel, status: 200, headers: Vec::new(), body: None }));
    }

    /// `admit` gives the client for a request: the link's own, or else a new one for that caller.
    pub(super) fn receive(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        channel: Channel,
        bytes: &[u8],
        mut admit: impl FnMut(&mut Io, CallerId, Option<Client>) -> Result<Client, Fault>,
    ) {
        let Some(link) = self.open.get_mut(&channel) else { return };
        for link::Received { message, .. } in link.reader.push(bytes) {
            if let Some(id) = message.request_id() {
                let (client, ticket) = match admit(io, link.caller, link.session) {
                    Ok(client) => (client, io.serial()),
                    Err(fault) => {
                        io.write_line(channel, Message::error(&id, &fault).into_bytes());
                        continue;
                    }
                };
                self.channels.insert(client.id, channel);
                link.tickets.insert(id.key(), ticket);
                link.requests.insert(ticket, LinkRequest { client, id, method: message.method() });
                upstreams.submit_unreported(io, client, ticket, message);
            } else if let Some(client) = link.session {
                upstreams.submit_unreported(io, client, 0, message);
            } else if let Some(ticket) = message.cancelled().and_then(|key| link.tickets.get(&key).copied()) {
                link.end_request(io, upstreams, &mut self.channels, ticket);
            } else if message.kind() == Kind::Response {
                // It stands for a request that was too large to read.
                io.write_line(channel, message.into_bytes());
            }
        }
    }

    /// Gives back one that is for no link.
    pub(super) fn deliver(&mut self, io: &mut Io, upstreams: &mut Upstreams, delivery: Delivery) -> Option<Delivery> {
        let Some(&channel) = self.channels.get(&delivery.client) else { return Some(delivery) };
        let (link, mut has_ended) = (self.open.get_mut(&channel)?, true);
        if let Content::Message(message) = delivery.content {
            let request = delivery.ticket.and_then(|ticket| link.requests.get(&ticket));
            has_ended = message.kind() == Kind::Response;
            io.write_line(channel, link::line(message, request.map(|request| &request.id)));
        }
        link.end_request(io, upstreams, &mut self.channels, delivery.ticket.filter(|_| has_ended)?);
        None
    }

    /// A merger that serves many always reads on, and sheds what its own clients do not.
    pub(super) fn set_congested(&self, io: &mut Io, upstreams: &mut Upstreams, channel: Channel, is_congested: bool) {
        if let Some(client) =
            self.open.get(&channel).and_then(|link| link.session).filter(|it| !it.upstream.is_shared())
        {
            upstreams.set_paused(io, client, is_congested);
        }
    }

    pub(super) fn end(&mut self, io: &mut Io, upstreams: &mut Upstreams, channel: Channel) {
        let Some(link) = self.open.remove(&channel) else { return };
        let of_requests = link.requests.values().map(|request| request.client).filter(|_| link.session.is_none());
        for client in of_requests.chain(link.session) {
            self.channels.remove(&client.id);
            upstreams.leave(io, client);
        }
        io.act(Action::Finish(channel));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.open.values().flat_map(|link| link.requests.values()).all(|request| request.method == Method::Listen)
    }

    pub(super) fn close(&mut self, io: &mut Io) {
        for (channel, link) in std::mem::take(&mut self.open) {
            link.requests.values().for_each(|it| io.write_line(channel, cut_short(&it.id, it.method).into_bytes()));
            io.act(Action::Finish(channel));
        }
    }
}

impl Link {
    fn end_request(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        channels: &mut Map<ClientId, Channel>,
        ticket: Ticket,
    ) {
        let Some(LinkRequest { client, id, .. }) = self.requests.remove(&ticket) else { return };
        self.tickets.remove(&id.key());
        if self.session.is_none() {
            channels.remove(&client.id);
            upstreams.leave(io, client);
        }
    }
}
