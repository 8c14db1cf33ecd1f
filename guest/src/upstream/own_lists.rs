//! The lists that the bridge asks for to fill its inventory.

use super::delivery::{Content, Delivery};
use crate::ids::{Client, Ticket};
use crate::io::Io;
use crate::map::Map;
use crate::wire::{Id, Kind, Message, Method, mcp};

/// No front gives out a ticket so high.
const FIRST_TICKET: Ticket = 1 << 62;
const MAX_PAGES: u32 = 100;

#[derive(Default)]
pub(super) struct OwnLists(Map<Ticket, Listing>);

struct Listing {
    client: Client,
    request: Message,
    pages: u32,
}

pub(super) enum Progress {
    Ask(Client, Ticket, Message),
    Done(Client),
    Waiting,
}

impl OwnLists {
    pub(super) fn owns(delivery: &Delivery) -> bool {
        delivery.ticket >= Some(FIRST_TICKET)
    }

    /// Where a client has the server to itself, the list is asked for in its name, and in the era of its `call`.
    pub(super) fn begin(&mut self, io: &mut Io, client: Client, method: Method, call: Option<&Message>) -> Progress {
        let (client, is_modern) = match call.filter(|_| !client.upstream.is_shared()) {
            Some(call) => (client, mcp::is_modern(call)),
            None => (Client { id: io.serial(), ..client }, true),
        };
        let id = Id::labelled(io.serial());
        let request =
            if is_modern { mcp::own_request(&id, method, mcp::MODERN) } else { Message::request(&id, method, "{}") };
        self.ask(io, Listing { client, request, pages: 0 })
    }

    pub(super) fn is_asking(&self, client: Client) -> bool {
        self.0.values().any(|listing| listing.client.upstream == client.upstream)
    }

    pub(super) fn take(&mut self, io: &mut Io, delivery: &Delivery) -> Progress {
        let Content::Message(page) = &delivery.content else { return Progress::Waiting };
        let listing =
            delivery.ticket.filter(|_| page.kind() == Kind::Response).and_then(|ticket| self.0.remove(&ticket));
        let Some(mut listing) = listing else { return Progress::Waiting };
        match page.get(&["result", "nextCursor"]).filter(|it| it.is_string() && !it.is("") && listing.pages < MAX_PAGES)
        {
            Some(cursor) => {
                listing.request.set(&["params", "cursor"], cursor.text());
                self.ask(io, listing)
            }
            None => Progress::Done(listing.client),
        }
    }

    pub(super) fn forget(&mut self, client: Client) {
        self.0.retain(|_, listing| listing.client.id != client.id);
    }

    fn ask(&mut self, io: &mut Io, listing: Listing) -> Progress {
        let (ticket, request) =
            (FIRST_TICKET + io.serial(), listing.request.clone().with_id(&Id::labelled(io.serial())));
        let client = listing.client;
        self.0.insert(ticket, Listing { pages: listing.pages + 1, ..listing });
        Progress::Ask(client, ticket, request)
    }
}
