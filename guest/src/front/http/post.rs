//! Decides whose a POST is, and submits what it holds.

use super::HttpFront;
use super::refusal::{Refusal, reply_empty};
use super::stream::Stream;
use super::uploads::{Accepts, Endpoint, Post};
use crate::front::shutting_down;
use crate::heap;
use crate::io::Io;
use crate::machine::Request;
use crate::upstream::Upstreams;
use crate::wire::{Fault, Frame, Kind, Malformed, Message, Method, header, mcp, mirrored};

/// Larger ones may be kept while they run, so they leave room for the answers.
const SMALL_REQUEST: usize = 16 * 1024;

impl HttpFront {
    pub(super) fn handle_post(&mut self, io: &mut Io, upstreams: &mut Upstreams, post: Post) -> Result<(), Refusal> {
        let Post { request, endpoint, body } = post;
        let Frame { is_batch, entries } = Frame::parse(body, io.config.max_depth);
        let entries: Vec<_> = entries.into_iter().map(|entry| entry.and_then(Message::vetted)).collect();
        let id = entries[0].as_ref().ok().filter(|_| !is_batch).and_then(Message::request_id);
        let outcome = self.admit(io, upstreams, &request, endpoint, is_batch, entries);
        outcome.map_err(|refusal| refusal.of(id).in_revision(header(&request.headers, mcp::VERSION_HEADER)))
    }

    fn admit(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        request: &Request,
        endpoint: Endpoint,
        is_batch: bool,
        mut entries: Vec<Result<Message, Malformed>>,
    ) -> Result<(), Refusal> {
        if let Some(Err(malformed)) = entries.pop_if(|only| !is_batch && only.is_err()) {
            // If it was meant as an answer, the server is waiting too.
            if let Some((id, client)) =
                malformed.id.as_ref().filter(|_| malformed.is_answer).zip(self.session_of(io, request).ok())
            {
                upstreams.submit(io, client, 0, Message::error(id, &malformed.fault));
            }
            return Err(Refusal::malformed(malformed));
        }
        let requests = || entries.iter().flatten().filter(|message| message.kind() == Kind::Request);
        let has_listen = requests().any(|message| message.method() == Method::Listen);
        let (count, bytes) = (requests().count(), requests().map(Message::len).sum());
        if count > 0 && self.open_requests.calls + count > io.config.max_in_flight {
            self.shed_calls(io, upstreams);
        }
        self.check_room(io, count, bytes, has_listen)?;
        if let Endpoint::OldSse(token) = endpoint {
            return self.post_to_old_session(io, upstreams, request, token, entries);
        }

        let accepts = Accepts::of(&request.headers);
        if (!accepts.json || has_listen) && !accepts.sse {
            return Err(Refusal::invalid(406, "the Accept header must allow application/json and text/event-stream"));
        }
        let revision = header(&request.headers, mcp::VERSION_HEADER);
        let is_initialize = requests().any(|message| message.method() == Method::Initialize);
        let is_modern = entries.iter().flatten().any(mcp::is_modern)
            || (!is_initialize && revision.is_some_and(mcp::is_modern_revision));
        if is_batch && (is_modern || is_initialize) {
            return Err(Refusal::invalid(400, "neither initialize nor a modern request can be part of a batch"));
        }
        if let Some(unknown) =
            revision.filter(|name| !is_modern && !is_initialize && mcp::legacy_revision(name).is_none())
        {
            return Err(Refusal::new(
                400,
                mcp::unsupported_version(unknown, &[&[mcp::MODERN][..], &mcp::LEGACY].concat()),
            ));
        }
        if let Some(only) = requests().next().filter(|_| is_modern) {
            mcp::check_modern(only)
                .and_then(|()| mirrored::check_standard(only, &request.headers))
                .map_err(|fault| Refusal::new(400, fault))?;
            // Whether it speaks a later revision is for the server to say.
            if let Some(unknown) = revision.filter(|name| !mcp::is_modern_revision(name)) {
                return Err(Refusal::new(400, mcp::unsupported_version(unknown, &[mcp::MODERN])));
            }
        }

        let in_session = !is_modern && !io.config.stateless;
        let client = match (in_session, is_initialize) {
            (true, true) => self.open_session(io, request)?,
            (true, false) => self.session_of(io, request)?,
            (false, _) => self.sessionless_client(io, request.caller)?,
        };
        for reply in entries.iter().flatten().filter(|message| message.kind() == Kind::Response) {
            self.sessions.note_question(io, client.id, reply, false);
        }
        if requests().next().is_none() && entries.iter().all(Result::is_ok) {
            if entries
                .iter()
                .flatten()
                .any(|message| message.method() == Method::Other && message.kind() == Kind::Notification)
                && upstreams.is_congested(io, client.upstream)
            {
                return Err(Refusal::overloaded("the server is not keeping up"));
            }
            // With no session, nothing says whose call a cancellation or an answer is about.
            let is_for_server = |message: &Message| {
                in_session || (message.kind() == Kind::Notification && message.method() != Method::Cancelled)
            };
            entries
                .into_iter()
                .flatten()
                .filter(is_for_server)
                .for_each(|message| upstreams.submit(io, client, 0, message));
            self.acknowledge(io, request.channel, client, 202);
            return Ok(());
        }

        let revision = if is_modern { Some(mcp::MODERN) } else { self.sessions.revision(client.id) };
        let stream = Stream::for_post(io, request.channel, client, accepts, is_batch, is_modern);
        self.open_stream(io, request.channel, stream, &entries, revision);
        for message in entries.into_iter().flatten() {
            if is_modern && message.method() == Method::CallTool {
                self.check_params(io, upstreams, request.channel, message, &request.headers);
            } else {
                upstreams.submit(io, client, request.channel, message);
            }
        }
        self.finish_if_answered(io, upstreams, request.channel);
        Ok(())
    }

    fn check_room(&self, io: &Io, requests: usize, bytes: usize, is_listen: bool) -> Result<(), Refusal> {
        if requests == 0 {
            Ok(())
        } else if self.is_draining {
            Err(Refusal::new(503, shutting_down()))
        } else if is_listen && self.open_requests.listens >= io.config.max_sessions {
            Err(Refusal::new(503, Fault::too_many("listen streams", io.config.max_sessions, "--max-sessions")))
        } else if self.open_requests.calls + requests > io.config.max_in_flight {
            Err(Refusal::new(503, Fault::too_many("calls are in flight", io.config.max_in_flight, "--max-in-flight")))
        } else if (is_listen || bytes > SMALL_REQUEST) && !heap::is_half_free(bytes) || !heap::has_room(0) {
            Err(Refusal::overloaded("no memory is free for this request (--max-memory)"))
        } else {
            Ok(())
        }
    }

    fn post_to_old_session(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        request: &Request,
        token: Option<String>,
        entries: Vec<Result<Message, Malformed>>,
    ) -> Result<(), Refusal> {
        let (client, stream) = self.old_session(io, token.as_deref(), request.caller)?;
        if self.streams.get(&stream).is_some_and(|stream| stream.is_overfull(io)) {
            return Err(Refusal::overloaded("the client is not reading its event stream"));
        }
        self.expect_answers(io, stream, &entries, self.sessions.revision(client.id));
        for message in entries.into_iter().flatten() {
            self.sessions.note_question(io, client.id, &message, false);
            upstreams.submit(io, client, stream, message);
        }
        reply_empty(io, request.channel, 202);
        Ok(())
    }
}
