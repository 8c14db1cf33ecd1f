//! The `subscriptions/listen` streams of modern clients, fed by one of our own at each member.

use std::collections::BTreeSet;
use std::time::Duration;

use mcp_bridge_common::config::Grant;

use super::member::Member;
use super::members::Members;
use super::routing::{self, Route};
use super::settings::LONGEST_BACK_OFF;
use crate::io::{Instant, Io};
use crate::json::{self, Json, quote};
use crate::map::Map;
use crate::wire::{Fault, Id, Key, Message, Method, code, mcp};

/// A member that has not confirmed a URI by then is taken to have done so.
const ACKNOWLEDGEMENT: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub(super) struct Listens {
    clients: Map<Key, ClientListen>,
    members: Map<Grant, MemberListen>,
}

struct ClientListen {
    id: Id,
    /// Each notification, and its key in a filter.
    lists: Vec<(Method, &'static str)>,
    uris: Vec<Subscription>,
    /// Until it has been acknowledged.
    waiting: Option<(Instant, Vec<Message>)>,
}

struct Subscription {
    shown: String,
    /// By name, which outlasts a change of its entry.
    member: String,
    own: String,
}

#[derive(Default)]
struct MemberListen {
    id: Option<Id>,
    uris: BTreeSet<String>,
    /// The stream that this one replaces once it is acknowledged.
    former: Option<Id>,
    /// Those of `uris` that it has confirmed, once it has.
    accepted: Option<BTreeSet<String>>,
    failures: u32,
    retry_at: Instant,
}

impl Listens {
    pub(super) fn open(&mut self, io: &Io, members: &mut Members, id: Id, request: &Message) -> Result<(), Fault> {
        let filter = request.get(&["params", "notifications"]).filter(|filter| filter.is_object());
        let filter = filter
            .ok_or_else(|| Fault::new(code::INVALID_PARAMS, "subscriptions/listen needs a notifications filter"))?;
        let lists = mcp::CHANGING_LISTS.into_iter().filter(|(.., key)| filter.get(key).is_some_and(Json::is_true));
        let wanted = filter.get("resourceSubscriptions").into_iter().flat_map(Json::items).filter_map(Json::as_str);
        let (mut uris, limit) = (Vec::new(), members.settings.limits.max_subscriptions);
        for (count, shown) in wanted.filter(|uri| uri.len() <= mcp::MAX_URI).enumerate() {
            if count >= limit {
                return Err(Fault::too_many("subscriptions", limit, "--max-subscriptions"));
            }
            // With no list to go by, every member that could have it is asked.
            let (grants, own) = match routing::find(members, Method::ListResources, &shown, true) {
                Route::To(grant, own) => (vec![grant], own),
                Route::AfterList(_, grants) => (grants, shown.to_string()),
                Route::Refused(_) => continue,
            };
            let subscription = |member: &Member| Subscription {
                shown: shown.to_string(),
                member: member.name.clone(),
                own: own.clone(),
            };
            uris.extend(members.listed().filter(|member| grants.contains(&member.grant)).map(subscription));
        }
        let (lists, waiting) =
            (lists.map(|(method, _, key)| (method, key)).collect(), Some((io.now + ACKNOWLEDGEMENT, Vec::new())));
        self.clients.insert(id.key(), ClientListen { id, lists, uris, waiting });
        Ok(())
    }

    pub(super) fn cancel(&mut self, key: &Key) -> bool {
        self.clients.remove(key).is_some()
    }

    /// Makes each member's stream what the clients need, and acknowledges those that can be.
    pub(super) fn advance(&mut self, io: &mut Io, members: &mut Members) {
        if self.clients.is_empty() && self.members.is_empty() {
            return;
        }
        self.members.retain(|grant, _| members.get(*grant).is_some_and(|member| member.channel.is_some()));
        members.greet_all(io);
        for grant in members.grants() {
            self.update(io, members, grant);
        }
        for listen in self.clients.values_mut() {
            let Some((until, _)) = listen.waiting else { continue };
            let verdict = |it: &Subscription| {
                let member = members.listed().find(|member| member.name == it.member)?;
                let accepted = self.members.get(&member.grant)?.accepted.as_ref()?;
                Some(accepted.contains(&it.own))
            };
            let is_known = listen.uris.iter().all(|uri| verdict(uri).is_some());
            listen.uris.retain(|uri| verdict(uri) != Some(false));
            if is_known || members.timer.is_due(until) {
                listen.acknowledge(members);
            }
        }
    }

    /// Takes what is about our stream at a member, but for a change. Returns whether changes may have been missed.
    pub(super) fn take_control(&mut self, io: &mut Io, members: &mut Members, grant: Grant, message: &Message) -> bool {
        let key =
            message.answered().or_else(|| message.cancelled()).or_else(|| message.key(mcp::NOTIFIED_SUBSCRIPTION));
        let Some(listen) =
            self.members.get_mut(&grant).filter(|it| key.is_some() && it.id.as_ref().map(Id::key) == key)
        else {
            return false;
        };
        listen.former.take().into_iter().for_each(|id| members.send(io, grant, Message::cancellation(&id, "replaced")));
        let confirmed =
            message.get(&["params", "notifications", "resourceSubscriptions"]).into_iter().flat_map(Json::items);
        let accepted = listen.accepted.insert(BTreeSet::new());
        if message.method() == Method::Acknowledged {
            accepted.extend(confirmed.filter_map(Json::as_str).map(String::from));
            return std::mem::take(&mut listen.failures) > 0;
        }
        // One that knows no such method keeps its id, and so is not asked again.
        if message.fault().is_none_or(|fault| fault.code != code::METHOD_NOT_FOUND) {
            (listen.id, listen.accepted) = (None, None);
            listen.retry_at = io.now + io.back_off(listen.failures, LONGEST_BACK_OFF);
            listen.failures += 1;
        }
        false
    }

    /// Passes a change on to each client that wants it. `member` is the name of the one that it comes from.
    pub(super) fn notify(&mut self, members: &mut Members, member: &str, change: &Message) {
        let uri = change.string(&["params", "uri"]);
        for listen in self.clients.values_mut() {
            let mut change = change.clone();
            // An update may be of a part of what was subscribed to.
            let is_within =
                |it: &&Subscription| it.member == member && uri.as_ref().is_some_and(|uri| uri.starts_with(&it.own));
            match listen.uris.iter().filter(is_within).max_by_key(|it| it.own.len()).zip(uri.as_ref()) {
                Some((it, uri)) => {
                    change.set(&["params", "uri"], &quote(&format!("{}{}", it.shown, &uri[it.own.len()..])))
                }
                None if listen.lists.iter().any(|(method, _)| *method == change.method()) => {}
                None => continue,
            }
            change.set(mcp::NOTIFIED_SUBSCRIPTION, listen.id.text());
            match &mut listen.waiting {
                Some((_, early)) if early.iter().all(|it| it.text() != change.text()) => early.push(change),
                Some(_) => {}
                None => members.report(change, Some(listen.id.key())),
            }
        }
    }

    fn update(&mut self, io: &mut Io, members: &mut Members, grant: Grant) {
        let Some(member) = members.get(grant).filter(|member| member.description.is_some()) else { return };
        let mut uris = BTreeSet::new();
        let subscriptions = self.clients.values().flat_map(|listen| &listen.uris);
        uris.extend(subscriptions.filter(|it| it.member == member.name).map(|it| it.own.clone()));
        let changes = |capability: &str| member.capability(&[capability, "listChanged"]).is_some_and(Json::is_true);
        let lists = mcp::CHANGING_LISTS.into_iter().filter(|(_, capability, _)| changes(capability));
        let mut filter = Vec::from_iter(lists.map(|(.., key)| (key, "true".to_owned())));
        filter.extend(
            (!uris.is_empty()).then(|| ("resourceSubscriptions", json::array(uris.iter().map(|it| quote(it))))),
        );
        if filter.is_empty() || self.clients.is_empty() {
            let streams = self.members.remove(&grant).into_iter().flat_map(|listen| [listen.id, listen.former]);
            return streams.flatten().for_each(|id| members.send(io, grant, Message::cancellation(&id, "not needed")));
        }
        let listen = self.members.entry(grant).or_default();
        if (listen.id.is_some() && listen.uris == uris) || !members.timer.is_due(listen.retry_at) {
            return;
        }
        let id = io.new_id(members.upstream);
        let mut request = mcp::own_request(&id, Method::Listen, mcp::MODERN);
        request.set(&["params", "notifications"], &json::object(filter));
        members.send(io, grant, request);
        let oldest = std::mem::replace(&mut listen.former, listen.id.replace(id));
        oldest.into_iter().for_each(|id| members.send(io, grant, Message::cancellation(&id, "replaced")));
        (listen.uris, listen.accepted) = (uris, None);
    }
}

impl ClientListen {
    fn acknowledge(&mut self, members: &mut Members) {
        let mut uris = Vec::from_iter(self.uris.iter().map(|it| quote(&it.shown)));
        uris.dedup();
        let uris = (!uris.is_empty()).then(|| ("resourceSubscriptions", json::array(uris)));
        let filter = json::object(self.lists.iter().map(|(_, key)| (*key, "true".to_owned())).chain(uris));
        let mut acknowledgement =
            Message::notification(Method::Acknowledged, &json::object([("notifications", filter)]));
        acknowledgement.set(mcp::NOTIFIED_SUBSCRIPTION, self.id.text());
        let early = self.waiting.take().into_iter().flat_map(|(_, early)| early);
        [acknowledgement].into_iter().chain(early).for_each(|message| members.report(message, Some(self.id.key())));
    }
}
