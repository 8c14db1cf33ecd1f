//! What members have set at the server: subscriptions, which are counted, and the log level. Both
//! are set again after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::calls::Call;
use super::members::Member;
use super::{Hub, Logs, MemberId, Role};
use crate::io::{Alarm, Instant, Io};
use crate::json::{self, quote};
use crate::wire::mcp::{MAX_URI, Severity};
use crate::wire::{Fault, Id, Message, Method, code};

/// Calls wait this long at most for the server to confirm a setting that they rely on.
const CONFIRMATION: Duration = Duration::from_secs(1);
/// Settings that were lost on their way to the server are made again after this long.
const REMAKE_AFTER: Duration = Duration::from_secs(5);
/// What a subscription costs besides its URI.
const OVERHEAD: usize = 192;

#[derive(Default)]
pub(super) struct Settings {
    topics: BTreeMap<Rc<str>, Topic>,
    level: Option<Severity>,
    unconfirmed: usize,
    confirm_by: Instant,
    remake_at: Option<Instant>,
    has_been_ready: bool,
    pub(super) was_restored: bool,
    /// The server asked for roots when there was no call to carry the question.
    pub(super) owes_roots: bool,
}

#[derive(Default)]
struct Topic {
    subscribers: BTreeSet<MemberId>,
    is_confirmed: bool,
}

impl Settings {
    /// An update that nobody subscribed to may be about a part of a resource that somebody did.
    pub(super) fn subscribers(&self, uri: &str) -> Vec<MemberId> {
        let boundaries =
            uri[..uri.floor_char_boundary(MAX_URI)].rmatch_indices(['/', '?', '#']).flat_map(|(at, _)| [at + 1, at]);
        let whole = || boundaries.filter_map(|end| self.topics.get(&uri[..end])).find(|topic| topic.is_confirmed);
        self.topics.get(uri).or_else(whole).into_iter().flat_map(|topic| &topic.subscribers).copied().collect()
    }

    pub(super) fn holds_calls(&self, io: &mut Io, alarm: &mut Alarm) -> bool {
        self.unconfirmed > 0 && !alarm.is_due(io, self.confirm_by)
    }

    /// Whether that was the last subscriber.
    fn remove(&mut self, member: MemberId, uri: &str) -> bool {
        let Some(topic) = self.topics.get_mut(uri) else { return true };
        topic.subscribers.remove(&member);
        topic.subscribers.is_empty() && self.topics.remove(uri).is_some()
    }
}

impl Member {
    fn unsubscribe(&mut self, uri: &str) {
        if self.subscriptions.remove(uri) {
            self.charge.set(self.charge.bytes() - uri.len() - OVERHEAD);
        }
    }
}

// Each of these returns an answer, or none if the request should go to the server.
impl Hub {
    pub(super) fn set_level(&mut self, io: &mut Io, member: MemberId, id: &Id, request: &Message) -> Option<Message> {
        let Some(level) = request.get(&["params", "level"]).and_then(Severity::of) else {
            let fault = Fault::new(code::INVALID_PARAMS, "unknown log level");
            return (self.exclusive != Some(member)).then(|| Message::error(id, &fault));
        };
        self.members.get_mut(&member)?.logs = Logs::From(level);
        if self.exclusive == Some(member) {
            self.settings.level = Some(level);
            return None;
        }
        self.ask_for_all_logs(io);
        Some(Message::result(id, "{}"))
    }

    pub(super) fn subscribe(&mut self, io: &Io, member: MemberId, id: &Id, request: &Message) -> Option<Message> {
        let uri: Rc<str> = request.subject()?.into();
        let subscriber = self.members.get_mut(&member)?;
        let refusal = if io.config.stateless && subscriber.role == Role::Sharing {
            Fault::new(code::METHOD_NOT_FOUND, "subscriptions need a session, and the bridge runs with --stateless")
        } else if uri.len() > MAX_URI {
            Fault::new(code::INVALID_PARAMS, format!("a subscription's URI may have {MAX_URI} bytes"))
        } else if subscriber.subscriptions.len() >= io.config.max_subscriptions {
            Fault::too_many("subscriptions", io.config.max_subscriptions, "--max-subscriptions")
        } else if !subscriber.subscriptions.contains(&uri)
            && let Err(fault) = subscriber.reserve(io, uri.len() + OVERHEAD)
        {
            fault
        } else {
            subscriber.subscriptions.insert(uri.clone());
            let topic = self.settings.topics.entry(uri).or_default();
            topic.subscribers.insert(member);
            return (topic.is_confirmed && self.exclusive != Some(member)).then(|| Message::result(id, "{}"));
        };
        Some(Message::error(id, &refusal))
    }

    pub(super) fn unsubscribe(&mut self, member: MemberId, id: &Id, request: &Message) -> Option<Message> {
        let uri = request.subject()?;
        self.members.get_mut(&member)?.unsubscribe(&uri);
        (!self.settings.remove(member, &uri)).then(|| Message::result(id, "{}"))
    }
}

impl Hub {
    /// Members filter for themselves, so the server is asked for everything.
    pub(super) fn ask_for_all_logs(&mut self, io: &mut Io) {
        let has_logging = self.server().is_some_and(|server| server.capability(&["logging"]).is_some());
        if has_logging && self.settings.level.replace(Severity::LOWEST) != Some(Severity::LOWEST) {
            self.apply(io, Method::SetLevel, "level", Severity::LOWEST.to_json());
        }
    }

    /// Tells a server that asked for roots too early to ask again, now that a call can carry it.
    pub(crate) fn offer_roots(&mut self) {
        if self.is_ready && std::mem::take(&mut self.settings.owes_roots) {
            self.send(Message::notification(Method::RootsChanged, "{}"));
        }
    }

    pub(super) fn drop_subscription(&mut self, io: &mut Io, member: MemberId, uri: &str) {
        if self.settings.remove(member, uri) {
            self.apply(io, Method::Unsubscribe, "uri", quote(uri));
        }
    }

    pub(super) fn restore_settings(&mut self, io: &mut Io) {
        self.settings.was_restored = std::mem::replace(&mut self.settings.has_been_ready, true);
        self.make_settings(io);
    }

    pub(super) fn remake_lost_settings(&mut self, io: &mut Io) {
        if self.settings.remake_at.is_some_and(|at| self.alarm.is_due(io, at)) {
            self.make_settings(io);
        }
    }

    fn make_settings(&mut self, io: &mut Io) {
        self.settings.remake_at = None;
        if let Some(level) = self.settings.level {
            self.apply(io, Method::SetLevel, "level", level.to_json());
        }
        let confirmed = self.settings.topics.iter().filter(|(_, topic)| topic.is_confirmed);
        for uri in confirmed.map(|(uri, _)| quote(uri)).collect::<Vec<_>>() {
            self.apply(io, Method::Subscribe, "uri", uri);
        }
    }

    pub(super) fn note_setting(&mut self, io: &mut Io, call: &Call, answer: &Message) {
        match (call.caller, call.method, call.subject.as_deref()) {
            (None, Method::Unsubscribe, _) => {}
            (None, ..) => {
                self.settings.unconfirmed = self.settings.unconfirmed.saturating_sub(1);
                // No client hears of this failure, so none would ask again.
                if answer.fault().is_some_and(|fault| fault.is_ours()) {
                    self.settings.remake_at = Some(self.alarm.after(io, REMAKE_AFTER));
                }
            }
            (Some(caller), Method::Subscribe, Some(uri)) if !call.is_modern => {
                if answer.fault().is_none() {
                    if let Some(topic) = self.settings.topics.get_mut(uri) {
                        topic.is_confirmed = true;
                    }
                } else if !self.has_other_claim(caller.member, uri)
                    && let Some(member) = self.members.get_mut(&caller.member)
                {
                    member.unsubscribe(uri);
                    self.settings.remove(caller.member, uri);
                }
            }
            _ => {}
        }
    }

    /// Whether another of the member's requests to subscribe has succeeded, or still may.
    fn has_other_claim(&self, member: MemberId, uri: &str) -> bool {
        let is_confirmed = self.settings.topics.get(uri).is_some_and(|topic| topic.is_confirmed);
        let is_repeat = |call: &Call| call.method == Method::Subscribe && call.subject.as_deref() == Some(uri);
        (is_confirmed && self.exclusive == Some(member)) || self.calls_of(member).any(|key| is_repeat(&self.calls[key]))
    }

    fn apply(&mut self, io: &mut Io, method: Method, name: &str, value: String) {
        if !self.is_ready {
            return;
        }
        if method != Method::Unsubscribe {
            if self.settings.confirm_by < io.now {
                self.settings.unconfirmed = 0;
            }
            self.settings.unconfirmed += 1;
            self.settings.confirm_by = io.now + CONFIRMATION;
        }
        let id = io.new_id(self.owner);
        let request = Message::request(&id, method, &json::object([(name, value)]));
        self.open_call(io, None, id, request, false);
    }
}
