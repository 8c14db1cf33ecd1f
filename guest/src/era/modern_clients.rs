//! Modern clients on a legacy server. Each request joins the hub as a member of its own, with the
//! capabilities and the log level that its `_meta` gives.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use super::client_listens::Listen;
use super::parking::Dialogue;
use super::{for_modern, strip_meta};
use crate::config::Era;
use crate::hub::{Hub, Logs, MemberId, Profile};
use crate::io::{Alarm, Io};
use crate::json::Json;
use crate::upstream::{Client, ClientId, Content, Delivery, Ticket};
use crate::wire::mcp::{self, Severity};
use crate::wire::{Fault, Id, Key, Kind, Message, Method, code};

pub(crate) struct ModernClients {
    pub(super) calls: BTreeMap<MemberId, Call>,
    pub(super) listens: BTreeMap<MemberId, Listen>,
    /// The calls and listens that a client is waiting on, by its own ids.
    pub(super) awaited: BTreeSet<(ClientId, Key, MemberId)>,
    /// By `requestState`.
    pub(super) parked: BTreeMap<String, MemberId>,
    /// Calls with questions that the client has not been shown.
    pub(super) asking: Vec<MemberId>,
    pub(super) alarm: Alarm,
    pub(super) deliveries: VecDeque<Delivery>,
}

/// A client's request that awaits its answer.
pub(super) struct Waiter {
    pub(super) client: ClientId,
    pub(super) ticket: Ticket,
    pub(super) id: Id,
    pub(super) progress_token: Option<Id>,
}

pub(super) struct Call {
    pub(super) method: Method,
    /// None while the call is parked.
    pub(super) waiter: Option<Waiter>,
    /// Only for a client that can be asked.
    pub(super) dialogue: Option<Box<Dialogue>>,
    /// A capability whose absence made us refuse one of the server's questions.
    pub(super) lacked: Option<&'static str>,
}

impl Waiter {
    pub(super) fn entry(&self, member: MemberId) -> (ClientId, Key, MemberId) {
        (self.client, self.id.exact_key(), member)
    }

    pub(super) fn delivery(&self, message: Message) -> Delivery {
        Delivery::message(self.client, Some(self.ticket), message)
    }
}

impl Call {
    pub(super) fn capabilities(&self) -> Json<'_> {
        Json::trusted(self.dialogue.as_ref().map_or("{}", |dialogue| &dialogue.profile.capabilities))
    }
}

impl ModernClients {
    pub(crate) fn new() -> Self {
        Self {
            calls: BTreeMap::new(),
            listens: BTreeMap::new(),
            awaited: BTreeSet::new(),
            parked: BTreeMap::new(),
            asking: Vec::new(),
            alarm: Alarm::coarse(Duration::from_millis(100)),
            deliveries: VecDeque::new(),
        }
    }

    pub(crate) fn submit(&mut self, io: &mut Io, hub: &mut Hub, client: Client, ticket: Ticket, message: Message) {
        if let Some(id) = message.request_id() {
            if hub.server().is_some_and(|server| server.era == Era::Legacy) && mcp::is_modern(&message) {
                let progress_token = message.get(mcp::ASKED_PROGRESS).and_then(Id::of);
                return self.translate(
                    io,
                    hub,
                    client,
                    Waiter { client: client.id, ticket, id, progress_token },
                    message,
                );
            }
            hub.join(io, client);
        } else if let Some(member) = message.cancelled_exactly().and_then(|key| self.find(client.id, key)) {
            if let Some(Waiter { client, ticket, id, .. }) = self.dismiss(io, hub, member) {
                self.deliveries.push_back(Delivery { client, ticket: Some(ticket), content: Content::Cancelled(id) });
            }
            return;
        }
        hub.submit(io, client.id, ticket, message);
    }

    pub(crate) fn leave(&mut self, io: &mut Io, hub: &mut Hub, client: ClientId) {
        for member in self.members_of(client).collect::<Vec<_>>() {
            self.dismiss(io, hub, member);
        }
        hub.leave(io, client);
    }

    pub(crate) fn handle_delivery(&mut self, io: &mut Io, hub: &mut Hub, delivery: Delivery) {
        let member = delivery.client;
        match delivery.content {
            Content::Message(message) if self.calls.contains_key(&member) => match message.kind() {
                Kind::Response => self.complete(io, hub, member, message),
                Kind::Request => self.take_question(io, hub, member, message),
                Kind::Notification => self.pass_notification(member, message),
            },
            Content::Message(message) if self.listens.contains_key(&member) => {
                self.feed_listen(member, delivery.ticket, message)
            }
            _ => self.deliveries.push_back(delivery),
        }
    }

    pub(crate) fn poll(&mut self) -> Option<Delivery> {
        self.deliveries.pop_front()
    }

    pub(super) fn deliver(&mut self, waiter: &Waiter, message: Message) {
        self.deliveries.push_back(waiter.delivery(message));
    }

    pub(super) fn refuse(&mut self, waiter: &Waiter, fault: &Fault) {
        self.deliver(waiter, Message::error(&waiter.id, fault));
    }

    /// Ends a call or a listen, cancelling at the server what still runs.
    pub(super) fn dismiss(&mut self, io: &mut Io, hub: &mut Hub, member: MemberId) -> Option<Waiter> {
        hub.leave(io, member);
        let waiter = match self.calls.remove(&member) {
            Some(call) => call.waiter,
            None => self.listens.remove(&member).map(|listen| listen.waiter),
        }?;
        self.awaited.remove(&waiter.entry(member));
        Some(waiter)
    }

    pub(super) fn complete(&mut self, io: &mut Io, hub: &mut Hub, member: MemberId, answer: Message) {
        let (Some(call), Some(server)) = (self.calls.get_mut(&member), hub.server()) else { return };
        let Some(waiter) = &call.waiter else {
            if let Some(dialogue) = &mut call.dialogue {
                dialogue.keep_answer(answer);
            }
            return;
        };
        // A server that got by without the answer to its question has not failed.
        let has_failed = || answer.fault().is_some() || answer.get(&["result", "isError"]).is_some_and(Json::is_true);
        let answer = match call.lacked.filter(|_| has_failed()) {
            Some(needed) => Message::error(&waiter.id, &for_modern::missing_capability(needed)),
            None => for_modern::answer(answer.with_id(&waiter.id), call.method, server, call.capabilities()),
        };
        if let Some(waiter) = self.dismiss(io, hub, member) {
            self.deliver(&waiter, answer);
        }
    }

    fn translate(&mut self, io: &mut Io, hub: &mut Hub, client: Client, waiter: Waiter, mut request: Message) {
        let method = request.method();
        let logs = match vet(&request) {
            Ok(logs) => logs,
            Err(fault) => return self.refuse(&waiter, &fault),
        };
        match (method, hub.server()) {
            (Method::Discover, Some(server)) => return self.deliver(&waiter, for_modern::discover(&waiter.id, server)),
            (Method::Listen, _) => return self.open_listen(io, hub, waiter, &request),
            _ if method.may_need_input() && request.get(&["params", "requestState"]).is_some() => {
                return self.resume(io, hub, client, waiter, &request, logs);
            }
            _ => {}
        }
        let declared = mcp::meta(&request, mcp::CLIENT_CAPABILITIES).filter(|declared| mcp::can_be_asked(*declared));
        let profile = declared.map(|declared| Rc::new(Profile::new(Some(declared), None)));
        if method.may_need_input() && declared.is_some_and(|declared| declared.get("roots").is_some()) {
            hub.offer_roots();
        }
        let dialogue = profile.clone().map(|profile| Box::new(Dialogue::new(profile, client.caller, &request)));
        strip_meta(&mut request, "params", &[mcp::VERSION, mcp::CLIENT_CAPABILITIES, mcp::CLIENT_INFO, mcp::LOG_LEVEL]);
        request.remove(&["params"], &["inputResponses", "task"]);

        let member = hub.join_as_caller(io, client.id, profile, logs);
        self.awaited.insert(waiter.entry(member));
        self.calls.insert(member, Call { method, waiter: Some(waiter), dialogue, lacked: None });
        hub.submit(io, member, 0, request);
    }

    fn pass_notification(&mut self, member: MemberId, mut notification: Message) {
        let Some(call) = self.calls.get_mut(&member) else { return };
        if let (Some(key), Some(dialogue)) = (notification.cancelled(), &mut call.dialogue) {
            return dialogue.withdraw(&key);
        }
        let Some(waiter) = &call.waiter else { return };
        match (notification.method(), &waiter.progress_token) {
            // A retry brings a token of its own.
            (Method::Progress, Some(token)) => notification.set(mcp::REPORTED_PROGRESS, token.text()),
            (Method::Log | Method::Other, _) => {}
            _ => return,
        }
        self.deliveries.push_back(waiter.delivery(notification));
    }

    fn members_of(&self, client: ClientId) -> impl Iterator<Item = MemberId> {
        self.awaited.range((client, Key::LEAST, 0)..(client + 1, Key::LEAST, 0)).map(|(.., member)| *member)
    }

    fn find(&self, client: ClientId, id: Key) -> Option<MemberId> {
        self.awaited.range((client, id.clone(), 0)..=(client, id, MemberId::MAX)).next().map(|(.., member)| *member)
    }
}

/// What a modern server would check, and the log level that the request asks for.
fn vet(request: &Message) -> Result<Logs, Fault> {
    use Method::*;

    mcp::check_modern(request)?;
    if let Some(version) =
        mcp::meta(request, mcp::VERSION).and_then(Json::as_str).filter(|version| version != mcp::MODERN)
    {
        return Err(mcp::unsupported_version(&version, &[mcp::MODERN]));
    }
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
