//! The front of a replica, which lives for one request. It takes a session over from its sealed id.
//!
//! A runtime may stop a replica once it has replied, and the client's next request may reach the
//! server by another. So what has no answer is acknowledged only once the server has it.

use std::time::Duration;

use mcp_bridge_gate::CALLER_HEADER;

use super::HttpFront;
use super::refusal::{Refusal, reply_empty};
use super::seal::Sealer;
use super::sessions::not_found;
use crate::io::{Alarm, Channel, Instant, Io};
use crate::json::{self, Json, quote};
use crate::machine::Request;
use crate::upstream::{Client, Upstreams};
use crate::wire::{Fault, code, header, mcp};

/// How long the server may take to accept a notification, a DELETE or a GET.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Replica {
    sealer: Sealer,
    has_request: bool,
    /// The session that was taken over.
    client: Option<Client>,
    pending: Option<Pending>,
    alarm: Alarm,
}

#[derive(Clone, Copy)]
struct Pending {
    channel: Channel,
    client: Client,
    awaited: Awaited,
    until: Instant,
}

#[derive(Clone, Copy)]
pub(super) enum Awaited {
    /// With the status to reply with.
    Delivery(u16),
    Stream,
}

impl Replica {
    pub(super) fn new(sealer: Sealer) -> Self {
        Self { sealer, has_request: false, client: None, pending: None, alarm: Alarm::default() }
    }

    pub(super) fn expect_secret(&self) -> Result<(), Refusal> {
        let reason = "MCP_BRIDGE_SECRET is not set, and a client before 2026-07-28 needs it to seal its session";
        if self.sealer.secrets.is_empty() {
            Err(Refusal::new(500, Fault::new(code::INTERNAL_ERROR, reason)))
        } else {
            Ok(())
        }
    }

    pub(super) fn seal(&self, io: &mut Io, upstreams: &Upstreams, client: Client, revision: &str) -> Option<String> {
        let expires = (io.now + io.config.session_timeout).as_millis().to_string();
        let content = [("expires", expires), ("revision", quote(revision)), ("server", upstreams.hand_over(client)?)];
        self.sealer.seal(io, client.caller, &json::object(content))
    }

    /// What is on its way to the server still goes there, as a farewell.
    pub(super) fn lose_client(&mut self) {
        self.pending = None;
    }

    pub(super) fn wait(&mut self, io: &mut Io, channel: Channel, client: Client, awaited: Awaited) {
        self.pending = Some(Pending { channel, client, awaited, until: self.alarm.after(io, PATIENCE) });
    }
}

impl HttpFront {
    /// An id that does not open leaves no session, and so is not found.
    pub(super) fn take_over(&mut self, io: &mut Io, upstreams: &mut Upstreams, request: &Request) -> Option<()> {
        let replica = self.replica.as_mut()?;
        replica.has_request = true;
        let token = header(&request.headers, mcp::SESSION_HEADER)?;
        let place = header(&request.headers, CALLER_HEADER).and_then(|place| place.parse().ok()).unwrap_or_default();
        let content = replica.sealer.open(request.caller, place, token)?;
        let content = Json::trusted(&content);
        content.get("expires")?.as_i64().filter(|expires| *expires > io.now.as_millis() as i64)?;
        let revision = mcp::legacy_revision(&content.get("revision")?.as_str()?);
        let client = *replica.client.insert(self.sessions.insert(io, request.caller, token.into(), revision));
        upstreams.take_over(io, client, content.get("server")?);
        Some(())
    }

    /// Replies to a request that has no answer.
    pub(super) fn acknowledge(&mut self, io: &mut Io, channel: Channel, client: Client, status: u16) {
        match &mut self.replica {
            Some(replica) => replica.wait(io, channel, client, Awaited::Delivery(status)),
            None => reply_empty(io, channel, status),
        }
    }

    /// Gives the reply that the state of the connection to the server now allows.
    pub(super) fn follow_server(&mut self, io: &mut Io, upstreams: &mut Upstreams) {
        let Some(replica) = &mut self.replica else { return };
        let is_forgotten = |client: &mut Client| upstreams.standing(*client).is_some_and(|now| now.is_forgotten);
        if let Some(client) = replica.client.take_if(is_forgotten) {
            let unbegun = self.streams.values_mut().filter(|stream| stream.gathered.is_some());
            let waiting = replica.pending.take().map(|pending| pending.channel);
            for channel in unbegun.filter_map(|stream| stream.channel.take()).chain(waiting) {
                not_found().send(io, channel);
            }
            return self.end_session(io, upstreams, client.id, "the server has forgotten it");
        }
        let Some(Pending { channel, client, awaited, until }) = replica.pending else { return };
        let standing = upstreams.standing(client);
        let has_stream = standing.and_then(|standing| standing.has_stream);
        replica.alarm.rings(io);
        match (standing.and_then(|standing| standing.undelivered.clone()), awaited) {
            (Some(fault), _) => Refusal::new(502, fault).send(io, channel),
            (None, Awaited::Delivery(status)) if upstreams.is_quiet(client) => reply_empty(io, channel, status),
            (None, Awaited::Stream) if has_stream == Some(false) => Refusal::method("POST, DELETE").send(io, channel),
            (None, Awaited::Stream) if has_stream == Some(true) => {
                let stream = self.standalone(io, client.id).unwrap_or_default();
                self.attach(io, stream, channel, None);
            }
            _ if replica.alarm.is_due(io, until) => {
                Refusal::new(504, Fault::new(code::TIMED_OUT, "the server did not reply in time")).send(io, channel);
            }
            _ => return,
        }
        self.replica.iter_mut().for_each(|replica| replica.pending = None);
    }

    pub(super) fn has_served_its_request(&self) -> bool {
        self.replica.as_ref().is_some_and(|replica| replica.has_request && replica.pending.is_none())
            && self.uploads.is_empty()
            && !self.streams.values().any(|stream| stream.is_attached())
    }
}
