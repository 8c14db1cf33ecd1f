//! A server at a URL: Streamable HTTP of either era, or the HTTP+SSE transport before it.

mod calls;
mod cookies;
mod elsewhere;
mod exchanges;
mod old_sse;
mod pings;
mod session;
pub(crate) mod status;
mod tool_headers;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use calls::Call;
use exchanges::{ExchangeId, Exchanges, Progress, Request, Retry};
use old_sse::OldSse;
use pings::Doubted;
use session::Session;
use tool_headers::ToolHeaders;

use super::{Casualty, Link, News, Notice, Order, casualty, unreadable};
use crate::config::{Config, Transport};
use crate::io::{Alarm, Headers, Instant, Io, log};
use crate::machine::Event;
use crate::upstream::Owner;
use crate::wire::sse::{self, Cursor};
use crate::wire::{Fault, Key, Kind, Message, Method, code, headers};

/// More notifications and answers than this on their way count as congestion.
const MAX_NOTICES: usize = 32;
/// How long a silent server may hold up the last messages of a session, and then its `DELETE`.
const PARTING: Duration = Duration::from_secs(30);

pub(super) struct Remote {
    owner: Owner,
    exchanges: Exchanges,
    purposes: BTreeMap<ExchangeId, Purpose>,
    /// The exchange on which each request awaits its answer.
    calls: BTreeMap<Key, ExchangeId>,
    one_way_count: usize,
    session: Session,
    old: OldSse,
    tools: ToolHeaders,
    wants_stream: bool,
    /// Once it is closing, when the messages on their way are given up.
    closing_until: Option<Instant>,
    alarm: Alarm,
    notices: VecDeque<Notice>,
}

enum Purpose {
    Call(Box<Call>),
    /// The exchange has ended with 202, and the call awaits its answer on the GET stream.
    Accepted {
        call: Box<Call>,
        deadline: Option<Instant>,
    },
    KeepAlive,
    SessionCheck(Box<Doubted>),
    /// A notification or an answer, which gets no answer.
    OneWay(Method),
    /// The GET stream on which a server speaks of its own accord.
    Standalone,
    /// The GET stream of the HTTP+SSE transport.
    OldStream,
    /// Has given its answer. It is read to its end, so that the connection can be used again.
    Spent {
        until: Instant,
    },
    Farewell {
        until: Instant,
    },
}

impl Remote {
    pub(super) fn new(config: &Config, owner: Owner) -> Self {
        Self {
            owner,
            exchanges: Exchanges::new(owner, !config.exit_on_error),
            purposes: BTreeMap::new(),
            calls: BTreeMap::new(),
            one_way_count: 0,
            session: Session::default(),
            old: OldSse::new(matches!(config.transport, Transport::SseFirst | Transport::SseOnly)),
            tools: ToolHeaders::default(),
            wants_stream: !config.is_replica,
            closing_until: None,
            alarm: Alarm::coarse(Duration::from_millis(10)),
            notices: VecDeque::new(),
        }
    }

    fn send(&mut self, io: &mut Io, message: Message) {
        if self.old.is_in_use && !self.old.is_connected() {
            return self.await_endpoint(io, message);
        }
        let Some(message) = self.session.admit(message) else { return };
        match message.kind() {
            Kind::Request => self.send_call(io, message, true),
            _ if message.method() == Method::Cancelled && !self.cancel(io, &message) => {}
            _ => {
                let method = message.method();
                if method == Method::Initialized {
                    self.hold_until_initialized(io);
                }
                // A server ignores a second copy of these, and without the first it waits or works in vain.
                let is_repeatable = message.kind() == Kind::Response || method == Method::Cancelled;
                let retry = if is_repeatable { Retry::Always } else { Retry::IfItDidNotRun };
                let request = self.post(self.session.headers(), message, retry);
                self.one_way_count += 1;
                self.start(io, request, Duration::ZERO, Purpose::OneWay(method));
            }
        }
    }

    fn post(&self, mut fields: Headers, message: Message, retry: Retry) -> Request {
        fields
            .extend(headers([("content-type", "application/json"), ("accept", "application/json, text/event-stream")]));
        let target = self.old.endpoint.clone();
        Request {
            method: "POST",
            target,
            headers: fields,
            body: message.into_bytes(),
            retry,
            cursor: Cursor::default(),
            uses_cookies: true,
        }
    }

    fn get(mut fields: Headers, cursor: Cursor, retry: Retry) -> Request {
        fields.extend(headers([("accept", sse::MEDIA_TYPE)]));
        Request { method: "GET", target: None, headers: fields, body: Vec::new(), retry, cursor, uses_cookies: true }
    }

    fn start(&mut self, io: &mut Io, request: Request, delay: Duration, purpose: Purpose) -> ExchangeId {
        let id = self.exchanges.start(io, request, delay);
        self.purposes.insert(id, purpose);
        id
    }

    /// Ends an exchange, or forgets one that has ended.
    fn stop(&mut self, io: &mut Io, id: ExchangeId) -> Option<Purpose> {
        self.exchanges.abort(io, id);
        let purpose = self.purposes.remove(&id)?;
        match &purpose {
            Purpose::Call(call) | Purpose::Accepted { call, .. } => _ = self.calls.remove(&call.key),
            Purpose::OneWay(_) => self.one_way_count -= 1,
            _ => {}
        }
        Some(purpose)
    }

    fn stop_all(&mut self, io: &mut Io, is_unwanted: impl Fn(&Purpose) -> bool) {
        let unwanted = self.purposes.iter().filter(|(_, purpose)| is_unwanted(purpose));
        for id in unwanted.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.stop(io, id);
        }
    }

    fn settle(&mut self, io: &mut Io) {
        while let Some((id, progress)) = self.exchanges.poll() {
            match (self.purposes.get(&id), progress) {
                (None, _) => {}
                (Some(Purpose::OldStream), progress) => self.handle_old_stream(io, progress),
                (Some(Purpose::Standalone), progress) => self.handle_standalone(io, id, progress),
                (Some(Purpose::Call(_)), progress) => self.handle_call(io, id, progress),
                (Some(Purpose::KeepAlive | Purpose::SessionCheck(_)), progress) => self.handle_ping(io, id, progress),
                // On the old transport the body says only "Accepted".
                (Some(Purpose::Spent { .. }), Progress::Event(event)) if !self.old.is_in_use && !is_receipt(&event) => {
                    _ = self.receive(io, event, None)
                }
                (Some(&Purpose::OneWay(method)), progress) => self.handle_notice(io, id, method, progress),
                (Some(_), Progress::Ended { .. } | Progress::Rejected(_) | Progress::Failed(_)) => {
                    _ = self.stop(io, id)
                }
                (Some(_), _) => {}
            }
        }
        if self.closing_until.is_some_and(|until| self.undelivered_count() == 0 || self.alarm.is_due(io, until)) {
            if !self.outlives_us(io) {
                self.end_session(io);
            }
            self.stop_all(io, |purpose| !matches!(purpose, Purpose::Farewell { .. }));
        }
    }

    fn undelivered_count(&self) -> usize {
        self.one_way_count + self.session.held_count() + self.old.queued_count()
    }

    fn handle_notice(&mut self, io: &mut Io, id: ExchangeId, method: Method, progress: Progress) {
        let fault = match progress {
            Progress::Opened { is_stream: true, .. } | Progress::Ended { .. } => None,
            Progress::Rejected(rejection)
                if self.outlives_us(io)
                    && self.session.id.is_some()
                    && status::is_lost_session(rejection.status, &rejection.body) =>
            {
                self.stop(io, id);
                return self.lose_session(io, None);
            }
            Progress::Rejected(rejection) => Some(status::fault(rejection.status, &rejection.body)),
            Progress::Failed(fault) => Some(fault),
            _ => return,
        };
        self.stop(io, id);
        if let Some(fault) = fault {
            log!(io, Warn, "a notification or answer was not delivered: {}", status::for_log(&io.config, &fault));
            note_failure(io, &fault);
            self.notices.push_back(Notice::News(News::Undelivered(fault)));
        }
        if method == Method::Initialized {
            self.handle_initialized(io);
        }
    }

    /// Passes on the messages in an event. `origin` is the call in whose own reply it came.
    /// Returns what was wrong with it, if nobody has been told.
    fn receive(&mut self, io: &mut Io, event: sse::Event, origin: Option<&Key>) -> Option<Fault> {
        let mut problem = None;
        for entry in super::read(&io.config, event.into_message()?) {
            match entry.map_err(|malformed| (casualty(&malformed), malformed)) {
                Ok(message) | Err((Casualty::Caller(message), _)) if message.kind() == Kind::Response => {
                    self.handle_answer(io, message, origin);
                }
                Ok(message) | Err((Casualty::Caller(message), _)) => {
                    self.notices.push_back(Notice::message(message, origin.cloned()))
                }
                Err((Casualty::Server(error), _)) => self.send(io, error),
                Err((Casualty::Nobody, malformed)) => {
                    let fault = problem.insert(unreadable(&malformed));
                    log!(io, Warn, "{}", status::for_log(&io.config, fault));
                }
            }
        }
        problem
    }
}

/// Whether this is a body such as "Accepted", which is not meant as a message.
fn is_receipt(event: &sse::Event) -> bool {
    let has = |data: &[u8], key: &str| memchr::memmem::find(data, key.as_bytes()).is_some();
    event.data.as_ref().is_ok_and(|data| !has(data, "\"jsonrpc\"") && !has(data, "\"id\""))
}

fn note_failure(io: &mut Io, fault: &Fault) {
    if fault.code == code::UNREACHABLE {
        io.note_unreachable();
    }
    io.note_connection_failure();
}

impl Link for Remote {
    fn handle_order(&mut self, io: &mut Io, order: Order) {
        match order {
            Order::Send(message) => self.send(io, message),
            Order::Reset => {
                self.end_session(io);
                self.drop_old_stream(io);
                self.stop_all(io, |purpose| matches!(purpose, Purpose::Call(call) if call.is_opener()));
            }
            Order::Adopt(lease) => self.adopt(io, lease),
            Order::Listen => self.listen(io),
            Order::Probe(_) => {}
        }
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        self.exchanges.handle_event(io, event);
        self.settle(io);
    }

    fn handle_timeout(&mut self, io: &mut Io) {
        self.exchanges.handle_timeout(io);
        if self.alarm.rings(io) {
            let spent = self
                .purposes
                .iter()
                .filter(|(_, purpose)| matches!(purpose, Purpose::Spent { until } | Purpose::Farewell { until } if self.alarm.is_due(io, *until)));
            for id in spent.map(|(id, _)| *id).collect::<Vec<_>>() {
                self.stop(io, id);
            }
            self.expire_hold(io);
            self.expire_endpoint_wait(io);
            self.expire_waits(io);
            self.ping_if_due(io);
        }
        self.settle(io);
    }

    fn poll(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.exchanges.set_paused(io, paused);
    }

    fn is_congested(&self) -> bool {
        self.undelivered_count() >= MAX_NOTICES
    }

    fn close(&mut self, io: &mut Io) {
        (self.closing_until, self.exchanges.may_retry) = (Some(io.now + PARTING), false);
        self.stop_all(io, |purpose| {
            matches!(purpose, Purpose::Call(_) | Purpose::Accepted { .. } | Purpose::SessionCheck(_))
        });
        self.settle(io);
    }

    fn is_idle(&self) -> bool {
        self.purposes.is_empty()
    }
}
