//! Fails or drops a share of the calls, to test a client.

use mcp_bridge_common::config::Limits;

use super::chance::Chance;
use super::interceptor::{Emitted, Interceptor};
use crate::io::Io;
use crate::wire::{Fault, Key, Line, Message, code};

pub(super) struct FaultInjector {
    pub(super) error_rate: f64,
    pub(super) drop_rate: f64,
    pub(super) chance: Chance,
    /// Dropped, and not cancelled since.
    pub(super) dropped: Vec<Key>,
    pub(super) limits: Limits,
}

impl Interceptor for FaultInjector {
    fn before_stdin(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        if let Some(cancelled) = line.message.as_ref().and_then(Message::cancelled) {
            self.dropped.retain(|key| *key != cancelled);
            io.status.dropped_calls = self.dropped.len();
        }
        // A client that cannot connect would test nothing.
        let is_handshake = line.message.as_ref().is_some_and(|message| message.method().is_opener());
        let Some(id) = line.request_id().filter(|_| !is_handshake) else { return out.push(line) };
        let roll = self.chance.roll();
        if roll < self.error_rate {
            out.push(Line::error(&id, &Fault::new(code::INTERNAL_ERROR, "injected fault (--error-rate)")));
        } else if roll >= self.error_rate + self.drop_rate {
            out.push(line);
        } else if self.dropped.len() < self.limits.max_in_flight {
            self.dropped.push(id.key());
            io.status.dropped_calls = self.dropped.len();
        }
    }

    fn reset(&mut self, io: &mut Io) {
        self.dropped.clear();
        io.status.dropped_calls = 0;
    }
}
