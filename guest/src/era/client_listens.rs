//! A modern client's `subscriptions/listen`, fed from a legacy server's notifications.

use super::modern_clients::{ModernClients, Waiter};
use crate::hub::{Hub, MemberId};
use crate::io::Io;
use crate::json::{self, Json, quote};
use crate::upstream::Ticket;
use crate::wire::{Fault, Id, Kind, Message, Method, code, mcp};

pub(super) struct Listen {
    pub(super) waiter: Waiter,
    /// The notifications that were asked for and that the server sends, with their filter keys.
    lists: Vec<(Method, &'static str)>,
    /// By the ticket of each `resources/subscribe`; none once the server has refused it.
    uris: Vec<Option<String>>,
    unconfirmed: usize,
    /// Nothing may come before the acknowledgement.
    early: Vec<Message>,
}

impl ModernClients {
    pub(super) fn open_listen(&mut self, io: &mut Io, hub: &mut Hub, waiter: Waiter, request: &Message) {
        let (Some(filter), Some(server)) =
            (request.get(&["params", "notifications"]).filter(|all| all.is_object()), hub.server())
        else {
            return self.refuse(
                &waiter,
                &Fault::new(code::INVALID_PARAMS, "subscriptions/listen needs a notifications filter"),
            );
        };
        let is_honoured =
            |capability, key| filter.get(key).is_some_and(Json::is_true) && server.promises(capability, "listChanged");
        let lists = mcp::CHANGING_LISTS.into_iter().filter(|(_, capability, key)| is_honoured(capability, key));
        let lists = lists.map(|(method, _, key)| (method, key)).collect();
        let wanted = filter.get("resourceSubscriptions").filter(|_| server.promises("resources", "subscribe"));
        let (wanted, limit) = (wanted.into_iter().flat_map(Json::items), io.config.max_subscriptions);
        let wanted = wanted.filter_map(Json::as_str).filter(|uri| uri.len() <= mcp::MAX_URI);
        let uris: Vec<_> = wanted.take(limit.saturating_add(1)).map(|uri| Some(quote(&uri))).collect();
        if uris.len() > limit {
            return self.refuse(&waiter, &Fault::too_many("subscriptions", limit, "--max-subscriptions"));
        }

        let member = hub.join_as_listener(io, waiter.client);
        for (ticket, uri) in (0..).zip(uris.iter().flatten()) {
            hub.submit(
                io,
                member,
                ticket,
                Message::request(&Id::number(ticket), Method::Subscribe, &json::object([("uri", uri)])),
            );
        }
        self.awaited.insert(waiter.entry(member));
        self.listens.insert(member, Listen { waiter, lists, unconfirmed: uris.len(), uris, early: Vec::new() });
        self.acknowledge(member);
    }

    pub(super) fn feed_listen(&mut self, member: MemberId, ticket: Option<Ticket>, message: Message) {
        let Some(listen) = self.listens.get_mut(&member) else { return };
        let is_wanted = message.method() == Method::ResourceUpdated
            || listen.lists.iter().any(|(method, _)| *method == message.method());
        match (message.kind(), ticket) {
            (Kind::Response, Some(ticket)) => {
                listen.uris[ticket as usize].take_if(|_| message.fault().is_some());
                listen.unconfirmed -= 1;
                self.acknowledge(member);
            }
            (Kind::Notification, _) if is_wanted && listen.unconfirmed == 0 => self.notify(member, message),
            (Kind::Notification, _) if is_wanted && listen.early.iter().all(|early| early.text() != message.text()) => {
                listen.early.extend((listen.early.len() < listen.uris.len() + listen.lists.len()).then_some(message));
            }
            _ => {}
        }
    }

    fn acknowledge(&mut self, member: MemberId) {
        let Some(listen) = self.listens.get_mut(&member).filter(|listen| listen.unconfirmed == 0) else { return };
        let uris =
            (!listen.uris.is_empty()).then(|| ("resourceSubscriptions", json::array(listen.uris.drain(..).flatten())));
        let filter = json::object(listen.lists.iter().map(|(_, key)| (*key, "true".to_owned())).chain(uris));
        let acknowledgement = Message::notification(Method::Acknowledged, &json::object([("notifications", filter)]));
        for notification in [acknowledgement].into_iter().chain(std::mem::take(&mut listen.early)) {
            self.notify(member, notification);
        }
    }

    fn notify(&mut self, member: MemberId, mut notification: Message) {
        let Some(Listen { waiter, .. }) = self.listens.get(&member) else { return };
        notification.set(mcp::NOTIFIED_SUBSCRIPTION, waiter.id.text());
        self.deliveries.push_back(waiter.delivery(notification));
    }
}
