//! Sends each message in an exchange of its own, and acts on what the parts make of the replies.

use std::collections::VecDeque;
use std::time::Duration;

use mcp_bridge_common::config;

use super::calls::{CallEvent, Calls, HttpCall, is_receipt};
use super::exchanges::{ExchangeId, Exchanges, Progress, Purpose, Retry};
use super::hold::{Hold, WAIT_FOR_INITIALIZED};
use super::pings::{PingOutcome, Pings, is_pong};
use super::recovery::{self, Recovery};
use super::session::{Mode, Session};
use super::settings::{SessionOwnership, Settings};
use super::sse_stream::{SseEvent, SseStream};
use super::standalone::{Standalone, StandaloneEvent};
use super::status;
use super::tool_headers::ToolHeaders;
use crate::ids::{TransportTimer, UpstreamId};
use crate::io::{Io, Timer, log};
use crate::machine::Event;
use crate::transport::reader::{Received, unreadable};
use crate::transport::{RemoteSession, SessionEvent, Traffic, Transport, TransportCommand, TransportEvent};
use crate::wire::{Fault, Key, Kind, Message, Method, code, excerpt, mcp, mirrored, sse};

/// More notifications and answers than this on their way count as congestion.
const MAX_UNDELIVERED: usize = 32;
/// How long a silent server may hold up the last messages of a session, and then its `DELETE`.
const CLOSING: Duration = Duration::from_secs(30);

pub(in crate::transport) struct HttpTransport {
    upstream: UpstreamId,
    settings: Settings,
    session: Session,
    exchanges: Exchanges,
    calls: Calls,
    hold: Hold,
    standalone: Standalone,
    wants_standalone: bool,
    sse: SseStream,
    pings: Pings,
    tools: ToolHeaders,
    /// Set once it is closing. When it expires, the messages on their way are given up.
    closing: Timer,
    events: VecDeque<TransportEvent>,
}

impl HttpTransport {
    pub(in crate::transport) fn new(io: &Io, upstream: UpstreamId, settings: Settings) -> Self {
        let (timer, remote) = (|name: TransportTimer| io.timer(upstream.timer(name)), settings.remote);
        let is_sse = matches!(remote.transport, config::Transport::SseFirst | config::Transport::SseOnly);
        Self {
            upstream,
            settings,
            session: Session::new(if is_sse { Mode::Sse { endpoint: None } } else { Mode::Streamable }),
            exchanges: Exchanges::new(upstream, settings),
            calls: Calls::new(remote.retry_for, timer(TransportTimer::Calls)),
            hold: Hold::new(timer(TransportTimer::Hold)),
            standalone: Standalone::default(),
            wants_standalone: settings.sessions == SessionOwnership::Owned,
            sse: SseStream::new(remote.transport, timer(TransportTimer::Endpoint)),
            pings: Pings::new(remote.ping_interval, timer(TransportTimer::Ping)),
            tools: ToolHeaders::default(),
            closing: timer(TransportTimer::Close),
            events: VecDeque::new(),
        }
    }

    fn send(&mut self, io: &mut Io, message: Message) {
        if self.session.awaits_endpoint() {
            return self.sse.enqueue(io, &mut self.exchanges, message);
        }
        let Some(message) = self.hold.admit(message) else { return };
        let method = message.method();
        if message.kind() == Kind::Request {
            return self.send_call(io, message, true);
        }
        if message.cancelled().is_some_and(|key| !self.cancel(io, &key)) {
            return;
        }
        if method == Method::Initialized {
            self.hold.await_initialized(io);
            self.standalone.is_expected = self.wants_standalone && self.session.is_established();
            self.pings.schedule(io);
        }
        // A server ignores a second copy of these, and without the first it waits or works in vain.
        let is_repeatable = message.kind() == Kind::Response || method == Method::Cancelled;
        let retry = if is_repeatable { Retry::Always } else { Retry::IfItDidNotRun };
        let request = self.session.post(self.session.headers(), message, retry);
        self.exchanges.start(io, Purpose::OneWay(method), request, Duration::ZERO);
    }

    fn send_call(&mut self, io: &mut Io, request: Message, may_refresh: bool) {
        let (Some(id), method) = (request.id(), request.method()) else { return };
        if method == Method::Initialize && !mcp::is_modern(&request) {
            self.forget_session(io);
        }
        let (key, call) = (id.key(), HttpCall::new(id, &request, &self.session, may_refresh));
        let fields = match call.is_sessionless() {
            true => mirrored::standard(&request).into_iter().chain(self.tools.catalog.headers(&request)).collect(),
            false => self.session.headers(),
        };
        let retry = if method.is_repeatable() { Retry::Always } else { Retry::IfItDidNotRun };
        let mut request = self.session.post(fields, request, retry);
        // Clients that share a connection share no session. And a probe may race with `initialize`, to another node.
        request.uses_cookies =
            !call.is_sessionless() || (self.upstream != UpstreamId::Shared && method != Method::Discover);
        let exchange = self.exchanges.start(io, Purpose::Call(key.clone()), request, Duration::ZERO);
        self.calls.insert(key, call, exchange, &mut self.exchanges);
    }

    /// Returns whether the server must be told in words.
    fn cancel(&mut self, io: &mut Io, key: &Key) -> bool {
        let has_session = self.session.is_established() || self.session.is_sse();
        !self.tools.withdraw(key) && self.calls.cancel(io, &mut self.exchanges, key).unwrap_or(has_session)
    }

    fn release_held(&mut self, io: &mut Io) {
        self.hold.release().into_iter().for_each(|message| self.send(io, message));
    }

    fn settle(&mut self, io: &mut Io) {
        while let Some((id, purpose, progress)) = self.exchanges.poll() {
            match (purpose, progress) {
                (Purpose::Call(key), progress) => self.handle_call(io, &key, progress),
                (Purpose::OneWay(method), progress) => self.handle_one_way(io, id, method, progress),
                (Purpose::Standalone, progress) => self.handle_standalone(io, id, progress),
                (Purpose::SseStream, progress) => {
                    let event = self.sse.handle(io, &mut self.exchanges, &mut self.session, progress);
                    event.into_iter().for_each(|event| self.handle_sse(io, event));
                }
                // On the HTTP+SSE transport the body says only "Accepted".
                (Purpose::Drain | Purpose::KeepAlive | Purpose::SessionCheck, Progress::Event(event)) => {
                    if !self.session.is_sse() && !is_receipt(&event) {
                        self.receive(io, event, None);
                    }
                }
                (Purpose::KeepAlive | Purpose::SessionCheck, progress) => self.handle_ping(io, id, progress),
                (_, Progress::Ended { .. } | Progress::Rejected(_) | Progress::Failed(_)) => {
                    self.exchanges.stop(io, id)
                }
                _ => {}
            }
        }
        if self.closing.is_set() && (self.undelivered_count() == 0 || self.closing.has_expired()) {
            if !self.is_borrowed() {
                self.end_session(io);
            }
            self.calls.drop_all(io, &mut self.exchanges, |_| true);
            self.exchanges.stop_all(io, |purpose| *purpose != Purpose::Delete);
        }
    }

    fn handle_call(&mut self, io: &mut Io, key: &Key, progress: Progress) {
        let has_stream = self.standalone.is_expected && !self.closing.is_set();
        match self.calls.handle(io, &mut self.exchanges, &mut self.session, has_stream, key, progress) {
            Some(CallEvent::Admitted) => self.standalone.retry_after_login(io, &mut self.exchanges, &self.session),
            Some(CallEvent::Heard) => self.events.push_back(TransportEvent::Traffic(Traffic::Heard(key.clone()))),
            Some(CallEvent::Data(event)) => self.receive(io, event, Some(key)),
            Some(end) => self.end_call(io, end),
            None => {}
        }
    }

    fn end_call(&mut self, io: &mut Io, end: CallEvent) {
        let may_fall_back = self.settings.remote.transport == config::Transport::HttpFirst
            && !self.session.is_sse()
            && !self.is_borrowed();
        match end {
            CallEvent::Rejected(call, rejection) => {
                let recovery = recovery::choose(&self.settings, &self.session, may_fall_back, &call, *rejection);
                // Until a later handshake succeeds.
                io.status.is_unreachable |=
                    call.method == Method::Initialize && matches!(recovery, Some(Recovery::None { .. }));
                recovery.into_iter().for_each(|recovery| self.recover(io, recovery));
            }
            CallEvent::WrongTransport(call, fault) if call.method.is_opener() => {
                let refusal = Message::error(&call.id, &fault);
                match call.initialize.filter(|_| may_fall_back) {
                    Some(initialize) => self.recover(io, Recovery::FallBack { initialize, refusal, is_certain: false }),
                    None => self.pass_answer(io, refusal),
                }
            }
            CallEvent::WrongTransport(call, fault) | CallEvent::Failed(call, fault) => {
                if !call.method.is_opener() {
                    log!(io, Warn, "{}: {}", call.method.name(), self.settings.for_log(&fault));
                }
                note_failure(io, &fault);
                self.pass_answer(io, Message::error(&call.id, &fault));
            }
            CallEvent::Admitted | CallEvent::Heard | CallEvent::Data(_) => {}
        }
    }

    fn recover(&mut self, io: &mut Io, recovery: Recovery) {
        match recovery {
            Recovery::NewSession(request, generation) if generation == self.session.generation => {
                self.lose_session(io, Some(request))
            }
            Recovery::NewSession(request, _) | Recovery::Handshake(request) => {
                self.events.push_back(TransportEvent::Traffic(Traffic::Bounced(request)))
            }
            Recovery::CheckSession(call) => self.pings.check_session(io, &mut self.exchanges, &self.session, call),
            Recovery::FallBack { initialize, refusal, is_certain } => {
                self.sse.fall_back(io, &mut self.session, refusal, is_certain);
                self.sse.enqueue(io, &mut self.exchanges, initialize);
            }
            Recovery::RefreshTools(call) => {
                let listing = self.tools.refresh(io, self.upstream, call);
                listing.into_iter().for_each(|request| self.send_call(io, request, false));
            }
            Recovery::None { refusal, fault } => {
                if let Some(fault) = fault {
                    log!(io, Warn, "{}", self.settings.for_log(&fault));
                    note_failure(io, &fault);
                }
                self.pass_answer(io, refusal);
            }
        }
    }

    fn handle_one_way(&mut self, io: &mut Io, id: ExchangeId, method: Method, progress: Progress) {
        let fault = match progress {
            Progress::Opened { is_stream: true, .. } | Progress::Ended { .. } => None,
            Progress::Rejected(rejection)
                if self.is_borrowed()
                    && self.session.id.is_some()
                    && status::is_lost_session(rejection.status, &rejection.body) =>
            {
                self.exchanges.stop(io, id);
                return self.lose_session(io, None);
            }
            Progress::Rejected(rejection) => Some(status::fault(rejection.status, &rejection.body)),
            Progress::Failed(fault) => Some(fault),
            _ => return,
        };
        self.exchanges.stop(io, id);
        if let Some(fault) = fault {
            log!(io, Warn, "a notification or answer was not delivered: {}", self.settings.for_log(&fault));
            note_failure(io, &fault);
            self.events.push_back(TransportEvent::Session(SessionEvent::Undelivered(fault)));
        }
        if method == Method::Initialized {
            self.open_standalone(io);
        }
    }

    fn open_standalone(&mut self, io: &mut Io) {
        if !self.wants_standalone || self.session.is_sse() || self.closing.is_set() || !self.session.is_established() {
            return self.release_held(io);
        }
        self.hold.await_stream(io);
        self.standalone.open(io, &mut self.exchanges, &self.session, Duration::ZERO);
    }

    fn handle_standalone(&mut self, io: &mut Io, id: ExchangeId, progress: Progress) {
        let (fault, reopen_after) = match self.standalone.handle(io, &self.session, progress) {
            None => return,
            Some(StandaloneEvent::Data(event)) => return self.receive(io, event, None),
            Some(StandaloneEvent::SessionLost) => return self.lose_session(io, None),
            Some(StandaloneEvent::Opened { is_resumed }) => {
                if is_resumed {
                    self.calls.limit_waits_on_stream(None);
                }
                self.events.push_back(TransportEvent::Session(SessionEvent::Stream(true)));
                return self.release_held(io);
            }
            Some(StandaloneEvent::Ended { fault, reopen_after }) => (fault, reopen_after),
        };
        if let Some(fault) = fault {
            log!(io, Debug, "the server's own stream: {}", self.settings.for_log(&fault));
            self.events.push_back(TransportEvent::Session(SessionEvent::Undelivered(fault)));
        }
        self.exchanges.stop(io, id);
        self.release_held(io);
        match reopen_after {
            None => {
                self.calls.limit_waits_on_stream(Some(Duration::ZERO));
                self.events.push_back(TransportEvent::Session(SessionEvent::Stream(false)));
            }
            Some(pause) if !self.closing.is_set() => {
                self.calls
                    .limit_waits_on_stream(Some(pause + self.settings.remote.retry_for.max(WAIT_FOR_INITIALIZED)));
                self.standalone.open(io, &mut self.exchanges, &self.session, pause);
            }
            Some(_) => {}
        }
    }

    fn handle_sse(&mut self, io: &mut Io, event: SseEvent) {
        match event {
            SseEvent::Data(event) => self.receive(io, event, None),
            SseEvent::Settled { queue, refusal } => {
                self.events.extend(refusal.map(|refusal| TransportEvent::message(refusal, None)));
                queue.into_iter().for_each(|message| self.send(io, message));
            }
            SseEvent::Failed { queue, fault } => {
                note_failure(io, &fault);
                let ids = queue.iter().filter_map(Message::request_id);
                self.events.extend(ids.map(|id| TransportEvent::message(Message::error(&id, &fault), None)));
            }
            SseEvent::Lost(reason) => {
                self.forget_session(io);
                self.exchanges.jar.clear();
                self.sse.close(io, &mut self.exchanges, &mut self.session);
                self.calls.drop_all(io, &mut self.exchanges, |_| true);
                let reason = format!("the server's event stream ended, and open calls may have run: {reason}");
                self.events.push_back(TransportEvent::Down {
                    fault: Fault::new(code::CONNECTION_LOST, reason),
                    exit_code: None,
                });
            }
        }
    }

    fn handle_ping(&mut self, io: &mut Io, id: ExchangeId, progress: Progress) {
        let Some(PingOutcome { is_session_lost, call }) = self.pings.handle(io, &self.settings, id, progress) else {
            return;
        };
        self.exchanges.stop(io, id);
        match call {
            Some(call) if is_session_lost => self.recover(io, Recovery::NewSession(call.request, call.generation)),
            Some(call) => {
                call.refusal.fault().inspect(|fault| log!(io, Warn, "{}", self.settings.for_log(fault)));
                self.pass_answer(io, call.refusal);
            }
            None if is_session_lost && (self.session.id.is_some() || self.session.is_sse()) => {
                io.status.has_failed = true;
                self.lose_session(io, None);
            }
            None => {}
        }
    }

    /// Passes on the messages in an event. `origin` is the call in whose own reply it came.
    fn receive(&mut self, io: &mut Io, event: sse::Event, origin: Option<&Key>) {
        let Some(data) = event.into_message() else { return };
        for received in Received::all_in(self.settings.reader.read(data)) {
            match received {
                Received::Message(answer) if answer.kind() == Kind::Response => self.handle_answer(io, answer, origin),
                Received::Message(message) => self.events.push_back(TransportEvent::message(message, origin.cloned())),
                Received::Refusal(error) => self.send(io, error),
                Received::Stray(malformed) => {
                    let fault = unreadable(&malformed);
                    log!(io, Warn, "{}", self.settings.for_log(&fault));
                    if let Some(call) = origin {
                        self.calls.note_problem(call, fault);
                    }
                }
            }
        }
    }

    /// An answer may come on any stream.
    fn handle_answer(&mut self, io: &mut Io, mut answer: Message, origin: Option<&Key>) {
        if is_pong(&answer) {
            return;
        }
        let proven = origin.filter(|origin| self.calls.is_misnamed_answer(origin, &answer));
        let Some(key) = proven.cloned().or_else(|| answer.answered()) else {
            let fault = Fault::new(code::BAD_REPLY, excerpt(answer.text().as_bytes()));
            return log!(io, Warn, "the server sent an answer that names no call: {}", self.settings.for_log(&fault));
        };
        if let Some(call) = self.calls.retire(&mut self.exchanges, &key) {
            if proven.is_some() {
                answer = answer.with_id(&call.id);
            }
            match call.method {
                Method::Initialize if answer.fault().is_none() => self.establish(io, &answer),
                Method::ListTools if call.is_sessionless() => self.tools.screen(io, &mut answer),
                _ => {}
            }
        }
        self.pass_answer(io, answer);
    }

    fn pass_answer(&mut self, io: &mut Io, answer: Message) {
        match self.tools.continue_refresh(io, self.upstream, &answer) {
            Some(requests) => requests.into_iter().for_each(|request| self.send_call(io, request, false)),
            None => self.events.push_back(TransportEvent::message(answer, None)),
        }
    }

    fn establish(&mut self, io: &Io, answer: &Message) {
        self.session.version = answer.string(&["result", "protocolVersion"]).map(Into::into);
        let (id, version, cookies) =
            (self.session.id.clone(), self.session.version.clone(), self.exchanges.jar.header(io.now));
        self.events.push_back(TransportEvent::Session(SessionEvent::Established(RemoteSession {
            id,
            version,
            cookies,
        })));
    }

    /// The server no longer knows the session. That is said first, or the request that it `bounced`
    /// would be sent again at once.
    fn lose_session(&mut self, io: &mut Io, bounced: Option<Message>) {
        self.forget_session(io);
        self.exchanges.jar.clear();
        self.events.push_back(TransportEvent::SessionLost);
        self.events.extend(bounced.map(|request| TransportEvent::Traffic(Traffic::Bounced(request))));
        if self.session.is_sse() {
            self.handle_sse(io, SseEvent::Lost("the server no longer knows the session".into()));
        }
    }

    fn end_session(&mut self, io: &mut Io) {
        if self.session.id.is_some() {
            let exchange = self.exchanges.start(io, Purpose::Delete, self.session.delete(), Duration::ZERO);
            self.exchanges.wind_down(exchange, Purpose::Delete, CLOSING);
        }
        self.forget_session(io);
        self.exchanges.jar.clear();
    }

    fn forget_session(&mut self, io: &mut Io) {
        self.release_held(io);
        self.session.forget();
        self.standalone = Standalone::default();
        self.pings.unschedule();
        self.exchanges.stop_all(io, |purpose| matches!(purpose, Purpose::Standalone | Purpose::KeepAlive));
        self.calls.limit_waits_on_stream(Some(Duration::ZERO));
    }

    fn is_borrowed(&self) -> bool {
        self.settings.sessions == SessionOwnership::Borrowed && !self.upstream.is_shared()
    }

    fn undelivered_count(&self) -> usize {
        self.exchanges.one_way_count() + self.hold.len() + self.sse.queued_count()
    }
}

impl Transport for HttpTransport {
    fn handle_command(&mut self, io: &mut Io, command: TransportCommand) {
        match command {
            TransportCommand::Send(message) => self.send(io, message),
            TransportCommand::Write(line) => line.message.into_iter().for_each(|message| self.send(io, message)),
            TransportCommand::Reset => {
                self.end_session(io);
                self.sse.close(io, &mut self.exchanges, &mut self.session);
                self.calls.drop_all(io, &mut self.exchanges, |call| call.method.is_opener());
            }
            TransportCommand::Adopt(RemoteSession { id, version, cookies }) => {
                (self.session.id, self.session.version) = (id, version);
                self.exchanges.jar.restore(io.now, &cookies.unwrap_or_default());
            }
            // During a handshake, the stream is opened at its end.
            TransportCommand::Listen => {
                if !std::mem::replace(&mut self.wants_standalone, true) && !self.hold.is_active() {
                    self.open_standalone(io);
                }
            }
            TransportCommand::Probe(_) | TransportCommand::EndInput => {}
        }
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        self.exchanges.handle_event(io, event);
        self.settle(io);
    }

    fn handle_timer(&mut self, io: &mut Io, timer: TransportTimer) {
        match timer {
            TransportTimer::Exchange(id) => self.exchanges.handle_timer(io, id),
            TransportTimer::Calls => {
                self.calls.handle_timer(io, &mut self.exchanges).into_iter().for_each(|end| self.end_call(io, end))
            }
            TransportTimer::Hold if self.hold.has_expired() => self.release_held(io),
            TransportTimer::Endpoint => {
                let event = self.sse.handle_timer(io, &mut self.exchanges, &mut self.session);
                event.into_iter().for_each(|event| self.handle_sse(io, event));
            }
            TransportTimer::Ping if !self.closing.is_set() => {
                self.pings.handle_timer(io, &mut self.exchanges, &self.session)
            }
            _ => {}
        }
        self.settle(io);
    }

    fn poll(&mut self) -> Option<TransportEvent> {
        self.events.pop_front()
    }

    fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.exchanges.set_paused(io, paused);
    }

    fn is_congested(&self) -> bool {
        self.undelivered_count() >= MAX_UNDELIVERED
    }

    fn close(&mut self, io: &mut Io) {
        self.closing.set(io.now + CLOSING);
        self.exchanges.may_retry = false;
        self.calls.drop_all(io, &mut self.exchanges, |_| true);
        self.exchanges.stop_all(io, |purpose| *purpose == Purpose::SessionCheck);
        self.settle(io);
    }

    fn is_idle(&self) -> bool {
        self.exchanges.is_empty() && self.calls.is_empty()
    }
}

fn note_failure(io: &mut Io, fault: &Fault) {
    io.status.has_failed = true;
    io.status.is_unreachable |= fault.code == code::UNREACHABLE;
}
