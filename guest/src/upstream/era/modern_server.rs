//! Legacy clients on a modern server, which is made to look like a legacy one: it answers `ping`,
//! takes subscriptions, and sends the inputs that it needs as server requests.

use std::collections::VecDeque;
use std::time::Duration;

use super::for_legacy::{self, LegacyAnswers};
use super::server_listen::{ServerListen, changing_lists};
use super::settings::{Memory, NO_SERVER_REQUESTS, Settings};
use crate::heap;
use crate::ids::{UpstreamId, UpstreamTimer};
use crate::io::{Instant, Io, Timer};
use crate::json::{self, Document, Json, quote};
use crate::map::Map;
use crate::transport::Traffic;
use crate::upstream::mux::{Logs, Outgoing};
use crate::upstream::server::{Era, ServerEvent, ServerInfo};
use crate::wire::{Fault, Id, Key, Kind, Message, Method, code, mcp};

/// A server that still wants input after this many rounds is taken to be stuck.
const MAX_ROUNDS: u32 = 100;
const SMALL_REQUEST: usize = 4096;

pub(in crate::upstream) struct ModernServer {
    upstream: UpstreamId,
    settings: Settings,
    /// Only for a modern server, and only while it is ready.
    server: Option<Box<ServerInfo>>,
    /// By the mux's id.
    calls: Map<Key, LegacyCall>,
    /// The mux's id for each retry, which must have an id of its own.
    retries: Map<Key, Key>,
    /// The call and the input key behind each server request that a client has been sent.
    inputs: Map<Key, (Key, String)>,
    /// The call behind each progress token, where it may be sent again.
    tokens: Map<Key, Key>,
    listen: ServerListen,
    answers: LegacyAnswers,
    held: Vec<Message>,
    timer: Timer,
    messages: VecDeque<Message>,
    events: VecDeque<ServerEvent>,
}

struct LegacyCall {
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
    pub(in crate::upstream) fn new(io: &Io, upstream: UpstreamId, settings: Settings) -> Self {
        Self {
            upstream,
            settings,
            server: None,
            calls: Map::new(),
            retries: Map::new(),
            inputs: Map::new(),
            tokens: Map::new(),
            listen: ServerListen::new(io, upstream),
            answers: LegacyAnswers::new(settings.memory),
            held: Vec::new(),
            timer: io.timer(upstream.timer(UpstreamTimer::InputRetry)),
            messages: VecDeque::new(),
            events: VecDeque::new(),
        }
    }

    pub(in crate::upstream) fn send(&mut self, io: &mut Io, outgoing: Outgoing) {
        if self.server.is_none() || mcp::is_modern(&outgoing.message) {
            return self.messages.push_back(outgoing.message);
        }
        match (outgoing.message.kind(), outgoing.message.method()) {
            (Kind::Request, _) => self.send_request(outgoing),
            (Kind::Response, _) => self.take_reply(io, &outgoing.message),
            (_, Method::Initialized) if self.settings.memory == Memory::Lasting => self.listen.want(),
            (_, Method::Cancelled) => self.cancel(outgoing.message),
            (_, Method::Other) => self.messages.push_back(outgoing.message),
            _ => {}
        }
        self.advance(io);
    }

    /// Starts to hear of changes. Returns whether there can be any, if the server is modern.
    pub(in crate::upstream) fn listen(&mut self, io: &mut Io) -> Option<bool> {
        let can_change = changing_lists(self.server.as_ref()?).next().is_some();
        self.listen.want();
        self.advance(io);
        Some(can_change)
    }

    pub(in crate::upstream) fn handle_event(&mut self, io: &mut Io, event: ServerEvent) {
        match event {
            ServerEvent::Ready(mut server) if server.era == Era::Modern => {
                server.description = for_legacy::description(&server, self.settings.memory);
                self.server = Some(server.clone());
                self.events.push_back(ServerEvent::Ready(server));
            }
            ServerEvent::Lost(Some(_)) if self.server.take().is_some() => {
                (self.calls, self.retries, self.inputs, self.held, self.tokens) = Default::default();
                self.listen.reset(io, self.upstream);
                self.events.push_back(event);
            }
            ServerEvent::Traffic(Traffic::Message { message, origin }) if self.server.is_some() => {
                self.receive(io, message, origin)
            }
            ServerEvent::Traffic(Traffic::Heard(key)) => {
                self.events.push_back(ServerEvent::Traffic(Traffic::Heard(self.original(key))))
            }
            _ => self.events.push_back(event),
        }
        self.advance(io);
    }

    pub(in crate::upstream) fn retry_due_calls(&mut self, io: &mut Io) {
        for key in Vec::from_iter(self.calls.keys().cloned()) {
            self.retry_if_ready(io, &key);
        }
    }

    pub(in crate::upstream) fn poll_message(&mut self) -> Option<Message> {
        self.messages.pop_front()
    }

    pub(in crate::upstream) fn poll_event(&mut self) -> Option<ServerEvent> {
        self.events.pop_front()
    }

    /// Opens our own stream if one is due, and lets the calls go that waited for it.
    pub(in crate::upstream) fn advance(&mut self, io: &mut Io) {
        let Some(server) = &self.server else { return };
        self.listen.advance(io, self.upstream, server);
        self.messages.extend(self.listen.to_server.drain(..));
        for message in std::mem::take(&mut self.listen.to_clients) {
            self.report(message, None);
        }
        if !self.listen.is_opening_first() {
            self.messages.extend(self.held.drain(..));
        }
    }

    fn send_request(&mut self, Outgoing { message: mut request, sender }: Outgoing) {
        let (Some(id), Some(server)) = (request.id(), &self.server) else { return };
        let (method, subject) = (request.method(), request.kept_subject());
        match (method, &subject) {
            (Method::Subscribe | Method::SetLevel, _) if self.settings.memory == Memory::OneRequest => {
                let reason = format!("on the edge, {} cannot be kept for a server of the other era", method.name());
                return self.report(Message::error(&id, &Fault::new(code::METHOD_NOT_FOUND, reason)), None);
            }
            (Method::Subscribe, Some(uri)) if server.promises("resources", "subscribe") => {
                return self.listen.subscribe(id, uri.to_string());
            }
            (Method::Unsubscribe, Some(uri)) => self.listen.unsubscribe(uri),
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
        if self.settings.memory == Memory::OneRequest {
            capabilities.remove(&[], &mcp::INPUT_CAPABILITIES);
        }
        request.remove(&["params"], &["task"]);
        request.set(&["params", "_meta", mcp::VERSION], &quote(&server.version));
        request.set(&["params", "_meta", mcp::CLIENT_CAPABILITIES], capabilities.text());
        request.set(&["params", "_meta", mcp::CLIENT_INFO], info);
        // A legacy server logs without being asked, and a merger's members may be such servers.
        let logs =
            if logs == Logs::Unspecified && self.settings.is_merger { Logs::From(mcp::Severity::INFO) } else { logs };
        if let Logs::From(level) = logs {
            request.set(&["params", "_meta", mcp::LOG_LEVEL], &level.to_json());
        }
        if method.may_need_input() && request.len() > SMALL_REQUEST && !heap::has_room(2 * request.len()) {
            let fault = Fault::new(
                code::OVERLOADED,
                "no memory is free to keep the call for the inputs that it may need (--max-memory)",
            );
            return self.report(Message::error(&id, &fault), None);
        }
        let kept = method.may_need_input().then(|| request.clone());
        self.tokens.extend(kept.as_ref().and_then(|kept| Some((kept.key(mcp::ASKED_PROGRESS)?, id.key()))));
        self.calls.insert(
            id.key(),
            LegacyCall {
                state: State::Sent(id.clone()),
                id,
                method,
                subject,
                request: kept,
                rounds: 0,
                progress: None,
            },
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
        let Some(message) = self.server.as_ref().and_then(|server| self.listen.handle_message(io, server, message))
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
            let answer = self.answers.translate(message, &call.id, call.method, call.subject.as_deref());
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
        let Some(LegacyCall { request: Some(request), rounds, state, .. }) = self.calls.get_mut(key) else {
            return Ok(());
        };
        *rounds += 1;
        if *rounds > MAX_ROUNDS {
            return Err("the server asked for input too many times in one call");
        }
        let mut inputs = Vec::new();
        for (name, input) in answer.get(&["result", "inputRequests"]).into_iter().flat_map(Json::members) {
            if inputs.len() >= self.settings.limits.max_server_requests() {
                return Err("the server asked for too many inputs at once (--max-in-flight)");
            }
            let id = io.new_id(self.upstream);
            let server_request = for_legacy::server_request(&id, input, || io.secret())
                .ok_or("the server asked for input of an unknown kind")?;
            inputs.push((id, name.as_str().unwrap_or_default().into_owned(), server_request));
        }
        if !inputs.is_empty() && self.settings.memory == Memory::OneRequest {
            return Err(NO_SERVER_REQUESTS);
        }
        if inputs.is_empty() && answer.get(&["result", "requestState"]).is_none() {
            return Err("the server asked for input, with neither inputRequests nor a requestState");
        }
        request.remove(&["params"], &["requestState", "inputResponses"]);
        if let Some(request_state) = answer.get(&["result", "requestState"]) {
            request.set(&["params", "requestState"], request_state.text());
        }
        // With nothing to ask, the server only wants to be called again later.
        let pause = if inputs.is_empty() { io.back_off(*rounds - 1, Duration::from_secs(2)) } else { Duration::ZERO };
        let unanswered = inputs.iter().map(|(id, ..)| id.clone()).collect();
        *state = State::Gathering { unanswered, responses: Vec::new(), not_before: io.now + pause };
        for (id, name, server_request) in inputs {
            self.inputs.insert(id.key(), (key.clone(), name));
            self.report(server_request, Some(key.clone()));
        }
        self.retry_if_ready(io, key);
        Ok(())
    }

    fn take_reply(&mut self, io: &mut Io, reply: &Message) {
        let Some((input, (key, name))) = reply.answered().and_then(|input| self.inputs.remove_entry(&input)) else {
            return;
        };
        let Some(State::Gathering { unanswered, responses, .. }) = self.calls.get_mut(&key).map(|call| &mut call.state)
        else {
            return;
        };
        unanswered.retain(|id| id.key() != input);
        if let Some(fault) = reply.fault() {
            let reason = format!("the server needs input that the client did not give: {}", fault.message);
            return self.fail(&key, &Fault::new(code::UNDELIVERABLE, reason));
        }
        responses.push((name, reply.get(&["result"]).map_or("{}", Json::text).to_owned()));
        self.retry_if_ready(io, &key);
    }

    fn retry_if_ready(&mut self, io: &mut Io, key: &Key) {
        let Some(LegacyCall { request: Some(request), state, .. }) = self.calls.get_mut(key) else { return };
        let State::Gathering { unanswered, responses, not_before } = state else { return };
        if !unanswered.is_empty() || !self.timer.is_due(*not_before) {
            return;
        }
        let id = io.new_id(self.upstream);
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

    /// Forgets a call, and withdraws the server requests that are still out for it.
    fn close(&mut self, key: &Key) -> Option<LegacyCall> {
        let call = self.calls.remove(key)?;
        if let Some(token) = call.request.as_ref().and_then(|request| request.key(mcp::ASKED_PROGRESS)) {
            self.tokens.remove(&token);
        }
        match &call.state {
            State::Sent(wire_id) => _ = self.retries.remove(&wire_id.key()),
            State::Gathering { unanswered, .. } => {
                for id in unanswered {
                    self.inputs.remove(&id.key());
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
        self.events.push_back(ServerEvent::Traffic(Traffic::Message { message, origin }));
    }
}
