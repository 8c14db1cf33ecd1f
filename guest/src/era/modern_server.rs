//! Legacy clients on a modern server, which is made to look like a legacy one: it answers `ping`,
//! takes subscriptions, and asks its questions as requests.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::for_legacy::{self, Answers};
use super::server_listen::{Listener, changing_lists};
use crate::back::Traffic;
use crate::config::Era;
use crate::greeter::{Report, Server};
use crate::heap;
use crate::hub::{Logs, Outgoing};
use crate::io::{Alarm, Instant, Io};
use crate::json::{self, Document, Json, quote};
use crate::upstream::Owner;
use crate::wire::{Fault, Id, Key, Kind, Message, Method, code, mcp};

/// A server that still wants input after this many rounds is taken to be stuck.
const MAX_ROUNDS: u32 = 100;
const SMALL_REQUEST: usize = 4096;

pub(crate) struct ModernServer {
    owner: Owner,
    /// Only for a modern server, and only while it is ready.
    server: Option<Box<Server>>,
    /// By the hub's id.
    calls: BTreeMap<Key, Call>,
    /// The hub's id for each retry, which must have an id of its own.
    retries: BTreeMap<Key, Key>,
    /// The call and the input key behind each question that a client has been sent.
    questions: BTreeMap<Key, (Key, String)>,
    /// The call behind each progress token, where it may be sent again.
    tokens: BTreeMap<Key, Key>,
    listener: Listener,
    answers: Answers,
    held: Vec<Message>,
    alarm: Alarm,
    messages: VecDeque<Message>,
    reports: VecDeque<Report>,
}

struct Call {
    id: Id,
    method: Method,
    subject: Option<Box<str>>,
    /// Kept only if it may have to be sent again.
    request: Option<Message>,
    rounds: u32,
    progress: Option<f64>,
    state: State,
}

enum State {
    Sent(Id),
    Gathering { unanswered: Vec<Id>, responses: Vec<(String, String)>, not_before: Instant },
}

impl ModernServer {
    pub(crate) fn new(owner: Owner) -> Self {
        Self {
            owner,
            server: None,
            calls: BTreeMap::new(),
            retries: BTreeMap::new(),
            questions: BTreeMap::new(),
            tokens: BTreeMap::new(),
            listener: Listener::default(),
            answers: Answers::default(),
            held: Vec::new(),
            alarm: Alarm::default(),
            messages: VecDeque::new(),
            reports: VecDeque::new(),
        }
    }

    pub(crate) fn send(&mut self, io: &mut Io, outgoing: Outgoing) {
        if self.server.is_none() || mcp::is_modern(&outgoing.message) {
            return self.messages.push_back(outgoing.message);
        }
        match (outgoing.message.kind(), outgoing.message.method()) {
            (Kind::Request, _) => self.send_request(io, outgoing),
            (Kind::Response, _) => self.take_reply(io, &outgoing.message),
            (_, Method::Initialized) if !io.config.is_replica => self.listener.want(),
            (_, Method::Cancelled) => self.cancel(outgoing.message),
            (_, Method::Other) => self.messages.push_back(outgoing.message),
            _ => {}
        }
        self.advance(io);
    }

    /// Starts to hear of changes. Returns whether there can be any, if the server is modern.
    pub(crate) fn listen(&mut self, io: &mut Io) -> Option<bool> {
        let can_change = changing_lists(self.server.as_ref()?).next().is_some();
        self.listener.want();
        self.advance(io);
        Some(can_change)
    }

    pub(crate) fn handle_report(&mut self, io: &mut Io, report: Report) {
        match report {
            Report::Ready(mut server) if server.era == Era::Modern => {
                server.description = for_legacy::description(&server, io.config.is_replica);
                self.server = Some(server.clone());
                self.reports.push_back(Report::Ready(server));
            }
            Report::Lost(Some(_)) if self.server.take().is_some() => {
                (self.calls, self.retries, self.questions, self.held, self.tokens) = Default::default();
                self.listener.reset();
                self.reports.push_back(report);
            }
            Report::Traffic(Traffic::Message { message, origin }) if self.server.is_some() => {
                self.receive(io, message, origin)
            }
            Report::Traffic(Traffic::Heard(key)) => {
                self.reports.push_back(Report::Traffic(Traffic::Heard(self.original(key))))
            }
            _ => self.reports.push_back(report),
        }
        self.advance(io);
    }

    pub(crate) fn handle_timeout(&mut self, io: &mut Io) {
        if self.alarm.rings(io) {
            for key in self.calls.keys().cloned().collect::<Vec<_>>() {
                self.retry_if_ready(io, &key);
            }
        }
        if self.listener.rings(io) {
            self.advance(io);
        }
    }

    pub(crate) fn poll_message(&mut self) -> Option<Message> {
        self.messages.pop_front()
    }

    pub(crate) fn poll_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
    }

    fn advance(&mut self, io: &mut Io) {
        let Some(server) = &self.server else { return };
        self.listener.advance(io, self.owner, server);
        self.messages.extend(self.listener.to_server.drain(..));
        for message in std::mem::take(&mut self.listener.to_clients) {
            self.report(message, None);
        }
        if !self.listener.is_deaf() {
            self.messages.extend(self.held.drain(..));
        }
    }

    fn send_request(&mut self, io: &Io, Outgoing { message: mut request, sender }: Outgoing) {
        let (Some(id), Some(server)) = (request.id(), &self.server) else { return };
        let (method, subject) = (request.method(), request.kept_subject());
        match (method, &subject) {
            (Method::Subscribe | Method::SetLevel, _) if io.config.is_replica => {
                let reason = format!("on the edge, {} cannot be kept for a server of the other era", method.name());
                return self.report(Message::error(&id, &Fault::new(code::METHOD_NOT_FOUND, reason)), None);
            }
            (Method::Subscribe, Some(uri)) if server.promises("resources", "subscribe") => {
                return self.listener.subscribe(id, uri.to_string());
            }
            (Method::Unsubscribe, Some(uri)) => self.listener.unsubscribe(uri),
            _ => {}
        }
        if let Method::Ping | Method::SetLevel | Method::Unsubscribe = method {
            return self.report(Message::result(&id, "{}"), None);
        }

        let (capabilities, info, logs) = match &sender {
            Some((profile, logs)) => (profile.capabilities.as_str(), profile.info.as_str(), *logs),
            None => ("{}", mcp::BRIDGE_INFO, Logs::Unspecified),
        };
        let mut capabilities = Document::trusted(capabilities);
        capabilities.remove(&[], &["tasks"]);
        if io.config.is_replica {
            capabilities.remove(&[], &mcp::ASKING_CAPABILITIES);
        }
        request.remove(&["params"], &["task"]);
        request.set(&["params", "_meta", mcp::VERSION], &quote(&server.version));
        request.set(&["params", "_meta", mcp::CLIENT_CAPABILITIES], capabilities.text());
        request.set(&["params", "_meta", mcp::CLIENT_INFO], info);
        if let Logs::From(level) = logs {
            request.set(&["params", "_meta", mcp::LOG_LEVEL], &level.to_json());
        }
        if method.may_need_input() && request.len() > SMALL_REQUEST && !heap::has_room(2 * request.len()) {
            let fault =
                Fault::new(code::OVERLOADED, "no memory is free to keep the call for its questions (--max-memory)");
            return self.report(Message::error(&id, &fault), None);
        }
        let kept = method.may_need_input().then(|| request.clone());
        self.tokens.extend(kept.as_ref().and_then(|kept| Some((kept.key(mcp::ASKED_PROGRESS)?, id.key()))));
        self.calls.insert(
            id.key(),
            Call { state: State::Sent(id.clone()), id, method, subject, request: kept, rounds: 0, progress: None },
        );
        self.held.push(request);
    }

    fn cancel(&mut self, mut notification: Message) {
        let Some(call) = notification.cancelled().and_then(|key| self.close(&key)) else {
            return self.messages.push_back(notification);
        };
        if let State::Sent(wire_id) = call.state {
            notification.set(&["params", "requestId"], wire_id.text());
            self.held.push(notification);
        }
    }

    fn receive(&mut self, io: &mut Io, message: Message, origin: Option<Key>) {
        let Some(message) = self.server.as_ref().and_then(|server| self.listener.handle_message(io, server, message))
        else {
            return;
        };
        if message.method() == Method::Progress && !self.advances(&message) {
            return;
        }
        let Some(key) = message
            .answered()
            .map(|key| self.retries.remove(&key).unwrap_or(key))
            .filter(|key| self.calls.contains_key(key))
        else {
            return self.report(message, origin.map(|origin| self.original(origin)));
        };
        let needs_input = message.get(&["result", "resultType"]).is_some_and(|kind| kind.is("input_required"));
        if needs_input && self.calls[&key].request.is_some() {
            if let Err(reason) = self.gather(io, &key, &message) {
                self.fail(&key, &Fault::new(code::BAD_REPLY, reason));
            }
        } else if let Some(call) = self.close(&key) {
            let answer = self.answers.translate(io, message, &call.id, call.method, call.subject.as_deref());
            self.report(answer, None);
        }
    }

    /// Each round may count from the start, but to the client they are one call, whose progress must rise.
    fn advances(&mut self, notification: &Message) -> bool {
        let key = notification.key(mcp::REPORTED_PROGRESS).and_then(|token| self.tokens.get(&token));
        let Some(call) = key.and_then(|key| self.calls.get_mut(key)) else { return true };
        let progress = notification.get(&["params", "progress"]).and_then(Json::as_f64);
        let is_ahead = call.rounds == 0 || progress > call.progress;
        if is_ahead {
            call.progress = progress;
        }
        is_ahead
    }

    /// Puts each of `inputRequests` to the client.
    fn gather(&mut self, io: &mut Io, key: &Key, answer: &Message) -> Result<(), &'static str> {
        let Some(Call { request: Some(request), rounds, state, .. }) = self.calls.get_mut(key) else { return Ok(()) };
        *rounds += 1;
        if *rounds > MAX_ROUNDS {
            return Err("the server asked for input too many times in one call");
        }
        let mut questions = Vec::new();
        for (name, input) in answer.get(&["result", "inputRequests"]).into_iter().flat_map(Json::members) {
            if questions.len() >= io.config.max_in_flight.saturating_add(io.config.max_parked) {
                return Err("the server asked for too many inputs at once (--max-in-flight)");
            }
            let id = io.new_id(self.owner);
            let question = for_legacy::question(&id, input, || io.secret())
                .ok_or("the server asked for input of an unknown kind")?;
            questions.push((id, name.as_str().unwrap_or_default().into_owned(), question));
        }
        if !questions.is_empty() && io.config.is_replica {
            return Err(super::NO_QUESTIONS);
        }
        if questions.is_empty() && answer.get(&["result", "requestState"]).is_none() {
            return Err("the server asked for input, with neither inputRequests nor a requestState");
        }
        request.remove(&["params"], &["requestState", "inputResponses"]);
        if let Some(request_state) = answer.get(&["result", "requestState"]) {
            request.set(&["params", "requestState"], request_state.text());
        }
        // With nothing to ask, the server only wants to be called again later.
        let pause =
            if questions.is_empty() { io.back_off(*rounds - 1, Duration::from_secs(2)) } else { Duration::ZERO };
        let unanswered = questions.iter().map(|(id, ..)| id.clone()).collect();
        *state = State::Gathering { unanswered, responses: Vec::new(), not_before: io.now + pause };
        for (id, name, question) in questions {
            self.questions.insert(id.key(), (key.clone(), name));
            self.report(question, Some(key.clone()));
        }
        self.retry_if_ready(io, key);
        Ok(())
    }

    fn take_reply(&mut self, io: &mut Io, reply: &Message) {
        let Some((question, (key, name))) =
            reply.answered().and_then(|question| self.questions.remove_entry(&question))
        else {
            return;
        };
        let Some(State::Gathering { unanswered, responses, .. }) = self.calls.get_mut(&key).map(|call| &mut call.state)
        else {
            return;
        };
        unanswered.retain(|id| id.key() != question);
        if let Some(fault) = reply.fault() {
            let reason = format!("the server needs input that the client did not give: {}", fault.message);
            return self.fail(&key, &Fault::new(code::UNDELIVERABLE, reason));
        }
        responses.push((name, reply.get(&["result"]).map_or("{}", Json::text).to_owned()));
        self.retry_if_ready(io, &key);
    }

    fn retry_if_ready(&mut self, io: &mut Io, key: &Key) {
        let Some(Call { request: Some(request), state, .. }) = self.calls.get_mut(key) else { return };
        let State::Gathering { unanswered, responses, not_before } = state else { return };
        if !unanswered.is_empty() || !self.alarm.is_due(io, *not_before) {
            return;
        }
        let id = io.new_id(self.owner);
        let mut retry = request.clone().with_id(&id);
        if !responses.is_empty() {
            retry.set(&["params", "inputResponses"], &json::object(responses.drain(..)));
        }
        self.retries.insert(id.key(), key.clone());
        *state = State::Sent(id);
        self.messages.push_back(retry);
    }

    fn fail(&mut self, key: &Key, fault: &Fault) {
        if let Some(call) = self.close(key) {
            self.report(Message::error(&call.id, fault), None);
        }
    }

    /// Forgets a call, and withdraws the questions that are still out for it.
    fn close(&mut self, key: &Key) -> Option<Call> {
        let call = self.calls.remove(key)?;
        if let Some(token) = call.request.as_ref().and_then(|request| request.key(mcp::ASKED_PROGRESS)) {
            self.tokens.remove(&token);
        }
        match &call.state {
            State::Sent(wire_id) => _ = self.retries.remove(&wire_id.key()),
            State::Gathering { unanswered, .. } => {
                for id in unanswered {
                    self.questions.remove(&id.key());
                    self.report(Message::cancellation(id, "its call has ended"), None);
                }
            }
        }
        Some(call)
    }

    fn original(&self, wire: Key) -> Key {
        self.retries.get(&wire).cloned().unwrap_or(wire)
    }

    fn report(&mut self, message: Message, origin: Option<Key>) {
        self.reports.push_back(Report::Traffic(Traffic::Message { message, origin }));
    }
}
