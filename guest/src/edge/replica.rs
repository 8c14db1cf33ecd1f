//! All that is different where a core lives for one request, and others serve the rest of its session.
//!
//! The session is taken over from its sealed id. A runtime may stop a replica once it has replied, and the
//! client's next request may reach the server by another. So what has no answer is acknowledged only once the
//! server has it.

use std::rc::Rc;
use std::time::Duration;

use mcp_bridge_common::config::Config;
use mcp_bridge_gate::CALLER_HEADER;

use super::handover;
use super::memo::Memo;
use super::seal::Sealer;
use crate::front::{
    Accepted, Front, HttpFront, HttpSettings, Isolation, ParamPolicy, Refusal, SessionIds, session_not_found,
};
use crate::ids::{Client, FrontTimer, TimerId};
use crate::io::{Channel, Io, Timer};
use crate::json::{self, Json, quote};
use crate::machine::{Event, Request};
use crate::transport::{self, SessionOwnership};
use crate::upstream::{self, Coverage, Delivery, Memory, Upstreams};
use crate::wire::{Fault, code, header, mcp};

/// How long the server may take to accept a notification, a DELETE or a GET.
const CONFIRMATION: Duration = Duration::from_secs(10);
/// A replica can tell that its client has gone only once the reply has begun.
const HEAD_DELAY: Duration = Duration::from_secs(1);

pub(super) struct ReplicaFront {
    front: HttpFront,
    sealer: Rc<Sealer>,
    memo: Rc<Memo>,
    has_request: bool,
    /// The session that was taken over.
    client: Option<Client>,
    /// The request whose reply waits for the server.
    unconfirmed: Option<(Channel, Accepted)>,
    timer: Timer,
}

struct SealedIds {
    sealer: Rc<Sealer>,
    lifetime: Duration,
}

pub(super) fn upstream_settings(config: &Config) -> Result<upstream::Settings, String> {
    let mut settings = upstream::Settings::new(config)?;
    settings.era.memory = Memory::OneRequest;
    settings.mux.coverage = Coverage::Partial;
    settings.transport = transport::Settings::new(config, SessionOwnership::Borrowed);
    settings.merge.iter_mut().for_each(|merge| merge.is_lasting = false);
    Ok(settings)
}

impl ReplicaFront {
    pub(super) fn new(io: &Io, config: &Config, sealer: Sealer, memo: Rc<Memo>) -> Self {
        let (http, sealer) = (config.http().expect("the edge is an HTTP front"), Rc::new(sealer));
        let mut settings = HttpSettings::new(config, http);
        settings.session_ids = Some(Box::new(SealedIds { sealer: sealer.clone(), lifetime: http.session_timeout }));
        // One request shares nothing, and leaves nothing for the next.
        (settings.isolation, settings.serves_sse, settings.is_resumable) = (Isolation::Sessions, false, false);
        (settings.head_delay, settings.reader_timeout) = (HEAD_DELAY, None);
        // Or the tools would be listed for every call.
        settings.param_policy = ParamPolicy::CallsWithParams;
        let timer = io.timer(TimerId::Front(FrontTimer::Confirmation));
        Self {
            front: HttpFront::new(settings),
            sealer,
            memo,
            has_request: false,
            client: None,
            unconfirmed: None,
            timer,
        }
    }

    /// An id that does not open leaves no session, and so is not found.
    fn take_over(&mut self, io: &mut Io, upstreams: &mut Upstreams, request: &Request) -> Option<()> {
        let id = header(&request.headers, mcp::SESSION_HEADER)?;
        let place = header(&request.headers, CALLER_HEADER).and_then(|place| place.parse().ok()).unwrap_or_default();
        let content = self.sealer.open(request.caller, place, id)?;
        let content = Json::trusted(&content);
        content.get("expires")?.as_i64().filter(|expires| *expires > io.now.as_millis() as i64)?;
        let revision = mcp::legacy_revision(&content.get("revision")?.as_str()?);
        let client = *self.client.insert(self.front.restore_session(io, request.caller, id, revision));
        upstreams.restore(io, client, handover::read(content.get("server")?));
        Some(())
    }

    fn forward(&mut self, io: &mut Io, upstreams: &mut Upstreams, channel: Channel, mut accepted: Accepted) {
        match &mut accepted {
            Accepted::Messages(_) => {}
            Accepted::Delete(client) => {
                upstreams.end_session(io, *client);
                self.front.end_session(io, upstreams, *client, "its client deleted it");
            }
            Accepted::Get { client, last_event_id } => {
                *last_event_id = None;
                upstreams.listen(io, *client);
            }
        }
        self.unconfirmed = Some((channel, accepted));
        self.timer.set(io.now + CONFIRMATION);
    }

    /// Gives the reply that the state of the connection to the server now allows.
    fn follow_server(&mut self, io: &mut Io, upstreams: &mut Upstreams) {
        let is_lost = |client: &mut Client| upstreams.session_status(*client).is_some_and(|status| status.is_lost);
        if let Some(client) = self.client.take_if(is_lost) {
            for channel in
                self.front.take_unbegun().into_iter().chain(self.unconfirmed.take().map(|(channel, _)| channel))
            {
                session_not_found().send(io, channel);
            }
            return self.front.end_session(io, upstreams, client, "the server has forgotten it");
        }
        let Some((channel, accepted)) = self.unconfirmed.take() else { return };
        let (Accepted::Messages(client) | Accepted::Delete(client) | Accepted::Get { client, .. }) = accepted;
        let (status, is_get) = (upstreams.session_status(client), matches!(accepted, Accepted::Get { .. }));
        match (status.and_then(|status| status.undelivered.clone()), status.and_then(|status| status.has_stream)) {
            (Some(fault), _) => Refusal::new(502, fault).send(io, channel),
            (None, Some(false)) if is_get => Refusal::method("POST, DELETE").send(io, channel),
            (None, Some(true)) if is_get => self.front.confirm(io, upstreams, channel, accepted),
            (None, _) if !is_get && upstreams.is_quiet(client) => self.front.confirm(io, upstreams, channel, accepted),
            _ if self.timer.has_expired() => {
                Refusal::new(504, Fault::new(code::TIMED_OUT, "the server did not reply in time")).send(io, channel);
            }
            _ => self.unconfirmed = Some((channel, accepted)),
        }
    }
}

impl Front for ReplicaFront {
    fn handle_event(&mut self, io: &mut Io, upstreams: &mut Upstreams, event: Event) {
        match &event {
            Event::Request(request) => {
                self.has_request = true;
                self.memo.has_sessions(io.now).into_iter().for_each(|it| upstreams.assume_of_shared(it));
                self.take_over(io, upstreams, request);
            }
            // What is on its way to the server still goes there.
            Event::Failed(_) => self.unconfirmed = None,
            _ => {}
        }
        if let Some((channel, accepted)) = self.front.accept(io, upstreams, event) {
            self.forward(io, upstreams, channel, accepted);
        }
    }

    fn handle_delivery(&mut self, io: &mut Io, upstreams: &mut Upstreams, delivery: Delivery) {
        if let Some(has_sessions) = upstreams.shared_has_sessions() {
            self.memo.learn(io.now, has_sessions);
        }
        self.front.handle_delivery(io, upstreams, delivery);
    }

    fn handle_timer(&mut self, io: &mut Io, upstreams: &mut Upstreams, timer: FrontTimer) {
        self.front.handle_timer(io, upstreams, timer);
    }

    fn resume(&mut self, io: &mut Io, upstreams: &mut Upstreams) -> bool {
        self.follow_server(io, upstreams);
        false
    }

    fn begin_draining(&mut self) {
        self.front.begin_draining();
    }

    fn is_idle(&self) -> bool {
        self.front.is_idle()
    }

    fn is_finished(&self, _: &Io) -> bool {
        self.has_request && self.unconfirmed.is_none() && !self.front.has_connections()
    }

    fn close(&mut self, io: &mut Io) {
        self.front.close(io);
    }
}

impl SessionIds for SealedIds {
    fn check(&self) -> Result<(), Refusal> {
        let reason = "MCP_BRIDGE_SECRET is not set, and a client before 2026-07-28 needs it to seal its session";
        if self.sealer.secrets.is_empty() {
            Err(Refusal::new(500, Fault::new(code::INTERNAL_ERROR, reason)))
        } else {
            Ok(())
        }
    }

    fn issue(&self, io: &mut Io, upstreams: &Upstreams, client: Client, revision: &str) -> Option<String> {
        let (expires, server) =
            ((io.now + self.lifetime).as_millis().to_string(), handover::write(upstreams.snapshot(client)?));
        let content = json::object([("expires", expires), ("revision", quote(revision)), ("server", server)]);
        self.sealer.seal(io, client.caller, &content)
    }
}
