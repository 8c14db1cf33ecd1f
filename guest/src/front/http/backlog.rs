//! The events of one stream: those that wait for a slow or absent client, and those that were sent
//! and are kept in case it resumes.

use std::collections::VecDeque;
use std::time::Duration;

use crate::front::answers::{SMALL_ANSWER, in_place_of};
use crate::io::{Channel, Instant, Io, Meter, MeterShare};
use crate::wire::{Fault, Kind, Message, code};

/// The ticket of its requests. That of a POST has the number of its channel.
pub(super) type StreamId = u64;

/// How long what was sent can be asked for again.
pub(super) const RETENTION: Duration = Duration::from_secs(300);

/// What an event costs besides its text.
const OVERHEAD: usize = 128;
/// How far back an equal notification is looked for.
const LOOK_BACK: usize = 8;

pub(super) struct Backlog {
    unsent: VecDeque<Message>,
    unsent_bytes: usize,
    sent: VecDeque<Sent>,
    sent_bytes: usize,
    max_sent_bytes: usize,
    count: u64,
    charge: MeterShare,
}

struct Sent {
    number: u64,
    at: Instant,
    bytes: Vec<u8>,
}

impl Backlog {
    pub(super) fn new(undelivered: &Meter, max_sent_bytes: usize) -> Self {
        let (unsent, unsent_bytes, sent, sent_bytes, count) = Default::default();
        Self { unsent, unsent_bytes, sent, sent_bytes, max_sent_bytes, count, charge: undelivered.open() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    pub(super) fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    pub(super) fn is_sent(&self) -> bool {
        self.unsent.is_empty()
    }

    pub(super) fn ends_with(&self, event: u64) -> bool {
        self.is_sent() && event >= self.count
    }

    pub(super) fn has_events(&self) -> bool {
        self.count > 0
    }

    /// Past `limit`, the oldest notifications make way. Answers and server requests never do: their
    /// number is limited elsewhere.
    pub(super) fn push(&mut self, io: &mut Io, message: Message, limit: usize) {
        let is_queued = || self.unsent.iter().rev().take(LOOK_BACK).any(|queued| queued.text() == message.text());
        if message.method().is_change() && is_queued() {
            return;
        }
        while self.unsent_bytes + message.weight() > limit {
            let oldest = self.unsent.iter().position(|queued| queued.kind() == Kind::Notification);
            let Some(dropped) = oldest.and_then(|index| self.unsent.remove(index)) else { break };
            self.unsent_bytes -= dropped.weight();
            io.log_refusal("dropped notifications", "a client is not reading its stream (--resume-buffer)");
        }
        self.unsent_bytes += message.weight();
        self.unsent.push_back(message);
        self.recount();
    }

    /// Frees all but the server's requests, and the least that tells of each answer and change.
    pub(super) fn shed(&mut self) {
        let mut changes = 0;
        self.unsent.retain(|message| {
            changes += usize::from(message.method().is_change());
            message.kind() != Kind::Notification
                || (message.method().is_change() && message.len() <= SMALL_ANSWER && changes <= LOOK_BACK)
        });
        for answer in
            self.unsent.iter_mut().filter(|queued| queued.kind() == Kind::Response && queued.len() > SMALL_ANSWER)
        {
            *answer = in_place_of(answer);
        }
        self.unsent.shrink_to_fit();
        self.unsent_bytes = self.unsent.iter().map(Message::weight).sum();
        (self.sent, self.sent_bytes) = Default::default();
        self.recount();
    }

    /// Writes all that waits. Events get ids, and are kept, only on a stream that can be resumed.
    pub(super) fn flush(&mut self, io: &mut Io, channel: Channel, resumable: Option<StreamId>) {
        self.unsent_bytes = 0;
        while let Some(message) = self.unsent.pop_front() {
            self.count += 1;
            if resumable.is_some() {
                if message.method().is_change() {
                    self.forget_equal(&message);
                }
                self.keep(io, to_keep(&message, self.max_sent_bytes));
            }
            write_event(io, channel, resumable.map(|stream| (stream, self.count)), message.into_bytes());
        }
        self.recount();
    }

    /// Gives the client an id to resume from before there is anything to say. Older clients fail on
    /// an event with no data, so they get a comment.
    pub(super) fn prime(&mut self, io: &mut Io, channel: Channel, resumable: Option<StreamId>) {
        let Some(stream) = resumable else { return io.write(channel, b":\n\n") };
        self.count += 1;
        io.write(channel, format!("id: {stream}-{}\ndata: \n\n", self.count).into_bytes());
    }

    /// Writes again what came after event `seen`, as far as it is still kept.
    pub(super) fn replay(&self, io: &mut Io, channel: Channel, stream: StreamId, seen: u64) {
        for Sent { number, bytes, .. } in self.sent.iter().filter(|sent| sent.number > seen) {
            write_event(io, channel, Some((stream, *number)), bytes.clone());
        }
    }

    pub(super) fn forget_old(&mut self, io: &Io) {
        while let Some(old) =
            self.sent.pop_front_if(|old| self.sent_bytes > self.max_sent_bytes || old.at + RETENTION < io.now)
        {
            self.sent_bytes -= old.bytes.len();
        }
        self.recount();
    }

    /// A client that resumes needs to hear of a change only once.
    fn forget_equal(&mut self, change: &Message) {
        let mut recent = self.sent.iter().enumerate().rev().take(LOOK_BACK);
        if let Some((place, _)) = recent.find(|(_, sent)| sent.bytes == change.text().as_bytes()) {
            self.sent.remove(place);
            self.sent_bytes -= change.len();
        }
    }

    fn keep(&mut self, io: &Io, bytes: Vec<u8>) {
        self.sent_bytes += bytes.len();
        self.sent.extend((!bytes.is_empty()).then_some(Sent { number: self.count, at: io.now, bytes }));
        self.forget_old(io);
    }

    fn recount(&mut self) {
        self.charge.set(self.unsent_bytes + self.sent_bytes + (self.unsent.len() + self.sent.len()) * OVERHEAD);
    }
}

/// An answer that is too large leaves an error in its place, and anything else an empty one.
fn to_keep(message: &Message, limit: usize) -> Vec<u8> {
    if message.len() <= limit {
        return message.text().into();
    }
    let fault =
        Fault::new(code::CONNECTION_LOST, "the call has run, but its answer was too large to keep (--resume-buffer)");
    let id = message.id().filter(|_| message.kind() == Kind::Response);
    id.map(|id| Message::error(&id, &fault).into_bytes()).unwrap_or_default()
}

fn write_event(io: &mut Io, channel: Channel, id: Option<(StreamId, u64)>, data: Vec<u8>) {
    let id = id.map(|(stream, number)| format!("id: {stream}-{number}\n")).unwrap_or_default();
    io.write(channel, format!("event: message\n{id}data: ").into_bytes());
    io.write(channel, data);
    io.write(channel, b"\n\n");
}
