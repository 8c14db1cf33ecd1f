//! Many clients on HTTP: Streamable HTTP of both eras on one path, and the HTTP+SSE transport.
//!
//! Every request is tied to a `Stream` until it is answered. The stream's id is the ticket that the
//! upstream knows it by. A legacy stream outlives its connection; a modern one is its connection.

mod answers;
mod backlog;
mod callers;
mod metrics;
mod param_check;
mod post;
mod readers;
mod refusal;
mod replica;
mod seal;
mod sessions;
mod shedding;
mod stream;
mod uploads;

use std::collections::BTreeMap;
use std::time::Duration;

use answers::OpenRequests;
use callers::Callers;
use metrics::Metrics;
use param_check::ParamCheck;
use refusal::Refusal;
use replica::Replica;
pub(crate) use seal::Sealer;
use sessions::Sessions;
use shedding::Shedding;
use stream::{Stream, StreamId};
use uploads::{Endpoint, Uploads};

use super::{Front, shutting_down};
use crate::io::{Alarm, Channel, Io};
use crate::machine::{Event, Request};
use crate::upstream::{Delivery, Upstreams};
use crate::wire::{Fault, code};

pub(crate) struct HttpFront {
    uploads: Uploads,
    sessions: Sessions,
    callers: Callers,
    shedding: Shedding,
    streams: BTreeMap<StreamId, Stream>,
    /// The stream that each GET is reading. A POST's stream has the number of its channel.
    readers: BTreeMap<Channel, StreamId>,
    open_requests: OpenRequests,
    is_draining: bool,
    params: ParamCheck,
    metrics: Metrics,
    replica: Option<Replica>,
    alarm: Alarm,
}

impl HttpFront {
    pub(crate) fn new() -> Self {
        Self {
            uploads: Uploads::default(),
            sessions: Sessions::new(),
            callers: Callers::new(),
            shedding: Shedding::default(),
            streams: BTreeMap::new(),
            readers: BTreeMap::new(),
            open_requests: OpenRequests::default(),
            is_draining: false,
            params: ParamCheck::default(),
            metrics: Metrics::default(),
            replica: None,
            alarm: Alarm::coarse(Duration::from_millis(25)),
        }
    }

    pub(crate) fn for_replica(sealer: Sealer) -> Self {
        Self { replica: Some(Replica::new(sealer)), ..Self::new() }
    }

    fn route(&mut self, io: &mut Io, upstreams: &mut Upstreams, request: Request) -> Result<(), Refusal> {
        self.take_over(io, upstreams, &request);
        let config = io.config.clone();
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        let is = |route: &str| path == route || path.strip_suffix('/') == Some(route);
        let has_sessions = !config.stateless;
        let has_old_sse = has_sessions && !config.is_replica;
        let endpoint = match request.method.as_str() {
            "POST" if is(&config.path) => Endpoint::Streamable,
            "POST" if has_old_sse && is(&config.message_path) => {
                let token = query
                    .split('&')
                    .find_map(|pair| pair.strip_prefix("sessionId=").or(pair.strip_prefix("session_id=")));
                Endpoint::OldSse(token.map(Into::into))
            }
            "GET" | "HEAD" if config.metrics && is("/metrics") => {
                self.metrics.reply(io, request.channel, self.sessions.len(), self.open_requests.calls);
                return Ok(());
            }
            "GET" if self.is_draining => return Err(Refusal::new(503, shutting_down())),
            "GET" if has_sessions && is(&config.path) => return self.handle_get(io, upstreams, &request),
            "GET" if has_old_sse && is(&config.sse_path) => return self.open_old_session(io, &request),
            "DELETE" if has_sessions && is(&config.path) => return self.handle_delete(io, upstreams, &request),
            _ if is(&config.path) => {
                return Err(Refusal::method(if has_sessions { "GET, POST, DELETE" } else { "POST" }));
            }
            _ if has_old_sse && is(&config.sse_path) => return Err(Refusal::method("GET")),
            _ if has_old_sse && is(&config.message_path) => return Err(Refusal::method("POST")),
            _ if config.stateless && is(&config.sse_path) => {
                return Err(Refusal::invalid(404, "the HTTP+SSE transport needs sessions, and --stateless has none"));
            }
            _ => {
                let reason = format!("not found: the MCP endpoint is {}", config.path);
                return Err(Refusal::new(404, Fault::new(code::INVALID_REQUEST, reason)));
            }
        };
        self.uploads.begin(io, request, endpoint)
    }
}

impl Front for HttpFront {
    fn handle_event(&mut self, io: &mut Io, upstreams: &mut Upstreams, event: Event) {
        let Some(channel) = event.channel() else { return };
        let outcome = match event {
            Event::Request(request) => self.route(io, upstreams, request),
            Event::Data(chunk) => self.uploads.push(io, channel, &chunk.bytes),
            Event::End(_) => self.uploads.finish(channel).map_or(Ok(()), |post| self.handle_post(io, upstreams, post)),
            Event::Failed(_) => {
                self.uploads.remove(channel);
                self.replica.iter_mut().for_each(Replica::lose_client);
                return self.handle_disconnect(io, upstreams, channel);
            }
            Event::Congested(_) => return self.set_congested(io, channel, true),
            Event::Drained(_) => return self.set_congested(io, channel, false),
            _ => Ok(()),
        };
        if let Err(refusal) = outcome {
            refusal.send(io, channel);
        }
    }

    fn handle_delivery(&mut self, io: &mut Io, upstreams: &mut Upstreams, delivery: Delivery) {
        if let Some(delivery) = self.continue_listing(io, upstreams, delivery) {
            self.deliver(io, upstreams, delivery);
            self.shed_bytes(io);
        }
    }

    fn handle_timeout(&mut self, io: &mut Io, upstreams: &mut Upstreams) {
        self.uploads.handle_timeout(io);
        self.expire_listing(io, upstreams);
        self.expire_sessions(io, upstreams);
        self.expire_callers(io, upstreams);
        if self.alarm.rings(io) {
            self.tend_streams(io);
        }
    }

    fn resume(&mut self, io: &mut Io, upstreams: &mut Upstreams) -> bool {
        self.follow_server(io, upstreams);
        false
    }

    fn begin_draining(&mut self) {
        self.is_draining = true;
    }

    fn is_idle(&self) -> bool {
        self.open_requests.calls == 0
    }

    fn is_finished(&self, _: &Io) -> bool {
        self.has_served_its_request()
    }

    fn close(&mut self, io: &mut Io) {
        self.uploads.take_all().for_each(|channel| refuse_late(io, channel));
        for id in self.streams.keys().copied().collect::<Vec<_>>() {
            self.abort_stream(io, id, super::farewell);
        }
    }
}

/// For a request that comes, or is still arriving, when the bridge stops.
pub(crate) fn refuse_late(io: &mut Io, channel: Channel) {
    Refusal::new(503, shutting_down()).send(io, channel);
}
