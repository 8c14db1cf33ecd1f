//! What goes back to a client: one JSON body where that is enough, and SSE where it is not.
//!
//! A stream of a session outlives its connection. A modern one is its connection.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::backlog::{Backlog, StreamId};
use super::post::Accepts;
use super::refusal::{JSON, reply, reply_empty};
use super::settings::Settings;
use crate::front::answers::Answers;
use crate::ids::{Client, FrontTimer, TimerId};
use crate::io::{Channel, Headers, Instant, Io, Timer};
use crate::machine::{Action, Reply};
use crate::wire::{Id, Kind, Message, Method, code, headers, sse};

/// A connected client may fall behind by this many resume buffers.
const SLACK: usize = 8;
/// A batch whose answers pass this goes on as a stream, if its client takes one.
const LARGE_BATCH: usize = 1 << 20;
const TIMER_GRAIN: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Reply {
        accepts: Accepts,
        is_batch: bool,
        is_modern: bool,
    },
    /// A session's GET stream, for what belongs to no request.
    Standalone,
    /// The one stream of the HTTP+SSE transport.
    Sse,
}

pub(super) struct Stream {
    pub(super) id: StreamId,
    pub(super) client: Client,
    pub(super) purpose: Purpose,
    pub(super) backlog: Backlog,
    pub(super) channel: Option<Channel>,
    /// Until the head has been sent, answers gather here.
    pub(super) answers: Option<Answers>,
    /// By their ids, which a client may use twice, and a serial.
    pub(super) due: BTreeMap<(Id, u64), DueAnswer>,
    pub(super) is_congested: bool,
    pub(super) opens_session: bool,
    settings: Rc<Settings>,
    /// When to send the head, or else a keep-alive.
    quiet_until: Instant,
    timer: Timer,
}

pub(super) struct DueAnswer {
    pub(super) method: Method,
    pub(super) since: Instant,
}

impl Stream {
    /// One that is a reply is attached to the channel of its number.
    pub(super) fn new(io: &Io, settings: &Rc<Settings>, id: StreamId, client: Client, purpose: Purpose) -> Box<Self> {
        let is_reply = matches!(purpose, Purpose::Reply { .. });
        let mut stream = Box::new(Self {
            id,
            client,
            purpose,
            backlog: Backlog::new(&settings.undelivered, settings.http.resume_buffer),
            channel: is_reply.then_some(id),
            answers: is_reply.then(|| Answers::new(&settings.undelivered, settings.limits.max_kept())),
            due: BTreeMap::new(),
            is_congested: false,
            opens_session: false,
            settings: settings.clone(),
            quiet_until: io.now,
            timer: io.timer(TimerId::Front(FrontTimer::Stream(id))).coarse(TIMER_GRAIN),
        });
        stream.quiet_until += settings.head_delay(stream.is_resumable());
        stream
    }

    pub(super) fn is_attached(&self) -> bool {
        self.channel.is_some()
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.backlog.unsent_bytes() > self.settings.http.resume_buffer.saturating_mul(SLACK)
    }

    /// Whether it is a reply, and no answer is due.
    pub(super) fn is_answered(&self) -> bool {
        self.due.is_empty() && matches!(self.purpose, Purpose::Reply { .. })
    }

    /// What it holds of `Settings::undelivered`.
    pub(super) fn bytes(&self) -> usize {
        self.backlog.bytes() + self.answers.as_ref().map_or(0, Answers::bytes)
    }

    pub(super) fn is_modern(&self) -> bool {
        matches!(self.purpose, Purpose::Reply { is_modern: true, .. })
    }

    /// Whether something other than an answer could reach the client this way.
    pub(super) fn carries_events(&self) -> bool {
        match self.purpose {
            Purpose::Reply { accepts, .. } if self.is_attached() => accepts.sse && !self.opens_session,
            Purpose::Reply { .. } => self.backlog.has_events() && self.is_resumable(),
            Purpose::Standalone | Purpose::Sse => true,
        }
    }

    pub(super) fn is_read(&self) -> bool {
        self.is_attached() && self.carries_events()
    }

    /// Whether it needs its head or a keep-alive now. If it will later, its timer is set for that.
    pub(super) fn is_too_quiet(&mut self) -> bool {
        self.is_read() && self.timer.is_due(self.quiet_until)
    }

    /// Starts the stream of a slow call, or keeps a quiet one alive.
    pub(super) fn keep_alive(&mut self, io: &mut Io, knows_priming: bool) {
        self.backlog.forget_old(io);
        if self.answers.is_some() {
            self.send_head(io, Vec::new());
            self.prime(io, knows_priming);
        } else if let Some(channel) = self.channel.filter(|_| !self.is_congested) {
            io.write(channel, b": keep-alive\n\n");
        }
        self.note_activity(io);
    }

    pub(super) fn send_head(&mut self, io: &mut Io, mut fields: Headers) {
        let Some(channel) = self.channel else { return };
        fields.extend(headers([
            ("content-type", sse::MEDIA_TYPE),
            ("cache-control", "no-cache"),
            ("x-accel-buffering", "no"),
        ]));
        io.act(Action::Reply(Reply { channel, status: 200, headers: fields, body: None }));
        self.note_activity(io);
        for answer in self.answers.take().into_iter().flat_map(Answers::into_answers) {
            self.backlog.push(io, answer, usize::MAX);
        }
    }

    pub(super) fn prime(&mut self, io: &mut Io, knows_priming: bool) {
        if let Some(channel) = self.channel {
            self.backlog.prime(io, channel, (knows_priming && self.is_resumable()).then_some(self.id));
        }
        self.flush(io);
    }

    pub(super) fn send(&mut self, io: &mut Io, message: Message) {
        let (is_notification, can_stream) = (message.kind() == Kind::Notification, self.carries_events());
        let is_large = |answers: &Answers| can_stream && answers.bytes() > LARGE_BATCH;
        match &mut self.answers {
            Some(answers) if message.kind() == Kind::Response && !is_large(answers) => {
                return answers.push(io, message);
            }
            Some(_) => self.send_head(io, Vec::new()),
            None => {}
        }
        let limit = self.settings.http.resume_buffer.saturating_mul(if self.is_attached() { SLACK } else { 1 });
        self.backlog.push(io, message, limit);
        // What cannot be dropped goes to the host, which can hold the server back for it.
        if !self.is_congested || !is_notification {
            self.flush(io);
        }
    }

    pub(super) fn flush(&mut self, io: &mut Io) {
        if let Some(channel) = self.channel.filter(|_| !self.backlog.is_sent()) {
            self.backlog.flush(io, channel, self.is_resumable().then_some(self.id));
            self.note_activity(io);
        }
    }

    /// Sends all that is left, and ends the response. `fields` are for a head that is still to send.
    pub(super) fn end(&mut self, io: &mut Io, mut fields: Headers) {
        let Some(channel) = self.channel else { return };
        if let (Some(answers), Purpose::Reply { accepts, is_batch, is_modern }) = (&self.answers, self.purpose) {
            let only = answers.first().filter(|_| !is_batch);
            let status = only.map_or(200, |answer| status_of(answer, is_modern, self.opens_session));
            let is_whole = if answers.is_empty() { !accepts.sse } else { accepts.json || status != 200 };
            match self.answers.take_if(|_| is_whole) {
                Some(answers) if answers.is_empty() => reply_empty(io, channel, 202),
                Some(answers) => {
                    let body =
                        if is_batch { answers.into_batch() } else { answers.into_answers().remove(0).into_bytes() };
                    fields.extend(headers([("content-type", JSON)]));
                    reply(io, channel, status, fields, body);
                }
                None => self.send_head(io, fields),
            }
            self.channel.take_if(|_| is_whole);
        }
        self.flush(io);
        self.channel.take().into_iter().for_each(|channel| io.act(Action::Finish(channel)));
        self.timer.stop();
    }

    fn is_resumable(&self) -> bool {
        self.settings.is_resumable && !self.is_modern() && self.purpose != Purpose::Sse
    }

    fn note_activity(&mut self, io: &Io) {
        let interval = self.settings.http.keep_alive;
        self.quiet_until = io.now + interval;
        // By the clock, so that all idle streams, also those of other servers, are served in one wake-up.
        if let seconds @ 10.. = interval.as_secs() {
            self.quiet_until = Duration::from_secs(self.quiet_until.as_secs() / seconds * seconds);
        }
        self.timer.wake_by(self.quiet_until);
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
