//! Ties each request to a stream until it is answered, and puts what the server says on the right one.

use super::HttpFront;
use super::stream::{Due, Purpose, Stream, StreamId};
use crate::io::Io;
use crate::upstream::{Content, Delivery, Upstreams};
use crate::wire::{Id, Kind, Malformed, Message, Method, headers, mcp};

#[derive(Default)]
pub(super) struct OpenRequests {
    pub(super) calls: usize,
    /// These stay open for good, so they have a limit of their own.
    pub(super) listens: usize,
}

impl OpenRequests {
    fn of(&mut self, method: Method) -> &mut usize {
        if method == Method::Listen { &mut self.listens } else { &mut self.calls }
    }
}

impl HttpFront {
    pub(super) fn open_stream(
        &mut self,
        io: &mut Io,
        id: StreamId,
        mut stream: Stream,
        entries: &[Result<Message, Malformed>],
        revision: Option<&str>,
    ) {
        if let Some(session) = self.sessions.touch(io, stream.client.id) {
            session.replies.insert(id);
            stream.opens_session = session.revision.is_none();
        }
        self.alarm.set(io, stream.nudge_at);
        self.streams.insert(id, stream);
        self.expect_answers(io, id, entries, revision);
    }

    /// Notes the requests among `entries`, and answers those that are malformed.
    pub(super) fn expect_answers(
        &mut self,
        io: &mut Io,
        id: StreamId,
        entries: &[Result<Message, Malformed>],
        revision: Option<&str>,
    ) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        for entry in entries {
            match entry.as_ref().map(|message| (message.request_id(), message.method())) {
                Ok((Some(id), method)) => {
                    *self.open_requests.of(method) += 1;
                    stream.due.insert((id, io.serial()), Due { method, since: io.now });
                }
                Ok((None, _)) => {}
                Err(malformed) => {
                    stream.send(io, id, Message::refusal(malformed.id.as_ref(), &malformed.fault, revision))
                }
            }
        }
    }

    pub(super) fn deliver(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        Delivery { client, ticket, content }: Delivery,
    ) {
        let own = ticket.filter(|id| {
            self.streams.get(id).is_some_and(|stream| stream.client.id == client && !stream.due.is_empty())
        });
        match (content, own) {
            (Content::Cancelled(request), Some(id)) => self.answer(io, upstreams, id, &request, None),
            (Content::Cancelled(_), None) => {}
            (Content::Message(answer), _) if answer.kind() == Kind::Response => {
                if let Some((id, request)) = own.zip(answer.id()) {
                    self.answer(io, upstreams, id, &request, Some(answer));
                }
            }
            (Content::Message(message), _) => {
                self.sessions.note_question(io, client, &message, true);
                let id = own.filter(|id| self.streams[id].carries_events(io)).or_else(|| self.standalone(io, client));
                if let Some((id, stream)) = id.and_then(|id| Some((id, self.streams.get_mut(&id)?))) {
                    stream.send(io, id, message);
                }
            }
        }
    }

    pub(super) fn answer(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        id: StreamId,
        request: &Id,
        answer: Option<Message>,
    ) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let same_id = (request.clone(), 0)..=(request.clone(), u64::MAX);
        let Some((_, due)) = stream.due.extract_if(same_id, |_, _| true).next() else { return };
        *self.open_requests.of(due.method) -= 1;
        if io.config.metrics {
            self.metrics.record(
                due.method,
                io.now - due.since,
                answer.as_ref().is_some_and(|answer| answer.fault().is_some()),
            );
        }
        if let Some(answer) = answer {
            if let Some(result) = answer.get(&["result"]).filter(|_| due.method == Method::Initialize)
                && let Some(session) = self.sessions.touch(io, stream.client.id)
            {
                let agreed = result.get("protocolVersion").and_then(|name| mcp::legacy_revision(&name.as_str()?));
                session.revision = agreed.or(Some(mcp::LATEST_LEGACY));
            }
            if answer.get(&["result", "tools"]).is_some() && stream.is_modern() {
                self.params.learn(stream.client.upstream, &answer);
            }
            stream.send(io, id, answer);
        }
        self.finish_if_answered(io, upstreams, id);
    }

    pub(super) fn finish_if_answered(&mut self, io: &mut Io, upstreams: &mut Upstreams, id: StreamId) {
        let is_answered =
            |stream: &&mut Stream| stream.due.is_empty() && matches!(stream.purpose, Purpose::Reply { .. });
        let Some(stream) = self.streams.get_mut(&id).filter(is_answered) else { return };
        let (client, was_heard) = (stream.client, stream.is_attached());
        if let Some(channel) = stream.channel {
            self.readers.remove(&channel);
        }
        let Some(session) = self.sessions.touch(io, client.id) else {
            stream.end(io, id, Vec::new());
            self.streams.remove(&id);
            return upstreams.leave(io, client);
        };
        session.replies.remove(&id);
        let is_stillborn = stream.opens_session && (session.revision.is_none() || !was_heard);
        let fields = if stream.opens_session && !is_stillborn {
            let sealed =
                self.replica.as_ref().and_then(|replica| replica.seal(io, upstreams, client, session.revision?));
            headers([(mcp::SESSION_HEADER, sealed.as_deref().unwrap_or(&session.token))])
        } else {
            Vec::new()
        };
        stream.end(io, id, fields);
        if stream.backlog.has_events() {
            self.retire(io, id);
        } else {
            self.streams.remove(&id);
        }
        if is_stillborn {
            self.end_session(io, upstreams, client.id, "its initialize failed");
        }
    }

    /// Ends a stream now, with `last_word` as the answer to each request that is still open.
    pub(super) fn abort_stream(&mut self, io: &mut Io, id: StreamId, last_word: impl Fn(&Id, Method) -> Message) {
        let Some(mut stream) = self.streams.remove(&id) else { return };
        for ((request, _), Due { method, .. }) in std::mem::take(&mut stream.due) {
            *self.open_requests.of(method) -= 1;
            stream.send(io, id, last_word(&request, method));
        }
        if let Some(channel) = stream.channel {
            self.readers.remove(&channel);
        }
        stream.end(io, id, Vec::new());
    }
}
