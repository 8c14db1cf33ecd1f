//! Modern clients on a legacy server. Each request joins the mux as a member of its own, with the
//! capabilities and the log level that its `_meta` gives.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use super::client_listen::ClientListen;
use super::input_rounds::InputRounds;
use super::open_request::OpenRequest;
use super::settings::{Memory, NO_SERVER_REQUESTS, Settings};
use super::{for_modern, strip_meta};
use crate::ids::{Client, ClientId, Ticket, UpstreamId, UpstreamTimer};
use crate::io::{Io, Timer};
use crate::json::Json;
use crate::map::Map;
use crate::upstream::delivery::{Content, Delivery};
use crate::upstream::mux::{Logs, MemberId, Mux, Profile};
use crate::upstream::server::Era;
use crate::wire::mcp::{self, Severity};
use crate::wire::{Fault, Id, Key, Kind, Message, Method, code};

pub(in crate::upstream) struct ModernClients {
    settings: Settings,
    calls: Map<MemberId, ModernCall>,
    listens: Map<MemberId, ClientListen>,
    /// The calls and listens that a client is waiting on, by its own ids.
    awaited: BTreeSet<(ClientId, Key, MemberId)>,
    /// By `requestState`.
    parked: Map<String, MemberId>,
    /// Calls with server requests that the client has not been shown.
    to_park: Vec<MemberId>,
    timer: Timer,
    deliveries: VecDeque<Delivery>,
}

struct ModernCall {
    method: Method,
    /// None while the call is parked.
    request: Option<OpenRequest>,
    /// Only for a client that takes input requests.
    rounds: Option<Box<InputRounds>>,
    /// A capability whose absence made us refuse a server request.
    lacked: Option<&'static str>,
}

impl ModernCall {
    fn capabilities(&self) -> Json<'_> {
        Json::trusted(self.rounds.as_ref().map_or("{}", |rounds| &rounds.profile.capabilities))
    }
}

impl ModernClients {
    pub(in crate::upstream) fn new(io: &Io, upstream: UpstreamId, settings: Settings) -> Self {
        let (calls, listens, awaited, parked, to_park, deliveries) = Default::default();
        let timer = io.timer(upstream.timer(UpstreamTimer::ParkedCalls)).coarse(Duration::from_millis(100));
        Self { settings, calls, listens, awaited, parked, to_park, timer, deliveries }
    }

    pub(in crate::upstream) fn submit(
        &mut self,
        io: &mut Io,
        mux: &mut Mux,
        client: Client,
        ticket: Ticket,
        message: Message,
    ) {
        if message.kind() != Kind::Request {
            let Some(member) = message.cancelled_exactly().and_then(|key| self.find(client.id, key)) else {
                return mux.submit(io, client.id, ticket, message);
            };
            let cancelled = self.dismiss(io, mux, member);
            return self.deliveries.extend(cancelled.map(|it| Delivery::cancelled(it.client, it.ticket, it.id)));
        }
        if !mcp::is_modern(&message) {
            mux.join(client);
            mux.submit(io, client.id, ticket, message);
        } else if mux.server().is_none_or(|server| server.era != Era::Legacy) {
            let logs = mcp::meta(&message, mcp::LOG_LEVEL).and_then(Severity::of).map_or(Logs::Off, Logs::From);
            mux.join(client);
            mux.submit_sessionless(io, client.id, ticket, message, logs);
        } else if let Some(id) = message.id() {
            let progress_token = message.get(mcp::ASKED_PROGRESS).and_then(Id::of);
            self.translate(io, mux, client, OpenRequest { client: client.id, ticket, id, progress_token }, message);
        }
    }

    pub(in crate::upstream) fn leave(&mut self, io: &mut Io, mux: &mut Mux, client: ClientId) {
        let entries = self.awaited.range((client, Key::LEAST, 0)..(client + 1, Key::LEAST, 0));
        for member in Vec::from_iter(entries.map(|(.., member)| *member)) {
            self.dismiss(io, mux, member);
        }
        mux.leave(io, client);
    }

    pub(in crate::upstream) fn handle_delivery(&mut self, io: &mut Io, mux: &mut Mux, delivery: Delivery) {
        let member = delivery.client;
        match (delivery.content, self.listens.get_mut(&member)) {
            (Content::Message(message), Some(listen)) => {
                listen.handle_message(delivery.ticket, message, &mut self.deliveries)
            }
            (Content::Message(message), None) if self.calls.contains_key(&member) => match message.kind() {
                Kind::Response => self.complete(io, mux, member, message),
                Kind::Request => self.take_server_request(io, mux, member, &message),
                Kind::Notification => self.pass_notification(member, message),
            },
            (content, _) => self.deliveries.push_back(Delivery { content, ..delivery }),
        }
    }

    /// Parks a call that has server requests. Call it once all that arrived together have been gathered.
    /// Returns whether there was anything to do.
    pub(in crate::upstream) fn park_next(&mut self, io: &mut Io, mux: &mut Mux) -> bool {
        self.to_park.pop().map(|member| self.park(io, mux, member)).is_some()
    }

    pub(in crate::upstream) fn expire_parked(&mut self, io: &mut Io, mux: &mut Mux) {
        let expiry = |member: &MemberId| Some(self.calls.get(member)?.rounds.as_ref()?.expires);
        let expired = self.parked.extract_if(.., |_, member| expiry(member).is_none_or(|at| self.timer.is_due(at)));
        for (_, member) in Vec::from_iter(expired) {
            self.dismiss(io, mux, member);
        }
    }

    pub(in crate::upstream) fn poll(&mut self) -> Option<Delivery> {
        self.deliveries.pop_front()
    }

    fn translate(&mut self, io: &mut Io, mux: &mut Mux, client: Client, request: OpenRequest, mut message: Message) {
        let method = message.method();
        let logs = match check(&message) {
            Ok(logs) => logs,
            Err(fault) => return self.deliveries.push_back(request.refusal(&fault)),
        };
        match (method, mux.server()) {
            (Method::Discover, Some(server)) => {
                return self.deliveries.push_back(request.delivery(for_modern::discover(&request.id, server)));
            }
            (Method::Listen, Some(server)) => {
                return match ClientListen::new(request, &message, server, self.settings.limits.max_subscriptions) {
                    Ok(listen) => self.open_listen(io, mux, listen),
                    Err(refusal) => self.deliveries.push_back(refusal),
                };
            }
            _ if method.may_need_input() && message.get(&["params", "requestState"]).is_some() => {
                return self.resume(io, mux, client, request, &message, logs);
            }
            _ => {}
        }
        let declared = mcp::meta(&message, mcp::CLIENT_CAPABILITIES).filter(|it| mcp::takes_input_requests(*it));
        let profile = declared.map(|declared| Rc::new(Profile::new(Some(declared), None)));
        if method.may_need_input() && declared.is_some_and(|declared| declared.get("roots").is_some()) {
            mux.offer_roots();
        }
        let rounds = profile.clone().map(|profile| Box::new(InputRounds::new(profile, client.caller, &message)));
        strip_meta(&mut message, "params", &[mcp::VERSION, mcp::CLIENT_CAPABILITIES, mcp::CLIENT_INFO, mcp::LOG_LEVEL]);
        message.remove(&["params"], &["inputResponses", "task"]);

        let member = mux.join_for_call(io, client.id, profile, logs);
        self.awaited.insert(request.entry(member));
        self.calls.insert(member, ModernCall { method, request: Some(request), rounds, lacked: None });
        mux.submit(io, member, 0, message);
    }

    fn open_listen(&mut self, io: &mut Io, mux: &mut Mux, mut listen: ClientListen) {
        let member = mux.join_for_listen(io, listen.request.client);
        listen.subscriptions().for_each(|(ticket, request)| mux.submit(io, member, ticket, request));
        listen.acknowledge_if_confirmed(&mut self.deliveries);
        self.awaited.insert(listen.request.entry(member));
        self.listens.insert(member, listen);
    }

    fn complete(&mut self, io: &mut Io, mux: &mut Mux, member: MemberId, answer: Message) {
        let (Some(call), Some(server)) = (self.calls.get_mut(&member), mux.server()) else { return };
        let Some(request) = &call.request else {
            if let Some(rounds) = &mut call.rounds {
                rounds.keep_answer(answer);
            }
            return;
        };
        // A server that got by without the answer to its request has not failed.
        let has_failed = || answer.fault().is_some() || answer.get(&["result", "isError"]).is_some_and(Json::is_true);
        self.deliveries.push_back(match call.lacked.filter(|_| has_failed()) {
            Some(needed) => request.refusal(&for_modern::missing_capability(needed)),
            None => request.delivery(for_modern::answer(
                answer.with_id(&request.id),
                call.method,
                server,
                call.capabilities(),
            )),
        });
        self.dismiss(io, mux, member);
    }

    fn pass_notification(&mut self, member: MemberId, mut notification: Message) {
        let Some(call) = self.calls.get_mut(&member) else { return };
        if let (Some(key), Some(rounds)) = (notification.cancelled(), &mut call.rounds) {
            return rounds.withdraw(&key);
        }
        let Some(request) = &call.request else {
            if let Some(rounds) = &mut call.rounds {
                rounds.keep_notification(notification);
            }
            return;
        };
        match (notification.method(), &request.progress_token) {
            // A retry brings a token of its own.
            (Method::Progress, Some(token)) => notification.set(mcp::REPORTED_PROGRESS, token.text()),
            (Method::Log | Method::Other, _) => {}
            _ => return,
        }
        self.deliveries.push_back(request.delivery(notification));
    }

    fn take_server_request(&mut self, io: &mut Io, mux: &mut Mux, member: MemberId, request: &Message) {
        let (Some(call), Some(id)) = (self.calls.get_mut(&member), request.id()) else { return };
        let lacked = mcp::missing_capability(call.capabilities(), request.method(), request.get(&["params"]));
        let reason = match (lacked, &mut call.rounds) {
            _ if self.settings.memory == Memory::OneRequest => NO_SERVER_REQUESTS.to_owned(),
            (Some(needed), _) => mcp::undeclared(call.lacked.insert(needed)),
            (None, Some(rounds)) if call.method.may_need_input() && request.method().is_input_request() => {
                rounds.push(id, request);
                return self.to_park.push(member);
            }
            _ => format!("a modern client cannot be sent {} during {}", request.method_name(), call.method.name()),
        };
        mux.submit(io, member, 0, Message::error(&id, &Fault::new(code::UNDELIVERABLE, reason)));
    }

    fn park(&mut self, io: &mut Io, mux: &mut Mux, member: MemberId) {
        let Some(ModernCall { request, rounds: Some(rounds), .. }) = self.calls.get_mut(&member) else { return };
        let Some((inputs, request)) = rounds.input_requests().and_then(|inputs| Some((inputs, request.take()?))) else {
            return;
        };
        self.awaited.remove(&request.entry(member));
        if self.parked.len() >= self.settings.limits.max_parked {
            self.dismiss(io, mux, member);
            let reason = "too many calls are parked, waiting for input (--max-parked); this one was cancelled";
            return self.deliveries.push_back(request.refusal(&Fault::new(code::OVERLOADED, reason)));
        }
        let state = io.secret();
        rounds.expires = self.timer.after(self.settings.park_timeout);
        self.deliveries.push_back(request.delivery(for_modern::input_required(&request.id, &inputs, Some(&state))));
        self.parked.insert(state, member);
    }

    fn resume(
        &mut self,
        io: &mut Io,
        mux: &mut Mux,
        client: Client,
        request: OpenRequest,
        retry: &Message,
        logs: Logs,
    ) {
        let mut refuse = |reason| self.deliveries.push_back(request.refusal(&Fault::new(code::INVALID_PARAMS, reason)));
        let state = retry.string(&["params", "requestState"]).unwrap_or_default();
        let responses = retry.get(&["params", "inputResponses"]).unwrap_or(Json::trusted("{}"));
        if !responses.is_object() || !responses.members().all(|(_, response)| response.is_object()) {
            return refuse("inputResponses must be an object of objects");
        }
        let parked = self.parked.get(&*state).and_then(|member| {
            let call = self.calls.get_mut(member)?;
            let rounds = call.rounds.as_mut().filter(|rounds| rounds.is_continued_by(io, client.caller, retry))?;
            Some((*member, &mut call.request, rounds))
        });
        let Some((member, open_request, rounds)) = parked else {
            return refuse(
                "invalid requestState: it is unknown, has expired, was used already, or belongs to another call",
            );
        };
        self.parked.remove(&*state);
        self.awaited.insert(request.entry(member));
        *open_request = Some(request);
        rounds.profile = Rc::new(Profile::new(mcp::meta(retry, mcp::CLIENT_CAPABILITIES), None));
        mux.redeclare(io, member, Some(rounds.profile.clone()), logs);
        let (kept, answer, responses) =
            (rounds.take_notifications(), rounds.answer.take(), rounds.take_responses(responses));
        for notification in kept {
            if notification.method() != Method::Log || logs.admits(&notification) {
                self.pass_notification(member, notification);
            }
        }
        if let Some(answer) = answer {
            return self.complete(io, mux, member, answer);
        }
        responses.into_iter().for_each(|response| mux.submit(io, member, 0, response));
        self.to_park.push(member);
    }

    /// Ends a call or a listen, cancelling at the server what still runs.
    fn dismiss(&mut self, io: &mut Io, mux: &mut Mux, member: MemberId) -> Option<OpenRequest> {
        mux.leave(io, member);
        let request = match self.calls.remove(&member) {
            Some(call) => call.request,
            None => self.listens.remove(&member).map(|listen| listen.request),
        }?;
        self.awaited.remove(&request.entry(member));
        Some(request)
    }

    fn find(&self, client: ClientId, id: Key) -> Option<MemberId> {
        self.awaited.range((client, id.clone(), 0)..=(client, id, MemberId::MAX)).next().map(|(.., member)| *member)
    }
}

/// What a modern server would check, and the log level that the request asks for.
fn check(request: &Message) -> Result<Logs, Fault> {
    use Method::*;

    mcp::check_revision(request)?;
    if let Initialize | Ping | SetLevel | Subscribe | Unsubscribe | GetTask | TaskResult | UpdateTask | CancelTask
    | ListTasks = request.method()
    {
        let reason =
            format!("method not found: {} is not offered in revision {}", request.method().name(), mcp::MODERN);
        return Err(Fault::new(code::METHOD_NOT_FOUND, reason));
    }
    if for_modern::declines_url(request) {
        return Err(Fault::new(code::UNDELIVERABLE, "the user did not open the URL that the server requires"));
    }
    match mcp::meta(request, mcp::LOG_LEVEL) {
        Some(name) => {
            Severity::of(name).map(Logs::From).ok_or_else(|| Fault::new(code::INVALID_PARAMS, "unknown log level"))
        }
        None => Ok(Logs::Off),
    }
}
