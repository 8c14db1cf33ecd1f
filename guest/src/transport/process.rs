//! A server that is a child process, with one message on each line.

use std::collections::VecDeque;
use std::time::Duration;

use mcp_bridge_common::config::{Config, Limits};

use super::diagnostics::Diagnostics;
use super::reader::{Reader, Received};
use super::{Transport, TransportCommand, TransportEvent};
use crate::heap;
use crate::ids::{TransportTimer, UpstreamId};
use crate::io::{BACK_END, Channel, Io, Timer};
use crate::json::Document;
use crate::machine::{Direction, Event, FailureKind};
use crate::wire::{Collected, Fault, Frame, Key, Kind, Line, LineReader, MAX_ENTRIES, Message, Method, code};

/// A process that has closed its output gets this long to exit, so that we can say how it did.
const EXIT_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    reader: Reader,
    limits: Limits,
    hang_timeout: Option<Duration>,
    has_plugins: bool,
}

pub(super) struct Process {
    upstream: UpstreamId,
    settings: Settings,
    channel: Option<Channel>,
    lines: LineReader,
    diagnostics: Diagnostics,
    /// What has been written since the process stopped keeping up.
    unread_bytes: Option<usize>,
    is_paused: bool,
    closed_output: Timer,
    /// The id of the last probe, until it is answered.
    probe: Option<Key>,
    /// Set by a probe, and stopped by any output.
    silence: Timer,
    events: VecDeque<TransportEvent>,
}

impl Settings {
    pub(super) fn new(config: &Config) -> Self {
        let (limits, has_plugins) = (config.limits, config.interception.has_plugins());
        Self { reader: Reader::new(config), limits, hang_timeout: config.timeouts.hang, has_plugins }
    }
}

impl Process {
    pub(super) fn new(io: &Io, upstream: UpstreamId, settings: Settings) -> Self {
        Self {
            upstream,
            settings,
            channel: None,
            lines: LineReader::new(settings.limits.max_message),
            diagnostics: Diagnostics::default(),
            unread_bytes: None,
            is_paused: false,
            closed_output: io.timer(upstream.timer(TransportTimer::ClosedOutput)),
            probe: None,
            silence: io.timer(upstream.timer(TransportTimer::Silence)),
            events: VecDeque::new(),
        }
    }

    fn send(&mut self, io: &mut Io, message: Message) {
        let channel = match self.channel {
            Some(channel) => channel,
            // Whoever sent this has yet to hear of the exit, and a new process would get no handshake.
            None if matches!(self.events.back(), Some(TransportEvent::Down { .. })) => return,
            None if message.kind() == Kind::Request => self.start(io),
            None => return,
        };
        if let Some(unread) = &mut self.unread_bytes {
            if *unread > self.settings.limits.max_backlog() / 4 && message.kind() != Kind::Response {
                let fault = Fault::new(code::OVERLOADED, "the server is not reading its input (--max-message)");
                return self
                    .events
                    .extend(message.request_id().map(|id| TransportEvent::message(Message::error(&id, &fault), None)));
            }
            *unread += message.len();
        }
        io.write_line(channel, message.into_bytes());
    }

    fn start(&mut self, io: &mut Io) -> Channel {
        let channel = io.open(self.upstream, BACK_END);
        if self.is_paused {
            io.set_paused(channel, true);
        }
        *self.channel.insert(channel)
    }

    fn receive(&mut self, io: &mut Io, line: Collected) {
        match line.map(|bytes| Document::parse(bytes, self.settings.reader.max_depth)) {
            Ok(Ok(document)) => self.receive_frame(io, Frame::of(Ok(document))),
            Ok(Err((_, bytes))) => self.receive_broken(io, bytes),
            Err(too_large) => self.receive_frame(io, Frame::of(Err(too_large))),
        }
    }

    /// A line whose writer forgot a newline holds a banner and a message, or several messages.
    fn receive_broken(&mut self, io: &mut Io, line: Vec<u8>) {
        let (bytes, reader) = (&line, self.settings.reader);
        let parse = |part: &[u8]| Frame::parse(Ok(part.to_vec()), reader.max_depth).entries.pop()?.ok();
        let text = bytes.trim_ascii_start();
        let banner = if text.starts_with(b"{") || text.starts_with(b"[{") { None } else { memchr::memchr(b'{', bytes) };
        if let Some(start) = banner
            && parse(&bytes[start..]).is_some_and(|message| is_a_servers_own(&message) && message.is_marked())
            && !bytes.trim_ascii_end().ends_with(b"]")
        {
            self.events.extend(self.diagnostics.admit(io, Direction::FromServer, bytes[..start].to_vec()));
            return self.receive_frame(io, reader.read(Ok(bytes[start..].to_vec())));
        }
        let mut start = 0;
        for end in memchr::memmem::find_iter(bytes, b"}{\"").map(|joint| joint + 1).take(MAX_ENTRIES) {
            if !heap::has_room(3 * (bytes.len() - start)) || parse(&bytes[start..end]).is_none() {
                break;
            }
            self.receive_frame(io, reader.read(Ok(bytes[start..end].to_vec())));
            start = end;
        }
        self.receive_frame(io, reader.read(Ok(if start == 0 { line } else { bytes[start..].to_vec() })));
    }

    fn receive_frame(&mut self, io: &mut Io, frame: Frame) {
        for received in Received::all_in(frame) {
            match received {
                // A JSON log line may well have a field named method.
                Received::Message(line) if line.kind() != Kind::Response && !line.is_marked() => {
                    self.events.extend(self.diagnostics.admit(io, Direction::FromServer, line.into_bytes()));
                }
                Received::Message(answer) if self.probe.is_some() && answer.answered() == self.probe => {
                    self.probe = None
                }
                Received::Message(message) => self.events.push_back(TransportEvent::message(message, None)),
                Received::Refusal(error) => self.send(io, error),
                Received::Stray(malformed) => {
                    let text = if malformed.excerpt.is_empty() { malformed.fault.message } else { malformed.excerpt };
                    self.events.extend(self.diagnostics.admit(io, Direction::FromServer, text.into()));
                }
            }
        }
    }

    fn probe(&mut self, io: &mut Io, request: Message) {
        if let Some((channel, timeout)) =
            self.channel.zip(self.settings.hang_timeout).filter(|_| !self.silence.is_set())
        {
            self.probe = request.key(&["id"]);
            self.silence.set(io.now + timeout);
            io.write_line(channel, request.into_bytes());
        }
    }

    fn end_hung(&mut self, io: &mut Io) {
        let millis = self.settings.hang_timeout.unwrap_or_default().as_millis();
        let reason =
            format!("the server hangs: it was silent for {millis} ms after a probe, and is restarted (--hang-timeout)");
        if self.upstream == UpstreamId::Shared {
            io.status.set_health(false);
        }
        self.go_down(io, Fault::new(code::CONNECTION_LOST, reason), None);
    }

    fn go_down(&mut self, io: &mut Io, fault: Fault, exit_code: Option<i32>) {
        if let Some(line) = self.lines.finish() {
            self.receive(io, line);
        }
        self.events.extend(self.diagnostics.explain_exit(io, self.settings.has_plugins));
        self.close(io);
        self.events.push_back(TransportEvent::Down { fault, exit_code });
    }
}

/// A server may print what it has been sent, and that must not pass for something that it says.
fn is_a_servers_own(message: &Message) -> bool {
    let method = message.method();
    message.kind() == Kind::Response
        || method.is_change()
        || method.is_input_request()
        || matches!(method, Method::Progress | Method::Log)
}

impl Transport for Process {
    fn handle_command(&mut self, io: &mut Io, command: TransportCommand) {
        match command {
            TransportCommand::Send(message) | TransportCommand::Write(Line { message: Some(message), .. }) => {
                self.send(io, message)
            }
            TransportCommand::Reset => self.close(io),
            TransportCommand::Probe(request) => self.probe(io, request),
            _ => {}
        }
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        match event {
            Event::Data(chunk) => {
                self.silence.stop();
                self.lines.push(&chunk.bytes).into_iter().for_each(|line| self.receive(io, line));
            }
            Event::Diagnostics(chunk) => self.events.extend(self.diagnostics.push(io, &chunk.bytes)),
            Event::End(_) => _ = self.closed_output.after(EXIT_GRACE),
            Event::Exited(exit) => {
                let fault = Fault::new(code::CONNECTION_LOST, format!("the server exited: {}", exit.reason));
                self.go_down(io, fault, Some(exit.code));
            }
            Event::Failed(failure) => {
                let code = if failure.kind == FailureKind::Broken { code::CONNECTION_LOST } else { code::UNREACHABLE };
                self.go_down(io, Fault::new(code, failure.reason), None);
            }
            Event::Congested(_) => self.unread_bytes = Some(0),
            Event::Drained(_) => self.unread_bytes = None,
            Event::Request(_) | Event::Response(_) | Event::Shutdown | Event::Held(_) | Event::Released(_) => {}
        }
    }

    fn handle_timer(&mut self, io: &mut Io, _: TransportTimer) {
        if self.closed_output.has_expired() {
            self.go_down(io, Fault::new(code::CONNECTION_LOST, "the server closed its output"), None);
        }
        if self.silence.has_expired() {
            self.silence.stop();
            // While we do not read, the silence is not its own.
            if !self.is_paused {
                self.end_hung(io);
            }
        }
    }

    fn poll(&mut self) -> Option<TransportEvent> {
        self.events.pop_front()
    }

    fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.is_paused = paused;
        if let Some(channel) = self.channel {
            io.set_paused(channel, paused);
        }
    }

    fn is_congested(&self) -> bool {
        self.unread_bytes.is_some()
    }

    fn close(&mut self, io: &mut Io) {
        if let Some(channel) = self.channel.take() {
            io.close(channel);
        }
        self.lines.finish();
        (self.unread_bytes, self.probe) = (None, None);
        self.closed_output.stop();
        self.silence.stop();
    }

    fn is_idle(&self) -> bool {
        self.channel.is_none()
    }
}
