//! Where messages wait, in order, until there has been a handshake: the first, or one for more capabilities.

use std::collections::{BTreeSet, VecDeque};

use mcp_bridge_common::config::Limits;

use super::delivery::Delivery;
use crate::ids::{Client, ClientId, Ticket};
use crate::map::Map;
use crate::wire::{Fault, Key, Message, code};

pub(super) struct Pending {
    limits: Limits,
    /// By the order of their arrival.
    waiting: Map<u64, (Client, Ticket, Message)>,
    requests: BTreeSet<(ClientId, Key, u64)>,
    bytes: usize,
    refusals: VecDeque<Delivery>,
}

impl Pending {
    pub(super) fn new(limits: Limits) -> Self {
        let (waiting, requests, bytes, refusals) = Default::default();
        Self { limits, waiting, requests, bytes, refusals }
    }

    pub(super) fn hold(&mut self, client: Client, ticket: Ticket, message: Message) {
        if let Some(key) = message.cancelled_exactly() {
            return self.cancel(client.id, key);
        }
        if (self.bytes + message.len() > self.limits.max_waiting() && self.bytes > 0)
            || self.waiting.len() > self.limits.max_in_flight.saturating_mul(2)
        {
            let fault = Fault::new(code::OVERLOADED, "too much is waiting for the server to start (--max-in-flight)");
            return self.refuse(client, ticket, &message, &fault);
        }
        let place = self.waiting.iter().next_back().map_or(0, |(last, _)| last + 1);
        self.bytes += message.len();
        self.requests.extend(message.request_id().map(|id| (client.id, id.exact_key(), place)));
        self.waiting.insert(place, (client, ticket, message));
    }

    pub(super) fn poll(&mut self) -> Option<Delivery> {
        self.refusals.pop_front()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn is_congested(&self) -> bool {
        self.waiting.len() >= self.limits.max_in_flight
    }

    fn cancel(&mut self, client: ClientId, key: Key) {
        for (.., place) in self.requests.extract_if((client, key.clone(), 0)..=(client, key, u64::MAX), |_| true) {
            let Some((_, ticket, message)) = self.waiting.remove(&place) else { continue };
            self.bytes -= message.len();
            self.refusals.extend(message.id().map(|id| Delivery::cancelled(client, ticket, id)));
        }
    }

    pub(super) fn forget(&mut self, client: ClientId) {
        for (.., place) in self.requests.extract_if((client, Key::LEAST, 0)..(client + 1, Key::LEAST, 0), |_| true) {
            self.bytes -= self.waiting.remove(&place).map_or(0, |(.., message)| message.len());
        }
    }

    pub(super) fn refuse_all(&mut self, fault: &Fault) {
        self.take().for_each(|(client, ticket, message)| self.refuse(client, ticket, &message, fault));
    }

    fn refuse(&mut self, client: Client, ticket: Ticket, message: &Message, fault: &Fault) {
        let refusal = message.request_id().map(|id| Message::error(&id, fault));
        self.refusals.extend(refusal.map(|refusal| Delivery::message(client.id, Some(ticket), refusal)));
    }

    pub(super) fn take(&mut self) -> impl Iterator<Item = (Client, Ticket, Message)> + use<> {
        (self.bytes, self.requests) = Default::default();
        std::mem::take(&mut self.waiting).into_values()
    }
}
