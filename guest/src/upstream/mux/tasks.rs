//! What outlives a call on a shared server, and whose it is: tasks, and URL elicitations.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::rc::Rc;

use super::members::MemberId;
use super::pending_call::PendingCall;
use crate::heap;
use crate::ids::CallerId;
use crate::json::Json;
use crate::map::Map;
use crate::wire::{Id, Key, Message, Method, mcp};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Handle {
    Task(Rc<str>),
    Elicitation(Rc<str>),
    /// A task goes on reporting under the token of the call that made it.
    Progress(Key),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    Member(MemberId),
    /// With no session, tasks belong to whoever has the same credentials.
    Caller(CallerId),
}

/// A longer id is not kept, and so is nobody's.
const MAX_ID: usize = 1024;
const LISTENED_TASKS: &[&str] = &["params", "notifications", "taskIds"];

pub(super) struct Tasks {
    /// Of one holder.
    max_handles: usize,
    owners: Map<Handle, (Holder, Option<Id>)>,
    /// Oldest first.
    held: Map<Holder, VecDeque<Handle>>,
}

impl Tasks {
    pub(super) fn new(max_handles: usize) -> Self {
        Self { max_handles, owners: Map::new(), held: Map::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    /// Whether a request names no task but the holder's. Others' are taken out of a listen's filter.
    pub(super) fn admit(&self, holder: Holder, request: &mut Message) -> bool {
        // With no credentials to keep apart, a task may be one that the server has kept from before our start.
        let may_use = |task: &str| {
            self.owner(&Handle::Task(task.into())).map_or(holder == Holder::Caller(0), |owner| owner == holder)
        };
        if request.method() == Method::Listen {
            mcp::edit_items(request, LISTENED_TASKS, |task| may_use(&task.as_str()?).then(|| task.text().to_owned()));
        }
        // The client itself may have made a related task.
        let related = || mcp::meta(request, mcp::RELATED_TASK)?.get("taskId")?.as_str();
        let is_foreign = |task: Cow<str>| self.owner(&Handle::Task(task.into())).is_some_and(|owner| owner != holder);
        (self.is_empty() || !related().is_some_and(is_foreign))
            && (!request.method().is_about_task() || request.subject().is_some_and(|task| may_use(&task)))
    }

    /// None if the message names no task or elicitation; then the owner, if it is still there.
    pub(super) fn owner_of(&self, message: &Message) -> Option<Option<MemberId>> {
        let handle = match message.method() {
            Method::TaskStatus => Handle::Task(message.subject()?.into()),
            Method::ElicitationComplete => Handle::Elicitation(message.string(&["params", "elicitationId"])?.into()),
            _ => Handle::Task(mcp::meta(message, mcp::RELATED_TASK)?.get("taskId")?.as_str()?.into()),
        };
        Some(self.owner(&handle).and_then(Holder::member))
    }

    pub(super) fn progress_owner(&self, token: &Key) -> Option<(MemberId, &Id)> {
        let (holder, own_token) = self.owners.get(&Handle::Progress(token.clone()))?;
        Some((holder.member()?, own_token.as_ref()?))
    }

    /// Learns of what an answer creates, and takes other holders' tasks out of a list.
    pub(super) fn note_answer(&mut self, holder: Holder, call: &PendingCall, answer: &mut Message) {
        if call.method == Method::ListTasks {
            return mcp::edit_items(answer, &["result", "tasks"], |task| {
                let handle = Handle::Task(task.get("taskId")?.as_str()?.into());
                (self.owner(&handle) == Some(holder)).then(|| task.text().to_owned())
            });
        }
        let is_task =
            call.is_sessionless() && answer.get(&["result", "resultType"]).is_some_and(|kind| kind.is("task"));
        let path: &[&str] = if is_task { &["result", "taskId"] } else { &["result", "task", "taskId"] };
        if let Some(task) = answer.string(path).filter(|task| task.len() <= MAX_ID) {
            self.hold(holder, Handle::Task(task.into()), None);
            if call.progress_token.is_some() {
                self.hold(holder, Handle::Progress(call.wire_id.key()), call.progress_token.clone());
            }
        }
        for elicitation in answer.get(&["error", "data", "elicitations"]).into_iter().flat_map(Json::items) {
            self.note_elicitation(holder, Some(elicitation));
        }
    }

    pub(super) fn note_elicitation(&mut self, holder: Holder, params: Option<Json>) {
        if let Some(id) =
            params.and_then(|params| params.get("elicitationId")?.as_str()).filter(|id| id.len() <= MAX_ID)
        {
            self.hold(holder, Handle::Elicitation(id.into()), None);
        }
    }

    pub(super) fn forget(&mut self, member: MemberId) {
        for handle in self.held.remove(&Holder::Member(member)).into_iter().flatten() {
            self.owners.remove(&handle);
        }
    }

    /// The server has gone. A caller's task may outlast it.
    pub(super) fn forget_members(&mut self) {
        self.held.retain(|holder, _| holder.member().is_none());
        self.owners.retain(|_, (holder, _)| holder.member().is_none());
    }

    fn owner(&self, handle: &Handle) -> Option<Holder> {
        self.owners.get(handle).map(|(holder, _)| *holder)
    }

    fn hold(&mut self, holder: Holder, handle: Handle, token: Option<Id>) {
        // A server that was restarted may use an id again.
        if self.owner(&handle).is_some_and(|owner| owner == holder || owner.member().is_some()) {
            return;
        }
        self.owners.insert(handle.clone(), (holder, token));
        let held = self.held.entry(holder).or_default();
        held.push_back(handle);
        if (held.len() > self.max_handles || held.len() > 1 && !heap::has_room(0))
            && let Some(oldest) = held.pop_front()
            && self.owner(&oldest) == Some(holder)
        {
            self.owners.remove(&oldest);
        }
    }
}

impl Holder {
    fn member(self) -> Option<MemberId> {
        if let Self::Member(member) = self { Some(member) } else { None }
    }
}
