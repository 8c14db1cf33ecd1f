//! One long request whose body is the client's lines, and whose reply is the server's. The lines
//! need not be JSON-RPC; those that are still get an answer when the request fails.

use std::collections::VecDeque;
use std::time::Duration;

use mcp_bridge_common::config::{Config, Limits, OnError, Remote, UploadMethod};

use super::http::status;
use super::retries::Retries;
use super::splitter::Splitter;
use super::{Transport, TransportCommand, TransportEvent};
use crate::ids::{TransportTimer, UpstreamId};
use crate::io::{BACK_END, Channel, Instant, Io, STDIO, Timer, log};
use crate::json::Document;
use crate::machine::{Action, Event, Failure, FailureKind, Fetch, Response};
use crate::map::Map;
use crate::wire::{
    Collected, Collector, Fault, Frame, Id, Key, LineReader, Message, code, header, headers, is_media_type, sse,
};

/// What was sent before the reply's head is kept up to this size, to send again if none of it left.
const REPLAY_LIMIT: usize = 1 << 20;

pub(crate) struct Ndjson {
    upstream: UpstreamId,
    settings: Settings,
    input: LineReader,
    output: Splitter,
    state: State,
    reply: Reply,
    /// None once it could no longer be sent again.
    replay: Option<Vec<u8>>,
    unanswered: Map<Key, VecDeque<Id>>,
    is_input_closed: bool,
    is_paused: bool,
    is_congested: bool,
    retries: Retries,
    last_traffic: Instant,
    silence: Timer,
    events: VecDeque<TransportEvent>,
}

struct Settings {
    limits: Limits,
    method: &'static str,
    /// None where a failure is final.
    retry_for: Option<Duration>,
    timeout: Option<Duration>,
}

enum State {
    Unsent,
    Open(Channel),
    Retrying(Timer),
    Ended,
}

enum Reply {
    Awaited,
    /// With the lines of a JSON value that is spread over several, while it is incomplete.
    Lines(LineReader, Option<Collector>),
    Events(Box<sse::Parser>),
    Error(u16, Vec<u8>),
}

impl Ndjson {
    pub(crate) fn new(io: &Io, upstream: UpstreamId, config: &Config, remote: Remote, output: Splitter) -> Self {
        Self {
            upstream,
            settings: Settings {
                limits: config.limits,
                method: if remote.method == UploadMethod::Put { "PUT" } else { "POST" },
                retry_for: (config.server.on_error == OnError::Retry).then_some(remote.retry_for),
                timeout: config.timeouts.call,
            },
            input: LineReader::new(config.limits.max_message),
            output,
            state: State::Unsent,
            reply: Reply::Awaited,
            replay: Some(Vec::new()),
            unanswered: Map::new(),
            is_input_closed: false,
            is_paused: false,
            is_congested: false,
            retries: Retries::default(),
            last_traffic: Instant::ZERO,
            silence: io.timer(upstream.timer(TransportTimer::Silence)),
            events: VecDeque::new(),
        }
    }

    fn connect(&mut self, io: &mut Io) {
        let (channel, method) = (io.new_channel(self.upstream), self.settings.method.to_owned());
        let headers = headers([
            ("content-type", "application/mcp-stream"),
            ("accept", "application/mcp-stream, application/json, text/event-stream, */*"),
        ]);
        io.act(Action::Fetch(Fetch { channel, grant: BACK_END, method, target: None, headers, body: None }));
        io.write(channel, self.replay.clone().unwrap_or_default());
        if self.is_input_closed {
            io.act(Action::Finish(channel));
        }
        (self.state, self.is_congested) = (State::Open(channel), false);
        self.note_traffic(io);
    }

    fn send(&mut self, io: &mut Io, line: Collected) {
        let mut line = match line {
            Ok(line) => line,
            Err(too_large) => {
                return self.emit(io, Message::refusal(too_large.id.as_ref(), &too_large.fault, None).into_bytes());
            }
        };
        line.drain(..if line.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
        line.pop_if(|last| *last == b'\r');
        for id in self.messages(&line).filter_map(|message| message.request_id()) {
            self.unanswered.entry(id.key()).or_default().push_back(id);
        }
        while self.unanswered.len() > self.settings.limits.max_in_flight && self.unanswered.pop_first().is_some() {}
        line.push(b'\n');
        if let State::Unsent = self.state {
            self.connect(io);
        }
        if let Some(replay) = &mut self.replay {
            replay.extend_from_slice(&line);
        }
        if self.replay.as_ref().is_some_and(|replay| replay.len() > REPLAY_LIMIT) {
            if let State::Retrying(_) = self.state { self.is_congested = true } else { self.replay = None }
        }
        if let State::Open(channel) = self.state {
            io.write(channel, &line);
        }
    }

    fn end_input(&mut self, io: &mut Io) {
        if let Some(line) = self.input.finish() {
            self.send(io, line);
        }
        self.is_input_closed = true;
        match self.state {
            State::Open(channel) => io.act(Action::Finish(channel)),
            State::Unsent => self.connect(io),
            State::Retrying(_) | State::Ended => {}
        }
    }

    fn handle_head(&mut self, Response { status, headers, .. }: Response) {
        let limit = self.settings.limits.max_message;
        self.replay = None;
        let is = |wanted| header(&headers, "content-type").is_some_and(|value| is_media_type(value, wanted));
        self.reply = if !(200..300).contains(&status) {
            Reply::Error(status, Vec::new())
        } else if is(sse::MEDIA_TYPE) {
            Reply::Events(Box::new(sse::Parser::new(limit, sse::Cursor::default())))
        } else {
            Reply::Lines(LineReader::new(limit), is("application/json").then(|| Collector::new(limit)))
        };
    }

    fn handle_data(&mut self, io: &mut Io, bytes: &[u8]) {
        let lines = match &mut self.reply {
            Reply::Lines(lines, _) => lines.push(bytes),
            Reply::Events(parser) => parser.push(bytes).into_iter().map(|event| event.data).collect(),
            Reply::Error(_, body) => {
                body.extend_from_slice(bytes);
                return if body.len() > 4096 {
                    self.end(io, None)
                };
            }
            Reply::Awaited => return,
        };
        lines.into_iter().for_each(|line| self.receive(io, line));
    }

    fn receive(&mut self, io: &mut Io, line: Collected) {
        // A pretty-printed body opens with a bracket that is not closed on its line.
        if let (Reply::Lines(_, Some(value)), Ok(line)) = (&mut self.reply, &line)
            && (value.len() > 0
                || value.has_overflowed()
                || matches!(line.trim_ascii_end().last(), Some(b'{' | b'[' | b',')))
        {
            return value.push(line);
        }
        self.output(io, line);
    }

    fn output(&mut self, io: &mut Io, line: Collected) {
        let mut line = match line {
            Ok(line) if line.is_empty() => return,
            Ok(line) if line.contains(&b'\n') => Document::parse(line, self.settings.limits.max_depth)
                .map_or_else(|(_, text)| text, |json| json.into_text().into()),
            Ok(line) => line,
            Err(too_large) => Message::refusal(too_large.id.as_ref(), &too_large.fault, None).into_bytes(),
        };
        line.pop_if(|last| *last == b'\r');
        if !self.unanswered.is_empty() {
            for key in self.messages(&line).filter_map(|message| message.answered()) {
                if self.unanswered.get_mut(&key).is_some_and(|ids| ids.pop_front().is_some() && ids.is_empty()) {
                    self.unanswered.remove(&key);
                }
            }
        }
        self.emit(io, line);
    }

    fn emit(&mut self, io: &mut Io, mut line: Vec<u8>) {
        line.push(b'\n');
        self.events.extend(self.output.push(io, line).into_iter().map(TransportEvent::Line));
    }

    fn handle_failure(&mut self, io: &mut Io, Failure { channel, kind, reason }: Failure) {
        let budget = self.settings.retry_for.filter(|_| kind == FailureKind::Unsent && self.replay.is_some());
        if let Some(delay) = budget.and_then(|budget| self.retries.next(io, budget, None)) {
            let mut timer = io.timer(self.upstream.timer(TransportTimer::Exchange(channel)));
            timer.after(delay);
            self.state = State::Retrying(timer);
            return io.close(channel);
        }
        let fault = match kind {
            FailureKind::Unauthorized => Fault::new(code::UNAUTHORIZED, reason),
            FailureKind::Broken => Fault::new(code::CONNECTION_LOST, format!("the connection was lost: {reason}")),
            _ => Fault::new(code::UNREACHABLE, format!("cannot reach the server: {reason}")),
        };
        self.end(io, Some(fault));
    }

    fn end(&mut self, io: &mut Io, mut fault: Option<Fault>) {
        if let Some(last) = if let Reply::Lines(lines, _) = &mut self.reply { lines.finish() } else { None } {
            self.receive(io, last);
        }
        match std::mem::replace(&mut self.reply, Reply::Awaited) {
            Reply::Lines(_, Some(mut value)) => self.output(io, value.take()),
            Reply::Error(status, body) => fault = Some(status::fault(status, &body)),
            _ => {}
        }
        if let Some(fault) = &fault {
            log!(io, Error, "{}", fault.message);
        }
        let cause =
            fault.clone().unwrap_or_else(|| Fault::new(code::CONNECTION_LOST, "the stream ended before its answer"));
        for id in std::mem::take(&mut self.unanswered).into_values().flatten() {
            self.emit(io, Message::error(&id, &cause).into_bytes());
        }
        self.state = State::Ended;
        self.events.push_back(TransportEvent::Exited(fault.is_some().into()));
    }

    fn note_traffic(&mut self, io: &Io) {
        self.last_traffic = io.now;
        if let Some(timeout) = self.settings.timeout {
            self.silence.after(timeout);
        }
    }

    fn messages(&self, line: &[u8]) -> impl Iterator<Item = Message> + use<> {
        let may_be_rpc = memchr::memmem::find(line, b"\"jsonrpc\"").is_some();
        let entries = may_be_rpc.then(|| Frame::parse(Ok(line.to_vec()), self.settings.limits.max_depth).entries);
        entries.into_iter().flatten().flatten()
    }
}

impl Transport for Ndjson {
    fn handle_command(&mut self, io: &mut Io, command: TransportCommand) {
        self.note_traffic(io);
        match command {
            _ if matches!(self.state, State::Ended) => {}
            TransportCommand::Write(line) => {
                self.input.push(&line.into_bytes()).into_iter().for_each(|line| self.send(io, line))
            }
            TransportCommand::EndInput => self.end_input(io),
            _ => {}
        }
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        match (event.channel(), &self.state) {
            (_, State::Ended) => return,
            (None | Some(STDIO), _) => return self.end(io, None),
            (Some(channel), State::Open(open)) if channel == *open => self.note_traffic(io),
            _ => return,
        }
        match event {
            Event::Congested(_) | Event::Drained(_) => self.is_congested = matches!(event, Event::Congested(_)),
            Event::Response(response) => self.handle_head(response),
            Event::Data(chunk) => self.handle_data(io, &chunk.bytes),
            Event::Failed(failure) => self.handle_failure(io, failure),
            _ => self.end(io, None),
        }
    }

    fn handle_timer(&mut self, io: &mut Io, _: TransportTimer) {
        self.last_traffic = io.after_login(self.last_traffic, Duration::ZERO);
        match (&self.state, self.settings.timeout) {
            (State::Retrying(timer), _) if timer.has_expired() => self.connect(io),
            (State::Open(_), Some(timeout)) if !self.is_paused && self.silence.is_due(self.last_traffic + timeout) => {
                self.end(io, Some(Fault::new(code::TIMED_OUT, "timed out: the stream was silent (--timeout)")));
            }
            _ => {}
        }
    }

    fn poll(&mut self) -> Option<TransportEvent> {
        self.events.pop_front()
    }

    fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.is_paused = paused;
        self.note_traffic(io);
        if let State::Open(channel) = self.state {
            io.set_paused(channel, paused);
        }
    }

    fn is_congested(&self) -> bool {
        self.is_congested
    }
}
