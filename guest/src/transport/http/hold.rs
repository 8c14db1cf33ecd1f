//! Separate POSTs can overtake each other. So later ones wait until `notifications/initialized` has been
//! accepted, and then briefly for the GET stream, on which a first call may bring a server request.

use std::time::Duration;

use crate::io::{Io, Timer};
use crate::wire::{Kind, Message};

pub(super) const WAIT_FOR_INITIALIZED: Duration = Duration::from_secs(2);
const WAIT_FOR_STREAM: Duration = Duration::from_millis(100);

pub(super) struct Hold {
    messages: Vec<Message>,
    /// Set while messages are held.
    timer: Timer,
}

impl Hold {
    pub(super) fn new(timer: Timer) -> Self {
        Self { messages: Vec::new(), timer }
    }

    pub(super) fn await_initialized(&mut self, io: &Io) {
        self.timer.set(io.now + WAIT_FOR_INITIALIZED);
    }

    pub(super) fn await_stream(&mut self, io: &Io) {
        if self.is_active() {
            self.timer.set(io.now + WAIT_FOR_STREAM);
        }
    }

    /// Gives the message back unless it has to wait.
    pub(super) fn admit(&mut self, message: Message) -> Option<Message> {
        if !self.is_active() || message.kind() == Kind::Response {
            return Some(message);
        }
        self.messages.push(message);
        None
    }

    pub(super) fn release(&mut self) -> Vec<Message> {
        self.timer.stop();
        std::mem::take(&mut self.messages)
    }

    pub(super) fn is_active(&self) -> bool {
        self.timer.is_set()
    }

    pub(super) fn has_expired(&self) -> bool {
        self.timer.has_expired()
    }

    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }
}
