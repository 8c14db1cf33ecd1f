//! Keeps sessions and their streams in step: puts what the server says on the right stream, and ends each
//! with the other.

use std::rc::Rc;

use super::backlog::StreamId;
use super::post::Post;
use super::refusal::Refusal;
use super::sessions::Sessions;
use super::settings::Settings;
use super::stream::{Purpose, Stream};
use super::stream_table::StreamTable;
use crate::front::cut_short;
use crate::heap;
use crate::ids::{CallerId, Client, ClientId};
use crate::io::{Channel, Io, log};
use crate::upstream::{Content, Delivery, Upstreams};
use crate::wire::{Fault, Id, Kind, Message, Method, code, headers, mcp};

pub(super) struct Clients {
    settings: Rc<Settings>,
    pub(super) sessions: Sessions,
    pub(super) streams: StreamTable,
}

impl Clients {
    pub(super) fn new(settings: Rc<Settings>) -> Self {
        Self { sessions: Sessions::new(settings.clone()), streams: StreamTable::new(settings.http.metrics), settings }
    }

    /// The stream that answers a POST.
    pub(super) fn open_reply(&mut self, io: &mut Io, client: Client, channel: Channel, purpose: Purpose, post: &Post) {
        let mut stream = Stream::new(io, &self.settings, channel, client, purpose);
        if let Some(session) = self.sessions.get_mut(client.id) {
            session.replies.insert(channel);
            stream.opens_session = session.revision.is_none();
        }
        self.streams.insert(stream);
        self.expect_answers(io, client.id, channel, post);
    }

    pub(super) fn expect_answers(&mut self, io: &mut Io, client: ClientId, stream: StreamId, post: &Post) {
        post.messages().for_each(|message| self.sessions.note_from_client(client, message));
        // Only a batch, which no modern client sends, can have a malformed entry here.
        let revision = self.sessions.get(client).filter(|_| post.is_batch).and_then(|session| session.revision);
        self.streams.expect_answers(io, stream, &post.entries, revision);
    }

    /// The session and the stream of a POST of the HTTP+SSE transport.
    pub(super) fn sse_stream(
        &mut self,
        io: &Io,
        id: Option<&str>,
        caller: CallerId,
    ) -> Result<(Client, StreamId), Refusal> {
        let id = id.ok_or_else(|| Refusal::invalid(400, "the sessionId parameter is missing"))?;
        let session = self.sessions.find(io, id, caller)?;
        match session.standalone.and_then(|id| self.streams.get(id)).filter(|stream| stream.purpose == Purpose::Sse) {
            None => Err(Refusal::invalid(400, "this session uses Streamable HTTP")),
            Some(stream) if stream.is_overfull() => {
                Err(Refusal::overloaded("the client is not reading its event stream"))
            }
            Some(stream) => Ok((session.client, stream.id)),
        }
    }

    /// Opens the stream of a new session of the HTTP+SSE transport.
    pub(super) fn attach_sse(&mut self, io: &mut Io, client: Client, channel: Channel, endpoint: &str) {
        let Some(session) = self.sessions.get_mut(client.id) else { return };
        session.standalone = Some(channel);
        self.streams.insert(Stream::new(io, &self.settings, channel, client, Purpose::Sse));
        self.streams.attach(io, channel, channel, None, false);
        io.write(channel, format!("event: endpoint\ndata: {endpoint}?sessionId={}\n\n", session.id).into_bytes());
    }

    /// Lets a GET read the session's own stream, or resume any of its streams.
    pub(super) fn attach_get(
        &mut self,
        io: &mut Io,
        client: ClientId,
        channel: Channel,
        last_event_id: Option<&str>,
    ) -> Result<(), Refusal> {
        let (stream, seen) = match last_event_id {
            Some(_) if !heap::is_half_free(0) => {
                return Err(Refusal::overloaded("no memory is free to resume a stream (--max-memory)"));
            }
            Some(last) => {
                let cursor = last
                    .split_once('-')
                    .and_then(|(stream, seen)| Some((stream.parse().ok()?, Some(seen.parse().ok()?))));
                cursor
                    .filter(|(stream, _)| self.streams.get(*stream).is_some_and(|stream| stream.client.id == client))
                    .ok_or_else(|| Refusal::invalid(400, "that Last-Event-ID is unknown, or too old to resume from"))?
            }
            None => (self.standalone(io, client).unwrap_or_default(), None),
        };
        self.streams.attach(io, stream, channel, seen, self.sessions.knows_priming(client));
        Ok(())
    }

    pub(super) fn deliver(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        Delivery { client, ticket, content }: Delivery,
    ) {
        let own = ticket.and_then(|id| self.streams.get(id)).filter(|it| it.client.id == client && !it.due.is_empty());
        match (content, own.map(|stream| (stream.id, stream.carries_events()))) {
            (Content::Cancelled(request), Some((id, _))) => self.answer(io, upstreams, id, request, None),
            (Content::Cancelled(_), None) => {}
            (Content::Message(answer), own) if answer.kind() == Kind::Response => {
                if let Some(((id, _), request)) = own.zip(answer.id()) {
                    self.answer(io, upstreams, id, request, Some(answer));
                }
            }
            (Content::Message(message), own) => {
                self.sessions.note_from_server(io, client, &message);
                let id = own
                    .and_then(|(id, carries_events)| carries_events.then_some(id))
                    .or_else(|| self.standalone(io, client));
                if let Some(stream) = id.and_then(|id| self.streams.get_mut(id)) {
                    stream.send(io, message);
                }
            }
        }
    }

    pub(super) fn finish_if_answered(&mut self, io: &mut Io, upstreams: &mut Upstreams, id: StreamId) {
        let Some(stream) = self.streams.get(id).filter(|stream| stream.is_answered()) else { return };
        let client = stream.client;
        let Some(session) = self.sessions.touch(io, client.id) else {
            if self.streams.end(io, id, Vec::new()).is_some() {
                self.streams.remove(id);
            }
            return upstreams.leave(io, client);
        };
        session.replies.remove(&id);
        // This may have been the last stream on which they could be heard.
        if !session.server_requests.is_empty() {
            session.timer.wake_by(session.reader_due.max(io.now + self.settings.reader_timeout.unwrap_or_default()));
        }
        let agreed = session.revision.filter(|_| stream.opens_session && stream.is_attached());
        let has_failed_to_open = stream.opens_session && agreed.is_none();
        let fields = agreed.map_or_else(Vec::new, |revision| {
            let issued = self.settings.session_ids.as_ref().and_then(|ids| ids.issue(io, upstreams, client, revision));
            headers([(mcp::SESSION_HEADER, issued.as_deref().unwrap_or(&session.id))])
        });
        if let Some(stream) = self.streams.end(io, id, fields) {
            session.retire(id, stream.backlog.bytes() + size_of::<Stream>(), stream.backlog.is_sent());
            std::iter::from_fn(|| session.evict(&self.settings)).for_each(|id| self.streams.remove(id));
        }
        if has_failed_to_open {
            self.end_session(io, upstreams, client.id, "its initialize failed");
        }
    }

    pub(super) fn handle_disconnect(&mut self, io: &mut Io, upstreams: &mut Upstreams, channel: Channel) {
        let Some(stream) = self.streams.detach(channel) else { return };
        let (id, client) = (stream.id, stream.client);
        self.sessions.await_reader(io, client.id);
        if stream.purpose == Purpose::Sse || stream.opens_session {
            self.end_session(io, upstreams, client.id, "its client has gone");
        } else if stream.is_modern() {
            self.streams.abort(io, id, cut_short);
            upstreams.leave(io, client);
        }
    }

    pub(super) fn keep_alive(&mut self, io: &mut Io, id: StreamId) {
        if let Some(stream) = self.streams.get_mut(id)
            && stream.is_too_quiet()
        {
            stream.keep_alive(io, self.sessions.knows_priming(stream.client.id));
        }
    }

    /// Acts on each of the session's deadlines that has come.
    pub(super) fn check_session(&mut self, io: &mut Io, upstreams: &mut Upstreams, client: ClientId) {
        let Some(session) = self.sessions.get_mut(client) else { return };
        std::iter::from_fn(|| session.evict(&self.settings)).for_each(|id| self.streams.remove(id));
        let any_stream = |is: fn(&Stream) -> bool| session.open_streams().filter_map(|id| self.streams.get(id)).any(is);
        let (is_attached, is_read) = (any_stream(Stream::is_attached), any_stream(Stream::is_read));
        // A call that nobody is connected to may never return.
        if is_attached {
            session.last_active = io.now;
        }
        if !session.server_requests.is_empty() && session.timer.is_due(session.reader_due) && !is_read {
            let reason = "the client has no stream open on which to be asked (--question-timeout)";
            log!(io, Warn, "{reason}");
            for id in session.server_requests.drain(..) {
                upstreams.submit(io, session.client, 0, Message::error(&id, &Fault::new(code::UNDELIVERABLE, reason)));
            }
        }
        if session.timer.is_due(session.last_active + self.settings.http.session_timeout) {
            self.end_session(io, upstreams, client, "it has expired (--session-timeout)");
        }
    }

    pub(super) fn end_session(&mut self, io: &mut Io, upstreams: &mut Upstreams, client: ClientId, reason: &str) {
        let Some(session) = self.sessions.remove(client) else { return };
        log!(io, Debug, "the session of client {client} has ended: {reason}");
        let fault = Fault::new(code::CONNECTION_LOST, "the session has ended");
        for stream in session.open_streams().chain(session.retired_streams()) {
            self.streams.abort(io, stream, |id, _| Message::error(id, &fault));
        }
        upstreams.leave(io, session.client);
    }

    fn answer(&mut self, io: &mut Io, upstreams: &mut Upstreams, id: StreamId, request: Id, answer: Option<Message>) {
        let Some((stream, method)) = self.streams.close_request(io, id, request, answer.as_ref()) else { return };
        if let Some(answer) = answer {
            if method == Method::Initialize
                && let Some((result, session)) = answer.get(&["result"]).zip(self.sessions.touch(io, stream.client.id))
            {
                let agreed = result.get("protocolVersion").and_then(|name| mcp::legacy_revision(&name.as_str()?));
                session.revision = agreed.or(Some(mcp::LATEST_LEGACY));
            }
            stream.send(io, answer);
        }
        self.finish_if_answered(io, upstreams, id);
    }

    fn standalone(&mut self, io: &mut Io, client: ClientId) -> Option<StreamId> {
        let session = self.sessions.get_mut(client)?;
        Some(*session.standalone.get_or_insert_with(|| {
            // Odd, so that it is no channel's number.
            let id = io.serial() * 2 + 1;
            self.streams.insert(Stream::new(io, &self.settings, id, session.client, Purpose::Standalone));
            id
        }))
    }
}
