//! One client on standard input and output, with one message or batch on each line.

use std::collections::BTreeSet;

use mcp_bridge_common::config::{Back, Config, Limits};

use super::answers::Answers;
use super::{Front, cut_short, shutting_down};
use crate::ids::{Client, Ticket, UpstreamId};
use crate::io::{Io, Meter, STDIO};
use crate::machine::Event;
use crate::map::Map;
use crate::upstream::{Content, Delivery, Upstreams};
use crate::wire::{
    Collected, Fault, Frame, Id, Key, Kind, LineReader, Malformed, Message, Method, code, mcp, validate,
};

const CLIENT: Client = Client { id: 0, caller: 0, upstream: UpstreamId::Client(0) };

/// Reading stops when this much is queued in either direction. Until then it goes on, since a
/// cancellation or an answer further down may be what frees the way.
const READ_AHEAD: usize = 1 << 20;

pub(crate) struct StdioFront {
    limits: Limits,
    /// If so, lines that are not JSON-RPC may be meant for `--transport ndjson`.
    is_for_url: bool,
    lines: LineReader,
    open: Map<Ticket, OpenRequest>,
    open_bytes: usize,
    listens: usize,
    batches: Map<u64, Batch>,
    /// A pipe can wait, so past a limit its messages are queued and not refused.
    backlog: Map<Ticket, Message>,
    backlog_bytes: usize,
    /// By their ids.
    queued_requests: BTreeSet<(Key, Ticket)>,
    /// The server's requests that the client has not answered.
    server_requests: Vec<Id>,
    revision: Option<&'static str>,
    /// What has been written since the client stopped keeping up.
    unread_bytes: Option<usize>,
    input: Input,
    is_draining: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Open {
        is_paused: bool,
    },
    Closed,
    /// Our output has no reader either.
    Gone,
}

struct OpenRequest {
    id: Id,
    method: Method,
    batch: Option<u64>,
    bytes: usize,
}

struct Batch {
    due: usize,
    answers: Answers,
}

impl StdioFront {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            limits: config.limits,
            is_for_url: matches!(config.back, Back::Remote(_)),
            lines: LineReader::new(config.limits.max_message),
            open: Map::new(),
            open_bytes: 0,
            listens: 0,
            batches: Map::new(),
            backlog: Map::new(),
            backlog_bytes: 0,
            queued_requests: BTreeSet::new(),
            server_requests: Vec::new(),
            revision: None,
            unread_bytes: None,
            input: Input::Open { is_paused: false },
            is_draining: false,
        }
    }

    fn receive(&mut self, io: &mut Io, upstreams: &mut Upstreams, line: Collected) {
        let frame = Frame::parse(line, self.limits.max_depth);
        // The batch holds itself open until all its entries have been seen.
        let batch = frame.is_batch.then(|| io.serial());
        let answers = || Answers::new(&Meter::default(), self.limits.max_kept());
        self.batches.extend(batch.map(|batch| (batch, Batch { due: 1, answers: answers() })));
        for entry in frame.entries {
            match entry.and_then(validate) {
                Ok(message) => self.accept(io, upstreams, message, batch),
                Err(malformed) => self.reject(io, upstreams, *malformed, batch),
            }
        }
        if batch.is_some() {
            self.answer(io, batch, None);
        }
    }

    fn accept(&mut self, io: &mut Io, upstreams: &mut Upstreams, message: Message, batch: Option<u64>) {
        let ticket = io.serial();
        if let Some(id) = message.request_id() {
            self.expect_answer(batch);
            if self.is_draining {
                return self.answer(io, batch, Some(Message::error(&id, &shutting_down())));
            }
            self.revision = self.revision.or_else(|| mcp::own_revision(&message));
            self.listens += usize::from(message.method() == Method::Listen);
            self.queued_requests.insert((id.exact_key(), ticket));
            self.open.insert(ticket, OpenRequest { id, method: message.method(), batch, bytes: 0 });
        } else if let Some(key) = message.answered() {
            self.server_requests.retain(|id| id.key() != key);
            return upstreams.submit(io, CLIENT, ticket, message);
        } else if let Some(key) = message.cancelled_exactly() {
            let queued = self.queued_requests.extract_if((key.clone(), 0)..=(key, Ticket::MAX), |_| true).next();
            let Some((_, ticket)) = queued else { return upstreams.submit(io, CLIENT, ticket, message) };
            self.backlog_bytes -= self.backlog.remove(&ticket).map_or(0, |request| request.len());
            return self.settle(io, ticket, None);
        }
        self.backlog_bytes += message.len();
        self.backlog.insert(ticket, message);
        self.submit_next(io, upstreams);
    }

    fn reject(&mut self, io: &mut Io, upstreams: &mut Upstreams, mut malformed: Malformed, batch: Option<u64>) {
        let is_other_protocol =
            !malformed.has_method && !malformed.is_answer && malformed.fault.code != code::TOO_LARGE;
        if is_other_protocol && self.revision.is_none() && self.is_for_url {
            malformed.fault.message += "; for lines that are not JSON-RPC, use --transport ndjson";
        }
        io.log_refusal("a line from the client was refused", &malformed.fault.message);
        if let Some(id) = malformed.id.as_ref().filter(|_| malformed.is_answer) {
            // It is the server that is waiting.
            return self.accept(io, upstreams, Message::error(id, &malformed.fault), None);
        }
        self.expect_answer(batch);
        self.answer(io, batch, Some(Message::refusal(malformed.id.as_ref(), &malformed.fault, self.revision)));
    }

    fn submit_next(&mut self, io: &mut Io, upstreams: &mut Upstreams) -> bool {
        let in_flight = self.open.len() - self.queued_requests.len();
        let has_room = in_flight
            < self.limits.max_in_flight.saturating_add(self.listens.min(self.limits.max_subscriptions))
            && self.open_bytes < self.limits.max_waiting() / 2;
        let may_go =
            |next: &Message| (has_room || next.kind() != Kind::Request) && !upstreams.is_congested(CLIENT.upstream);
        let is_due = self.backlog.values().next().is_some_and(may_go);
        let Some((ticket, message)) = is_due.then(|| self.backlog.pop_first()).flatten() else { return false };
        self.backlog_bytes -= message.len();
        if let Some(open) = self.open.get_mut(&ticket) {
            self.queued_requests.remove(&(open.id.exact_key(), ticket));
            open.bytes = message.len();
            self.open_bytes += open.bytes;
        }
        upstreams.submit(io, CLIENT, ticket, message);
        true
    }

    fn expect_answer(&mut self, batch: Option<u64>) {
        if let Some(batch) = batch.and_then(|batch| self.batches.get_mut(&batch)) {
            batch.due += 1;
        }
    }

    /// Ends an open request, with its answer or, if it was cancelled, without.
    fn settle(&mut self, io: &mut Io, ticket: Ticket, answer: Option<Message>) {
        let Some(open) = self.open.remove(&ticket) else { return };
        self.open_bytes -= open.bytes;
        self.listens -= usize::from(open.method == Method::Listen);
        if let (Method::Initialize, Some(answer)) = (open.method, &answer) {
            self.revision = answer.string(&["result", "protocolVersion"]).and_then(|name| mcp::legacy_revision(&name));
        }
        self.answer(io, open.batch, answer);
    }

    fn answer(&mut self, io: &mut Io, batch: Option<u64>, answer: Option<Message>) {
        let Some((key, batch)) = batch.and_then(|key| Some((key, self.batches.get_mut(&key)?))) else {
            if let Some(answer) = answer {
                self.write(io, answer.into_bytes());
            }
            return;
        };
        answer.into_iter().for_each(|answer| batch.answers.push(io, answer));
        batch.due -= 1;
        if batch.due == 0
            && let Some(batch) = self.batches.remove(&key).filter(|batch| !batch.answers.is_empty())
        {
            self.write(io, batch.answers.into_batch());
        }
    }

    fn write(&mut self, io: &mut Io, line: Vec<u8>) {
        if let Some(unread) = &mut self.unread_bytes {
            *unread += line.len();
        }
        io.write_line(STDIO, line);
    }

    /// With its input closed, the client can answer nothing more.
    fn refuse_server_requests(&mut self, io: &mut Io, upstreams: &mut Upstreams) {
        let fault = Fault::new(code::UNDELIVERABLE, "the client has closed its input");
        for id in std::mem::take(&mut self.server_requests) {
            upstreams.submit(io, CLIENT, 0, Message::error(&id, &fault));
        }
    }
}

impl Front for StdioFront {
    fn handle_event(&mut self, io: &mut Io, upstreams: &mut Upstreams, event: Event) {
        match event {
            Event::Data(chunk) => {
                self.lines.push(&chunk.bytes).into_iter().for_each(|line| self.receive(io, upstreams, line))
            }
            Event::End(_) => {
                if let Some(line) = self.lines.finish() {
                    self.receive(io, upstreams, line);
                }
                self.input = Input::Closed;
                self.refuse_server_requests(io, upstreams);
            }
            Event::Failed(_) => self.input = Input::Gone,
            Event::Congested(_) | Event::Drained(_) => {
                self.unread_bytes = matches!(event, Event::Congested(_)).then_some(0);
                upstreams.set_paused(io, CLIENT, self.unread_bytes.is_some());
            }
            _ => {}
        }
    }

    fn handle_delivery(&mut self, io: &mut Io, upstreams: &mut Upstreams, Delivery { ticket, content, .. }: Delivery) {
        match (content, ticket) {
            (Content::Cancelled(_), Some(ticket)) => self.settle(io, ticket, None),
            (Content::Message(answer), Some(ticket)) if answer.kind() == Kind::Response => {
                self.settle(io, ticket, Some(answer))
            }
            (Content::Message(message), _) => {
                self.server_requests.extend(message.request_id());
                if let Some(withdrawn) = message.cancelled() {
                    self.server_requests.retain(|id| id.key() != withdrawn);
                }
                self.write(io, message.into_bytes());
                if self.input == Input::Closed {
                    self.refuse_server_requests(io, upstreams);
                }
            }
            (Content::Cancelled(_), None) => {}
        }
    }

    fn resume(&mut self, io: &mut Io, upstreams: &mut Upstreams) -> bool {
        if self.submit_next(io, upstreams) {
            return true;
        }
        let should_pause = self.backlog_bytes > READ_AHEAD || self.unread_bytes > Some(self.limits.max_backlog() / 4);
        if self.input == (Input::Open { is_paused: !should_pause }) {
            self.input = Input::Open { is_paused: should_pause };
            io.set_paused(STDIO, should_pause);
        }
        false
    }

    fn begin_draining(&mut self) {
        self.is_draining = true;
    }

    fn is_idle(&self) -> bool {
        self.input == Input::Gone || (self.open.len() == self.listens && self.backlog.is_empty())
    }

    fn is_finished(&self, io: &Io) -> bool {
        let awaits_nothing = self.open.len() <= self.listens + io.status.dropped_calls && self.backlog.is_empty();
        self.input == Input::Gone || (self.input == Input::Closed && awaits_nothing)
    }

    fn close(&mut self, io: &mut Io) {
        while let Some((&ticket, open)) = self.open.first_key_value() {
            let teardown =
                (open.method == Method::Listen).then(|| Message::cancellation(&open.id, "the bridge is shutting down"));
            self.settle(io, ticket, Some(cut_short(&open.id, open.method)));
            self.answer(io, None, teardown);
        }
    }
}
