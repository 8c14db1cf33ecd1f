//! Finds who may hear a server's notification. Those that report a change are `broadcasts.rs`'s.

use super::attribution::{Attribution, attribute};
use super::members::{Logs, MemberId};
use super::pending_call::{PendingCall, Requester};
use super::server_requests::ServerRequests;
use super::tables::Tables;
use crate::ids::Ticket;
use crate::io::{Io, log};
use crate::upstream::delivery::Delivery;
use crate::wire::{Id, Key, Message, Method, excerpt, mcp};

/// `origin` is the call on whose stream it came.
pub(super) fn route(io: &mut Io, tables: &mut Tables, notification: Message, origin: Option<Key>) {
    match notification.key(mcp::NOTIFIED_SUBSCRIPTION) {
        Some(subscription) => pass_to_listener(tables, &subscription, notification),
        None if notification.method() == Method::Progress => pass_progress(io, tables, notification, origin),
        None => pass_to_owner(io, tables, notification, origin),
    }
}

/// A server cancels either a request of its own or a listen stream of ours.
pub(super) fn route_cancellation(
    io: &mut Io,
    tables: &mut Tables,
    server_requests: &mut ServerRequests,
    notification: Message,
    origin: Option<Key>,
) {
    if let Some(subscription) = notification.key(mcp::NOTIFIED_SUBSCRIPTION) {
        return pass_to_listener(tables, &subscription, notification);
    }
    let Some(key) = notification.cancelled() else { return };
    if tables.members.exclusive().is_some_and(|member| tables.is_partly_seen(member)) && tables.server_has_sessions() {
        return pass_to_owner(io, tables, notification, origin);
    }
    let is_listen = tables.calls.get(&key).is_some_and(|call| call.method == Method::Listen);
    if let Some(notification) = server_requests.withdraw(io, tables, notification).filter(|_| is_listen) {
        end_listen(tables, &key, notification);
    }
}

fn pass_to_listener(tables: &mut Tables, subscription: &Key, mut notification: Message) {
    let Some(call) = tables.calls.get(subscription).filter(|call| call.method == Method::Listen) else { return };
    let Some(requester) = call.audience() else { return };
    notification.set(mcp::NOTIFIED_SUBSCRIPTION, call.id.text());
    if notification.method() == Method::Cancelled {
        return end_listen(tables, subscription, notification);
    }
    tables.out.deliver(requester.member, Some(requester.ticket), notification);
}

fn end_listen(tables: &mut Tables, key: &Key, mut notification: Message) {
    let Some(call) = tables.calls.remove(key) else { return };
    let Some(Requester { member, ticket, .. }) = call.audience() else { return };
    notification.set(&["params", "requestId"], call.id.text());
    tables.out.deliver(member, Some(ticket), notification);
    tables.out.to_clients.push_back(Delivery::cancelled(member, ticket, call.id));
}

fn pass_progress(io: &Io, tables: &mut Tables, mut progress: Message, origin: Option<Key>) {
    let Some(token) = progress.key(mcp::REPORTED_PROGRESS) else { return };
    let is_ours = token.could_be_ours() && tables.calls.get(&token).is_some();
    let key = match tables.members.exclusive().filter(|_| !is_ours) {
        // The token is the id that we gave the call.
        None => token,
        // An exclusive member has kept its tokens, and hears of progress that outlives its call too.
        Some(member) => {
            let exact = || progress.get(mcp::REPORTED_PROGRESS).and_then(Id::of);
            let has_token = |call: &PendingCall| call.progress_token.as_ref().is_some_and(|own| own.key() == token);
            let key = origin.or_else(|| tables.calls.with_own_token(&token, exact()));
            let Some(key) = key.filter(|key| tables.calls.get(key).is_some_and(has_token)) else {
                return tables.out.deliver(member, None, progress);
            };
            key
        }
    };
    tables.calls.note_heard(io, &key);
    let audience = match tables.calls.get(&key) {
        Some(call) => {
            let asked = call.audience().zip(call.progress_token.as_ref());
            asked.map(|(requester, own_token)| (requester.member, Some(requester.ticket), own_token))
        }
        None => tables.tasks.progress_owner(&key).map(|(member, own_token)| (member, None, own_token)),
    };
    if let Some((member, ticket, own_token)) = audience {
        progress.set(mcp::REPORTED_PROGRESS, own_token.text());
        tables.out.deliver(member, ticket, progress);
    }
}

fn pass_to_owner(io: &mut Io, tables: &mut Tables, notification: Message, origin: Option<Key>) {
    let Some((member, ticket, own_logs)) = find_owner(io, tables, &notification, origin) else {
        let text = notification.get(&["params"]).map_or("", |params| params.text());
        return log!(io, Info, "server {}: {}", notification.method_name(), excerpt(text.as_bytes()));
    };
    // The server itself filters for a member that has it alone.
    let is_filtered = notification.method() == Method::Log && !tables.members.is_exclusive(member);
    let logs = own_logs.or_else(|| Some(tables.members.get(member)?.logs));
    if !is_filtered || logs.is_some_and(|logs| logs.admits(&notification)) {
        tables.out.deliver(member, ticket, notification);
    }
}

fn find_owner(
    io: &Io,
    tables: &mut Tables,
    message: &Message,
    origin: Option<Key>,
) -> Option<(MemberId, Option<Ticket>, Option<Logs>)> {
    let exclusive = tables.members.exclusive();
    let named = tables.tasks.owner_of(message).filter(|_| exclusive.is_none());
    let key = match (origin, named) {
        (Some(origin), _) if tables.calls.get(&origin).is_some() => Some(origin),
        (_, Some(owner)) => return Some((owner?, None, None)),
        // It came on a stream of the server's own, so an exclusive member gets it as it came.
        _ if !tables.settings.is_process && exclusive.is_some() => None,
        _ => {
            // Without a session, a server logs only for requests that asked it to.
            let logs_of =
                |call: &PendingCall| call.own_logs.or_else(|| Some(tables.members.get(call.requester?.member)?.logs));
            let is_ruled_out = |call: &PendingCall| {
                (call.is_sessionless() || !tables.server_has_sessions())
                    && matches!(logs_of(call), Some(Logs::Off | Logs::Unspecified))
            };
            match attribute(
                tables.calls.iter().filter(|(_, call)| message.method() != Method::Log || !is_ruled_out(call)),
            ) {
                Attribution::Sole(key, _) => Some(key.clone()),
                Attribution::Nobody => None,
                Attribution::Ambiguous => return None,
            }
        }
    };
    let Some(key) = key else { return Some((tables.default_audience()?, None, None)) };
    tables.calls.note_heard(io, &key);
    let call = tables.calls.get(&key)?;
    match call.audience() {
        Some(requester) => Some((requester.member, Some(requester.ticket), call.own_logs)),
        None => Some((exclusive?, None, None)),
    }
}
