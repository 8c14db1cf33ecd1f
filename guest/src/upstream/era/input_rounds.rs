//! A legacy server's requests, put to a modern client as `input_required`.
//!
//! The call goes on at the server while it is parked here. The client's retry is never forwarded:
//! its answers are, and it then waits for the result of the call that is already running.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::for_modern;
use crate::heap;
use crate::ids::CallerId;
use crate::io::{Instant, Io};
use crate::json::{self, Json};
use crate::upstream::mux::Profile;
use crate::wire::{Fault, Id, Key, Message, code};

const MAX_KEPT_BYTES: usize = 64 * 1024;

/// All the rounds of one call.
pub(super) struct InputRounds {
    pub(super) profile: Rc<Profile>,
    /// Of the latest parking.
    pub(super) expires: Instant,
    /// If the server finished while the call was parked.
    pub(super) answer: Option<Message>,
    /// What came while the call was parked, when the client had no request to hear it on.
    notifications: Vec<Message>,
    kept_bytes: usize,
    caller: CallerId,
    fingerprint: u64,
    unanswered: Vec<InputRequest>,
    asked_so_far: usize,
}

struct InputRequest {
    key: String,
    /// Of the server request.
    id: Id,
    /// As an entry of `inputRequests`.
    entry: String,
}

impl InputRounds {
    pub(super) fn new(profile: Rc<Profile>, caller: CallerId, request: &Message) -> Self {
        let (expires, answer, notifications, kept_bytes, unanswered, asked_so_far) = Default::default();
        let fingerprint = fingerprint(request);
        Self { profile, expires, answer, notifications, kept_bytes, caller, fingerprint, unanswered, asked_so_far }
    }

    pub(super) fn push(&mut self, id: Id, request: &Message) {
        self.asked_so_far += 1;
        let entry = for_modern::input_request(request.method(), request.get(&["params"]));
        self.unanswered.push(InputRequest { key: format!("input-{}", self.asked_so_far), id, entry });
    }

    pub(super) fn withdraw(&mut self, id: &Key) {
        self.unanswered.retain(|input| input.id.key() != *id);
    }

    /// As `inputRequests`, if there are any.
    pub(super) fn input_requests(&self) -> Option<String> {
        let entries = self.unanswered.iter().map(|input| (&input.key, &input.entry));
        (!self.unanswered.is_empty()).then(|| json::object(entries))
    }

    pub(super) fn keep_answer(&mut self, answer: Message) {
        let fault =
            Fault::new(code::CONNECTION_LOST, "the call has run, but its answer was too large to keep (--max-memory)");
        self.answer = Some(if heap::is_half_free(0) { answer } else { Message::error(&Id::number(0), &fault) });
    }

    pub(super) fn keep_notification(&mut self, notification: Message) {
        let kept_bytes = self.kept_bytes + notification.weight();
        if kept_bytes <= MAX_KEPT_BYTES && heap::is_half_free(0) {
            self.kept_bytes = kept_bytes;
            self.notifications.push(notification);
        }
    }

    pub(super) fn take_notifications(&mut self) -> Vec<Message> {
        self.kept_bytes = 0;
        std::mem::take(&mut self.notifications)
    }

    pub(super) fn is_continued_by(&self, io: &Io, caller: CallerId, retry: &Message) -> bool {
        self.caller == caller && self.fingerprint == fingerprint(retry) && self.expires > io.now
    }

    /// The answers for the server. What is left unanswered is asked again.
    pub(super) fn take_responses(&mut self, responses: Json) -> Vec<Message> {
        let mut answers = Vec::new();
        self.unanswered.retain(|input| {
            let answer = responses.get(&input.key).map(|response| Message::result(&input.id, response.text()));
            answer.map(|answer| answers.push(answer)).is_none()
        });
        answers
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
