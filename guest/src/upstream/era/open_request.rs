//! A modern client's request that awaits its answer.

use crate::ids::{ClientId, Ticket};
use crate::upstream::delivery::Delivery;
use crate::upstream::mux::MemberId;
use crate::wire::{Fault, Id, Key, Message};

pub(super) struct OpenRequest {
    pub(super) client: ClientId,
    pub(super) ticket: Ticket,
    pub(super) id: Id,
    pub(super) progress_token: Option<Id>,
}

impl OpenRequest {
    /// Under which the member that acts for it is found.
    pub(super) fn entry(&self, member: MemberId) -> (ClientId, Key, MemberId) {
        (self.client, self.id.exact_key(), member)
    }

    pub(super) fn delivery(&self, message: Message) -> Delivery {
        Delivery::message(self.client, Some(self.ticket), message)
    }

    pub(super) fn refusal(&self, fault: &Fault) -> Delivery {
        self.delivery(Message::error(&self.id, fault))
    }
}
