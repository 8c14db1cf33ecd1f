//! What goes up from a connection to a client.

use crate::ids::{ClientId, Ticket};
use crate::wire::{Id, Message};

pub(crate) struct Delivery {
    pub(crate) client: ClientId,
    /// The request that this answers or arose from.
    pub(crate) ticket: Option<Ticket>,
    pub(crate) content: Content,
}

/// Each request ends in one response, or in `Cancelled`, unless its client leaves first.
pub(crate) enum Content {
    Message(Message),
    Cancelled(Id),
}

impl Delivery {
    pub(crate) fn message(client: ClientId, ticket: Option<Ticket>, message: Message) -> Self {
        Self { client, ticket, content: Content::Message(message) }
    }

    pub(crate) fn cancelled(client: ClientId, ticket: Ticket, id: Id) -> Self {
        Self { client, ticket: Some(ticket), content: Content::Cancelled(id) }
    }
}
