//! The requests that are open between clients and members, in either direction.

use mcp_bridge_common::config::Grant;

use super::members::Members;
use super::routing::shown_task;
use crate::io::Io;
use crate::json::quote;
use crate::map::Map;
use crate::wire::{Fault, Id, Key, Message, Method, mcp};

#[derive(Default)]
pub(super) struct Calls {
    /// They keep their ids.
    open: Map<Key, MemberCall>,
    /// By an id of ours, since members count theirs alike.
    server_requests: Map<Key, ServerRequest>,
}

struct MemberCall {
    grant: Grant,
    id: Id,
    method: Method,
}

struct ServerRequest {
    grant: Grant,
    own_id: Id,
    shown_id: Id,
    progress_token: Option<Key>,
}

impl Calls {
    pub(super) fn send(&mut self, io: &mut Io, members: &mut Members, grant: Grant, request: Message) {
        let Some(id) = request.id() else { return };
        if let Some(fault) = members.outage(grant) {
            return members.refuse(&id, &fault);
        }
        self.open.insert(id.key(), MemberCall { grant, id, method: request.method() });
        members.send(io, grant, request);
    }

    pub(super) fn has_any_at(&self, grant: Grant) -> bool {
        self.open.values().any(|call| call.grant == grant)
    }

    /// `key`, if it is that of a call at this member. No member can speak for another's.
    pub(super) fn at(&self, grant: Grant, key: Option<Key>) -> Option<Key> {
        key.filter(|key| self.open.get(key).is_some_and(|call| call.grant == grant))
    }

    pub(super) fn cancel(&mut self, io: &mut Io, members: &mut Members, key: &Key, notification: Message) {
        let Some(MemberCall { grant, id, .. }) = self.open.remove(key) else { return };
        let is_it = |queued: &mut Message| queued.request_id().as_ref() == Some(&id);
        if members.get(grant).is_some_and(|member| member.queued.extract_if(.., is_it).count() == 0) {
            members.send(io, grant, notification);
        }
    }

    pub(super) fn take_answer(&mut self, members: &mut Members, grant: Grant, mut answer: Message) {
        let call = self.at(grant, answer.answered()).and_then(|key| self.open.remove(&key));
        let Some((call, member)) = call.zip(members.get(grant)) else { return };
        if let Some(fault) = answer.fault().filter(Fault::is_ours) {
            answer.set(&["error", "message"], &quote(&member.named(fault).message));
        }
        if let Some(task) = answer.string(&["result", "taskId"]).map(|own| shown_task(member, &own)) {
            answer.set(&["result", "taskId"], &quote(&task));
        }
        member.uris.rewrite(&mut answer, call.method);
        members.report(answer, None);
    }

    /// For a member whose link has ended.
    pub(super) fn fail_all(&mut self, members: &mut Members, grant: Grant, fault: &Fault) {
        self.open.extract_if(.., |_, call| call.grant == grant).for_each(|(_, call)| members.refuse(&call.id, fault));
        for (_, request) in self.server_requests.extract_if(.., |_, request| request.grant == grant) {
            members.report(Message::cancellation(&request.shown_id, "the server has gone"), None);
        }
    }

    /// As the client is to see it.
    pub(super) fn open_server_request(&mut self, shown_id: Id, grant: Grant, request: Message) -> Option<Message> {
        let (own_id, progress_token) = (request.id()?, request.key(mcp::ASKED_PROGRESS));
        let request = request.with_id(&shown_id);
        self.server_requests.insert(shown_id.key(), ServerRequest { grant, own_id, shown_id, progress_token });
        Some(request)
    }

    /// The same for a member's cancellation of one.
    pub(super) fn withdraw_server_request(&mut self, grant: Grant, mut notification: Message) -> Option<Message> {
        let key = notification.cancelled_exactly()?;
        let is_it = |_: &Key, request: &mut ServerRequest| request.grant == grant && request.own_id.exact_key() == key;
        let (_, request) = self.server_requests.extract_if(.., is_it).next()?;
        notification.set(&["params", "requestId"], request.shown_id.text());
        Some(notification)
    }

    pub(super) fn take_reply(&mut self, io: &mut Io, members: &mut Members, reply: Message) {
        if let Some(request) = reply.answered().and_then(|key| self.server_requests.remove(&key)) {
            members.send(io, request.grant, reply.with_id(&request.own_id));
        }
    }

    /// A client's progress on a server request.
    pub(super) fn take_progress(&mut self, io: &mut Io, members: &mut Members, progress: Message) {
        let token = progress.key(mcp::REPORTED_PROGRESS);
        let mut asking = self.server_requests.values().filter(|it| token.is_some() && it.progress_token == token);
        if let (Some(request), None) = (asking.next(), asking.next()) {
            members.send(io, request.grant, progress);
        }
    }
}
