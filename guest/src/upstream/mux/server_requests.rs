//! Requests from the server: sampling, elicitation, roots and ping.
//!
//! A process does not say which call such a request belongs to. The candidates are the calls that were
//! open when it arrived. It waits until those that are left are all of one client, or fails.

use std::collections::BTreeSet;

use super::attribution::{Attribution, attribute};
use super::members::{MemberId, Role};
use super::pending_call::PendingCall;
use super::settings::Settings;
use super::tables::Tables;
use super::tasks::Holder;
use super::turns::Turns;
use crate::heap;
use crate::ids::{Ticket, UpstreamId};
use crate::io::{Instant, Io, Timer, log};
use crate::wire::{Id, Key, Message, Method, mcp};

pub(super) struct ServerRequests {
    open: Vec<ServerRequest>,
    /// Whether something has happened that may have left one with a single client as its candidate.
    may_assign: bool,
    /// The server asked for roots when there was no call to carry the request.
    pub(super) owes_roots: bool,
    timer: Timer,
}

struct ServerRequest {
    /// As the server wrote it.
    id: Id,
    /// The calls that may be waiting for its answer.
    candidates: Vec<Key>,
    since: Instant,
    state: State,
}

enum State {
    Unassigned(Message),
    Sent { member: MemberId, role: Role, ticket: Option<Ticket>, shown_id: Id, progress_token: Option<Key> },
}

impl ServerRequest {
    fn is_with(&self, wanted: MemberId) -> bool {
        matches!(self.state, State::Sent { member, .. } if member == wanted)
    }

    fn is_shown_as(&self, key: &Key) -> bool {
        matches!(&self.state, State::Sent { shown_id, .. } if shown_id.key() == *key)
    }

    fn tell_withdrawn(self, tables: &mut Tables, mut notification: Message) {
        if let State::Sent { member, ticket, shown_id, .. } = self.state {
            notification.set(&["params", "requestId"], shown_id.text());
            tables.out.deliver(member, ticket, notification);
        }
    }
}

impl ServerRequests {
    pub(super) fn new(timer: Timer) -> Self {
        Self { open: Vec::new(), may_assign: false, owes_roots: false, timer }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// `origin` is the call on whose stream it came.
    pub(super) fn handle_request(
        &mut self,
        io: &mut Io,
        tables: &mut Tables,
        turns: &mut Turns,
        request: Message,
        origin: Option<Key>,
    ) {
        let (Some(id), is_shared) = (request.id(), tables.members.exclusive().is_none()) else { return };
        if request.method() == Method::Ping && is_shared {
            return tables.out.send(Message::result(&id, "{}"));
        }
        if self.open.len() >= tables.settings.limits.max_server_requests() {
            return tables.out.refuse(&id, "too many server requests are waiting for an answer (--max-in-flight)");
        }
        if !heap::is_half_free(request.len()) {
            return tables.out.refuse(&id, "the bridge has no memory free for another server request (--max-memory)");
        }
        let task_owner = tables.tasks.owner_of(&request).filter(|_| is_shared);
        let candidates = match origin.filter(|origin| tables.calls.get(origin).is_some()) {
            Some(origin) => vec![origin],
            None if task_owner == Some(None) => return tables.out.refuse(&id, "the task's client has gone"),
            None => tables.calls.find(|call| {
                !call.is_sessionless()
                    && call.candidate().is_some_and(|it| task_owner.is_none_or(|owner| owner == Some(it.member)))
            }),
        };
        if candidates.is_empty() {
            let is_client = |member: &MemberId| tables.members.get(*member).is_some_and(|it| it.role != Role::StandIn);
            let of_caller = || tables.members.latest_for(&request).filter(|_| tables.settings.has_one_caller);
            return match task_owner.flatten().or_else(of_caller).or_else(|| tables.default_audience()).filter(is_client)
            {
                Some(member) => self.send(io, tables, (member, None), candidates, id, request),
                None => self.refuse_stray(tables, &id, &request),
            };
        }
        self.timer.after(tables.settings.timeouts.server_request);
        self.open.push(ServerRequest { id, candidates, since: io.now, state: State::Unassigned(request) });
        self.assign(io, tables, turns, self.open.len() - 1);
    }

    /// Only the member that was sent a request can answer it.
    pub(super) fn handle_reply(&mut self, io: &mut Io, tables: &mut Tables, member: MemberId, reply: Message) {
        if tables.is_partly_seen(member) {
            return tables.out.send(reply);
        }
        let shown = reply.answered();
        let is_answered =
            |it: &ServerRequest| it.is_with(member) && shown.as_ref().is_some_and(|key| it.is_shown_as(key));
        let Some(index) = self.open.iter().position(is_answered) else {
            return log!(io, Debug, "dropped a client's answer to no open server request");
        };
        let request = self.close(io, tables, index);
        tables.out.send(reply.with_id(&request.id));
    }

    pub(super) fn is_progress_of(&self, member: MemberId, progress: &Message) -> bool {
        let token = progress.key(mcp::REPORTED_PROGRESS);
        self.open.iter().filter(|request| request.is_with(member)).any(|request| {
            matches!(&request.state, State::Sent { progress_token, .. } if token.is_some() && *progress_token == token)
        })
    }

    pub(super) fn assign_if_changed(&mut self, io: &mut Io, tables: &mut Tables, turns: &mut Turns) {
        if std::mem::take(&mut self.may_assign) | std::mem::take(&mut tables.calls.has_any_ended) {
            self.assign(io, tables, turns, 0);
        }
    }

    /// The calls that may be waiting for a client.
    pub(super) fn blocked_calls(&self) -> BTreeSet<&Key> {
        let mut calls = BTreeSet::new();
        calls.extend(self.open.iter().flat_map(|request| &request.candidates));
        calls
    }

    /// Calls whose stand-in has held a request for long. Its client does not say when it gives a call up,
    /// so these count as cancelled ones do: as candidates for a bounded time.
    pub(super) fn dormant_calls(&mut self, settings: &Settings) -> BTreeSet<Key> {
        let parked =
            self.open.iter().filter(|request| matches!(request.state, State::Sent { role: Role::StandIn, .. }));
        let dormant = parked.filter(|request| self.timer.is_due(request.since + settings.timeouts.cancel_grace));
        let mut calls = BTreeSet::new();
        calls.extend(dormant.flat_map(|request| request.candidates.clone()));
        calls
    }

    pub(super) fn expire(&mut self, io: &mut Io, tables: &mut Tables, turns: &mut Turns) {
        self.may_assign = true;
        for index in (0..self.open.len()).rev() {
            let (request, timeouts) = (&self.open[index], &tables.settings.timeouts);
            let (limit, reason) = match request.state {
                State::Unassigned(_) => (
                    timeouts.server_request,
                    "several clients have calls open, so the bridge cannot tell which of them this request is for; \
                     run it with --isolate session to give each client its own server",
                ),
                State::Sent { role, .. } if may_vanish(&tables.settings, role) => {
                    (timeouts.park, "the client did not answer in time (--park-timeout)")
                }
                State::Sent { .. } => continue,
            };
            if self.timer.is_due(request.since + limit) {
                log!(io, Warn, "{reason}");
                let request = self.close(io, tables, index);
                turns.note_server_request(request.candidates.iter().filter_map(|key| tables.calls.get(key)));
                tables.out.refuse(&request.id, reason);
                request.tell_withdrawn(tables, Message::cancellation(&Id::number(0), reason));
            }
        }
    }

    /// Gives the cancellation back if it is about no server request.
    pub(super) fn withdraw(&mut self, io: &Io, tables: &mut Tables, notification: Message) -> Option<Message> {
        let key = notification.cancelled_exactly()?;
        let Some(index) = self.open.iter().position(|request| request.id.exact_key() == key) else {
            return Some(notification);
        };
        self.close(io, tables, index).tell_withdrawn(tables, notification);
        None
    }

    pub(super) fn withdraw_all(&mut self, tables: &mut Tables) {
        for request in std::mem::take(&mut self.open) {
            let notification = Message::cancellation(&request.id, "the server has gone");
            request.tell_withdrawn(tables, notification);
        }
    }

    pub(super) fn abandon(&mut self, io: &Io, tables: &mut Tables, member: MemberId) {
        while let Some(index) = self.open.iter().position(|request| request.is_with(member)) {
            let request = self.close(io, tables, index);
            tables.out.refuse(&request.id, "the client has gone");
        }
    }

    /// Looks at those from `index` on.
    fn assign(&mut self, io: &mut Io, tables: &mut Tables, turns: &mut Turns, mut index: usize) {
        let mut dormant = None;
        while let Some(request) = self.open.get(index) {
            index += 1;
            if !matches!(request.state, State::Unassigned(_)) {
                continue;
            }
            let (candidates, since) = (request.candidates.clone(), request.since);
            let dormant = dormant.get_or_insert_with(|| self.dormant_calls(&tables.settings));
            // An id can be used again, so a call that began after the request is another call.
            let open = || {
                candidates.iter().filter_map(|key| Some((key, tables.calls.get(key).filter(|it| it.opened <= since)?)))
            };
            let attribution = match attribute(open()) {
                Attribution::Ambiguous if tables.settings.has_one_caller => {
                    let is_waiting = |key: &Key| {
                        self.open.iter().any(|it| matches!(it.state, State::Sent { .. }) && it.candidates.contains(key))
                    };
                    let rank = |(key, call): &(&Key, &PendingCall)| {
                        (!call.method.may_need_input(), is_waiting(key), call.opened)
                    };
                    attribute(open().filter(|(_, call)| call.audience().is_some()).min_by_key(rank).into_iter())
                }
                Attribution::Ambiguous => match attribute(open().filter(|(key, _)| !dormant.contains(key))) {
                    sole @ Attribution::Sole(_, call) if turns.may_ask(call) => sole,
                    _ => continue,
                },
                settled => settled,
            };
            let requester = if let Attribution::Sole(_, call) = attribution { call.audience() } else { None };
            let is_owner = |call: &PendingCall| call.requester.map(|it| it.client) == requester.map(|it| it.client);
            let blocked = || open().filter(|(_, call)| is_owner(call));
            turns.note_server_request(blocked().map(|(_, call)| call));
            let blocked = blocked().map(|(key, _)| key.clone()).collect();
            index -= 1;
            let ServerRequest { id, state: State::Unassigned(request), .. } = self.open.remove(index) else { continue };
            match requester.map(|it| (it.member, Some(it.ticket))).or(tables.members.exclusive().map(|it| (it, None))) {
                Some(receiver) => self.send(io, tables, receiver, blocked, id, request),
                None => tables.out.refuse(&id, "the call that this request belongs to has ended"),
            }
        }
    }

    fn send(
        &mut self,
        io: &mut Io,
        tables: &mut Tables,
        (member, ticket): (MemberId, Option<Ticket>),
        candidates: Vec<Key>,
        id: Id,
        request: Message,
    ) {
        let Some(receiver) = tables.members.get(member) else { return };
        let role = receiver.role;
        if role == Role::Sharing
            && let Some(needed) =
                mcp::missing_capability(receiver.capabilities(), request.method(), request.get(&["params"]))
        {
            return tables.out.refuse(&id, mcp::undeclared(needed));
        }
        if tables.is_partly_seen(member) {
            return tables.out.deliver(member, ticket, request);
        }
        // A server that was restarted counts from the start again, and a late answer must not fit.
        let key = id.key();
        let is_ambiguous = id.exact_key() != key && self.open.iter().any(|other| other.is_shown_as(&key));
        let keeps_id = role == Role::Exclusive && !tables.was_restarted && !key.could_be_ours() && !is_ambiguous;
        let shown_id = if keeps_id { id.clone() } else { io.new_id(tables.upstream) };
        if may_vanish(&tables.settings, role) {
            self.timer.after(tables.settings.timeouts.park);
        }
        if role == Role::Sharing {
            tables.tasks.note_elicitation(Holder::Member(member), request.get(&["params"]));
        }
        let progress_token = request.key(mcp::ASKED_PROGRESS);
        tables.out.deliver(member, ticket, request.with_id(&shown_id));
        let state = State::Sent { member, role, ticket, shown_id, progress_token };
        self.open.push(ServerRequest { id, candidates, since: io.now, state });
    }

    /// A request outside any call, with nobody to send it to.
    fn refuse_stray(&mut self, tables: &mut Tables, id: &Id, request: &Message) {
        if request.method() == Method::ListRoots && tables.upstream.is_shared() {
            self.owes_roots = tables.settings.has_one_caller;
            return tables.out.send(Message::result(id, r#"{"roots":[]}"#));
        }
        self.owes_roots |= request.method() == Method::ListRoots;
        let hint = if tables.upstream == UpstreamId::Shared { " (see --isolate session)" } else { "" };
        tables.out.refuse(id, format!("no call is open, so there is no client to ask{hint}"));
    }

    fn close(&mut self, io: &Io, tables: &mut Tables, index: usize) -> ServerRequest {
        let request = self.open.remove(index);
        self.may_assign = true;
        request.candidates.iter().for_each(|key| tables.calls.note_heard(io, key));
        request
    }
}

/// The call that awaits such a client's answer would keep its session for ever. A stand-in has a time-out of its own.
fn may_vanish(settings: &Settings, role: Role) -> bool {
    role != Role::StandIn && settings.clients_may_vanish
}
