//! Answers that wait to be sent as one body or line.

use crate::io::{Io, Meter, MeterShare};
use crate::wire::{Fault, Message, code};

/// An answer this small is kept however much is waiting, since an error would be no smaller.
pub(super) const SMALL_ANSWER: usize = 512;

pub(super) struct Answers {
    answers: Vec<Message>,
    charge: MeterShare,
    max_bytes: usize,
}

impl Answers {
    pub(super) fn new(undelivered: &Meter, max_bytes: usize) -> Self {
        Self { answers: Vec::new(), charge: undelivered.open(), max_bytes }
    }

    /// The first answer is always kept, since it may be the only one.
    pub(super) fn push(&mut self, io: &mut Io, mut answer: Message) {
        if !self.is_empty() && self.bytes() + answer.len() > self.max_bytes && answer.len() > SMALL_ANSWER {
            io.log_refusal("dropped an answer", "the answers to one batch are too large together (--max-memory)");
            answer = in_place_of(&answer);
        }
        self.charge.set(self.bytes() + answer.weight());
        self.answers.push(answer);
    }

    pub(super) fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.answers.is_empty()
    }

    pub(super) fn first(&self) -> Option<&Message> {
        self.answers.first()
    }

    /// Leaves errors in the place of all but the smallest.
    pub(super) fn shed(&mut self) {
        self.answers
            .iter_mut()
            .filter(|answer| answer.len() > SMALL_ANSWER)
            .for_each(|answer| *answer = in_place_of(answer));
        self.charge.set(self.answers.iter().map(Message::weight).sum());
    }

    pub(super) fn into_answers(self) -> Vec<Message> {
        self.answers
    }

    pub(super) fn into_batch(self) -> Vec<u8> {
        let mut batch = Vec::with_capacity(self.bytes() + self.answers.len() + 2);
        for answer in self.answers {
            batch.push(if batch.is_empty() { b'[' } else { b',' });
            batch.extend_from_slice(answer.text().as_bytes());
        }
        batch.push(b']');
        batch
    }
}

/// For an answer that there is no room to keep.
pub(super) fn in_place_of(answer: &Message) -> Message {
    let reason = "the call has run, but its answer was too large to keep (--max-memory)";
    Message::refusal(answer.id().as_ref(), &Fault::new(code::TOO_LARGE, reason), None)
}
