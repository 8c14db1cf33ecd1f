//! A modern client's `subscriptions/listen`, fed from a legacy server's notifications.

use std::collections::VecDeque;

use super::open_request::OpenRequest;
use crate::ids::Ticket;
use crate::json::{self, Json, quote};
use crate::upstream::delivery::Delivery;
use crate::upstream::server::ServerInfo;
use crate::wire::{Fault, Id, Kind, Message, Method, code, mcp};

pub(super) struct ClientListen {
    pub(super) request: OpenRequest,
    /// The notifications that were asked for and that the server sends, with their filter keys.
    lists: Vec<(Method, &'static str)>,
    /// By the ticket of each `resources/subscribe`; none once the server has refused it.
    uris: Vec<Option<String>>,
    unconfirmed: usize,
    /// Nothing may come before the acknowledgement.
    early: Vec<Message>,
}

impl ClientListen {
    /// The error is the answer to the request.
    pub(super) fn new(
        request: OpenRequest,
        message: &Message,
        server: &ServerInfo,
        limit: usize,
    ) -> Result<Self, Delivery> {
        let Some(filter) = message.get(&["params", "notifications"]).filter(|all| all.is_object()) else {
            return Err(
                request.refusal(&Fault::new(code::INVALID_PARAMS, "subscriptions/listen needs a notifications filter"))
            );
        };
        let is_honoured =
            |capability, key| filter.get(key).is_some_and(Json::is_true) && server.promises(capability, "listChanged");
        let lists = mcp::CHANGING_LISTS.into_iter().filter(|(_, capability, key)| is_honoured(capability, key));
        let lists = lists.map(|(method, _, key)| (method, key)).collect();
        let wanted = filter.get("resourceSubscriptions").filter(|_| server.promises("resources", "subscribe"));
        let wanted =
            wanted.into_iter().flat_map(Json::items).filter_map(Json::as_str).filter(|uri| uri.len() <= mcp::MAX_URI);
        let uris: Vec<_> = wanted.take(limit.saturating_add(1)).map(|uri| Some(quote(&uri))).collect();
        if uris.len() > limit {
            return Err(request.refusal(&Fault::too_many("subscriptions", limit, "--max-subscriptions")));
        }
        Ok(Self { request, lists, unconfirmed: uris.len(), uris, early: Vec::new() })
    }

    /// The requests that it takes to subscribe at the server.
    pub(super) fn subscriptions(&self) -> impl Iterator<Item = (Ticket, Message)> {
        let request =
            |ticket, uri| Message::request(&Id::number(ticket), Method::Subscribe, &json::object([("uri", uri)]));
        (0..).zip(self.uris.iter().flatten()).map(move |(ticket, uri)| (ticket, request(ticket, uri)))
    }

    pub(super) fn handle_message(&mut self, ticket: Option<Ticket>, message: Message, out: &mut VecDeque<Delivery>) {
        let is_wanted = message.method() == Method::ResourceUpdated
            || self.lists.iter().any(|(method, _)| *method == message.method());
        match (message.kind(), ticket) {
            (Kind::Response, Some(ticket)) => {
                self.uris[ticket as usize].take_if(|_| message.fault().is_some());
                self.unconfirmed -= 1;
                self.acknowledge_if_confirmed(out);
            }
            (Kind::Notification, _) if is_wanted && self.unconfirmed == 0 => out.push_back(self.notification(message)),
            (Kind::Notification, _) if is_wanted && self.early.iter().all(|early| early.text() != message.text()) => {
                self.early.extend((self.early.len() < self.uris.len() + self.lists.len()).then_some(message));
            }
            _ => {}
        }
    }

    pub(super) fn acknowledge_if_confirmed(&mut self, out: &mut VecDeque<Delivery>) {
        if self.unconfirmed > 0 {
            return;
        }
        let uris =
            (!self.uris.is_empty()).then(|| ("resourceSubscriptions", json::array(self.uris.drain(..).flatten())));
        let filter = json::object(self.lists.iter().map(|(_, key)| (*key, "true".to_owned())).chain(uris));
        let acknowledgement = Message::notification(Method::Acknowledged, &json::object([("notifications", filter)]));
        let messages = [acknowledgement].into_iter().chain(std::mem::take(&mut self.early));
        out.extend(messages.map(|message| self.notification(message)));
    }

    fn notification(&self, mut message: Message) -> Delivery {
        message.set(mcp::NOTIFIED_SUBSCRIPTION, self.request.id.text());
        self.request.delivery(message)
    }
}
