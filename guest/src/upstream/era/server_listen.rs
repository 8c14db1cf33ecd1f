//! The one `subscriptions/listen` that we hold on a modern server for all its legacy clients.
//!
//! A filter cannot be changed, so a new stream is opened, and the old one is cancelled only once
//! the new one has been acknowledged.

use std::collections::BTreeSet;
use std::time::Duration;

use super::strip_meta;
use crate::ids::{UpstreamId, UpstreamTimer};
use crate::io::{Instant, Io, Timer};
use crate::json::{self, Json, quote};
use crate::upstream::server::ServerInfo;
use crate::wire::{Fault, Id, Key, Kind, Message, Method, code, mcp};

/// A server that does not acknowledge by then is taken to have done so.
const ACKNOWLEDGEMENT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct ServerListen {
    /// Whether a legacy client has appeared.
    is_wanted: bool,
    uris: BTreeSet<String>,
    /// Whether the newest stream has another filter than the one that is wanted.
    is_stale: bool,
    active: Option<Id>,
    opening: Option<Opening>,
    /// `resources/subscribe` requests that the next stream will answer.
    subscribes: Vec<(Id, String)>,
    failures: u32,
    retry_at: Instant,
    acknowledged_at: Instant,
    may_have_missed: bool,
    timer: Timer,
    pub(super) to_server: Vec<Message>,
    pub(super) to_clients: Vec<Message>,
}

struct Opening {
    id: Id,
    until: Instant,
    subscribes: Vec<(Id, String)>,
}

impl ServerListen {
    pub(super) fn new(io: &Io, upstream: UpstreamId) -> Self {
        Self {
            is_wanted: false,
            uris: BTreeSet::new(),
            is_stale: false,
            active: None,
            opening: None,
            subscribes: Vec::new(),
            failures: 0,
            retry_at: Instant::ZERO,
            acknowledged_at: Instant::ZERO,
            may_have_missed: false,
            timer: io.timer(upstream.timer(UpstreamTimer::Listen)),
            to_server: Vec::new(),
            to_clients: Vec::new(),
        }
    }

    pub(super) fn want(&mut self) {
        self.is_stale |= !std::mem::replace(&mut self.is_wanted, true);
    }

    /// Whether calls should wait, lest a change that they cause be missed.
    pub(super) fn is_opening_first(&self) -> bool {
        self.active.is_none() && self.opening.is_some() && self.failures == 0
    }

    pub(super) fn subscribe(&mut self, id: Id, uri: String) {
        self.uris.insert(uri.clone());
        self.subscribes.push((id, uri));
        (self.is_wanted, self.is_stale, self.retry_at) = (true, true, Instant::ZERO);
    }

    pub(super) fn unsubscribe(&mut self, uri: &str) {
        self.is_stale |= self.uris.remove(uri);
    }

    /// The server has gone, and its streams with it. The mux subscribes again.
    pub(super) fn reset(&mut self, io: &Io, upstream: UpstreamId) {
        *self = Self {
            is_wanted: self.is_wanted,
            is_stale: self.is_wanted,
            may_have_missed: true,
            ..Self::new(io, upstream)
        };
    }

    /// Opens a stream if one is due.
    pub(super) fn advance(&mut self, io: &mut Io, upstream: UpstreamId, server: &ServerInfo) {
        if self.opening.as_ref().is_some_and(|opening| self.timer.is_due(opening.until)) {
            self.promote(io, server, None);
        }
        if !self.is_stale || self.opening.is_some() || !self.timer.is_due(self.retry_at) {
            return;
        }
        self.is_stale = false;
        let lists = changing_lists(server).map(|(_, key)| (key, "true".to_owned()));
        let uris = (!self.uris.is_empty())
            .then(|| ("resourceSubscriptions", json::array(self.uris.iter().map(|uri| quote(uri)))));
        let filter: Vec<_> = lists.chain(uris).collect();
        if filter.is_empty() {
            self.to_clients.extend(self.subscribes.drain(..).map(|(id, _)| Message::result(&id, "{}")));
            return self.replace_active(None);
        }
        let id = io.new_id(upstream);
        let mut request = mcp::own_request(&id, Method::Listen, &server.version);
        request.set(&["params", "notifications"], &json::object(filter));
        self.to_server.push(request);
        self.opening = Some(Opening {
            id,
            until: self.timer.after(ACKNOWLEDGEMENT),
            subscribes: std::mem::take(&mut self.subscribes),
        });
    }

    /// Gives back a message that is not about our streams.
    pub(super) fn handle_message(&mut self, io: &mut Io, server: &ServerInfo, mut message: Message) -> Option<Message> {
        if self.active.is_none() && self.opening.is_none() {
            return Some(message);
        }
        let stream =
            message.answered().or_else(|| message.cancelled()).or_else(|| message.key(mcp::NOTIFIED_SUBSCRIPTION));
        let is = |id: Option<&Id>| stream.is_some() && id.map(Id::key) == stream;
        let is_opening = is(self.opening.as_ref().map(|opening| &opening.id));
        if !is_opening && !is(self.active.as_ref()) {
            return Some(message);
        }
        if message.kind() == Kind::Response || message.method() == Method::Cancelled {
            self.handle_end(io, stream, message.fault());
        } else if message.method() != Method::Acknowledged {
            strip_meta(&mut message, "params", &[mcp::SUBSCRIPTION_ID]);
            self.to_clients.push(message);
        } else if is_opening {
            self.promote(io, server, message.get(&["params", "notifications"]));
        }
        None
    }

    fn promote(&mut self, io: &Io, server: &ServerInfo, honoured: Option<Json>) {
        let Some(opening) = self.opening.take() else { return };
        self.replace_active(Some(opening.id));
        self.acknowledged_at = io.now;
        let accepted = honoured.map(|filter| {
            let (uris, mut accepted) = (filter.get("resourceSubscriptions"), BTreeSet::new());
            accepted.extend(uris.into_iter().flat_map(Json::items).filter_map(Json::as_str).map(String::from));
            accepted
        });
        for (id, uri) in opening.subscribes {
            if accepted.as_ref().is_none_or(|accepted| accepted.contains(&uri)) {
                self.to_clients.push(Message::result(&id, "{}"));
            } else {
                self.decline(&id, &uri, &Fault::new(code::INVALID_PARAMS, "the server declined the subscription"));
            }
        }
        if std::mem::take(&mut self.may_have_missed) {
            self.to_clients.extend(changing_lists(server).map(|(method, _)| Message::notification(method, "{}")));
        }
    }

    fn handle_end(&mut self, io: &mut Io, stream: Option<Key>, fault: Option<Fault>) {
        let fault = fault.unwrap_or_else(|| Fault::new(code::CONNECTION_LOST, "the server ended the subscription"));
        if let Some(opening) = self.opening.take_if(|opening| Some(opening.id.key()) == stream) {
            opening.subscribes.iter().for_each(|(id, uri)| self.decline(id, uri, &fault));
        } else {
            self.active = None;
            self.may_have_missed = true;
            if io.now - self.acknowledged_at > LONGEST_PAUSE {
                self.failures = 0;
            }
        }
        self.is_stale |= self.opening.is_none() && fault.code != code::METHOD_NOT_FOUND;
        self.retry_at = io.now + io.back_off(self.failures, LONGEST_PAUSE);
        self.failures += 1;
    }

    fn decline(&mut self, id: &Id, uri: &str, fault: &Fault) {
        self.uris.remove(uri);
        self.to_clients.push(Message::error(id, fault));
    }

    fn replace_active(&mut self, new: Option<Id>) {
        let old = std::mem::replace(&mut self.active, new);
        self.to_server.extend(old.map(|old| Message::cancellation(&old, "the filter has changed")));
    }
}

pub(super) fn changing_lists(server: &ServerInfo) -> impl Iterator<Item = (Method, &'static str)> {
    let promised =
        mcp::CHANGING_LISTS.into_iter().filter(|(_, capability, _)| server.promises(capability, "listChanged"));
    promised.map(|(method, _, key)| (method, key))
}
