//! A request over HTTP, from its POST to its one answer, across resumed streams.

use std::time::Duration;

use super::elsewhere::WAIT_AFTER_ENDPOINT;
use super::exchanges::{ExchangeId, Progress, Rejection, Retry};
use super::pings::{Doubted, is_pong};
use super::{Purpose, Remote, is_receipt, note_failure, status};
use crate::back::{News, Notice, Traffic};
use crate::io::{Instant, Io, log};
use crate::json::Document;
use crate::upstream::Owner;
use crate::wire::sse::Cursor;
use crate::wire::{Fault, Id, Key, Message, Method, code, excerpt, mcp, mirrored};

/// How long a stream may stay open after its answer.
const LINGER: Duration = Duration::from_secs(1);
/// Resuming stops after this many streams in a row that end at once and bring nothing new.
const MAX_FRUITLESS: u32 = 5;

pub(super) struct Call {
    pub(super) key: Key,
    id: Id,
    method: Method,
    is_modern: bool,
    /// Whether a header mismatch is worth a fresh look at the tools.
    may_refresh: bool,
    /// Which session it was sent in.
    generation: u64,
    status: u16,
    is_streamed: bool,
    /// Kept of a legacy `initialize`, which may have to go by the HTTP+SSE transport.
    initialize: Option<Message>,
    /// When the server is taken for one of that transport, whose first event it has sent.
    pub(super) taken_for_old_at: Option<Instant>,
    /// Why its last event could not be read.
    problem: Option<Fault>,
    resumed: Option<Resumption>,
}

struct Resumption {
    from: Cursor,
    at: Instant,
    fruitless: u32,
    fruitless_since: Instant,
}

impl Call {
    pub(super) fn is_opener(&self) -> bool {
        matches!(self.method, Method::Initialize | Method::Discover)
    }
}

impl Remote {
    pub(super) fn send_call(&mut self, io: &mut Io, request: Message, may_refresh: bool) {
        let Some(id) = request.id() else { return };
        let (key, method, is_modern) = (id.key(), request.method(), mcp::is_modern(&request));
        let fields = if is_modern {
            [mirrored::standard(&request), self.tools.catalog.headers(&request)].concat()
        } else {
            if method == Method::Initialize {
                self.forget_session(io);
            }
            self.session.headers()
        };
        let generation = self.session.generation;
        let call = Call {
            key: key.clone(),
            id,
            method,
            is_modern,
            may_refresh,
            generation,
            status: 0,
            is_streamed: false,
            initialize: (method == Method::Initialize && !is_modern).then(|| request.clone()),
            taken_for_old_at: None,
            problem: None,
            resumed: None,
        };
        let mut request =
            self.post(fields, request, if method.is_repeatable() { Retry::Always } else { Retry::IfItDidNotRun });
        // Modern clients that share a connection share no session. And a probe may race with `initialize`, to another node.
        request.uses_cookies = !(is_modern && (self.owner == Owner::Shared || method == Method::Discover));
        let exchange = self.start(io, request, Duration::ZERO, Purpose::Call(Box::new(call)));
        self.calls.insert(key, exchange);
    }

    /// Stops waiting for a cancelled request. Returns whether the server must be told in words.
    pub(super) fn cancel(&mut self, io: &mut Io, notification: &Message) -> bool {
        let Some(key) = notification.cancelled() else { return true };
        if self.tools.withdraw(&key) {
            return false;
        }
        let Some(&exchange) = self.calls.get(&key) else { return self.session.is_legacy() || self.old.is_in_use };
        let is_unsent = self.exchanges.is_unsent(exchange);
        let Some(Purpose::Call(call) | Purpose::Accepted { call, .. }) = self.purposes.get(&exchange) else {
            return false;
        };
        // Closing the stream is how a modern server is told. For a legacy one, the request must
        // get there before its stream is closed, or the two could not be matched.
        if call.is_modern || call.is_opener() || (is_unsent && call.resumed.is_none()) {
            self.stop(io, exchange);
            return false;
        }
        self.retire(io, &key);
        true
    }

    pub(super) fn handle_call(&mut self, io: &mut Io, exchange: ExchangeId, progress: Progress) {
        let Some(Purpose::Call(call)) = self.purposes.get_mut(&exchange) else { return };
        match progress {
            Progress::Opened { status, session, is_stream } => {
                (call.status, call.is_streamed) = (status, is_stream);
                if call.initialize.is_some() && call.resumed.is_none() {
                    self.session.id = session;
                } else if !call.is_modern && call.generation == self.session.generation {
                    self.note_admission(io, session);
                }
            }
            Progress::Heard => self.notices.push_back(Notice::Traffic(Traffic::Heard(call.key.clone()))),
            // On the old transport the body says only "Accepted".
            Progress::Event(_) if self.old.is_in_use => {}
            Progress::Event(event) if event.name == "endpoint" => {
                if call.is_opener() || !(call.is_modern || self.session.is_legacy()) {
                    call.taken_for_old_at.get_or_insert_with(|| self.alarm.after(io, WAIT_AFTER_ENDPOINT));
                }
            }
            Progress::Event(event) if call.status == status::ACCEPTED && is_receipt(&event) => {}
            Progress::Event(event) => {
                let key = call.key.clone();
                let problem = self.receive(io, event, Some(&key));
                if let (Some(Purpose::Call(call)), Some(_)) = (self.purposes.get_mut(&exchange), &problem) {
                    call.problem = problem;
                }
            }
            end => {
                let Some(Purpose::Call(call)) = self.stop(io, exchange) else { return };
                match end {
                    Progress::Ended { .. } if self.old.is_in_use => {}
                    Progress::Ended { .. } if call.taken_for_old_at.is_some() => self.handle_old_server(io, *call),
                    Progress::Ended { .. } if call.status == status::ACCEPTED && self.may_answer_later(&call) => {
                        self.calls.insert(call.key.clone(), exchange);
                        self.purposes.insert(exchange, Purpose::Accepted { call, deadline: None });
                    }
                    Progress::Ended { cursor, broken } => self.handle_early_end(io, call, cursor, broken),
                    Progress::Rejected(rejection) => self.handle_rejection(io, &call, *rejection),
                    Progress::Failed(fault) if call.resumed.is_some() => {
                        self.give_up_resuming(io, &call, &fault.message)
                    }
                    Progress::Failed(fault) => self.fail(io, &call, &fault),
                    _ => {}
                }
            }
        }
    }

    /// An answer may come on any stream.
    pub(super) fn handle_answer(&mut self, io: &mut Io, mut answer: Message, origin: Option<&Key>) {
        if is_pong(&answer) {
            return;
        }
        let proven = origin.filter(|origin| self.is_misnamed_answer(origin, &answer)).cloned();
        let Some(key) = proven.clone().or_else(|| answer.answered()) else {
            let fault = Fault::new(code::BAD_REPLY, excerpt(answer.text().as_bytes()));
            let text = status::for_log(&io.config, &fault);
            return log!(io, Warn, "the server sent an answer that names no call: {text}");
        };
        if let Some(call) = self.retire(io, &key) {
            if proven.is_some() {
                answer = answer.with_id(&call.id);
            }
            match call.method {
                Method::Initialize if answer.fault().is_none() => {
                    let lease = self.agree(io, &answer);
                    self.notices.push_back(Notice::News(News::Agreed(lease)));
                }
                Method::ListTools if call.is_modern => self.tools.screen(io, &mut answer),
                _ => {}
            }
        }
        self.pass_answer(io, answer);
    }

    /// Whether an answer in the reply to the open call `origin` is for that call, though it lacks its id.
    fn is_misnamed_answer(&self, origin: &Key, answer: &Message) -> bool {
        let Some(Purpose::Call(call)) = self.calls.get(origin).and_then(|exchange| self.purposes.get(exchange)) else {
            return false;
        };
        match answer.answered() {
            None => answer.fault().is_some(),
            Some(key) if self.calls.contains_key(&key) => false,
            // A stream may carry other calls' answers, and a plain body has no reason to.
            Some(key) => key.retyped().as_ref() == Some(origin) || (!call.is_streamed && answer.fault().is_some()),
        }
    }

    fn may_answer_later(&self, call: &Call) -> bool {
        !call.is_modern && call.generation == self.session.generation && self.may_answer_on_stream()
    }

    /// The reply to a POST was the stream of the HTTP+SSE transport.
    pub(super) fn handle_old_server(&mut self, io: &mut Io, call: Call) {
        let reason = "the server answered a POST with the stream of the HTTP+SSE transport; use --transport sse-only";
        self.refuse_transport(io, call, &Fault::new(code::REFUSED, reason));
    }

    fn refuse_transport(&mut self, io: &mut Io, mut call: Call, fault: &Fault) {
        let refusal = Message::error(&call.id, fault);
        match call.initialize.take().filter(|_| self.may_fall_back(io)) {
            Some(initialize) => self.fall_back(io, initialize, refusal, false),
            None if call.is_opener() => self.pass_answer(io, refusal),
            None => self.fail(io, &call, fault),
        }
    }

    /// Passes on the error for a call that the server refused.
    pub(super) fn pass_refusal(&mut self, io: &mut Io, refusal: Message) {
        if let Some(fault) = refusal.fault() {
            log!(io, Warn, "{}", status::for_log(&io.config, &fault));
        }
        self.pass_answer(io, refusal);
    }

    fn pass_answer(&mut self, io: &mut Io, answer: Message) {
        if let Some(answer) = self.continue_refresh(io, answer) {
            self.notices.push_back(Notice::message(answer, None));
        }
    }

    fn retire(&mut self, io: &mut Io, key: &Key) -> Option<Box<Call>> {
        let exchange = self.calls.remove(key)?;
        let spent = Purpose::Spent { until: self.alarm.after(io, LINGER) };
        match self.purposes.insert(exchange, spent)? {
            Purpose::Call(call) | Purpose::Accepted { call, .. } => Some(call),
            _ => None,
        }
    }

    fn handle_early_end(&mut self, io: &mut Io, mut call: Box<Call>, cursor: Cursor, broken: Option<String>) {
        let is_same_session = call.generation == self.session.generation;
        let may_resume = cursor.last_id.is_some()
            && !call.is_modern
            && is_same_session
            && (broken.is_none() || self.exchanges.may_retry);
        // What could not be read may have been the answer, and resuming would skip it.
        if !may_resume || call.problem.is_some() {
            let fault = match (call.problem.take(), broken) {
                (Some(problem), _) => {
                    Fault { message: format!("{} (HTTP {})", problem.message, call.status), ..problem }
                }
                (None, Some(reason)) => Fault::new(
                    code::CONNECTION_LOST,
                    format!("the stream broke before its answer, and the call may have run: {reason}"),
                ),
                // The server may be modern, or of the old transport.
                (None, None) if call.initialize.is_some() => {
                    let reason = format!("the server's reply to initialize (HTTP {}) held no answer", call.status);
                    return self.refuse_transport(io, *call, &Fault::new(code::REFUSED, reason));
                }
                (None, None) => Fault::new(
                    code::CONNECTION_LOST,
                    format!("the server's reply (HTTP {}) ended before its answer", call.status),
                ),
            };
            return self.fail(io, &call, &fault);
        }
        let (fruitless, fruitless_since) = match &call.resumed {
            Some(last) if last.from.last_id == cursor.last_id && io.now < last.at + LINGER => {
                (last.fruitless + 1, last.fruitless_since)
            }
            _ => (0, io.now),
        };
        if fruitless >= MAX_FRUITLESS && (cursor.retry.is_none() || io.now > fruitless_since + io.config.retry_for) {
            return self.give_up_resuming(io, &call, "the server keeps closing it");
        }
        let delay = cursor.retry.unwrap_or_else(|| io.back_off(fruitless, LINGER)).max(Duration::from_millis(10));
        log!(io, Debug, "a stream ended before its answer; resuming in {} ms", delay.as_millis());
        call.resumed = Some(Resumption { from: cursor.clone(), at: io.now + delay, fruitless, fruitless_since });
        let key = call.key.clone();
        let exchange =
            self.start(io, Self::get(self.session.headers(), cursor, Retry::Always), delay, Purpose::Call(call));
        self.calls.insert(key, exchange);
    }

    fn handle_rejection(&mut self, io: &mut Io, call: &Call, rejection: Rejection) {
        let Rejection { status, advice, body, request } = rejection;
        if call.resumed.is_some() {
            return self.give_up_resuming(io, call, &status::fault(status, &body).message);
        }
        let answer = status::answer(&call.id, status, &body);
        let had_session = self.old.is_in_use || crate::wire::header(&request.headers, mcp::SESSION_HEADER).is_some();
        let request =
            String::from_utf8(request.body).ok().and_then(|text| Message::classify(Document::trusted(text)).ok());
        let Some(request) = request else { return };
        let code = answer.fault().map(|fault| fault.code);
        let may_start_anew = had_session && !call.is_opener() && !io.config.exit_on_error;
        let is_ungreeted = !had_session && !self.session.is_legacy() && !call.is_opener() && !call.is_modern;
        if may_start_anew && status::is_lost_session(status, &body) {
            self.bounce(io, request, call.generation);
        } else if status == 400 && is_ungreeted && status::is_lost_session(status, &body) {
            self.notices.push_back(Notice::Traffic(Traffic::Bounced(request)));
        } else if may_start_anew && status == status::UNAUTHORIZED && !advice.wants_credentials && !io.config.is_replica
        {
            self.check_session(io, Doubted { request, refusal: answer, generation: call.generation });
        } else if call.method == Method::Initialize
            && !call.is_modern
            && self.may_fall_back(io)
            && status::suggests_old_transport(status, &body)
        {
            self.fall_back(io, request, answer, matches!(status, 404 | 405) && code == Some(code::REFUSED));
        } else if call.is_modern
            && call.may_refresh
            && call.method == Method::CallTool
            && code == Some(code::HEADER_MISMATCH)
        {
            self.refresh_tools(io, request);
        } else {
            // A modern server's statuses only repeat its error, and a refused opener may have a sequel.
            let is_ordinary = matches!(status, 400 | 404 | 405)
                && (call.is_opener() || (call.is_modern && code != Some(code::REFUSED)));
            if call.method == Method::Initialize {
                // Until a later handshake succeeds.
                io.note_unreachable();
            }
            if !is_ordinary {
                let fault = status::fault(status, &body);
                log!(io, Warn, "{}", status::for_log(&io.config, &fault));
                note_failure(io, &fault);
            }
            self.pass_answer(io, answer);
        }
    }

    fn give_up_resuming(&mut self, io: &mut Io, call: &Call, reason: &str) {
        let reason =
            format!("the stream broke before its answer, and could not be resumed; the call may have run: {reason}");
        self.fail(io, call, &Fault::new(code::CONNECTION_LOST, reason));
    }

    pub(super) fn fail(&mut self, io: &mut Io, call: &Call, fault: &Fault) {
        if !call.is_opener() {
            log!(io, Warn, "{}: {}", call.method.name(), status::for_log(&io.config, fault));
        }
        note_failure(io, fault);
        self.pass_answer(io, Message::error(&call.id, fault));
    }
}
