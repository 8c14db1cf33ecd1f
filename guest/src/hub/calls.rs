//! The life of a call: it waits, it runs, and it is answered or cancelled.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Hub, Logs, MemberId, Outgoing, Role};
use crate::io::{Instant, Io, log};
use crate::upstream::{ClientId, Content, Delivery, Ticket};
use crate::wire::mcp::{self, Severity};
use crate::wire::{Fault, Id, Key, Message, Method, code, excerpt};

/// How often a call is sent again after the server turned it away for a lost session.
const MAX_BOUNCES: u8 = 2;

pub(super) struct Call {
    /// None for a call of the hub's own.
    pub(super) caller: Option<Caller>,
    pub(super) id: Id,
    pub(super) wire_id: Id,
    pub(super) progress_token: Option<Id>,
    pub(super) method: Method,
    pub(super) subject: Option<Box<str>>,
    pub(super) is_modern: bool,
    /// For a modern call, which names its own level.
    pub(super) logs: Option<Logs>,
    pub(super) state: State,
    pub(super) opened: Instant,
    pub(super) heard: Instant,
    bounces: u8,
}

#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub(super) member: MemberId,
    pub(super) party: ClientId,
    pub(super) ticket: Ticket,
}

pub(super) enum State {
    Waiting(Message),
    Running,
    /// The server may go on with it for a while, so what it says could still be about this call.
    Cancelled {
        until: Instant,
    },
}

impl Call {
    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.state, State::Running)
    }

    /// Who is still there to hear about it.
    pub(super) fn audience(&self) -> Option<Caller> {
        self.caller.filter(|_| !matches!(self.state, State::Cancelled { .. }))
    }

    /// Whose secrets the server could be telling, when it does not say.
    pub(super) fn suspect(&self) -> Option<Caller> {
        self.caller.filter(|_| !self.is_waiting() && !matches!(self.method, Method::Ping | Method::Listen))
    }
}

impl Hub {
    pub(super) fn open_call(
        &mut self,
        io: &mut Io,
        from: Option<(MemberId, Ticket)>,
        id: Id,
        mut request: Message,
        is_modern: bool,
    ) {
        let mut is_exclusive = false;
        let caller = from.and_then(|(id, ticket)| {
            let member = self.members.get(&id)?;
            is_exclusive = member.role == Role::Exclusive;
            Some(Caller { member: id, party: member.party, ticket })
        });
        let may_clash = id.key().could_be_ours() && !io.config.is_replica;
        let keeps_id = from.is_none() || (is_exclusive && !may_clash && !self.calls.contains_key(&id.key()));
        let wire_id = if keeps_id { id.clone() } else { io.new_id(self.owner) };
        let progress_token = request.get(mcp::ASKED_PROGRESS).and_then(Id::of);
        if progress_token.is_some() && !is_exclusive {
            request.set(mcp::ASKED_PROGRESS, wire_id.text());
        }
        let logs =
            is_modern.then(|| mcp::meta(&request, mcp::LOG_LEVEL).and_then(Severity::of).map_or(Logs::Off, Logs::From));
        let (key, request) = (wire_id.key(), request.with_id(&wire_id));
        let is_too_much = self.waiting_bytes + request.len() > io.config.max_waiting() && self.waiting_bytes > 0;
        self.waiting_bytes += request.len();
        self.awaited.extend(caller.map(|caller| (caller.member, id.exact_key(), key.clone())));
        self.own_tokens
            .extend(progress_token.as_ref().filter(|_| is_exclusive).map(|token| (token.key(), key.clone())));
        let call = Call {
            caller,
            id,
            wire_id,
            progress_token,
            method: request.method(),
            subject: request.kept_subject(),
            is_modern,
            logs,
            state: State::Waiting(request),
            opened: io.now,
            heard: io.now,
            bounces: 0,
        };
        self.calls.insert(key.clone(), call);
        if let Some(timeout) = io.config.timeout {
            self.alarm.after(io, timeout);
        }
        if is_too_much {
            self.fail_call(
                io,
                &key,
                &Fault::new(
                    code::OVERLOADED,
                    "too many bytes are waiting for the server (--max-message, --max-memory)",
                ),
            );
        } else if caller.is_none() {
            self.send_call(io, &key);
        } else {
            self.waiting.push_back(key);
        }
    }

    /// Sends every waiting call that may go now.
    pub(super) fn release_calls(&mut self, io: &mut Io) {
        if !self.is_ready || self.settings.holds_calls(io, &mut self.alarm) {
            return;
        }
        let mut floor = None;
        for _ in 0..self.waiting.len() {
            let Some(key) = self.waiting.pop_front() else { return };
            if !self.calls.get(&key).is_some_and(Call::is_waiting) {
                continue;
            }
            match self.take_turn(io, &key, &mut floor) {
                Ok(true) => self.send_call(io, &key),
                Ok(false) => self.waiting.push_back(key),
                Err(fault) => self.fail_call(io, &key, &fault),
            }
        }
    }

    /// Takes back a request that provably did not run, to send it after the next handshake.
    pub(super) fn requeue(&mut self, io: &mut Io, request: Message) {
        let Some(key) = request.key(&["id"]) else { return };
        let Some(call) = self.calls.get_mut(&key).filter(|call| call.is_running()) else { return };
        call.bounces += 1;
        if call.bounces > MAX_BOUNCES || call.caller.is_none() {
            let reason = "the server keeps rejecting its own session id (HTTP 404 or 400)";
            return self.fail_call(io, &key, &Fault::new(code::REFUSED, reason));
        }
        self.waiting_bytes += request.len();
        call.state = State::Waiting(request);
        self.waiting.push_back(key);
    }

    pub(super) fn handle_answer(&mut self, io: &mut Io, answer: Message) {
        // An error with no id may be about a notification, or anybody's. A transport that knows better adds the id.
        let Some(key) = answer.answered() else {
            let text = if io.config.has_plugins() { String::new() } else { excerpt(answer.text().as_bytes()) };
            return io.log_refusal("the server sent an answer with no id, which belongs to no call", &text);
        };
        let key = if self.calls.contains_key(&key) { key } else { key.retyped().unwrap_or(key) };
        if self.calls.get(&key).is_some_and(|call| !call.is_waiting()) {
            self.finish(io, &key, answer);
        } else {
            log!(io, Debug, "dropped an answer to no open request");
        }
    }

    pub(super) fn finish(&mut self, io: &mut Io, key: &Key, mut answer: Message) {
        let Some(call) = self.remove_call(key) else { return };
        self.note_setting(io, &call, &answer);
        let Some(caller) = call.audience() else { return };
        self.turns.note_answer(&call, &answer);
        if let Some(holder) = self.task_holder(io, caller.member, call.is_modern) {
            self.tasks.note_answer(io, holder, &call, &mut answer);
        }
        if call.method == Method::Listen && answer.get(&["result", "_meta", mcp::SUBSCRIPTION_ID]).is_some() {
            answer.set(&["result", "_meta", mcp::SUBSCRIPTION_ID], call.id.text());
        }
        self.deliver(caller.member, Some(caller.ticket), answer.with_id(&call.id));
    }

    pub(super) fn fail_calls(&mut self, io: &mut Io, fault: &Fault, is_affected: impl Fn(&Call) -> bool) {
        for key in self.find_calls(is_affected) {
            self.fail_call(io, &key, fault);
        }
    }

    /// Returns whether that was an open call.
    pub(super) fn cancel(&mut self, io: &mut Io, member: MemberId, notification: Message) -> bool {
        let Some(wanted) = notification.cancelled_exactly() else { return false };
        let found = self.awaited.range((member, wanted.clone(), Key::LEAST)..).next();
        let Some((.., key)) = found.filter(|(owner, id, _)| *owner == member && *id == wanted).cloned() else {
            if self.is_roaming(io, member) {
                self.send(notification);
            }
            return false;
        };
        let call = &self.calls[&key];
        let content = Content::Cancelled(call.id.clone());
        self.deliveries.push_back(Delivery {
            client: member,
            ticket: call.caller.map(|caller| caller.ticket),
            content,
        });
        self.stop_call(io, &key, Some(notification), "");
        true
    }

    pub(super) fn cancel_all(&mut self, io: &mut Io, member: MemberId) {
        for key in Vec::from_iter(self.calls_of(member).cloned()) {
            self.stop_call(io, &key, None, "the client has gone");
        }
    }

    /// Those that it still awaits.
    pub(super) fn calls_of(&self, member: MemberId) -> impl Iterator<Item = &Key> {
        let from_first = self.awaited.range((member, Key::LEAST, Key::LEAST)..);
        from_first.take_while(move |(owner, ..)| *owner == member).map(|(.., key)| key)
    }

    pub(super) fn expire_calls(&mut self, io: &mut Io) {
        let (mut forgotten, mut silent) = (Vec::new(), Vec::new());
        let questions = self.questions.iter().filter(|_| io.config.timeout.is_some());
        let blocked: BTreeSet<&Key> = questions.flat_map(|question| &question.suspects).collect();
        for (key, call) in &mut self.calls {
            if self.is_paused || blocked.contains(key) {
                call.heard = io.now;
            }
            call.heard = io.after_login(call.heard, Duration::ZERO);
            match (&call.state, io.config.timeout) {
                (State::Cancelled { until }, _) if self.alarm.is_due(io, *until) => forgotten.push(key.clone()),
                (State::Cancelled { .. }, _) | (_, None) => {}
                (_, Some(timeout)) if call.method != Method::Listen && self.alarm.is_due(io, call.heard + timeout) => {
                    silent.push((key.clone(), timeout));
                }
                _ => {}
            }
        }
        for key in &forgotten {
            self.remove_call(key);
        }
        for (key, timeout) in silent {
            let call = &self.calls[&key];
            let reason = format!("timed out: the server was silent for {} ms (--timeout)", timeout.as_millis());
            if let Some(caller) = call.caller {
                self.deliver(
                    caller.member,
                    Some(caller.ticket),
                    Message::error(&call.id, &Fault::new(code::TIMED_OUT, reason)),
                );
            }
            self.suspects_hang = true;
            self.stop_call(io, &key, None, "timed out");
            io.note_connection_failure();
        }
    }

    pub(super) fn find_calls(&self, is_wanted: impl Fn(&Call) -> bool) -> Vec<Key> {
        self.calls.iter().filter(|(_, call)| is_wanted(call)).map(|(key, _)| key.clone()).collect()
    }

    pub(super) fn remove_call(&mut self, key: &Key) -> Option<Call> {
        let call = self.calls.remove(key)?;
        if let State::Waiting(request) = &call.state {
            self.waiting_bytes -= request.len();
        }
        if let Some(caller) = call.audience() {
            self.awaited.remove(&(caller.member, call.id.exact_key(), key.clone()));
        }
        if let Some(token) = call.progress_token.as_ref().filter(|_| !self.own_tokens.is_empty()) {
            self.own_tokens.remove(&(token.key(), key.clone()));
        }
        self.may_assign = true;
        Some(call)
    }

    fn send_call(&mut self, io: &Io, key: &Key) {
        let Some(call) = self.calls.get_mut(key) else { return };
        let State::Waiting(message) = std::mem::replace(&mut call.state, State::Running) else { return };
        self.waiting_bytes -= message.len();
        (call.opened, call.heard) = (io.now, io.now);
        self.silent_since.get_or_insert(io.now);
        if let Some(caller) = call.suspect() {
            self.callers.note(caller);
        }
        let member = call.caller.and_then(|caller| self.members.get(&caller.member));
        let sender = member.and_then(|member| Some((member.profile.clone()?, member.logs)));
        self.outgoing.push_back(Outgoing { message, sender });
    }

    fn fail_call(&mut self, io: &mut Io, key: &Key, fault: &Fault) {
        if let Some(call) = self.calls.get(key) {
            self.finish(io, key, Message::error(&call.wire_id, fault));
        }
    }

    /// A client that gives such a call up has had a time-out of its own. An older call may be what keeps
    /// the server busy, and its client still wants it.
    fn has_waited_longest_in_vain(&self, io: &Io, key: &Key) -> bool {
        let is_awaited = |call: &&Call| call.is_running() && call.method != Method::Listen && call.caller.is_some();
        let Some((call, timeout)) = self.calls.get(key).filter(is_awaited).zip(io.config.hang_timeout) else {
            return false;
        };
        call.heard.min(self.silent_since.unwrap_or(call.heard)) + timeout <= io.now
            && self.questions.is_empty()
            && self.calls.values().filter(is_awaited).all(|other| other.opened >= call.opened)
    }

    /// Tells the server, if it has heard of the call, with the client's notification or our reason.
    fn stop_call(&mut self, io: &mut Io, key: &Key, notification: Option<Message>, reason: &str) {
        self.suspects_hang = self.suspects_hang || self.has_waited_longest_in_vain(io, key);
        let Some(call) = self.calls.get_mut(key).filter(|call| call.is_running()) else {
            self.remove_call(key);
            return;
        };
        if let Some(caller) = call.caller {
            self.awaited.remove(&(caller.member, call.id.exact_key(), key.clone()));
        }
        self.may_assign = true;
        call.state = State::Cancelled { until: self.alarm.after(io, io.config.cancel_grace) };
        let mut notification = notification.unwrap_or_else(|| Message::cancellation(&call.wire_id, reason));
        notification.set(&["params", "requestId"], call.wire_id.text());
        self.send(notification);
    }
}
