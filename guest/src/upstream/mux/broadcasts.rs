//! Paces the notifications that go to many members, since each costs a copy for every one of them.
//!
//! They only say that something has changed, so equal ones that wait are sent as one.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use super::members::MemberId;
use super::server_state::ServerState;
use super::tables::Tables;
use crate::io::{Instant, Io, Timer};
use crate::json::{self, quote};
use crate::wire::{Key, Message, Method};

const WINDOW: Duration = Duration::from_millis(100);
/// Of the copies in one window, and apart from it of what waits.
const BUDGET: usize = 8 << 20;
/// What a copy costs besides its text.
const OVERHEAD: usize = 256;

pub(super) struct Broadcasts {
    window_ends: Instant,
    spent: usize,
    /// Sent in this window, with nothing else from the server since.
    just_sent: BTreeSet<Rc<str>>,
    waiting: VecDeque<Message>,
    waiting_texts: BTreeSet<Rc<str>>,
    waiting_bytes: usize,
    timer: Timer,
}

impl Broadcasts {
    pub(super) fn new(timer: Timer) -> Self {
        let (window_ends, spent, just_sent, waiting, waiting_texts, waiting_bytes) = Default::default();
        Self { window_ends, spent, just_sent, waiting, waiting_texts, waiting_bytes, timer }
    }

    pub(super) fn push(
        &mut self,
        io: &mut Io,
        tables: &mut Tables,
        state: &ServerState,
        notification: Message,
        origin: Option<Key>,
    ) {
        if tables.members.exclusive().is_some() && tables.members.len() == 1 {
            return self.send_copies(io, tables, state, notification, origin);
        }
        self.renew_budget(io);
        if self.waiting_texts.contains(notification.text()) {
            return;
        }
        if self.spent < BUDGET && !self.just_sent.contains(notification.text()) {
            return self.send_copies(io, tables, state, notification, origin);
        }
        if self.waiting_bytes + notification.len() > BUDGET {
            return io.log_refusal("dropped a notification", "the server reports changes faster than they can be sent");
        }
        self.waiting_bytes += notification.weight() + OVERHEAD;
        self.waiting_texts.insert(notification.text().into());
        self.waiting.push_back(notification);
        self.timer.wake_by(self.window_ends);
    }

    /// Call it when time has passed, and before any other message of the server's, so that the order holds.
    pub(super) fn release(&mut self, io: &mut Io, tables: &mut Tables, state: &ServerState) {
        if !self.waiting.is_empty() {
            self.renew_budget(io);
            while let Some(notification) = self.waiting.pop_front_if(|_| self.spent < BUDGET) {
                self.waiting_bytes -= notification.weight() + OVERHEAD;
                self.waiting_texts.remove(notification.text());
                self.send_copies(io, tables, state, notification, None);
            }
        }
        if !self.waiting.is_empty() {
            self.timer.wake_by(self.window_ends);
        }
        if !self.just_sent.is_empty() {
            self.just_sent.clear();
        }
    }

    fn renew_budget(&mut self, io: &Io) {
        if self.window_ends <= io.now {
            (self.window_ends, self.spent) = (io.now + WINDOW, 0);
            self.just_sent.clear();
        }
    }

    fn send_copies(
        &mut self,
        io: &mut Io,
        tables: &mut Tables,
        state: &ServerState,
        mut notification: Message,
        origin: Option<Key>,
    ) {
        let (audience, limit) =
            (audience_of(tables, state, &notification), tables.settings.limits.max_kept().min(1 << 26));
        let is_too_large = |copy: &Message| copy.weight().saturating_mul(audience.len()) > limit;
        if audience.len() > 1 && is_too_large(&notification) {
            let uri = notification.subject().map(|uri| ("uri", quote(&uri)));
            notification = Message::notification(notification.method(), &json::object(uri));
            if notification.len() > OVERHEAD && is_too_large(&notification) {
                return io
                    .log_refusal("dropped a notification", "it is too large for all its subscribers (--max-memory)");
            }
        }
        let cost = (notification.weight() + OVERHEAD).saturating_mul(audience.len().max(1));
        self.spent = self.spent.saturating_add(cost);
        if audience.len() > 1 {
            self.just_sent.insert(notification.text().into());
        }
        let cause = origin.and_then(|origin| tables.calls.get(&origin)?.audience());
        for member in audience {
            let ticket = cause.filter(|cause| cause.member == member).map(|cause| cause.ticket);
            tables.out.deliver(member, ticket, notification.clone());
        }
    }
}

fn audience_of(tables: &Tables, state: &ServerState, notification: &Message) -> Vec<MemberId> {
    if notification.method() != Method::ResourceUpdated {
        return tables.members.hearing_changes().collect();
    }
    let mut subscribers = state.subscribers(&notification.subject().unwrap_or_default());
    subscribers.extend(tables.members.exclusive().filter(|member| !subscribers.contains(member)));
    subscribers
}
