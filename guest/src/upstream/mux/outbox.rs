//! What leaves the mux, either way.

use std::collections::VecDeque;
use std::rc::Rc;

use super::members::{Logs, MemberId, Profile};
use crate::ids::Ticket;
use crate::upstream::delivery::Delivery;
use crate::wire::{Fault, Id, Message, code};

/// A message for the server, with what one that has no sessions would need to know about its sender.
pub(in crate::upstream) struct Outgoing {
    pub(in crate::upstream) message: Message,
    pub(in crate::upstream) sender: Option<(Rc<Profile>, Logs)>,
}

#[derive(Default)]
pub(super) struct Outbox {
    pub(super) to_clients: VecDeque<Delivery>,
    pub(super) to_server: VecDeque<Outgoing>,
}

impl Outbox {
    pub(super) fn deliver(&mut self, member: MemberId, ticket: Option<Ticket>, message: Message) {
        self.to_clients.push_back(Delivery::message(member, ticket, message));
    }

    pub(super) fn send(&mut self, message: Message) {
        self.to_server.push_back(Outgoing { message, sender: None });
    }

    /// Answers a server request that no client will see.
    pub(super) fn refuse(&mut self, id: &Id, reason: impl Into<String>) {
        self.send(Message::error(id, &Fault::new(code::UNDELIVERABLE, reason)));
    }
}
