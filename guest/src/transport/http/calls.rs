//! A request over HTTP, from its POST to its one answer, across resumed streams.
//!
//! The answer need not come in the reply to the POST. Some servers say 202 and answer on the GET stream, and
//! some of the HTTP+SSE transport open their stream for a POST.

use std::collections::BTreeMap;
use std::time::Duration;

use super::exchanges::{ExchangeId, Exchanges, Progress, Purpose, Rejection, Retry};
use super::session::{self, Session};
use super::status;
use crate::io::{Instant, Io, Timer, log};
use crate::wire::sse::{self, Cursor};
use crate::wire::{Fault, Id, Key, Message, Method, code, mcp};

/// How long a stream may stay open after its answer.
const LINGER: Duration = Duration::from_secs(1);
/// After an `endpoint` event in the reply to a POST, where a server of both transports may still answer.
const WAIT_AFTER_ENDPOINT: Duration = Duration::from_millis(250);
/// Resuming stops after this many streams in a row that end at once and bring nothing new.
const MAX_FRUITLESS: u32 = 5;

pub(super) struct Calls {
    open: BTreeMap<Key, Box<HttpCall>>,
    retry_for: Duration,
    timer: Timer,
}

pub(super) struct HttpCall {
    pub(super) id: Id,
    pub(super) method: Method,
    /// Which session it was sent in. None for a modern request, whose headers mirror its body instead.
    pub(super) generation: Option<u64>,
    /// Whether a header mismatch is worth a fresh look at the tools.
    pub(super) may_refresh: bool,
    /// Kept of an `initialize`, which may have to go by the HTTP+SSE transport.
    pub(super) initialize: Option<Message>,
    exchange: ExchangeId,
    stage: Stage,
    status: u16,
    is_streamed: bool,
    /// Why its last event could not be read.
    problem: Option<Fault>,
    resumed: Option<Resumption>,
}

#[derive(Clone, Copy)]
enum Stage {
    Posted,
    /// The reply has begun as the stream of the HTTP+SSE transport, and is taken for that at this time.
    NamedEndpoint(Instant),
    /// The exchange has ended with 202, and the call awaits its answer on the GET stream, perhaps only so long.
    Accepted(Option<Instant>),
}

struct Resumption {
    from: Cursor,
    at: Instant,
    fruitless: u32,
    fruitless_since: Instant,
}

/// The last three end the call.
pub(super) enum CallEvent {
    /// The server has taken a call of this session.
    Admitted,
    Heard,
    Data(sse::Event),
    Rejected(Box<HttpCall>, Box<Rejection>),
    WrongTransport(Box<HttpCall>, Fault),
    Failed(Box<HttpCall>, Fault),
}

impl HttpCall {
    pub(super) fn new(id: Id, request: &Message, session: &Session, may_refresh: bool) -> Box<Self> {
        let (method, in_session) = (request.method(), !mcp::is_modern(request));
        Box::new(Self {
            id,
            method,
            generation: in_session.then_some(session.generation),
            may_refresh,
            initialize: (method == Method::Initialize && in_session).then(|| request.clone()),
            exchange: 0,
            stage: Stage::Posted,
            status: 0,
            is_streamed: false,
            problem: None,
            resumed: None,
        })
    }

    pub(super) fn is_sessionless(&self) -> bool {
        self.generation.is_none()
    }

    fn is_in(&self, session: &Session) -> bool {
        self.generation == Some(session.generation)
    }
}

impl Calls {
    pub(super) fn new(retry_for: Duration, timer: Timer) -> Self {
        Self { open: BTreeMap::new(), retry_for, timer }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Takes a call whose exchange has just been started.
    pub(super) fn insert(
        &mut self,
        key: Key,
        mut call: Box<HttpCall>,
        exchange: ExchangeId,
        exchanges: &mut Exchanges,
    ) {
        call.exchange = exchange;
        if let Some(namesake) = self.open.insert(key, call) {
            exchanges.wind_down(namesake.exchange, Purpose::Drain, LINGER);
        }
    }

    /// Stops waiting for a request. Returns whether the server must be told in words, if the request is known.
    pub(super) fn cancel(&mut self, io: &mut Io, exchanges: &mut Exchanges, key: &Key) -> Option<bool> {
        let call = self.retire(exchanges, key)?;
        // Without a session, closing the stream is how the server is told. With one, the request must
        // get there before its stream is closed, or the two could not be matched.
        let is_unsent = exchanges.is_unsent(call.exchange) && call.resumed.is_none();
        let needs_words = !call.is_sessionless() && !call.method.is_opener() && !is_unsent;
        if !needs_words {
            exchanges.stop(io, call.exchange);
        }
        Some(needs_words)
    }

    /// For a call that has its answer.
    pub(super) fn retire(&mut self, exchanges: &mut Exchanges, key: &Key) -> Option<Box<HttpCall>> {
        self.open.remove(key).inspect(|call| exchanges.wind_down(call.exchange, Purpose::Drain, LINGER))
    }

    pub(super) fn drop_all(&mut self, io: &mut Io, exchanges: &mut Exchanges, is_unwanted: fn(&HttpCall) -> bool) {
        self.open.extract_if(.., |_, call| is_unwanted(call)).for_each(|(_, call)| exchanges.stop(io, call.exchange));
    }

    pub(super) fn note_problem(&mut self, key: &Key, problem: Fault) {
        if let Some(call) = self.open.get_mut(key) {
            call.problem = Some(problem);
        }
    }

    /// Whether an answer in the reply to the open call `origin` is for that call, though it lacks its id.
    pub(super) fn is_misnamed_answer(&self, origin: &Key, answer: &Message) -> bool {
        match answer.answered() {
            Some(key) if key == *origin || self.open.contains_key(&key) => false,
            named => self.open.get(origin).is_some_and(|call| match named {
                None => answer.fault().is_some(),
                // A stream may carry other calls' answers, and a plain body has no reason to.
                Some(key) => key.retyped().as_ref() == Some(origin) || (!call.is_streamed && answer.fault().is_some()),
            }),
        }
    }

    /// `has_stream` says whether an answer could still come on the GET stream.
    pub(super) fn handle(
        &mut self,
        io: &mut Io,
        exchanges: &mut Exchanges,
        session: &mut Session,
        has_stream: bool,
        key: &Key,
        progress: Progress,
    ) -> Option<CallEvent> {
        let call = self.open.get_mut(key)?;
        let end = match progress {
            Progress::Opened { status, session: id, is_stream } => {
                (call.status, call.is_streamed) = (status, is_stream);
                let begins_session = call.initialize.is_some() && call.resumed.is_none();
                // Some servers name the session only in the reply to a later call.
                let names_it_late = session.id.is_none() && session.is_established() && !session.is_sse();
                if begins_session || (call.is_in(session) && names_it_late) {
                    session.id = id;
                }
                return (!begins_session && call.is_in(session)).then_some(CallEvent::Admitted);
            }
            Progress::Heard => return Some(CallEvent::Heard),
            // On the HTTP+SSE transport the body says only "Accepted".
            Progress::Event(_) if session.is_sse() => return None,
            Progress::Event(event) if event.name == "endpoint" => {
                let may_be_sse = call.method.is_opener() || !(call.is_sessionless() || session.is_established());
                if may_be_sse && matches!(call.stage, Stage::Posted) {
                    call.stage = Stage::NamedEndpoint(self.timer.after(WAIT_AFTER_ENDPOINT));
                }
                return None;
            }
            Progress::Event(event) if call.status == status::ACCEPTED && is_receipt(&event) => return None,
            Progress::Event(event) => return Some(CallEvent::Data(event)),
            end => end,
        };
        let mut call = self.open.remove(key)?;
        exchanges.stop(io, call.exchange);
        Some(match end {
            Progress::Ended { .. } if session.is_sse() => return None,
            Progress::Ended { .. } if matches!(call.stage, Stage::NamedEndpoint(_)) => sse_server(call),
            Progress::Ended { .. } if call.status == status::ACCEPTED && call.is_in(session) && has_stream => {
                call.stage = Stage::Accepted(None);
                self.open.insert(key.clone(), call);
                return None;
            }
            Progress::Ended { cursor, broken } => {
                let may_resume =
                    cursor.last_id.is_some() && call.is_in(session) && (broken.is_none() || exchanges.may_retry);
                // What could not be read may have been the answer, and resuming would skip it.
                if may_resume && call.problem.is_none() {
                    return self.resume(io, exchanges, session, call, cursor);
                }
                ended_early(call, broken)
            }
            Progress::Rejected(rejection) if call.resumed.is_some() => {
                not_resumed(call, &status::fault(rejection.status, &rejection.body).message)
            }
            Progress::Rejected(rejection) => CallEvent::Rejected(call, rejection),
            Progress::Failed(fault) if call.resumed.is_some() => not_resumed(call, &fault.message),
            Progress::Failed(fault) => CallEvent::Failed(call, fault),
            Progress::Opened { .. } | Progress::Heard | Progress::Event(_) => return None,
        })
    }

    /// The GET stream has broken, and an answer may have gone with it. Each call that waits for one gets `grace`.
    /// With none, the stream goes on from where it broke, so nothing was lost.
    pub(super) fn limit_waits_on_stream(&mut self, grace: Option<Duration>) {
        for call in self.open.values_mut() {
            if let Stage::Accepted(deadline) = &mut call.stage {
                let limit = grace.map(|grace| self.timer.after(grace));
                *deadline = limit.map(|limit| deadline.map_or(limit, |earlier| earlier.min(limit)));
            }
        }
    }

    pub(super) fn handle_timer(&mut self, io: &mut Io, exchanges: &mut Exchanges) -> Vec<CallEvent> {
        let is_late = |_: &Key, call: &mut Box<HttpCall>| matches!(call.stage, Stage::NamedEndpoint(at) | Stage::Accepted(Some(at)) if self.timer.is_due(at));
        let give_up = |(_, call): (Key, Box<HttpCall>)| {
            exchanges.stop(io, call.exchange);
            if let Stage::NamedEndpoint(_) = call.stage {
                return sse_server(call);
            }
            let reason =
                "the server accepted the call (HTTP 202), which may have run, but kept no stream open for the answer";
            CallEvent::Failed(call, Fault::new(code::CONNECTION_LOST, reason))
        };
        self.open.extract_if(.., is_late).map(give_up).collect()
    }

    fn resume(
        &mut self,
        io: &mut Io,
        exchanges: &mut Exchanges,
        session: &Session,
        mut call: Box<HttpCall>,
        cursor: Cursor,
    ) -> Option<CallEvent> {
        let (fruitless, fruitless_since) = match &call.resumed {
            Some(last) if last.from.last_id == cursor.last_id && io.now < last.at + LINGER => {
                (last.fruitless + 1, last.fruitless_since)
            }
            _ => (0, io.now),
        };
        if fruitless >= MAX_FRUITLESS && (cursor.retry.is_none() || io.now > fruitless_since + self.retry_for) {
            return Some(not_resumed(call, "the server keeps closing it"));
        }
        let delay = cursor.retry.unwrap_or_else(|| io.back_off(fruitless, LINGER)).max(Duration::from_millis(10));
        log!(io, Debug, "a stream ended before its answer; resuming in {} ms", delay.as_millis());
        call.resumed = Some(Resumption { from: cursor.clone(), at: io.now + delay, fruitless, fruitless_since });
        let (key, request) = (call.id.key(), session::get(session.headers(), cursor, Retry::Always));
        let exchange = exchanges.start(io, Purpose::Call(key.clone()), request, delay);
        self.insert(key, call, exchange, exchanges);
        None
    }
}

/// Whether this is a body such as "Accepted", which is not meant as a message.
pub(super) fn is_receipt(event: &sse::Event) -> bool {
    let has = |data: &[u8], key: &str| memchr::memmem::find(data, key.as_bytes()).is_some();
    event.data.as_ref().is_ok_and(|data| !has(data, "\"jsonrpc\"") && !has(data, "\"id\""))
}

fn sse_server(call: Box<HttpCall>) -> CallEvent {
    let reason = "the server answered a POST with the stream of the HTTP+SSE transport; use --transport sse-only";
    CallEvent::WrongTransport(call, Fault::new(code::REFUSED, reason))
}

fn ended_early(mut call: Box<HttpCall>, broken: Option<String>) -> CallEvent {
    let (status, lost) = (call.status, |reason| Fault::new(code::CONNECTION_LOST, reason));
    let fault = match (call.problem.take(), broken) {
        (Some(problem), _) => Fault { message: format!("{} (HTTP {status})", problem.message), ..problem },
        (None, Some(reason)) => {
            lost(format!("the stream broke before its answer, and the call may have run: {reason}"))
        }
        // The server may be modern, or of the HTTP+SSE transport.
        (None, None) if call.initialize.is_some() => {
            let reason = format!("the server's reply to initialize (HTTP {status}) held no answer");
            return CallEvent::WrongTransport(call, Fault::new(code::REFUSED, reason));
        }
        (None, None) => lost(format!("the server's reply (HTTP {status}) ended before its answer")),
    };
    CallEvent::Failed(call, fault)
}

fn not_resumed(call: Box<HttpCall>, reason: &str) -> CallEvent {
    let reason =
        format!("the stream broke before its answer, and could not be resumed; the call may have run: {reason}");
    CallEvent::Failed(call, Fault::new(code::CONNECTION_LOST, reason))
}
