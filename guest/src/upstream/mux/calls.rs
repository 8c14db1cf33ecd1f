//! The table of calls, by their ids on the wire.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use mcp_bridge_common::config::Timeouts;

use super::members::{Logs, MemberId};
use super::pending_call::{CallState, PendingCall, Requester};
use super::settings::{Coverage, Settings};
use crate::ids::UpstreamId;
use crate::io::{Instant, Io, Timer};
use crate::wire::{Id, Key, Message, Method, mcp};

/// How often a call is sent again after the server turned it away for a lost session.
const MAX_BOUNCES: u8 = 2;

pub(super) struct Calls {
    upstream: UpstreamId,
    coverage: Coverage,
    timeouts: Timeouts,
    max_waiting_bytes: usize,
    open: BTreeMap<Key, Box<PendingCall>>,
    /// Those that members await: by member, the member's own id, and the id on the wire.
    awaited: BTreeSet<(MemberId, Key, Key)>,
    /// An exclusive member's progress tokens, with their calls.
    own_tokens: BTreeSet<(Key, Key)>,
    /// Those that are not sent yet, oldest first.
    waiting: VecDeque<Key>,
    waiting_bytes: usize,
    requesters: Requesters,
    /// When the first call was sent after the server's last message.
    silent_since: Option<Instant>,
    is_paused: bool,
    /// These two are cleared by whoever acts on them.
    pub(super) has_any_ended: bool,
    pub(super) suspects_hang: bool,
    timer: Timer,
}

/// Who has called this run of the server. If only one client has, all that it says is theirs.
enum Requesters {
    Nobody,
    One(Requester),
    Many,
}

impl Calls {
    pub(super) fn new(upstream: UpstreamId, settings: &Settings, timer: Timer) -> Self {
        Self {
            upstream,
            coverage: settings.coverage,
            timeouts: settings.timeouts,
            max_waiting_bytes: settings.limits.max_waiting(),
            open: BTreeMap::new(),
            awaited: BTreeSet::new(),
            own_tokens: BTreeSet::new(),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            requesters: Requesters::Nobody,
            silent_since: None,
            is_paused: false,
            has_any_ended: false,
            suspects_hang: false,
            timer,
        }
    }

    /// Adds a member's call to those that wait. The error is a call that must fail, since too much waits.
    pub(super) fn open(
        &mut self,
        io: &mut Io,
        requester: Requester,
        is_exclusive: bool,
        id: Id,
        mut request: Message,
        own_logs: Option<Logs>,
    ) -> Result<(), Key> {
        let may_clash =
            || (id.key().could_be_ours() && self.coverage == Coverage::Whole) || self.open.contains_key(&id.key());
        let wire_id = if is_exclusive && !may_clash() { id.clone() } else { io.new_id(self.upstream) };
        let (key, progress_token) = (wire_id.key(), request.get(mcp::ASKED_PROGRESS).and_then(Id::of));
        match &progress_token {
            Some(token) if is_exclusive => _ = self.own_tokens.insert((token.key(), key.clone())),
            Some(_) => request.set(mcp::ASKED_PROGRESS, wire_id.text()),
            None => {}
        }
        let is_too_much = self.waiting_bytes + request.len() > self.max_waiting_bytes && self.waiting_bytes > 0;
        self.awaited.insert((requester.member, id.exact_key(), key.clone()));
        let call = self.insert(io, key.clone(), id, request.with_id(&wire_id), wire_id);
        (call.requester, call.progress_token, call.own_logs) = (Some(requester), progress_token, own_logs);
        if is_too_much {
            return Err(key);
        }
        self.waiting.push_back(key);
        Ok(())
    }

    /// A call of the mux's own, which need not wait its turn.
    pub(super) fn open_own(&mut self, io: &mut Io, method: Method, params: &str) -> Key {
        let id = io.new_id(self.upstream);
        self.insert(io, id.key(), id.clone(), Message::request(&id, method, params), id).wire_id.key()
    }

    pub(super) fn waiting_count(&self) -> usize {
        self.waiting.len()
    }

    /// None also for one that has ended while it waited.
    pub(super) fn pop_waiting(&mut self) -> Option<Key> {
        self.waiting.pop_front().filter(|key| self.get(key).is_some_and(PendingCall::is_waiting))
    }

    pub(super) fn push_waiting(&mut self, key: Key) {
        self.waiting.push_back(key);
    }

    /// Takes a waiting call's request, to send it.
    pub(super) fn start(&mut self, io: &Io, key: &Key) -> Option<(Message, Option<Requester>)> {
        let call = self.open.get_mut(key)?;
        let CallState::Waiting(message) = std::mem::replace(&mut call.state, CallState::Running) else { return None };
        self.waiting_bytes -= message.len();
        (call.opened, call.heard) = (io.now, io.now);
        self.silent_since.get_or_insert(io.now);
        if let Some(requester) = call.candidate() {
            self.requesters = match self.requesters {
                Requesters::One(first) if first.client != requester.client => Requesters::Many,
                Requesters::Nobody | Requesters::One(_) => Requesters::One(requester),
                Requesters::Many => Requesters::Many,
            };
        }
        Some((message, call.requester))
    }

    /// Takes back a request that provably did not run, to send it after the next handshake. The error is a
    /// call that must fail.
    pub(super) fn requeue(&mut self, request: Message) -> Result<(), Key> {
        let Some(key) = request.key(&["id"]) else { return Ok(()) };
        let Some(call) = self.open.get_mut(&key).filter(|call| call.is_running()) else { return Ok(()) };
        call.bounces += 1;
        if call.bounces > MAX_BOUNCES || call.requester.is_none() {
            return Err(key);
        }
        self.waiting_bytes += request.len();
        call.state = CallState::Waiting(request);
        self.waiting.push_back(key);
        Ok(())
    }

    /// Returns its id on the wire, if the server has heard of it. `is_server_free` says that the server is
    /// not waiting for a client.
    pub(super) fn cancel(&mut self, io: &Io, key: &Key, is_server_free: bool) -> Option<Id> {
        self.suspects_hang = self.suspects_hang || (is_server_free && self.has_waited_longest_in_vain(io, key));
        let Some(call) = self.open.get_mut(key).filter(|call| call.is_running()) else {
            self.remove(key);
            return None;
        };
        if let Some(requester) = call.requester {
            self.awaited.remove(&(requester.member, call.id.exact_key(), key.clone()));
        }
        self.has_any_ended = true;
        call.state = CallState::Cancelled { until: self.timer.after(self.timeouts.cancel_grace) };
        Some(call.wire_id.clone())
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<Box<PendingCall>> {
        let call = self.open.remove(key)?;
        if let CallState::Waiting(request) = &call.state {
            self.waiting_bytes -= request.len();
        }
        if let Some(requester) = call.audience() {
            self.awaited.remove(&(requester.member, call.id.exact_key(), key.clone()));
        }
        if let Some(token) = call.progress_token.as_ref().filter(|_| !self.own_tokens.is_empty()) {
            self.own_tokens.remove(&(token.key(), key.clone()));
        }
        self.has_any_ended = true;
        Some(call)
    }

    /// The call that an answer names, if it has been sent.
    pub(super) fn remove_answered(&mut self, key: Key) -> Option<Box<PendingCall>> {
        let found = |key: &Key| self.get(key).map(|call| (key.clone(), call.is_waiting()));
        let (key, is_waiting) = found(&key).or_else(|| found(&key.retyped()?))?;
        if is_waiting { None } else { self.remove(&key) }
    }

    /// Forgets the cancelled calls whose grace is over, and returns those about which the server has been silent
    /// for too long. It has a reason to be silent about the `blocked` ones.
    pub(super) fn expire(&mut self, io: &Io, blocked: &BTreeSet<&Key>) -> Vec<Key> {
        let (mut forgotten, mut silent) = (Vec::new(), Vec::new());
        for (key, call) in &mut self.open {
            let is_excused = self.is_paused || blocked.contains(key);
            call.heard = if is_excused { io.now } else { io.after_login(call.heard, Duration::ZERO) };
            match (&call.state, self.timeouts.call) {
                (CallState::Cancelled { until }, _) if self.timer.is_due(*until) => forgotten.push(key.clone()),
                (CallState::Cancelled { .. }, _) | (_, None) => {}
                (_, Some(timeout)) if call.method != Method::Listen && self.timer.is_due(call.heard + timeout) => {
                    silent.push(key.clone());
                }
                _ => {}
            }
        }
        forgotten.iter().for_each(|key| _ = self.remove(key));
        silent
    }

    /// While we do not read, the server's silence is not its own.
    pub(super) fn set_paused(&mut self, io: &Io, paused: bool) {
        self.is_paused = paused;
        if self.timeouts.call.is_some() {
            self.open.values_mut().for_each(|call| call.heard = io.now);
        }
    }

    pub(super) fn note_server_active(&mut self) {
        self.silent_since = None;
    }

    pub(super) fn note_heard(&mut self, io: &Io, key: &Key) {
        if let Some(call) = self.open.get_mut(key) {
            call.heard = io.now;
        }
    }

    pub(super) fn only_requester(&self) -> Option<MemberId> {
        if let Requesters::One(requester) = self.requesters { Some(requester.member) } else { None }
    }

    /// The server has gone, and the next run knows nobody.
    pub(super) fn forget_requesters(&mut self) {
        self.requesters = Requesters::Nobody;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn get(&self, key: &Key) -> Option<&PendingCall> {
        self.open.get(key).map(Box::as_ref)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Key, &PendingCall)> {
        self.open.iter().map(|(key, call)| (key, call.as_ref()))
    }

    pub(super) fn find(&self, is_wanted: impl Fn(&PendingCall) -> bool) -> Vec<Key> {
        self.iter().filter(|(_, call)| is_wanted(call)).map(|(key, _)| key.clone()).collect()
    }

    /// By the member's own id.
    pub(super) fn find_awaited(&self, member: MemberId, id: Key) -> Option<(Key, &PendingCall)> {
        let found = self.awaited.range((member, id.clone(), Key::LEAST)..).next();
        let (.., key) = found.filter(|(owner, own_id, _)| *owner == member && *own_id == id)?;
        Some((key.clone(), self.get(key)?))
    }

    /// Those that it still awaits.
    pub(super) fn of_member(&self, member: MemberId) -> impl Iterator<Item = &Key> {
        let from_first = self.awaited.range((member, Key::LEAST, Key::LEAST)..);
        from_first.take_while(move |(owner, ..)| *owner == member).map(|(.., key)| key)
    }

    /// An exclusive member's call. A server may have rounded the token, so an `exact` match only comes first.
    pub(super) fn with_own_token(&self, token: &Key, exact: Option<Id>) -> Option<Key> {
        let keys = self.own_tokens.range((token.clone(), Key::LEAST)..).take_while(|(other, _)| other == token);
        let rank = |key: &&Key| self.get(key).map(|call| (call.is_running(), call.progress_token == exact));
        keys.map(|(_, key)| key).max_by_key(rank).cloned()
    }

    fn insert(&mut self, io: &Io, key: Key, id: Id, request: Message, wire_id: Id) -> &mut PendingCall {
        self.waiting_bytes += request.len();
        if let Some(timeout) = self.timeouts.call {
            self.timer.after(timeout);
        }
        let call = PendingCall {
            requester: None,
            id,
            wire_id,
            progress_token: None,
            method: request.method(),
            subject: request.kept_subject(),
            own_logs: None,
            state: CallState::Waiting(request),
            opened: io.now,
            heard: io.now,
            bounces: 0,
        };
        self.open.entry(key).insert_entry(Box::new(call)).into_mut()
    }

    /// A client that gives such a call up has had a time-out of its own. An older call may be what keeps
    /// the server busy, and its client still wants it.
    fn has_waited_longest_in_vain(&self, io: &Io, key: &Key) -> bool {
        let is_awaited =
            |call: &&PendingCall| call.is_running() && call.method != Method::Listen && call.requester.is_some();
        let Some((call, timeout)) = self.get(key).filter(is_awaited).zip(self.timeouts.hang) else { return false };
        call.heard.min(self.silent_since.unwrap_or(call.heard)) + timeout <= io.now
            && self.iter().map(|(_, other)| other).filter(is_awaited).all(|other| other.opened >= call.opened)
    }
}
