//! Many clients on HTTP: Streamable HTTP of both eras on one path, and the HTTP+SSE transport.
//!
//! A request is routed, its body is gathered, and what it holds is checked, admitted and submitted. It is
//! then tied to a `Stream` until it is answered. The stream's id is the ticket that the upstream knows it by.

mod admission;
mod backlog;
mod callers;
mod clients;
mod links;
mod metrics;
mod param_check;
mod post;
mod refusal;
mod routes;
mod sessions;
mod settings;
mod stream;
mod stream_table;
mod uploads;

use std::rc::Rc;

use admission::Admission;
use callers::CallerUpstreams;
use clients::Clients;
use links::Links;
use mcp_bridge_common::config::{LINK_METHOD, LINK_SESSION_HEADER};
use param_check::{ParamCheck, ToolCall};
use post::{Post, Scope};
pub(crate) use refusal::Refusal;
use refusal::reply_empty;
use routes::{Endpoint, Route};
pub(crate) use sessions::session_not_found;
pub(crate) use settings::{Isolation, ParamPolicy, SessionIds, Settings};
use stream::{Purpose, Stream};
use uploads::{Upload, Uploads};

use super::{Front, cut_short, shutting_down};
use crate::ids::{CallerId, Client, FrontTimer};
use crate::io::{Channel, Io};
use crate::machine::{Event, Request};
use crate::upstream::{Delivery, Upstreams};
use crate::wire::{Fault, Kind, Message, Method, code, header, mcp};

pub(crate) struct HttpFront {
    settings: Rc<Settings>,
    uploads: Uploads,
    admission: Admission,
    callers: CallerUpstreams,
    params: ParamCheck,
    clients: Clients,
    links: Links,
}

/// A request that is in order and has no JSON-RPC answer, so that only its reply is left to give.
pub(crate) enum Accepted {
    /// Notifications and answers, which have been submitted.
    Messages(Client),
    Delete(Client),
    Get {
        client: Client,
        last_event_id: Option<String>,
    },
}

impl HttpFront {
    pub(crate) fn new(settings: Settings) -> Self {
        let settings = Rc::new(settings);
        Self {
            uploads: Uploads::new(settings.limits),
            admission: Admission::new(settings.clone()),
            callers: CallerUpstreams::new(settings.http.session_timeout, settings.max_isolated),
            params: ParamCheck::new(settings.param_policy),
            clients: Clients::new(settings.clone()),
            links: Links::new(settings.limits),
            settings,
        }
    }

    /// Handles an event, all but the reply to a request that it accepts. That is left to `confirm`.
    pub(crate) fn accept(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        event: Event,
    ) -> Option<(Channel, Accepted)> {
        let channel = event.channel()?;
        let outcome = match event {
            _ if self.links.has(channel) => {
                self.handle_link(io, upstreams, channel, event);
                Ok(None)
            }
            Event::Request(request) if request.method == LINK_METHOD && self.settings.http.links => {
                let (has_session, caller) = (header(&request.headers, LINK_SESSION_HEADER).is_some(), request.caller);
                let admitted = if has_session { self.callers.admit(caller) } else { Ok(()) };
                admitted.map(|()| {
                    let session = has_session.then(|| self.callers.session_client(io, self.settings.isolation, caller));
                    self.links.open(io, channel, caller, session);
                    None
                })
            }
            Event::Request(request) => self.route(io, upstreams, request),
            Event::Data(chunk) => self.uploads.push(io, channel, chunk.bytes).map(|()| None),
            Event::End(_) => {
                self.uploads.remove(channel).map_or(Ok(None), |upload| self.handle_post(io, upstreams, upload))
            }
            Event::Failed(_) => {
                self.uploads.remove(channel);
                self.params.withdraw(channel);
                self.clients.handle_disconnect(io, upstreams, channel);
                Ok(None)
            }
            Event::Congested(_) | Event::Drained(_) => {
                self.clients.streams.set_congested(io, channel, matches!(event, Event::Congested(_)));
                Ok(None)
            }
            _ => Ok(None),
        };
        Some((channel, outcome.map_err(|refusal| refusal.send(io, channel)).ok()??))
    }

    pub(crate) fn confirm(&mut self, io: &mut Io, upstreams: &mut Upstreams, channel: Channel, accepted: Accepted) {
        match accepted {
            Accepted::Messages(_) => reply_empty(io, channel, 202),
            Accepted::Delete(client) => {
                self.end_session(io, upstreams, client, "its client deleted it");
                reply_empty(io, channel, 200);
            }
            Accepted::Get { client, last_event_id } => {
                let attached = self.clients.attach_get(io, client.id, channel, last_event_id.as_deref());
                attached.unwrap_or_else(|refusal| refusal.send(io, channel));
            }
        }
    }

    /// Takes up a session that began elsewhere.
    pub(crate) fn restore_session(
        &mut self,
        io: &mut Io,
        caller: CallerId,
        id: &str,
        revision: Option<&'static str>,
    ) -> Client {
        let client = self.callers.session_client(io, self.settings.isolation, caller);
        self.clients.sessions.insert(io, client, id.into(), revision)
    }

    pub(crate) fn end_session(&mut self, io: &mut Io, upstreams: &mut Upstreams, client: Client, reason: &str) {
        self.clients.end_session(io, upstreams, client.id, reason);
    }

    /// The requests whose replies have not begun. Replying to them is up to whoever asks.
    pub(crate) fn take_unbegun(&mut self) -> Vec<Channel> {
        self.clients.streams.take_unbegun()
    }

    pub(crate) fn has_connections(&self) -> bool {
        !self.uploads.is_empty() || self.clients.streams.iter().any(Stream::is_attached)
    }

    fn handle_link(&mut self, io: &mut Io, upstreams: &mut Upstreams, channel: Channel, event: Event) {
        let Self { links, callers, admission, clients, settings, .. } = self;
        match event {
            Event::Data(chunk) => links.receive(io, upstreams, channel, &chunk.bytes, |io, caller, session| {
                let admit = |callers| admission.admit_session(clients.sessions.len() + callers);
                match session {
                    _ if admission.is_draining => Err(shutting_down()),
                    Some(client) => Ok(client),
                    None => {
                        callers.sessionless_client(io, settings.isolation, caller, admit).map_err(Refusal::into_fault)
                    }
                }
            }),
            Event::Congested(_) | Event::Drained(_) => {
                links.set_congested(io, upstreams, channel, matches!(event, Event::Congested(_)))
            }
            Event::End(_) | Event::Failed(_) => links.end(io, upstreams, channel),
            _ => {}
        }
    }

    fn route(&mut self, io: &mut Io, upstreams: &mut Upstreams, request: Request) -> Result<Option<Accepted>, Refusal> {
        match routes::find(&self.settings, &request, self.admission.is_draining)? {
            Route::Post(endpoint) => self.uploads.begin(io, request, endpoint)?,
            Route::Metrics => self.clients.streams.reply_with_metrics(io, request.channel, self.clients.sessions.len()),
            Route::OpenSse => {
                let client = self.open_session(io, upstreams, request.caller)?;
                self.clients.attach_sse(io, client, request.channel, &routes::sse_endpoint(&self.settings, &request));
            }
            Route::Get => {
                let client = self.session_of_bodiless(io, &request)?;
                if !post::Accepts::of(&request.headers).sse {
                    return Err(Refusal::invalid(406, "the Accept header must allow text/event-stream"));
                }
                let last_event_id = header(&request.headers, "last-event-id").map(Into::into);
                return Ok(Some(Accepted::Get { client, last_event_id }));
            }
            Route::Delete => return Ok(Some(Accepted::Delete(self.session_of_bodiless(io, &request)?))),
        }
        Ok(None)
    }

    fn handle_post(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        upload: Upload,
    ) -> Result<Option<Accepted>, Refusal> {
        let mut post = Post::parse(upload, self.settings.limits.max_depth);
        let asked = (post.request.caller, post.messages().next().map_or(Method::Other, Message::method));
        self.submit(io, upstreams, &mut post).map_err(|refusal| post.explain(refusal).by(asked))
    }

    fn submit(&mut self, io: &mut Io, upstreams: &mut Upstreams, post: &mut Post) -> Result<Option<Accepted>, Refusal> {
        if let Some(malformed) = post.take_malformed() {
            // If it was meant as an answer, the server is waiting too.
            let answered = malformed.id.as_ref().filter(|_| malformed.is_answer);
            if let Some((id, client)) = answered.zip(self.clients.sessions.of_request(io, &post.request).ok()) {
                upstreams.submit(io, client, 0, Message::error(id, &malformed.fault));
            }
            return Err(Refusal::malformed(*malformed));
        }
        upstreams.note_headers(&post.request.headers);
        let load = post.load();
        self.admission.admit_requests(io, upstreams, &mut self.clients, load)?;
        let channel = post.request.channel;
        if let Endpoint::Sse(session_id) = &post.endpoint {
            let (client, stream) = self.clients.sse_stream(io, session_id.as_deref(), post.request.caller)?;
            self.clients.expect_answers(io, client.id, stream, post);
            post.take_messages().for_each(|message| upstreams.submit(io, client, stream, message));
            reply_empty(io, channel, 202);
            return Ok(None);
        }

        let (scope, accepts) = post.check(load)?;
        let in_session = scope != Scope::Request && !self.settings.http.stateless;
        let client = match scope {
            Scope::NewSession if in_session => self.open_session(io, upstreams, post.request.caller)?,
            Scope::Session if in_session => self.clients.sessions.of_request(io, &post.request)?,
            _ => {
                let admit = |callers| self.admission.admit_session(self.clients.sessions.len() + callers);
                self.callers.sessionless_client(io, self.settings.isolation, post.request.caller, admit)?
            }
        };
        if load.requests == 0 && post.entries.iter().all(Result::is_ok) {
            return self.submit_one_way(io, upstreams, client, in_session, post);
        }
        let purpose = Purpose::Reply { accepts, is_batch: post.is_batch, is_modern: scope == Scope::Request };
        self.clients.open_reply(io, client, channel, purpose, post);
        for message in post.take_messages() {
            if scope == Scope::Request && message.method() == Method::CallTool {
                let headers = std::mem::take(&mut post.request.headers);
                self.params.submit(io, upstreams, ToolCall { client, stream: channel, message, headers });
            } else {
                upstreams.submit(io, client, channel, message);
            }
        }
        if load.requests == 0 {
            self.clients.finish_if_answered(io, upstreams, channel);
        }
        Ok(None)
    }

    /// A POST of nothing but notifications and answers.
    fn submit_one_way(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        client: Client,
        in_session: bool,
        post: &mut Post,
    ) -> Result<Option<Accepted>, Refusal> {
        post.messages().for_each(|message| self.clients.sessions.note_from_client(client.id, message));
        let is_unknown = |message: &Message| message.method() == Method::Other && message.kind() == Kind::Notification;
        if post.messages().any(is_unknown) && upstreams.is_congested(client.upstream) {
            return Err(Refusal::overloaded("the server is not keeping up"));
        }
        // With no session, nothing says whose call a cancellation or an answer is about.
        let is_for_server = |message: &Message| {
            in_session || (message.kind() == Kind::Notification && message.method() != Method::Cancelled)
        };
        post.take_messages().filter(is_for_server).for_each(|message| upstreams.submit(io, client, 0, message));
        Ok(Some(Accepted::Messages(client)))
    }

    fn open_session(&mut self, io: &mut Io, upstreams: &mut Upstreams, caller: CallerId) -> Result<Client, Refusal> {
        self.admission.admit_session_of(io, upstreams, &mut self.clients, caller)?;
        self.callers.admit(caller)?;
        self.admission.admit_session(self.clients.sessions.len() + self.callers.len())?;
        self.settings.session_ids.as_ref().map_or(Ok(()), |ids| ids.check())?;
        let (client, id) = (self.callers.session_client(io, self.settings.isolation, caller), io.secret().into());
        Ok(self.clients.sessions.insert(io, client, id, None))
    }

    fn session_of_bodiless(&mut self, io: &Io, request: &Request) -> Result<Client, Refusal> {
        let revision = header(&request.headers, mcp::VERSION_HEADER);
        let client = post::check_bodiless(revision).and_then(|()| self.clients.sessions.of_request(io, request));
        client.map_err(|refusal| refusal.in_revision(revision))
    }
}

impl Front for HttpFront {
    fn handle_event(&mut self, io: &mut Io, upstreams: &mut Upstreams, event: Event) {
        if let Some((channel, accepted)) = self.accept(io, upstreams, event) {
            self.confirm(io, upstreams, channel, accepted);
        }
    }

    fn handle_delivery(&mut self, io: &mut Io, upstreams: &mut Upstreams, delivery: Delivery) {
        let Some(delivery) = self.links.deliver(io, upstreams, delivery) else { return };
        let Some(delivery) = self.params.continue_listing(io, upstreams, delivery) else { return };
        if let Some((upstream, list)) = self.clients.streams.tool_list(&delivery) {
            self.params.learn(upstream, list);
        }
        self.clients.deliver(io, upstreams, delivery);
        self.admission.shed_bytes(io, &mut self.clients.streams);
    }

    fn handle_timer(&mut self, io: &mut Io, upstreams: &mut Upstreams, timer: FrontTimer) {
        match timer {
            FrontTimer::Upload(channel) => {
                self.uploads.refuse(channel).unwrap_or_else(|refusal| refusal.send(io, channel))
            }
            FrontTimer::Stream(stream) => self.clients.keep_alive(io, stream),
            FrontTimer::Session(client) => self.clients.check_session(io, upstreams, client),
            FrontTimer::Caller(caller) => {
                self.callers.close_if_idle(io, upstreams, caller).into_iter().for_each(|it| self.params.forget(it))
            }
            FrontTimer::ToolList(reader) => self.params.end_listing(io, upstreams, reader, None),
            FrontTimer::Confirmation => {}
        }
    }

    fn dismiss(&mut self, io: &mut Io, upstreams: &mut Upstreams, caller: CallerId) {
        for client in Vec::from_iter(self.clients.sessions.of_caller(caller).map(|session| session.client.id)) {
            self.clients.end_session(io, upstreams, client, "its caller has been revoked");
        }
        let streams = self.clients.streams.iter().filter(|stream| stream.client.caller == caller);
        for (stream, client) in Vec::from_iter(streams.map(|stream| (stream.id, stream.client))) {
            let fault = Fault::new(code::UNAUTHORIZED, "your key has been revoked, or has expired");
            self.clients.streams.abort(io, stream, |id, _| Message::error(id, &fault));
            upstreams.leave(io, client);
        }
        self.links.of_caller(caller).into_iter().for_each(|link| self.links.end(io, upstreams, link));
        if let Some(upstream) = self.callers.remove(caller) {
            upstreams.close(io, upstream);
            self.params.forget(upstream);
        }
    }

    fn begin_draining(&mut self) {
        self.admission.is_draining = true;
    }

    fn is_idle(&self) -> bool {
        self.clients.streams.open_requests().calls == 0 && self.links.is_idle()
    }

    fn is_finished(&self, _: &Io) -> bool {
        false
    }

    fn close(&mut self, io: &mut Io) {
        self.links.close(io);
        self.uploads.take_all().for_each(|channel| refuse_late(io, channel));
        for id in Vec::from_iter(self.clients.streams.iter().map(|stream| stream.id)) {
            self.clients.streams.abort(io, id, cut_short);
        }
    }
}

/// For a request that comes, or is still arriving, when the bridge stops.
pub(crate) fn refuse_late(io: &mut Io, channel: Channel) {
    Refusal::new(503, shutting_down()).send(io, channel);
}
