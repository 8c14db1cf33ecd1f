//! What the log says of requests: a debug line for each, with no payload, and a warning for one that meets a limit.

use super::delivery::{Content, Delivery};
use crate::ids::{ClientId, Ticket};
use crate::io::{Instant, Io, log};
use crate::json::Json;
use crate::machine::Level;
use crate::map::Map;
use crate::wire::{Id, Kind, Message, Method, code, excerpt};

/// A client's open requests, each with its title and when it came.
type Open = Map<(Ticket, Id), (String, Instant)>;

pub(super) struct RequestLog {
    open: Map<ClientId, Open>,
    has_plugins: bool,
}

impl RequestLog {
    pub(super) fn new(has_plugins: bool) -> Self {
        Self { open: Map::new(), has_plugins }
    }

    pub(super) fn note_request(&mut self, io: &Io, client: ClientId, ticket: Ticket, message: &Message) {
        let Some(id) = io.logs(Level::Debug).then(|| message.request_id()).flatten() else { return };
        let title = match message.method() {
            // A plugin may be there to keep the client's words out of the log.
            method if self.has_plugins => method.name().to_owned(),
            Method::CallTool | Method::GetPrompt => {
                format!("{} {}", message.method_name(), excerpt(message.subject().unwrap_or_default().as_bytes()))
            }
            _ => excerpt(message.method_name().as_bytes()),
        };
        self.open.entry(client).or_default().insert((ticket, id), (title, io.now));
    }

    pub(super) fn note_delivery(&mut self, io: &mut Io, Delivery { client, ticket, content }: &Delivery) {
        let answer = match content {
            Content::Message(answer) if answer.kind() == Kind::Response => Some(answer),
            Content::Message(_) => return,
            Content::Cancelled(_) => None,
        };
        let code = answer.and_then(|answer| answer.get(&["error", "code"])).and_then(Json::as_i64);
        if let (Some(code::OVERLOADED | code::TOO_LARGE), Some(answer)) = (code, answer) {
            io.log_refusal("refused a call", &answer.string(&["error", "message"]).unwrap_or_default());
        }
        let Some(open) = self.open.get_mut(client) else { return };
        let (id, outcome) = match (content, code) {
            (Content::Cancelled(id), _) => (Some(id.clone()), "cancelled".to_owned()),
            (Content::Message(answer), Some(code)) => (answer.id(), format!("error {code}")),
            (Content::Message(answer), None) => (answer.id(), "ok".to_owned()),
        };
        if let Some(((_, id), request)) = ticket.zip(id).and_then(|key| open.remove_entry(&key)) {
            write(io, *client, &id, request, &outcome);
        }
    }

    pub(super) fn note_departure(&mut self, io: &mut Io, client: ClientId) {
        for ((_, id), request) in self.open.remove(&client).into_iter().flatten() {
            write(io, client, &id, request, "abandoned");
        }
    }
}

fn write(io: &mut Io, client: ClientId, id: &Id, (title, since): (String, Instant), outcome: &str) {
    let (id, millis) = (excerpt(id.text().as_bytes()), (io.now - since).as_millis());
    log!(io, Debug, "request {id} of client {client}, {title}: {outcome} in {millis} ms");
}
