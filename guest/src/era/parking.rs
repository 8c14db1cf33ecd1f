//! A legacy server's questions, put to a modern client as `input_required`.
//!
//! The call goes on at the server while it is parked here. The client's retry is never forwarded:
//! its answers are, and it then waits for the result of the call that is already running.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::for_modern;
use super::modern_clients::{ModernClients, Waiter};
use crate::heap;
use crate::hub::{Hub, Logs, MemberId, Profile};
use crate::io::{Instant, Io};
use crate::json::{self, Json};
use crate::upstream::Client;
use crate::wire::{Fault, Id, Key, Message, code, mcp};

pub(super) struct Dialogue {
    pub(super) profile: Rc<Profile>,
    caller: u64,
    fingerprint: u64,
    questions: Vec<Question>,
    asked_so_far: usize,
    expires: Instant,
    /// If the server finished while the call was parked.
    answer: Option<Message>,
}

struct Question {
    key: String,
    id: Id,
    /// As an entry of `inputRequests`.
    request: String,
}

impl Dialogue {
    pub(super) fn new(profile: Rc<Profile>, caller: u64, request: &Message) -> Self {
        let fingerprint = fingerprint(request);
        Self {
            profile,
            caller,
            fingerprint,
            questions: Vec::new(),
            asked_so_far: 0,
            expires: Instant::ZERO,
            answer: None,
        }
    }

    pub(super) fn keep_answer(&mut self, answer: Message) {
        let fault =
            Fault::new(code::CONNECTION_LOST, "the call has run, but its answer was too large to keep (--max-memory)");
        self.answer = Some(if heap::is_half_free(0) { answer } else { Message::error(&Id::number(0), &fault) });
    }

    pub(super) fn withdraw(&mut self, id: &Key) {
        self.questions.retain(|question| question.id.key() != *id);
    }
}

impl ModernClients {
    pub(super) fn take_question(&mut self, io: &mut Io, hub: &mut Hub, member: MemberId, request: Message) {
        let (Some(call), Some(id)) = (self.calls.get_mut(&member), request.id()) else { return };
        let (method, params) = (request.method(), request.get(&["params"]));
        let lacked = mcp::missing_capability(call.capabilities(), method, params);
        let reason = match (lacked, &mut call.dialogue) {
            _ if io.config.is_replica => super::NO_QUESTIONS.to_owned(),
            (Some(needed), _) => {
                call.lacked = Some(needed);
                mcp::undeclared(needed)
            }
            (None, Some(dialogue)) if call.method.may_need_input() && method.is_question() => {
                dialogue.asked_so_far += 1;
                let key = format!("input-{}", dialogue.asked_so_far);
                dialogue.questions.push(Question { key, id, request: for_modern::input_request(method, params) });
                return self.asking.push(member);
            }
            _ => format!("a modern client cannot be sent {} during {}", request.method_name(), call.method.name()),
        };
        hub.submit(io, member, 0, Message::error(&id, &Fault::new(code::UNDELIVERABLE, reason)));
    }

    /// Parks the calls that have questions, once all that arrived together have been gathered.
    /// Returns whether there was anything to do.
    pub(crate) fn flush(&mut self, io: &mut Io, hub: &mut Hub) -> bool {
        let Some(member) = self.asking.pop() else { return false };
        let Some(call) = self.calls.get_mut(&member) else { return true };
        let Some(dialogue) = call.dialogue.as_mut().filter(|dialogue| !dialogue.questions.is_empty()) else {
            return true;
        };
        let Some(waiter) = call.waiter.take() else { return true };
        self.awaited.remove(&waiter.entry(member));
        if self.parked.len() >= io.config.max_parked {
            self.dismiss(io, hub, member);
            let reason = "too many calls are parked, waiting for input (--max-parked); this one was cancelled";
            self.refuse(&waiter, &Fault::new(code::OVERLOADED, reason));
            return true;
        }
        let state = io.secret();
        dialogue.expires = self.alarm.after(io, io.config.park_timeout);
        let requests = json::object(dialogue.questions.iter().map(|question| (&question.key, &question.request)));
        self.deliver(&waiter, for_modern::input_required(&waiter.id, &requests, Some(&state)));
        self.parked.insert(state, member);
        true
    }

    pub(super) fn resume(
        &mut self,
        io: &mut Io,
        hub: &mut Hub,
        client: Client,
        waiter: Waiter,
        retry: &Message,
        logs: Logs,
    ) {
        let state = retry.string(&["params", "requestState"]).unwrap_or_default();
        let responses = retry.get(&["params", "inputResponses"]).unwrap_or(Json::trusted("{}"));
        if !responses.is_object() || !responses.members().all(|(_, response)| response.is_object()) {
            return self
                .refuse(&waiter, &Fault::new(code::INVALID_PARAMS, "inputResponses must be an object of objects"));
        }
        let parked = self.parked.get(&*state).and_then(|member| {
            let call = self.calls.get_mut(member)?;
            let dialogue = call.dialogue.as_mut()?;
            let fits = dialogue.caller == client.caller
                && dialogue.fingerprint == fingerprint(retry)
                && dialogue.expires > io.now;
            fits.then_some((*member, &mut call.waiter, dialogue))
        });
        let Some((member, seat, dialogue)) = parked else {
            let reason =
                "invalid requestState: it is unknown, has expired, was used already, or belongs to another call";
            return self.refuse(&waiter, &Fault::new(code::INVALID_PARAMS, reason));
        };
        self.parked.remove(&*state);
        self.awaited.insert(waiter.entry(member));
        *seat = Some(waiter);
        dialogue.profile = Rc::new(Profile::new(mcp::meta(retry, mcp::CLIENT_CAPABILITIES), None));
        hub.redeclare(io, member, Some(dialogue.profile.clone()), logs);
        if let Some(answer) = dialogue.answer.take() {
            return self.complete(io, hub, member, answer);
        }
        // What is left unanswered is asked again.
        dialogue.questions.retain(|question| {
            let Some(response) = responses.get(&question.key) else { return true };
            hub.submit(io, member, 0, Message::result(&question.id, response.text()));
            false
        });
        self.asking.push(member);
    }

    pub(crate) fn handle_timeout(&mut self, io: &mut Io, hub: &mut Hub) {
        if !self.alarm.rings(io) {
            return;
        }
        let expiry = |member: &MemberId| Some(self.calls.get(member)?.dialogue.as_ref()?.expires);
        let expired = self.parked.extract_if(.., |_, member| expiry(member).is_none_or(|at| self.alarm.is_due(io, at)));
        for (_, member) in expired.collect::<Vec<_>>() {
            self.dismiss(io, hub, member);
        }
    }
}

/// What makes a retry the same call. Only the holder of the state could search for a collision,
/// and would gain nothing by one, since the retry's arguments are never used.
fn fingerprint(request: &Message) -> u64 {
    let arguments = request.get(&["params", "arguments"]).into_iter().flat_map(Json::members);
    let hash = |value: &dyn Fn(&mut DefaultHasher)| {
        let mut hasher = DefaultHasher::new();
        value(&mut hasher);
        hasher.finish()
    };
    // A sum, since a client may write the arguments in another order the second time.
    let arguments = arguments.map(|(name, value)| hash(&|hasher| (name.text(), value.text()).hash(hasher)));
    arguments.fold(hash(&|hasher| (request.method().name(), request.subject()).hash(hasher)), u64::wrapping_add)
}
