//! Legacy sessions: who holds one, its GET stream, and its end.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use super::HttpFront;
use super::backlog::RETENTION;
use super::refusal::Refusal;
use super::replica::{Awaited, Replica};
use super::stream::{Purpose, Stream, StreamId};
use super::uploads::Accepts;
use crate::heap;
use crate::io::{Alarm, Instant, Io, log};
use crate::machine::Request;
use crate::upstream::{Client, ClientId, Owner, Upstreams};
use crate::wire::{Fault, Id, Message, code, header, mcp};

pub(super) struct Sessions {
    open: BTreeMap<ClientId, Session>,
    by_token: BTreeMap<Rc<str>, ClientId>,
    alarm: Alarm,
}

pub(super) struct Session {
    pub(super) token: Rc<str>,
    client: Client,
    pub(super) revision: Option<&'static str>,
    /// Made when first needed, since most idle sessions have none.
    standalone: Option<StreamId>,
    /// POSTs with answers due.
    pub(super) replies: BTreeSet<StreamId>,
    /// Finished streams that can still be resumed, oldest first.
    retired: VecDeque<Retired>,
    retired_bytes: usize,
    last_active: Instant,
    /// The server's requests that the client has not answered.
    questions: Vec<Id>,
    /// When they are refused, if the client has no stream open then.
    questions_due: Instant,
}

struct Retired {
    stream: StreamId,
    bytes: usize,
    is_delivered: bool,
    until: Instant,
}

impl Sessions {
    pub(super) fn new() -> Self {
        Self { open: BTreeMap::new(), by_token: BTreeMap::new(), alarm: Alarm::coarse(Duration::from_millis(200)) }
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn insert(
        &mut self,
        io: &mut Io,
        caller: u64,
        token: Rc<str>,
        revision: Option<&'static str>,
    ) -> Client {
        let id = io.serial();
        let client = Client { id, caller, upstream: if io.config.isolate { Owner::Client(id) } else { Owner::Shared } };
        self.by_token.insert(token.clone(), id);
        let (replies, retired) = Default::default();
        let session = Session {
            token,
            client,
            revision,
            standalone: None,
            replies,
            retired,
            retired_bytes: 0,
            last_active: io.now,
            questions: Vec::new(),
            questions_due: io.now,
        };
        self.open.insert(id, session);
        self.alarm.after(io, io.config.session_timeout);
        log!(io, Debug, "the session of client {id} has begun, for caller {caller}");
        client
    }

    pub(super) fn revision(&self, client: ClientId) -> Option<&'static str> {
        self.open.get(&client)?.revision
    }

    pub(super) fn has_been_idle(&self, io: &Io, client: ClientId, time: Duration) -> bool {
        self.open.get(&client).is_some_and(|session| session.last_active + time <= io.now)
    }

    /// The session, with its idle time started again.
    pub(super) fn touch(&mut self, io: &Io, client: ClientId) -> Option<&mut Session> {
        let session = self.open.get_mut(&client)?;
        session.last_active = io.now;
        Some(session)
    }

    /// Keeps track of open questions, from a message that goes either way.
    pub(super) fn note_question(&mut self, io: &mut Io, client: ClientId, message: &Message, is_from_server: bool) {
        let Some(session) = self.open.get_mut(&client) else { return };
        if let Some(closed) = if is_from_server { message.cancelled() } else { message.answered() } {
            session.questions.retain(|id| id.key() != closed);
        } else if let Some(id) = message.request_id().filter(|_| is_from_server && !io.config.is_replica) {
            session.questions.push(id);
            self.await_reader(io, client);
        }
    }

    /// A question that cannot be heard would keep its call, and other clients' turns, waiting.
    pub(super) fn await_reader(&mut self, io: &mut Io, client: ClientId) {
        if let Some(session) = self.touch(io, client).filter(|session| !session.questions.is_empty()) {
            session.questions_due = io.now + io.config.question_timeout;
            self.alarm.after(io, io.config.question_timeout);
        }
    }

    /// Somebody else's session is not found, just as one that has expired.
    fn find(&mut self, io: &Io, token: &str, caller: u64) -> Result<&mut Session, Refusal> {
        let client = self.by_token.get(token).copied().filter(|client| self.open[client].client.caller == caller);
        client.and_then(|client| self.touch(io, client)).ok_or_else(not_found)
    }
}

impl HttpFront {
    pub(super) fn check_room_for_session(&self, io: &Io) -> Result<(), Refusal> {
        if self.sessions.len() + self.callers.len() >= io.config.max_sessions {
            Err(Refusal::new(503, Fault::too_many("sessions", io.config.max_sessions, "--max-sessions")))
        } else if !heap::is_half_free(0) {
            Err(Refusal::overloaded("no memory is free for another session (--max-memory)"))
        } else {
            Ok(())
        }
    }

    pub(super) fn open_session(&mut self, io: &mut Io, request: &Request) -> Result<Client, Refusal> {
        self.check_room_for_session(io)?;
        self.replica.as_ref().map_or(Ok(()), Replica::expect_secret)?;
        let token = io.secret().into();
        Ok(self.sessions.insert(io, request.caller, token, None))
    }

    pub(super) fn session_of(&mut self, io: &Io, request: &Request) -> Result<Client, Refusal> {
        let token = header(&request.headers, mcp::SESSION_HEADER).ok_or_else(|| {
            Refusal::invalid(400, "the Mcp-Session-Id header is missing: send initialize first, or use --stateless")
        })?;
        Ok(self.sessions.find(io, token, request.caller)?.client)
    }

    pub(super) fn old_session(
        &mut self,
        io: &Io,
        token: Option<&str>,
        caller: u64,
    ) -> Result<(Client, StreamId), Refusal> {
        let token = token.ok_or_else(|| Refusal::invalid(400, "the sessionId parameter is missing"))?;
        let session = self.sessions.find(io, token, caller)?;
        let stream = session.standalone.filter(|stream| self.streams[stream].purpose == Purpose::OldSse);
        Ok((session.client, stream.ok_or_else(|| Refusal::invalid(400, "this session uses Streamable HTTP"))?))
    }

    pub(super) fn open_old_session(&mut self, io: &mut Io, request: &Request) -> Result<(), Refusal> {
        let client = self.open_session(io, request)?;
        let Some(session) = self.sessions.touch(io, client.id) else { return Ok(()) };
        let stream = *session.standalone.insert(request.channel);
        let base = io.config.base_url.as_deref().or_else(|| forwarded_prefix(request)).unwrap_or_default();
        let endpoint =
            format!("event: endpoint\ndata: {base}{}?sessionId={}\n\n", io.config.message_path, session.token);
        self.streams.insert(stream, Stream::new(io, client, Purpose::OldSse));
        self.attach(io, stream, request.channel, None);
        io.write(request.channel, endpoint.into_bytes());
        Ok(())
    }

    pub(super) fn handle_get(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        request: &Request,
    ) -> Result<(), Refusal> {
        let client = self.session_of_bodiless(io, request)?;
        expect_stream(request)?;
        if let Some(replica) = &mut self.replica {
            upstreams.listen(io, client);
            replica.wait(io, request.channel, client, Awaited::Stream);
            return Ok(());
        }
        let (stream, seen) = match header(&request.headers, "last-event-id") {
            Some(_) if !heap::is_half_free(0) => {
                return Err(Refusal::overloaded("no memory is free to resume a stream (--max-memory)"));
            }
            Some(last) => {
                let cursor = last
                    .split_once('-')
                    .and_then(|(stream, seen)| Some((stream.parse().ok()?, Some(seen.parse().ok()?))));
                let is_own = |(stream, _): &(StreamId, _)| {
                    self.streams.get(stream).is_some_and(|stream| stream.client.id == client.id)
                };
                cursor
                    .filter(is_own)
                    .ok_or_else(|| Refusal::invalid(400, "that Last-Event-ID is unknown, or too old to resume from"))?
            }
            None => (self.standalone(io, client.id).unwrap_or_default(), None),
        };
        self.attach(io, stream, request.channel, seen);
        Ok(())
    }

    pub(super) fn handle_delete(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        request: &Request,
    ) -> Result<(), Refusal> {
        let client = self.session_of_bodiless(io, request)?;
        if self.replica.is_some() {
            upstreams.hang_up(io, client);
        }
        self.end_session(io, upstreams, client.id, "its client deleted it");
        self.acknowledge(io, request.channel, client, 200);
        Ok(())
    }

    /// The stream for what belongs to no request.
    pub(super) fn standalone(&mut self, io: &mut Io, client: ClientId) -> Option<StreamId> {
        let session = self.sessions.open.get_mut(&client)?;
        Some(*session.standalone.get_or_insert_with(|| {
            // Odd, so that it is no channel's number.
            let stream = io.serial() * 2 + 1;
            self.streams.insert(stream, Stream::new(io, session.client, Purpose::Standalone));
            stream
        }))
    }

    /// Keeps a finished stream for a client that may have missed its end.
    pub(super) fn retire(&mut self, io: &mut Io, id: StreamId) {
        let stream = &self.streams[&id];
        let Some(session) = self.sessions.open.get_mut(&stream.client.id) else { return };
        let (bytes, is_delivered) = (stream.backlog.bytes() + size_of::<Stream>(), stream.backlog.is_sent());
        session.retired.push_back(Retired {
            stream: id,
            bytes,
            is_delivered,
            until: self.sessions.alarm.after(io, RETENTION),
        });
        session.retired_bytes += bytes;
        // An answer that nobody has seen outlasts those that were sent, and may be of any size.
        while session.retired_bytes > io.config.resume_buffer {
            let oldest_unseen =
                || (session.retired_bytes > io.config.resume_buffer.saturating_add(io.config.max_message)).then_some(0);
            let index = session.retired.iter().position(|retired| retired.is_delivered).or_else(oldest_unseen);
            let Some(retired) = index.and_then(|index| session.retired.remove(index)) else { break };
            session.retired_bytes -= retired.bytes;
            self.streams.remove(&retired.stream);
        }
    }

    pub(super) fn end_session(&mut self, io: &mut Io, upstreams: &mut Upstreams, client: ClientId, reason: &str) {
        let Some(session) = self.sessions.open.remove(&client) else { return };
        log!(io, Debug, "the session of client {client} has ended: {reason}");
        self.sessions.by_token.remove(&session.token);
        let retired = session.retired.iter().map(|retired| retired.stream);
        for stream in session.replies.into_iter().chain(session.standalone).chain(retired) {
            self.abort_stream(io, stream, |id, _| {
                Message::error(id, &Fault::new(code::CONNECTION_LOST, "the session has ended"))
            });
        }
        upstreams.leave(io, session.client);
    }

    pub(super) fn expire_sessions(&mut self, io: &mut Io, upstreams: &mut Upstreams) {
        let Sessions { open, alarm, .. } = &mut self.sessions;
        if !alarm.rings(io) {
            return;
        }
        let mut abandoned = Vec::new();
        for (client, session) in open {
            while let Some(retired) = session.retired.pop_front_if(|retired| alarm.is_due(io, retired.until)) {
                session.retired_bytes -= retired.bytes;
                self.streams.remove(&retired.stream);
            }
            // A call that nobody is connected to may never return.
            if session.replies.iter().chain(&session.standalone).any(|stream| self.streams[stream].is_attached()) {
                session.last_active = io.now;
            }
            let is_read = |id: &StreamId| self.streams[id].is_attached() && self.streams[id].carries_events(io);
            if !session.questions.is_empty()
                && !session.replies.iter().chain(&session.standalone).any(is_read)
                && alarm.is_due(io, session.questions_due)
            {
                let fault = Fault::new(
                    code::UNDELIVERABLE,
                    "the client has no stream open on which to be asked (--question-timeout)",
                );
                log!(io, Warn, "{}", fault.message);
                for id in session.questions.drain(..) {
                    upstreams.submit(io, session.client, 0, Message::error(&id, &fault));
                }
            }
            if alarm.is_due(io, session.last_active + io.config.session_timeout) {
                abandoned.push(*client);
            }
        }
        for client in abandoned {
            self.end_session(io, upstreams, client, "it has expired (--session-timeout)");
        }
    }

    fn session_of_bodiless(&mut self, io: &Io, request: &Request) -> Result<Client, Refusal> {
        let revision = header(&request.headers, mcp::VERSION_HEADER);
        match revision {
            Some(name) if mcp::is_modern_revision(name) => Err(Refusal::method("POST")),
            Some(name) if mcp::legacy_revision(name).is_none() => {
                Err(Refusal::new(400, mcp::unsupported_version(name, &mcp::LEGACY)))
            }
            _ => self.session_of(io, request),
        }
        .map_err(|refusal| refusal.in_revision(revision))
    }
}

pub(super) fn not_found() -> Refusal {
    Refusal::invalid(404, "session not found: initialize again")
}

/// The path that a proxy has stripped. Only a plain one counts, so that it cannot name another origin.
fn forwarded_prefix(request: &Request) -> Option<&str> {
    let prefix = header(&request.headers, "x-forwarded-prefix")?.split(',').next()?.trim().trim_end_matches('/');
    let is_plain = prefix.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\?#".contains(&byte));
    (is_plain && prefix.starts_with('/') && !prefix.starts_with("//")).then_some(prefix)
}

fn expect_stream(request: &Request) -> Result<(), Refusal> {
    if Accepts::of(&request.headers).sse {
        Ok(())
    } else {
        Err(Refusal::invalid(406, "the Accept header must allow text/event-stream"))
    }
}
