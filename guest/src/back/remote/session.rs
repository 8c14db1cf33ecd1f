//! A legacy session: its headers, its GET stream, and its beginning and end.

use std::time::Duration;

use super::exchanges::{ExchangeId, Progress, Request, Retry};
use super::{Purpose, Remote, status};
use crate::back::{Lease, News, Notice, Traffic};
use crate::io::{Headers, Instant, Io, log};
use crate::upstream::Owner;
use crate::wire::sse::Cursor;
use crate::wire::{Kind, Message, code, mcp};

/// Separate POSTs can overtake each other, so later ones wait until `notifications/initialized`
/// has been accepted, and then briefly for the GET stream, on which a first call may be asked
/// something.
const WAIT_FOR_INITIALIZED: Duration = Duration::from_secs(2);
const WAIT_FOR_STREAM: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Session {
    pub(super) id: Option<String>,
    /// Counts sessions, to tell news of this one from news of the last.
    pub(super) generation: u64,
    /// Whether the GET stream is open, or may yet be.
    pub(super) expects_stream: bool,
    pub(super) ping_at: Option<Instant>,
    version: Option<String>,
    hold_until: Option<Instant>,
    held: Vec<Message>,
    stream_has_worked: bool,
    stream_opened: Option<Instant>,
    stream_failures: u32,
    stream_login: StreamLogin,
    cursor: Cursor,
}

/// A GET stream that lacked a login is tried once more, when a call shows that there is one.
#[derive(Default, PartialEq)]
enum StreamLogin {
    #[default]
    Unquestioned,
    Awaited,
    Retried,
}

impl Session {
    pub(super) fn headers(&self) -> Headers {
        let fields = [(mcp::SESSION_HEADER, &self.id), (mcp::VERSION_HEADER, &self.version)];
        fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?))).collect()
    }

    pub(super) fn is_legacy(&self) -> bool {
        self.version.is_some()
    }

    /// Gives the message back unless it has to wait.
    pub(super) fn admit(&mut self, message: Message) -> Option<Message> {
        if self.hold_until.is_none() || message.kind() == Kind::Response {
            return Some(message);
        }
        self.held.push(message);
        None
    }

    pub(super) fn held_count(&self) -> usize {
        self.held.len()
    }

    /// How long the GET stream stays shut, now that it has ended or was refused.
    fn pause_stream(&mut self, io: &mut Io) -> Duration {
        let was_open_for = self.stream_opened.take().map(|since| io.now - since);
        if was_open_for > Some(LONGEST_PAUSE) {
            self.stream_failures = 0;
        }
        let back_off = io.back_off(self.stream_failures, LONGEST_PAUSE);
        self.stream_failures += 1;
        let asked = self.cursor.retry.map(|retry| retry.max(Duration::from_millis(10)));
        if was_open_for.is_some() { asked.unwrap_or(back_off) } else { back_off.max(asked.unwrap_or_default()) }
    }
}

impl Remote {
    /// Whether other replicas go on with the session.
    pub(super) fn outlives_us(&self, io: &Io) -> bool {
        io.config.is_replica && self.owner != Owner::Shared
    }

    pub(super) fn agree(&mut self, io: &Io, answer: &Message) -> Lease {
        let session = &mut self.session;
        session.version = answer.string(&["result", "protocolVersion"]).map(Into::into);
        Lease { id: session.id.clone(), version: session.version.clone(), cookies: self.exchanges.jar.header(io.now) }
    }

    pub(super) fn adopt(&mut self, io: &Io, lease: Lease) {
        (self.session.id, self.session.version) = (lease.id, lease.version);
        self.exchanges.jar.restore(io.now, &lease.cookies.unwrap_or_default());
    }

    /// The server has taken a call of this session. Some name the session only now.
    pub(super) fn note_admission(&mut self, io: &mut Io, session_id: Option<String>) {
        if self.session.id.is_none() && self.session.is_legacy() && !self.old.is_in_use {
            self.session.id = session_id;
        }
        if self.session.stream_login == StreamLogin::Awaited {
            self.session.stream_login = StreamLogin::Retried;
            self.open_standalone(io, Duration::ZERO);
        }
    }

    pub(super) fn listen(&mut self, io: &mut Io) {
        let was_wanted = std::mem::replace(&mut self.wants_stream, true);
        // During a handshake, the stream is opened at its end.
        if !was_wanted && self.session.hold_until.is_none() {
            self.handle_initialized(io);
        }
    }

    pub(super) fn hold_until_initialized(&mut self, io: &mut Io) {
        self.session.hold_until = Some(self.alarm.after(io, WAIT_FOR_INITIALIZED));
        self.session.expects_stream = self.wants_stream && self.session.is_legacy();
        self.schedule_ping(io);
    }

    pub(super) fn handle_initialized(&mut self, io: &mut Io) {
        if !self.wants_stream || self.old.is_in_use || self.closing_until.is_some() || !self.session.is_legacy() {
            return self.release_held(io);
        }
        if self.session.hold_until.is_some() {
            self.session.hold_until = Some(self.alarm.after(io, WAIT_FOR_STREAM));
        }
        self.open_standalone(io, Duration::ZERO);
    }

    pub(super) fn expire_hold(&mut self, io: &mut Io) {
        if self.session.hold_until.is_some_and(|until| self.alarm.is_due(io, until)) {
            self.release_held(io);
        }
    }

    pub(super) fn handle_standalone(&mut self, io: &mut Io, exchange: ExchangeId, progress: Progress) {
        let session = &mut self.session;
        let mut retry_after = None;
        let should_reopen = match progress {
            Progress::Heard => return,
            Progress::Event(event) => {
                session.stream_failures = 0;
                self.receive(io, event, None);
                return;
            }
            Progress::Opened { is_stream: true, .. } => {
                (session.stream_has_worked, session.stream_opened) = (true, Some(io.now));
                session.stream_login = StreamLogin::Unquestioned;
                if session.cursor.last_id.is_some() {
                    self.renew_waits_on_stream();
                }
                self.notices.push_back(Notice::News(News::Stream(true)));
                return self.release_held(io);
            }
            Progress::Opened { .. } => false,
            Progress::Ended { cursor, broken } => {
                session.cursor = cursor;
                if broken.is_some() {
                    io.note_connection_failure();
                }
                true
            }
            Progress::Failed(fault) => {
                log!(io, Debug, "the server's own stream: {}", status::for_log(&io.config, &fault));
                io.note_connection_failure();
                // Each try would ask the user to log in.
                let is_worth_a_try = fault.code != code::UNAUTHORIZED;
                if !is_worth_a_try && session.stream_login == StreamLogin::Unquestioned {
                    session.stream_login = StreamLogin::Awaited;
                }
                self.notices.push_back(Notice::News(News::Undelivered(fault)));
                is_worth_a_try
            }
            // A 404 on the first GET may only mean that the server has no such route.
            Progress::Rejected(rejection)
                if session.stream_has_worked
                    && session.id.is_some()
                    && status::is_lost_session(rejection.status, &rejection.body) =>
            {
                io.note_connection_failure();
                return self.lose_session(io, None);
            }
            Progress::Rejected(rejection) => {
                retry_after = rejection.advice.retry_after.map(|asked| asked.min(LONGEST_RETRY_AFTER));
                // For any other status, the server may have forgotten the place that we asked for.
                matches!(rejection.status, 408 | 409 | 429 | 502..)
                    || session.cursor.last_id.take().is_some()
                    || rejection.status == 500
            }
        };
        self.stop(io, exchange);
        self.session.expects_stream = should_reopen;
        self.release_held(io);
        if !should_reopen {
            self.limit_waits_on_stream(io, Duration::ZERO);
            self.notices.push_back(Notice::News(News::Stream(false)));
        } else if self.closing_until.is_none() {
            let pause = self.session.pause_stream(io).max(retry_after.unwrap_or_default());
            self.limit_waits_on_stream(io, pause + io.config.retry_for.max(WAIT_FOR_INITIALIZED));
            self.open_standalone(io, pause);
        }
    }

    /// A request of session `generation` was turned away unread, since the server does not know that session.
    pub(super) fn bounce(&mut self, io: &mut Io, request: Message, generation: u64) {
        if generation == self.session.generation {
            self.lose_session(io, Some(request));
        } else {
            self.notices.push_back(Notice::Traffic(Traffic::Bounced(request)));
        }
    }

    /// The server no longer knows the session. That is said first, or the request that it `bounced`
    /// would be sent again at once.
    pub(super) fn lose_session(&mut self, io: &mut Io, bounced: Option<Message>) {
        self.forget_session(io);
        self.exchanges.jar.clear();
        self.notices.push_back(Notice::Forgotten);
        self.notices.extend(bounced.map(|request| Notice::Traffic(Traffic::Bounced(request))));
        if self.old.is_in_use {
            self.lose_old_stream(io, "the server no longer knows the session");
        }
    }

    pub(super) fn forget_session(&mut self, io: &mut Io) {
        self.release_held(io);
        self.session = Session { generation: self.session.generation + 1, ..Session::default() };
        self.stop_all(io, |purpose| matches!(purpose, Purpose::Standalone | Purpose::KeepAlive));
        self.limit_waits_on_stream(io, Duration::ZERO);
    }

    pub(super) fn end_session(&mut self, io: &mut Io) {
        if self.session.id.is_some() {
            let headers = self.session.headers();
            let request = Request {
                method: "DELETE",
                target: None,
                headers,
                body: Vec::new(),
                retry: Retry::Never,
                cursor: Cursor::default(),
                uses_cookies: true,
            };
            let until = self.alarm.after(io, super::PARTING);
            self.start(io, request, Duration::ZERO, Purpose::Farewell { until });
        }
        self.forget_session(io);
        self.exchanges.jar.clear();
    }

    fn open_standalone(&mut self, io: &mut Io, delay: Duration) {
        self.session.expects_stream = true;
        let request = Self::get(self.session.headers(), self.session.cursor.clone(), Retry::Never);
        self.start(io, request, delay, Purpose::Standalone);
    }

    fn release_held(&mut self, io: &mut Io) {
        self.session.hold_until = None;
        for message in std::mem::take(&mut self.session.held) {
            self.send(io, message);
        }
    }
}
