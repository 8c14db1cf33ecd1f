//! Paces the notifications that go to many members, since each costs a copy for every one of them.
//!
//! They only say that something has changed, so equal ones that wait are sent as one.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use super::{Hub, MemberId};
use crate::io::{Instant, Io};
use crate::json::{self, quote};
use crate::wire::{Key, Message, Method};

const WINDOW: Duration = Duration::from_millis(100);
/// Of the copies in one window, and apart from it of what waits.
const BUDGET: usize = 8 << 20;
/// What a copy costs besides its text.
const OVERHEAD: usize = 256;

#[derive(Default)]
pub(super) struct Broadcasts {
    window_ends: Instant,
    spent: usize,
    /// Sent in this window, with nothing else from the server since.
    just_sent: BTreeSet<Rc<str>>,
    waiting: VecDeque<Message>,
    waiting_texts: BTreeSet<Rc<str>>,
    waiting_bytes: usize,
}

impl Hub {
    pub(super) fn broadcast(&mut self, io: &mut Io, notification: Message, origin: Option<Key>) {
        if self.exclusive.is_some() && self.members.len() == 1 {
            return self.send_copies(io, notification, origin);
        }
        self.renew_budget(io);
        let broadcasts = &mut self.broadcasts;
        if broadcasts.waiting_texts.contains(notification.text()) {
            return;
        }
        if broadcasts.spent < BUDGET && !broadcasts.just_sent.contains(notification.text()) {
            return self.send_copies(io, notification, origin);
        }
        if broadcasts.waiting_bytes + notification.len() > BUDGET {
            return io.log_refusal("dropped a notification", "the server reports changes faster than they can be sent");
        }
        broadcasts.waiting_bytes += notification.weight() + OVERHEAD;
        broadcasts.waiting_texts.insert(notification.text().into());
        broadcasts.waiting.push_back(notification);
        self.alarm.set(io, broadcasts.window_ends);
    }

    /// Call it when time has passed, and before any other message of the server's, so that the order holds.
    pub(super) fn release_broadcasts(&mut self, io: &mut Io) {
        if !self.broadcasts.waiting.is_empty() {
            self.renew_budget(io);
            while let Some(notification) = self.broadcasts.waiting.pop_front_if(|_| self.broadcasts.spent < BUDGET) {
                self.broadcasts.waiting_bytes -= notification.weight() + OVERHEAD;
                self.broadcasts.waiting_texts.remove(notification.text());
                self.send_copies(io, notification, None);
            }
        }
        if !self.broadcasts.waiting.is_empty() {
            self.alarm.set(io, self.broadcasts.window_ends);
        }
        self.broadcasts.just_sent.clear();
    }

    fn renew_budget(&mut self, io: &Io) {
        let broadcasts = &mut self.broadcasts;
        if broadcasts.window_ends <= io.now {
            (broadcasts.window_ends, broadcasts.spent) = (io.now + WINDOW, 0);
            broadcasts.just_sent.clear();
        }
    }

    fn send_copies(&mut self, io: &mut Io, mut notification: Message, origin: Option<Key>) {
        let audience = self.audience_of(&notification);
        let is_too_large =
            |copy: &Message| copy.weight().saturating_mul(audience.len()) > io.config.max_kept().min(1 << 26);
        if audience.len() > 1 && is_too_large(&notification) {
            let uri = notification.subject().map(|uri| ("uri", quote(&uri)));
            notification = Message::notification(notification.method(), &json::object(uri));
            if notification.len() > OVERHEAD && is_too_large(&notification) {
                return io
                    .log_refusal("dropped a notification", "it is too large for all its subscribers (--max-memory)");
            }
        }
        let cost = (notification.weight() + OVERHEAD).saturating_mul(audience.len().max(1));
        self.broadcasts.spent = self.broadcasts.spent.saturating_add(cost);
        if audience.len() > 1 {
            self.broadcasts.just_sent.insert(notification.text().into());
        }
        let cause = origin.and_then(|origin| self.calls.get(&origin)?.audience());
        for member in audience {
            let ticket = cause.filter(|cause| cause.member == member).map(|cause| cause.ticket);
            self.deliver(member, ticket, notification.clone());
        }
    }

    fn audience_of(&self, notification: &Message) -> Vec<MemberId> {
        if notification.method() != Method::ResourceUpdated {
            return self.members.iter().filter(|(_, member)| member.hears_changes).map(|(id, _)| *id).collect();
        }
        let mut subscribers = self.settings.subscribers(&notification.subject().unwrap_or_default());
        subscribers.extend(self.exclusive.filter(|member| !subscribers.contains(member)));
        subscribers
    }
}
