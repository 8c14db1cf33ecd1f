//! What members have set at the server: subscriptions, which are counted, and the log level. Both
//! are set again after a restart.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use super::members::{Logs, MemberId, Role};
use super::pending_call::PendingCall;
use super::tables::Tables;
use crate::io::{Instant, Io, Timer};
use crate::json::{self, quote};
use crate::map::Map;
use crate::wire::mcp::{MAX_URI, Severity};
use crate::wire::{Fault, Id, Message, Method, code};

/// Calls wait this long at most for the server to confirm a setting that they rely on.
const CONFIRMATION: Duration = Duration::from_secs(1);
/// Settings that were lost on their way to the server are made again after this long.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// What a subscription costs besides its URI.
const OVERHEAD: usize = 192;

pub(super) struct ServerState {
    topics: Map<Rc<str>, Topic>,
    level: Option<Severity>,
    unconfirmed: usize,
    confirm_by: Instant,
    retry_at: Option<Instant>,
    timer: Timer,
}

#[derive(Default)]
struct Topic {
    subscribers: BTreeSet<MemberId>,
    is_confirmed: bool,
}

impl ServerState {
    pub(super) fn new(timer: Timer) -> Self {
        let (topics, level, unconfirmed, confirm_by, retry_at) = Default::default();
        Self { topics, level, unconfirmed, confirm_by, retry_at, timer }
    }

    /// This and the next two return an answer, or none if the request should go to the server.
    pub(super) fn set_level(
        &mut self,
        io: &mut Io,
        tables: &mut Tables,
        member: MemberId,
        id: &Id,
        request: &Message,
    ) -> Option<Message> {
        let is_exclusive = tables.members.is_exclusive(member);
        let Some(level) = request.get(&["params", "level"]).and_then(Severity::of) else {
            return (!is_exclusive).then(|| Message::error(id, &Fault::new(code::INVALID_PARAMS, "unknown log level")));
        };
        tables.members.get_mut(member)?.logs = Logs::From(level);
        if is_exclusive {
            self.level = Some(level);
            return None;
        }
        self.ask_for_all_logs(io, tables);
        Some(Message::result(id, "{}"))
    }

    pub(super) fn subscribe(
        &mut self,
        tables: &mut Tables,
        member: MemberId,
        id: &Id,
        request: &Message,
    ) -> Option<Message> {
        let uri: Rc<str> = request.subject()?.into();
        let (subscriber, limit) = (tables.members.get(member)?, tables.settings.limits.max_subscriptions);
        let cost = if subscriber.subscriptions.contains(&uri) { 0 } else { uri.len() + OVERHEAD };
        let refusal = if tables.settings.is_stateless && subscriber.role == Role::Sharing {
            Fault::new(code::METHOD_NOT_FOUND, "subscriptions need a session, and the bridge runs with --stateless")
        } else if uri.len() > MAX_URI {
            Fault::new(code::INVALID_PARAMS, format!("a subscription's URI may have {MAX_URI} bytes"))
        } else if subscriber.subscriptions.len() >= limit {
            Fault::too_many("subscriptions", limit, "--max-subscriptions")
        } else if cost > 0
            && let Err(fault) = tables.members.reserve(member, cost)?
        {
            fault
        } else {
            tables.members.get_mut(member)?.subscriptions.insert(uri.clone());
            let topic = self.topics.entry(uri).or_default();
            topic.subscribers.insert(member);
            return (topic.is_confirmed && !tables.members.is_exclusive(member)).then(|| Message::result(id, "{}"));
        };
        Some(Message::error(id, &refusal))
    }

    pub(super) fn unsubscribe(
        &mut self,
        tables: &mut Tables,
        member: MemberId,
        id: &Id,
        request: &Message,
    ) -> Option<Message> {
        (!self.remove(tables, member, &request.subject()?)).then(|| Message::result(id, "{}"))
    }

    /// Members filter for themselves, so the server is asked for everything.
    pub(super) fn ask_for_all_logs(&mut self, io: &mut Io, tables: &mut Tables) {
        let has_logging = tables.server.as_ref().is_some_and(|server| server.capability(&["logging"]).is_some());
        if has_logging && self.level.replace(Severity::LOWEST) != Some(Severity::LOWEST) {
            self.apply(io, tables, Method::SetLevel, "level", Severity::LOWEST.to_json());
        }
    }

    pub(super) fn drop_subscription(&mut self, io: &mut Io, tables: &mut Tables, member: MemberId, uri: &str) {
        if self.remove(tables, member, uri) {
            self.apply(io, tables, Method::Unsubscribe, "uri", quote(uri));
        }
    }

    /// An update that nobody subscribed to may be about a part of a resource that somebody did.
    pub(super) fn subscribers(&self, uri: &str) -> Vec<MemberId> {
        let boundaries =
            uri[..uri.floor_char_boundary(MAX_URI)].rmatch_indices(['/', '?', '#']).flat_map(|(at, _)| [at + 1, at]);
        let whole = || boundaries.filter_map(|end| self.topics.get(&uri[..end])).find(|topic| topic.is_confirmed);
        self.topics.get(uri).or_else(whole).into_iter().flat_map(|topic| &topic.subscribers).copied().collect()
    }

    pub(super) fn holds_calls(&mut self) -> bool {
        self.unconfirmed > 0 && !self.timer.is_due(self.confirm_by)
    }

    pub(super) fn restore(&mut self, io: &mut Io, tables: &mut Tables) {
        self.retry_at = None;
        if let Some(level) = self.level {
            self.apply(io, tables, Method::SetLevel, "level", level.to_json());
        }
        let confirmed = self.topics.iter().filter(|(_, topic)| topic.is_confirmed);
        for uri in Vec::from_iter(confirmed.map(|(uri, _)| quote(uri))) {
            self.apply(io, tables, Method::Subscribe, "uri", uri);
        }
    }

    pub(super) fn handle_timer(&mut self, io: &mut Io, tables: &mut Tables) {
        if self.retry_at.is_some_and(|at| self.timer.is_due(at)) {
            self.restore(io, tables);
        }
    }

    pub(super) fn note_answer(&mut self, tables: &mut Tables, call: &PendingCall, answer: &Message) {
        match (call.requester, call.method, call.subject.as_deref()) {
            (None, Method::Unsubscribe, _) => {}
            (None, ..) => {
                self.unconfirmed = self.unconfirmed.saturating_sub(1);
                // No client hears of this failure, so none would ask again.
                if answer.fault().is_some_and(|fault| fault.is_ours()) {
                    self.retry_at = Some(self.timer.after(RETRY_AFTER));
                }
            }
            (Some(requester), Method::Subscribe, Some(uri)) if !call.is_sessionless() => {
                if answer.fault().is_none() {
                    self.topics.get_mut(uri).into_iter().for_each(|topic| topic.is_confirmed = true);
                } else if !self.has_other_claim(tables, requester.member, uri) {
                    self.remove(tables, requester.member, uri);
                }
            }
            _ => {}
        }
    }

    /// Whether another of the member's requests to subscribe has succeeded, or still may.
    fn has_other_claim(&self, tables: &Tables, member: MemberId, uri: &str) -> bool {
        let is_confirmed = self.topics.get(uri).is_some_and(|topic| topic.is_confirmed);
        let is_repeat = |call: &PendingCall| call.method == Method::Subscribe && call.subject.as_deref() == Some(uri);
        (is_confirmed && tables.members.is_exclusive(member))
            || tables.calls.of_member(member).filter_map(|key| tables.calls.get(key)).any(is_repeat)
    }

    /// Whether that was the last subscriber.
    fn remove(&mut self, tables: &mut Tables, member: MemberId, uri: &str) -> bool {
        if let Some(subscriber) = tables.members.get_mut(member)
            && subscriber.subscriptions.remove(uri)
        {
            subscriber.charge.set(subscriber.charge.bytes() - uri.len() - OVERHEAD);
        }
        let Some(topic) = self.topics.get_mut(uri) else { return true };
        topic.subscribers.remove(&member);
        topic.subscribers.is_empty() && self.topics.remove(uri).is_some()
    }

    fn apply(&mut self, io: &mut Io, tables: &mut Tables, method: Method, name: &str, value: String) {
        if !tables.is_ready {
            return;
        }
        if method != Method::Unsubscribe {
            if self.confirm_by < io.now {
                self.unconfirmed = 0;
            }
            self.unconfirmed += 1;
            self.confirm_by = io.now + CONFIRMATION;
        }
        let key = tables.calls.open_own(io, method, &json::object([(name, value)]));
        tables.send_call(io, &key);
    }
}
