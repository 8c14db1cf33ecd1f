//! Finds who may hear what a server says of its own accord.

use super::calls::{Call, Caller};
use super::{Hub, Logs, MemberId};
use crate::config::Era;
use crate::io::{Io, log};
use crate::upstream::{Content, Delivery, Ticket};
use crate::wire::{Id, Key, Message, Method, excerpt, mcp};

/// Who has called this run of the server. If only one party has, all that it says is theirs.
pub(super) enum Callers {
    Nobody,
    One(Caller),
    Many,
}

impl Callers {
    pub(super) fn note(&mut self, caller: Caller) {
        *self = match self {
            Self::Nobody => Self::One(caller),
            Self::One(first) if first.party == caller.party => Self::One(caller),
            _ => Self::Many,
        }
    }
}

/// The newest running call among `suspects`, if all of them are of one party.
pub(super) fn sole_owner<'a>(suspects: impl Iterator<Item = (&'a Key, &'a Call)>) -> Ownership<'a> {
    let mut ownership = Ownership::Nobody;
    let mut party = None;
    for (key, call) in suspects {
        let Some(caller) = call.suspect() else { continue };
        if *party.get_or_insert(caller.party) != caller.party {
            return Ownership::Disputed;
        }
        // A call that can carry a question is preferred, then the newest.
        let rank = |call: &Call| (call.is_running(), call.method.may_need_input(), call.opened);
        if !matches!(ownership, Ownership::Sole(_, best) if rank(best) > rank(call)) {
            ownership = Ownership::Sole(key, call);
        }
    }
    ownership
}

pub(super) enum Ownership<'a> {
    Nobody,
    Sole(&'a Key, &'a Call),
    Disputed,
}

impl Hub {
    pub(super) fn handle_notification(&mut self, io: &mut Io, notification: Message, origin: Option<Key>) {
        if let Some(subscription) = notification.key(mcp::NOTIFIED_SUBSCRIPTION) {
            return self.pass_to_listener(&subscription, notification);
        }
        match notification.method() {
            Method::Progress => self.pass_progress(io, notification, origin),
            Method::Cancelled => self.handle_withdrawal(io, notification, origin),
            method if method.is_change() => self.broadcast(io, notification, origin),
            _ => self.pass_to_owner(io, notification, origin),
        }
    }

    /// The member that may hear a message that names no call, when no call is open.
    pub(super) fn default_audience(&self) -> Option<MemberId> {
        let only_caller = if let Callers::One(caller) = self.callers { Some(caller.member) } else { None };
        self.exclusive.or(only_caller).filter(|member| self.members.contains_key(member))
    }

    fn pass_to_listener(&mut self, subscription: &Key, mut notification: Message) {
        let Some(call) = self.calls.get(subscription).filter(|call| call.method == Method::Listen) else { return };
        let Some(caller) = call.audience() else { return };
        notification.set(mcp::NOTIFIED_SUBSCRIPTION, call.id.text());
        if notification.method() == Method::Cancelled {
            return self.end_listen(subscription, notification);
        }
        self.deliver(caller.member, Some(caller.ticket), notification);
    }

    /// A server cancels either a question of its own or a listen stream of ours.
    fn handle_withdrawal(&mut self, io: &mut Io, notification: Message, origin: Option<Key>) {
        let Some(key) = notification.cancelled() else { return };
        if self.exclusive.is_some_and(|member| self.is_roaming(io, member)) && self.era() == Era::Legacy {
            return self.pass_to_owner(io, notification, origin);
        }
        let is_listen = self.calls.get(&key).is_some_and(|call| call.method == Method::Listen);
        if let Some(notification) = self.withdraw_question(io, notification).filter(|_| is_listen) {
            self.end_listen(&key, notification);
        }
    }

    fn end_listen(&mut self, key: &Key, mut notification: Message) {
        let Some(call) = self.remove_call(key) else { return };
        let Some(Caller { member, ticket, .. }) = call.audience() else { return };
        notification.set(&["params", "requestId"], call.id.text());
        self.deliver(member, Some(ticket), notification);
        self.deliveries.push_back(Delivery {
            client: member,
            ticket: Some(ticket),
            content: Content::Cancelled(call.id),
        });
    }

    fn pass_progress(&mut self, io: &Io, mut progress: Message, origin: Option<Key>) {
        let Some(token) = progress.key(mcp::REPORTED_PROGRESS) else { return };
        if let Some(member) = self.exclusive.filter(|_| !token.could_be_ours() || !self.calls.contains_key(&token)) {
            return self.pass_own_progress(io, member, progress, &token, origin);
        }
        // The token is the id that we gave the call.
        let audience = match self.calls.get_mut(&token) {
            Some(call) => {
                call.heard = io.now;
                let asked = call.audience().zip(call.progress_token.as_ref());
                asked.map(|(caller, own_token)| (caller.member, Some(caller.ticket), own_token))
            }
            None => self.tasks.progress_owner(&token).map(|(member, own_token)| (member, None, own_token)),
        };
        if let Some((member, ticket, own_token)) = audience {
            progress.set(mcp::REPORTED_PROGRESS, own_token.text());
            self.deliver(member, ticket, progress);
        }
    }

    /// An exclusive member has kept its tokens, and hears of progress that outlives its call too.
    fn pass_own_progress(
        &mut self,
        io: &Io,
        member: MemberId,
        mut progress: Message,
        token: &Key,
        origin: Option<Key>,
    ) {
        let has_token = |call: &Call| call.progress_token.as_ref().is_some_and(|own| own.key() == *token);
        let key = origin.or_else(|| self.call_with_token(&progress, token));
        let call = key.and_then(|key| self.calls.get_mut(&key)).filter(|call| has_token(call));
        let Some(call) = call else { return self.deliver(member, None, progress) };
        call.heard = io.now;
        if let Some((caller, own_token)) = call.audience().zip(call.progress_token.as_ref()) {
            progress.set(mcp::REPORTED_PROGRESS, own_token.text());
            self.deliver(caller.member, Some(caller.ticket), progress);
        }
    }

    /// A server may have rounded the token, so an exact match only comes first.
    fn call_with_token(&self, progress: &Message, token: &Key) -> Option<Key> {
        let exact = progress.get(mcp::REPORTED_PROGRESS).and_then(Id::of);
        let keys = self.own_tokens.range((token.clone(), Key::LEAST)..).take_while(|(other, _)| other == token);
        let rank = |key: &&Key| self.calls.get(key).map(|call| (call.is_running(), call.progress_token == exact));
        keys.map(|(_, key)| key).max_by_key(rank).cloned()
    }

    fn pass_to_owner(&mut self, io: &mut Io, notification: Message, origin: Option<Key>) {
        let Some((member, ticket, call_logs)) = self.find_owner(io, &notification, origin) else {
            let text = notification.get(&["params"]).map_or("", |params| params.text());
            return log!(io, Info, "server {}: {}", notification.method_name(), excerpt(text.as_bytes()));
        };
        // The server itself filters for a member that has it alone.
        let is_filtered = notification.method() == Method::Log && self.exclusive != Some(member);
        let logs = call_logs.or_else(|| Some(self.members.get(&member)?.logs));
        if !is_filtered || logs.is_some_and(|logs| logs.admits(&notification)) {
            self.deliver(member, ticket, notification);
        }
    }

    fn find_owner(
        &mut self,
        io: &Io,
        message: &Message,
        origin: Option<Key>,
    ) -> Option<(MemberId, Option<Ticket>, Option<Logs>)> {
        let named = self.tasks.owner_of(message).filter(|_| self.exclusive.is_none());
        let key = match (origin, named) {
            (Some(origin), _) if self.calls.contains_key(&origin) => Some(origin),
            (_, Some(owner)) => return Some((owner?, None, None)),
            // It came on a stream of the server's own, so an exclusive member gets it as it came.
            _ if !self.is_process && self.exclusive.is_some() => None,
            _ => {
                // A modern server logs only for requests that asked it to.
                let logs_of = |call: &Call| call.logs.or_else(|| Some(self.members.get(&call.caller?.member)?.logs));
                let is_ruled_out = |call: &Call| {
                    (call.is_modern || self.era() == Era::Modern)
                        && matches!(logs_of(call), Some(Logs::Off | Logs::Unspecified))
                };
                let suspects =
                    self.calls.iter().filter(|(_, call)| message.method() != Method::Log || !is_ruled_out(call));
                match sole_owner(suspects) {
                    Ownership::Sole(key, _) => Some(key.clone()),
                    Ownership::Nobody => None,
                    Ownership::Disputed => return None,
                }
            }
        };
        let Some(call) = key.and_then(|key| self.calls.get_mut(&key)) else {
            return Some((self.default_audience()?, None, None));
        };
        call.heard = io.now;
        match call.audience() {
            Some(caller) => Some((caller.member, Some(caller.ticket), call.logs)),
            None => Some((self.exclusive?, None, None)),
        }
    }
}
