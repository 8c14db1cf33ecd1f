//! Requests from the server: sampling, elicitation, roots and ping.
//!
//! A process does not say which call a question belongs to. The suspects are the calls that were
//! open when it arrived. It waits until those that are left are all of one party, or fails.

use std::collections::BTreeSet;

use super::notifications::{Ownership, sole_owner};
use super::tasks::Holder;
use super::{Hub, MemberId, Role};
use crate::config::FrontKind;
use crate::heap;
use crate::io::{Instant, Io, log};
use crate::upstream::{Owner, Ticket};
use crate::wire::{Id, Key, Message, Method, mcp};

pub(super) struct Question {
    /// As the server wrote it.
    id: Id,
    /// The calls that may be waiting for its answer.
    pub(super) suspects: Vec<Key>,
    since: Instant,
    state: State,
}

enum State {
    Unassigned(Message),
    Asked { member: MemberId, role: Role, ticket: Option<Ticket>, shown_id: Id, progress_token: Option<Key> },
}

impl Question {
    fn is_with(&self, wanted: MemberId) -> bool {
        matches!(self.state, State::Asked { member, .. } if member == wanted)
    }

    fn is_shown_as(&self, key: &Key) -> bool {
        matches!(&self.state, State::Asked { shown_id, .. } if shown_id.key() == *key)
    }
}

impl Hub {
    pub(super) fn handle_question(&mut self, io: &mut Io, request: Message, origin: Option<Key>) {
        let Some(id) = request.id() else { return };
        if request.method() == Method::Ping && self.exclusive.is_none() {
            return self.send(Message::result(&id, "{}"));
        }
        if self.questions.len() >= io.config.max_in_flight.saturating_add(io.config.max_parked) {
            return self.refuse(&id, "too many questions are waiting for an answer (--max-in-flight)".to_owned());
        }
        if !heap::is_half_free(request.len()) {
            return self.refuse(&id, "the bridge has no memory free for another question (--max-memory)".to_owned());
        }
        let task_owner = self.tasks.owner_of(&request).filter(|_| self.exclusive.is_none());
        let suspects = match origin.filter(|origin| self.calls.contains_key(origin)) {
            Some(origin) => vec![origin],
            None if task_owner == Some(None) => return self.refuse(&id, "the task's client has gone".to_owned()),
            None => self.find_calls(|call| {
                !call.is_modern
                    && call.suspect().is_some_and(|caller| task_owner.is_none_or(|owner| owner == Some(caller.member)))
            }),
        };
        if suspects.is_empty() {
            return match task_owner.flatten().or_else(|| self.default_audience()) {
                Some(member) if self.members[&member].role != Role::StandIn => {
                    self.ask(io, member, None, suspects, id, request)
                }
                _ => self.refuse_stray(&id, &request),
            };
        }
        let since = io.now;
        self.alarm.after(io, io.config.question_timeout);
        self.questions.push(Question { id, suspects, since, state: State::Unassigned(request) });
        self.assign_questions(io, self.questions.len() - 1);
    }

    /// A member's answer to a question. Only the member that was asked can give it.
    pub(super) fn handle_reply(&mut self, io: &mut Io, member: MemberId, reply: Message) {
        if self.is_roaming(io, member) {
            return self.send(reply);
        }
        let shown = reply.answered();
        let is_answered = |question: &Question| {
            question.is_with(member) && shown.as_ref().is_some_and(|key| question.is_shown_as(key))
        };
        let Some(index) = self.questions.iter().position(is_answered) else {
            return log!(io, Debug, "dropped a client's answer to no open question");
        };
        let question = self.close_question(io, index);
        self.send(reply.with_id(&question.id));
    }

    pub(super) fn is_progress_of_question(&self, member: MemberId, progress: &Message) -> bool {
        let token = progress.key(mcp::REPORTED_PROGRESS);
        self.questions.iter().filter(|question| question.is_with(member)).any(|question| {
            matches!(&question.state, State::Asked { progress_token, .. } if token.is_some() && *progress_token == token)
        })
    }

    /// Looks at those from `index` on.
    pub(super) fn assign_questions(&mut self, io: &mut Io, mut index: usize) {
        let mut dormant = None;
        while let Some(question) = self.questions.get(index) {
            index += 1;
            if !matches!(question.state, State::Unassigned(_)) {
                continue;
            }
            let (suspects, since) = (question.suspects.clone(), question.since);
            let dormant = dormant.get_or_insert_with(|| self.dormant_calls(io));
            // An id can be used again, so a call that began after the question is another call.
            let open = || {
                suspects.iter().filter_map(|key| self.calls.get_key_value(key)).filter(|(_, call)| call.opened <= since)
            };
            let ownership = match sole_owner(open()) {
                Ownership::Disputed => match sole_owner(open().filter(|(key, _)| !dormant.contains(key))) {
                    sole @ Ownership::Sole(_, call) if self.turns.may_ask(call) => sole,
                    _ => continue,
                },
                settled => settled,
            };
            let caller = if let Ownership::Sole(_, call) = ownership { call.audience() } else { None };
            let is_owner =
                |call: &super::Call| call.caller.map(|suspect| suspect.party) == caller.map(|caller| caller.party);
            let blocked: Vec<Key> = open().filter(|(_, call)| is_owner(call)).map(|(key, _)| key.clone()).collect();
            self.turns.note_question(blocked.iter().map(|key| &self.calls[key]));
            index -= 1;
            let Question { id, state: State::Unassigned(request), .. } = self.questions.remove(index) else { continue };
            match (caller, self.exclusive) {
                (Some(caller), _) => self.ask(io, caller.member, Some(caller.ticket), blocked, id, request),
                (None, Some(member)) => self.ask(io, member, None, blocked, id, request),
                (None, None) => self.refuse(&id, "the call that this question belongs to has ended".to_owned()),
            }
        }
    }

    /// Calls whose stand-in has held a question for long. A modern client does not say when it gives
    /// a call up, so these count as cancelled ones do: as suspects for a bounded time.
    pub(super) fn dormant_calls(&mut self, io: &mut Io) -> BTreeSet<Key> {
        let parked =
            self.questions.iter().filter(|question| matches!(question.state, State::Asked { role: Role::StandIn, .. }));
        let grace = io.config.cancel_grace;
        parked
            .filter(|question| self.alarm.is_due(io, question.since + grace))
            .flat_map(|question| question.suspects.clone())
            .collect()
    }

    pub(super) fn expire_questions(&mut self, io: &mut Io) {
        for index in (0..self.questions.len()).rev() {
            let question = &self.questions[index];
            let (limit, reason) = match question.state {
                State::Unassigned(_) => (
                    io.config.question_timeout,
                    "several clients have calls open, so the bridge cannot tell whose question this is; \
                     run it with --isolate session to give each client its own server",
                ),
                State::Asked { role, .. } if may_vanish(io, role) => {
                    (io.config.park_timeout, "the client did not answer in time (--park-timeout)")
                }
                State::Asked { .. } => continue,
            };
            if self.alarm.is_due(io, question.since + limit) {
                log!(io, Warn, "{reason}");
                let question = self.close_question(io, index);
                self.turns.note_question(question.suspects.iter().filter_map(|key| self.calls.get(key)));
                self.refuse(&question.id, reason.to_owned());
                self.tell_withdrawn(question, Message::cancellation(&Id::number(0), reason));
            }
        }
    }

    /// Gives the notification back if it is about no question.
    pub(super) fn withdraw_question(&mut self, io: &Io, notification: Message) -> Option<Message> {
        let key = notification.cancelled_exactly()?;
        let Some(index) = self.questions.iter().position(|question| question.id.exact_key() == key) else {
            return Some(notification);
        };
        let question = self.close_question(io, index);
        self.tell_withdrawn(question, notification);
        None
    }

    pub(super) fn withdraw_questions(&mut self) {
        for question in std::mem::take(&mut self.questions) {
            let notification = Message::cancellation(&question.id, "the server has gone");
            self.tell_withdrawn(question, notification);
        }
    }

    pub(super) fn abandon_questions(&mut self, io: &Io, member: MemberId) {
        while let Some(index) = self.questions.iter().position(|question| question.is_with(member)) {
            let question = self.close_question(io, index);
            self.refuse(&question.id, "the client has gone".to_owned());
        }
    }

    fn ask(
        &mut self,
        io: &mut Io,
        member: MemberId,
        ticket: Option<Ticket>,
        suspects: Vec<Key>,
        id: Id,
        request: Message,
    ) {
        let Some(asked) = self.members.get(&member) else { return };
        let role = asked.role;
        if role == Role::Sharing
            && let Some(needed) =
                mcp::missing_capability(asked.capabilities(), request.method(), request.get(&["params"]))
        {
            return self.refuse(&id, mcp::undeclared(needed));
        }
        if self.is_roaming(io, member) {
            return self.deliver(member, ticket, request);
        }
        // A server that was restarted counts from the start again, and a late answer must not fit.
        let key = id.key();
        let is_ambiguous = id.exact_key() != key && self.questions.iter().any(|other| other.is_shown_as(&key));
        let keeps_id = role == Role::Exclusive && !self.settings.was_restored && !key.could_be_ours() && !is_ambiguous;
        let shown_id = if keeps_id { id.clone() } else { io.new_id(self.owner) };
        if may_vanish(io, role) {
            self.alarm.after(io, io.config.park_timeout);
        }
        if role == Role::Sharing {
            self.tasks.note_elicitation(io, Holder::Member(member), request.get(&["params"]));
        }
        let progress_token = request.key(mcp::ASKED_PROGRESS);
        self.deliver(member, ticket, request.with_id(&shown_id));
        let state = State::Asked { member, role, ticket, shown_id, progress_token };
        self.questions.push(Question { id, suspects, since: io.now, state });
    }

    /// A question outside any call, with nobody to put it to.
    fn refuse_stray(&mut self, id: &Id, request: &Message) {
        if request.method() == Method::ListRoots && self.owner.is_shared() {
            return self.send(Message::result(id, r#"{"roots":[]}"#));
        }
        self.settings.owes_roots |= request.method() == Method::ListRoots;
        let hint = if self.owner == Owner::Shared { " (see --isolate session)" } else { "" };
        self.refuse(id, format!("no call is open, so there is no client to ask{hint}"));
    }

    fn close_question(&mut self, io: &Io, index: usize) -> Question {
        let question = self.questions.remove(index);
        self.may_assign = true;
        for key in &question.suspects {
            if let Some(call) = self.calls.get_mut(key) {
                call.heard = io.now;
            }
        }
        question
    }

    fn tell_withdrawn(&mut self, question: Question, mut notification: Message) {
        if let State::Asked { member, ticket, shown_id, .. } = question.state {
            notification.set(&["params", "requestId"], shown_id.text());
            self.deliver(member, ticket, notification);
        }
    }
}

/// An HTTP client can go without a word, and the call that awaits its answer would then keep its
/// session for ever. A stand-in has a time-out of its own.
fn may_vanish(io: &Io, role: Role) -> bool {
    role != Role::StandIn && io.config.front == FrontKind::Http
}
