//! What goes back to a client: one JSON body where that is enough, and SSE where it is not.

use std::collections::BTreeMap;
use std::time::Duration;

use super::backlog::Backlog;
use super::refusal::{JSON, reply, reply_empty};
use super::uploads::Accepts;
use crate::front::gathered::Gathered;
use crate::io::{Channel, Headers, Instant, Io};
use crate::machine::{Action, Reply};
use crate::upstream::Client;
use crate::wire::{Id, Kind, Message, Method, code, headers, sse};

pub(super) type StreamId = u64;

/// A slower legacy answer goes on a stream, which can be resumed. A modern one waits longer, since
/// its status must match its error, and a stream would bring only keep-alives.
const LEGACY_WAIT: Duration = Duration::from_millis(100);
/// A replica can tell that its client has gone only once the reply has begun.
const REPLICA_WAIT: Duration = Duration::from_secs(1);
/// A connected client may fall behind by this many resume buffers.
const SLACK: usize = 8;
/// A batch whose answers pass this goes on as a stream, if its client takes one.
const LARGE_BATCH: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Reply { accepts_json: bool, accepts_sse: bool, is_batch: bool, is_modern: bool },
    Standalone,
    OldSse,
}

pub(super) struct Stream {
    pub(super) client: Client,
    pub(super) purpose: Purpose,
    pub(super) backlog: Backlog,
    pub(super) channel: Option<Channel>,
    /// Until the head has been sent, answers gather here.
    pub(super) gathered: Option<Gathered>,
    /// By their ids, which a client may use twice, and a serial.
    pub(super) due: BTreeMap<(Id, u64), Due>,
    pub(super) is_congested: bool,
    pub(super) opens_session: bool,
    /// When to send the head, or else a keep-alive.
    pub(super) nudge_at: Instant,
}

pub(super) struct Due {
    pub(super) method: Method,
    pub(super) since: Instant,
}

impl Stream {
    pub(super) fn new(io: &Io, client: Client, purpose: Purpose) -> Self {
        let (backlog, due, nudge_at) = (Backlog::new(io), BTreeMap::new(), io.now + io.config.keep_alive);
        Self {
            client,
            purpose,
            backlog,
            channel: None,
            gathered: None,
            due,
            is_congested: false,
            opens_session: false,
            nudge_at,
        }
    }

    pub(super) fn for_post(
        io: &Io,
        channel: Channel,
        client: Client,
        accepts: Accepts,
        is_batch: bool,
        is_modern: bool,
    ) -> Self {
        let purpose = Purpose::Reply { accepts_json: accepts.json, accepts_sse: accepts.sse, is_batch, is_modern };
        let mut stream =
            Self { channel: Some(channel), gathered: Some(Gathered::new(io)), ..Self::new(io, client, purpose) };
        if io.config.is_replica {
            stream.nudge_at = io.now + REPLICA_WAIT;
        } else if !is_modern && !io.config.stateless {
            stream.nudge_at = io.now + LEGACY_WAIT;
        }
        stream
    }

    pub(super) fn is_attached(&self) -> bool {
        self.channel.is_some()
    }

    pub(super) fn is_overfull(&self, io: &Io) -> bool {
        self.backlog.unsent_bytes() > io.config.resume_buffer.saturating_mul(SLACK)
    }

    /// What it holds of `Io::undelivered`.
    pub(super) fn bytes(&self) -> usize {
        self.backlog.bytes() + self.gathered.as_ref().map_or(0, Gathered::bytes)
    }

    pub(super) fn is_modern(&self) -> bool {
        matches!(self.purpose, Purpose::Reply { is_modern: true, .. })
    }

    pub(super) fn resumable(&self, io: &Io, id: StreamId) -> Option<StreamId> {
        let is_kept = !io.config.stateless && !io.config.is_replica;
        (is_kept && !self.is_modern() && self.purpose != Purpose::OldSse).then_some(id)
    }

    /// Whether something other than an answer could reach the client this way.
    pub(super) fn carries_events(&self, io: &Io) -> bool {
        match self.purpose {
            Purpose::Reply { accepts_sse, .. } if self.is_attached() => accepts_sse && !self.opens_session,
            Purpose::Reply { .. } => self.backlog.has_events() && self.resumable(io, 0).is_some(),
            Purpose::Standalone | Purpose::OldSse => true,
        }
    }

    pub(super) fn send_head(&mut self, io: &mut Io, mut fields: Headers) {
        let Some(channel) = self.channel else { return };
        fields.extend(headers([
            ("content-type", sse::MEDIA_TYPE),
            ("cache-control", "no-cache"),
            ("x-accel-buffering", "no"),
        ]));
        io.act(Action::Reply(Reply { channel, status: 200, headers: fields, body: None }));
        self.nudge_at = io.now + io.config.keep_alive;
        for answer in self.gathered.take().into_iter().flat_map(Gathered::into_answers) {
            self.backlog.push(io, answer, usize::MAX);
        }
    }

    pub(super) fn send(&mut self, io: &mut Io, id: StreamId, message: Message) {
        let (is_notification, can_stream) = (message.kind() == Kind::Notification, self.carries_events(io));
        let is_large = |answers: &Gathered| can_stream && answers.bytes() > LARGE_BATCH;
        match &mut self.gathered {
            Some(answers) if message.kind() == Kind::Response && !is_large(answers) => {
                return answers.push(io, message);
            }
            Some(_) => self.send_head(io, Vec::new()),
            None => {}
        }
        let limit = io.config.resume_buffer.saturating_mul(if self.is_attached() { SLACK } else { 1 });
        self.backlog.push(io, message, limit);
        // What cannot be dropped goes to the host, which can hold the server back for it.
        if !self.is_congested || !is_notification {
            self.flush(io, id);
        }
    }

    pub(super) fn flush(&mut self, io: &mut Io, id: StreamId) {
        if let Some(channel) = self.channel.filter(|_| !self.backlog.is_sent()) {
            self.backlog.flush(io, channel, self.resumable(io, id));
            self.nudge_at = io.now + io.config.keep_alive;
        }
    }

    /// Sends all that is left, and ends the response. `fields` are for a head that is still to send.
    pub(super) fn end(&mut self, io: &mut Io, id: StreamId, mut fields: Headers) {
        let Some(channel) = self.channel else { return };
        if let (Some(answers), Purpose::Reply { accepts_json, accepts_sse, is_batch, is_modern }) =
            (&mut self.gathered, self.purpose)
        {
            let status = answers
                .first()
                .filter(|_| !is_batch)
                .map_or(200, |answer| status_of(answer, is_modern, self.opens_session));
            if answers.is_empty() && !accepts_sse {
                return reply_empty(io, self.channel.take().unwrap_or(channel), 202);
            }
            if !answers.is_empty() && (accepts_json || status != 200) {
                let answers = std::mem::replace(answers, Gathered::new(io));
                let body = if is_batch { answers.into_batch() } else { answers.into_answers().remove(0).into_bytes() };
                fields.extend(headers([("content-type", JSON)]));
                return reply(io, self.channel.take().unwrap_or(channel), status, fields, body);
            }
            self.send_head(io, fields);
        }
        self.flush(io, id);
        io.act(Action::Finish(channel));
        self.channel = None;
    }
}

fn status_of(answer: &Message, is_modern: bool, opens_session: bool) -> u16 {
    match answer.get(&["error", "code"]).and_then(|code| code.as_i64()) {
        Some(code::OVERLOADED) => 503,
        Some(code::UNREACHABLE) if opens_session => 503,
        Some(code::METHOD_NOT_FOUND) if is_modern => 404,
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) if is_modern => 400,
        _ => 200,
    }
}
