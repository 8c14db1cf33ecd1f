//! All members: greets each when it is first needed, and tries again those that have failed.

use std::collections::VecDeque;
use std::time::Duration;

use mcp_bridge_common::config::{self, Grant};

use super::member::{Health, Member};
use super::settings::Settings;
use crate::ids::{CallerId, TransportTimer, UpstreamId};
use crate::io::{Io, Timer};
use crate::json::Document;
use crate::map::Map;
use crate::transport::TransportEvent;
use crate::wire::{Fault, Id, Key, Message, Method, code, mcp};

/// A client that wants a member cuts its back-off short, to no less than this.
const SHORTEST_BACK_OFF: Duration = Duration::from_millis(500);

pub(super) struct Members {
    pub(super) settings: Settings,
    pub(super) upstream: UpstreamId,
    caller: CallerId,
    pub(super) all: Vec<Member>,
    /// The client's `initialize` or `server/discover`, which each member gets in turn.
    pub(super) opener: Option<Message>,
    /// What a legacy client has said since, which a late member must hear too.
    standing: Vec<Message>,
    /// Its requests to subscribe, by the member's name and the URI, for a member that replaces that one.
    subscriptions: Map<(String, String), Message>,
    is_paused: bool,
    /// For every deadline of the merger.
    pub(super) timer: Timer,
    pub(super) events: VecDeque<TransportEvent>,
}

impl Members {
    pub(super) fn new(io: &Io, upstream: UpstreamId, caller: CallerId, settings: Settings) -> Self {
        let all = settings.merge.members.iter().map(|member| Member::new(member, &settings)).collect();
        let timer = io.timer(upstream.timer(TransportTimer::Merge));
        let (opener, standing, subscriptions, is_paused, events) = Default::default();
        Self { settings, upstream, caller, all, opener, standing, subscriptions, is_paused, timer, events }
    }

    pub(super) fn get(&mut self, grant: Grant) -> Option<&mut Member> {
        self.all.iter_mut().find(|member| member.grant == grant)
    }

    /// Those of the list, in its order.
    pub(super) fn listed(&self) -> impl Iterator<Item = &Member> + Clone {
        self.all.iter().filter(|member| !member.is_removed)
    }

    pub(super) fn grants(&self) -> Vec<Grant> {
        self.listed().map(|member| member.grant).collect()
    }

    pub(super) fn is_legacy(&self) -> bool {
        self.opener.as_ref().is_some_and(|opener| opener.method() == Method::Initialize)
    }

    /// Towards the clients.
    pub(super) fn report(&mut self, message: Message, origin: Option<Key>) {
        self.events.push_back(TransportEvent::message(message, origin));
    }

    pub(super) fn refuse(&mut self, id: &Id, fault: &Fault) {
        self.report(Message::error(id, fault), None);
    }

    /// An answer of the merger's own, in the client's era.
    pub(super) fn answer(&mut self, id: &Id, method: Method, result: &str) {
        let mut answer = Message::result(id, result);
        if !self.is_legacy() {
            answer.set(&["result", "resultType"], r#""complete""#);
            if method != Method::CallTool {
                answer.set(&["result", "ttlMs"], "0");
                answer.set(&["result", "cacheScope"], r#""private""#);
            }
            answer.set(&["result", "_meta", mcp::SERVER_INFO], mcp::BRIDGE_INFO);
        }
        self.report(answer, None);
    }

    pub(super) fn send(&mut self, io: &mut Io, grant: Grant, message: Message) {
        let is_legacy = self.is_legacy();
        if self.settings.is_lasting {
            self.greet(io, grant);
        }
        match self.get(grant) {
            Some(member) if is_legacy && member.description.is_none() => member.queued.push(message),
            _ => self.write(io, grant, message),
        }
    }

    /// To those that have been initialized, and to the others when they are.
    pub(super) fn send_to_all(&mut self, io: &mut Io, message: &Message) {
        if matches!(message.method(), Method::Initialized | Method::SetLevel) {
            self.standing.retain(|earlier| earlier.method() != message.method());
            self.standing.push(message.clone());
        }
        for grant in Vec::from_iter(self.listed().filter(|it| it.description.is_some()).map(|it| it.grant)) {
            self.write_copy(io, grant, message);
        }
    }

    /// Asks what it is, unless that is known or has been asked.
    pub(super) fn greet(&mut self, io: &mut Io, grant: Grant) {
        let is_new =
            |member: &mut Member| member.description.is_none() && !matches!(member.health, Health::Failed { .. });
        if self.get(grant).is_some_and(is_new) {
            self.probe(io, grant);
        }
    }

    pub(super) fn greet_all(&mut self, io: &mut Io) {
        self.grants().into_iter().for_each(|grant| self.greet(io, grant));
    }

    /// Why a member cannot be asked now. It is then tried again soon.
    pub(super) fn outage(&mut self, grant: Grant) -> Option<Fault> {
        let member = self.all.iter_mut().find(|member| member.grant == grant)?;
        if let Health::Failed { since, retry_at, .. } = &mut member.health {
            let soon = *since + SHORTEST_BACK_OFF;
            self.timer.wake_by(*retry_at.insert(retry_at.map_or(soon, |at| at.min(soon))));
        }
        member.outage()
    }

    /// Returns what was waiting for it.
    pub(super) fn fail(&mut self, io: &mut Io, grant: Grant, fault: Fault) -> Vec<Message> {
        let Some(member) = self.get(grant) else { return Vec::new() };
        let (retry_at, queued) = (member.note_failure(io, fault), std::mem::take(&mut member.queued));
        retry_at.into_iter().for_each(|at| self.timer.wake_by(at));
        queued
    }

    /// The error is why it has failed.
    pub(super) fn take_probe_answer(&mut self, io: &mut Io, grant: Grant, answer: &Message) -> Result<(), Fault> {
        let Some(member) = self.get(grant) else { return Ok(()) };
        member.probe = None;
        if let Some(fault) = answer.fault().filter(|fault| fault.is_ours() || member.description.is_none()) {
            return Err(fault);
        }
        let has_failed = matches!(member.health, Health::Failed { .. });
        if member.description.is_some() {
            member.note_ready();
            return Ok(());
        }
        member.description = Some(Document::object_or_empty(answer.get(&["result"])));
        let (name, queued) = (member.name.clone(), std::mem::take(&mut member.queued));
        if !has_failed {
            member.note_ready();
        }
        let subscriptions = self.subscriptions.iter().filter(|((member, _), _)| *member == name).map(|(_, it)| it);
        for message in Vec::from_iter(self.standing.iter().chain(subscriptions).cloned()) {
            self.write_copy(io, grant, &message);
        }
        queued.into_iter().for_each(|message| self.write(io, grant, message));
        if has_failed {
            self.probe(io, grant);
        }
        Ok(())
    }

    pub(super) fn retry_due(&mut self, io: &mut Io) {
        for place in 0..self.all.len() {
            if let Member { health: Health::Failed { retry_at, .. }, grant, is_removed: false, .. } =
                &mut self.all[place]
                && retry_at.take_if(|at| self.timer.is_due(*at)).is_some()
            {
                let grant = *grant;
                self.probe(io, grant);
            }
        }
    }

    /// Those that stay keep their links. Returns whether any has left.
    pub(super) fn replace(&mut self, listed: &[config::Member]) -> bool {
        let mut old = std::mem::take(&mut self.all);
        for member in listed {
            let kept = old.iter().position(|known| known.grant == member.grant).map(|place| old.remove(place));
            self.all.push(kept.unwrap_or_else(|| Member::new(member, &self.settings)));
        }
        let has_left = old.iter().any(|member| !member.is_removed);
        old.iter_mut().for_each(|member| member.is_removed = true);
        self.all.append(&mut old);
        has_left
    }

    pub(super) fn set_paused(&mut self, io: &mut Io, is_paused: bool) {
        self.is_paused = is_paused;
        self.all.iter().filter_map(|member| member.channel).for_each(|channel| io.set_paused(channel, is_paused));
    }

    /// A member describes a server that is down from memory, so only a list shows that it is back.
    fn probe(&mut self, io: &mut Io, grant: Grant) {
        let (opener, is_legacy, upstream) = (self.opener.clone(), self.is_legacy(), self.upstream);
        let Some(member) = self.get(grant).filter(|member| member.probe.is_none()) else { return };
        let id = io.new_id(upstream);
        member.probe = Some(id.key());
        let modern = |method| mcp::own_request(&id, method, mcp::MODERN);
        let request = match (&member.description, opener) {
            (None, Some(opener)) => opener.with_id(&id),
            (None, None) => modern(Method::Discover),
            (Some(_), _) if is_legacy => Message::request(&id, Method::Ping, "{}"),
            (Some(_), _) => modern(Method::ListTools),
        };
        self.write(io, grant, request);
    }

    /// Nobody waits for the answer to a request that is sent so.
    fn write_copy(&mut self, io: &mut Io, grant: Grant, message: &Message) {
        let copy = match message.request_id() {
            Some(_) => message.clone().with_id(&io.new_id(self.upstream)),
            None => message.clone(),
        };
        self.write(io, grant, copy);
    }

    fn write(&mut self, io: &mut Io, grant: Grant, message: Message) {
        let (upstream, caller, is_paused) = (self.upstream, self.caller, self.is_paused);
        let is_session = !upstream.is_shared() && self.settings.is_lasting;
        let Some(member) = self.all.iter_mut().find(|it| it.grant == grant && it.connect.is_none()) else { return };
        let key = || (member.name.clone(), message.subject().unwrap_or_default().into_owned());
        match message.method() {
            Method::Subscribe if self.subscriptions.len() < self.settings.limits.max_subscriptions => {
                self.subscriptions.insert(key(), message.clone());
            }
            Method::Unsubscribe => _ = self.subscriptions.remove(&key()),
            _ => {}
        }
        let channel = member.channel.unwrap_or_else(|| {
            let channel = member.open(io, upstream, caller, is_session);
            is_paused.then(|| io.set_paused(channel, true));
            channel
        });
        io.write_line(channel, message.into_bytes());
    }
}

/// Whether an error says that the member's server is down, and not that one request has failed.
pub(super) fn is_outage(fault: &Fault) -> bool {
    matches!(fault.code, code::UNREACHABLE | code::UNAUTHORIZED)
}
