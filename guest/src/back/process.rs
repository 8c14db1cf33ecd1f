//! A server that is a child process, with one message on each line.

use std::collections::VecDeque;
use std::time::Duration;

use super::diagnostics::Diagnostics;
use super::{Casualty, Link, Notice, Order, casualty};
use crate::config::Config;
use crate::heap;
use crate::io::{Alarm, BACK_END, Channel, Io};
use crate::machine::{Direction, Event, FailureKind};
use crate::upstream::Owner;
use crate::wire::{Collected, Fault, Frame, Key, Kind, Lines, MAX_ENTRIES, Message, Method, code};

/// A process that has closed its output gets this long to exit, so that we can say how it did.
const LAST_WORD: Duration = Duration::from_secs(1);

pub(super) struct Process {
    owner: Owner,
    channel: Option<Channel>,
    lines: Lines,
    diagnostics: Diagnostics,
    /// What has been written since the process stopped keeping up.
    unread_bytes: Option<usize>,
    is_paused: bool,
    alarm: Alarm,
    /// The id of the last probe, until it is answered.
    probe: Option<Key>,
    /// Set by a probe, and cleared by any output.
    hang: Option<Alarm>,
    notices: VecDeque<Notice>,
}

impl Process {
    pub(super) fn new(config: &Config, owner: Owner) -> Self {
        Self {
            owner,
            channel: None,
            lines: Lines::new(config.max_message),
            diagnostics: Diagnostics::default(),
            unread_bytes: None,
            is_paused: false,
            alarm: Alarm::default(),
            probe: None,
            hang: None,
            notices: VecDeque::new(),
        }
    }

    fn send(&mut self, io: &mut Io, message: Message) {
        let channel = match self.channel {
            Some(channel) => channel,
            // Whoever sent this has yet to hear of the exit, and a new process would not be greeted.
            None if matches!(self.notices.back(), Some(Notice::Down { .. })) => return,
            None if message.kind() == Kind::Request => self.start(io),
            None => return,
        };
        if let Some(unread) = &mut self.unread_bytes {
            if *unread > io.config.max_backlog() / 4 && message.kind() != Kind::Response {
                let fault = Fault::new(code::OVERLOADED, "the server is not reading its input (--max-message)");
                return self
                    .notices
                    .extend(message.request_id().map(|id| Notice::message(Message::error(&id, &fault), None)));
            }
            *unread += message.len();
        }
        io.write_line(channel, message.into_bytes());
    }

    fn start(&mut self, io: &mut Io) -> Channel {
        let channel = io.open(self.owner, BACK_END);
        if self.is_paused {
            io.set_paused(channel, true);
        }
        *self.channel.insert(channel)
    }

    /// A line whose writer forgot a newline holds a banner and a message, or several messages.
    fn receive(&mut self, io: &mut Io, line: Collected) {
        let Ok(bytes) = &line else { return self.receive_frame(io, line) };
        let max_depth = io.config.max_depth;
        let parse = |part: &[u8]| Frame::parse(Ok(part.to_vec()), max_depth).entries.pop()?.ok();
        let text = bytes.trim_ascii_start();
        let banner = if text.starts_with(b"{") || text.starts_with(b"[{") { None } else { memchr::memchr(b'{', bytes) };
        if let Some(start) = banner
            && parse(&bytes[start..]).is_some_and(|message| is_a_servers_own(&message) && message.is_marked())
            && !bytes.trim_ascii_end().ends_with(b"]")
        {
            self.notices.extend(self.diagnostics.admit(io, Direction::FromServer, bytes[..start].to_vec()));
            return self.receive_frame(io, Ok(bytes[start..].to_vec()));
        }
        let mut start = 0;
        for end in memchr::memmem::find_iter(bytes, b"}{\"").map(|joint| joint + 1).take(MAX_ENTRIES) {
            if !heap::has_room(3 * (bytes.len() - start)) || parse(&bytes[start..end]).is_none() {
                break;
            }
            self.receive_frame(io, Ok(bytes[start..end].to_vec()));
            start = end;
        }
        self.receive_frame(io, if start == 0 { line } else { Ok(bytes[start..].to_vec()) });
    }

    fn receive_frame(&mut self, io: &mut Io, line: Collected) {
        for entry in super::read(&io.config, line) {
            match entry.map_err(|malformed| (casualty(&malformed), malformed)) {
                // A JSON log line may well have a field named method.
                Ok(line) if line.kind() != Kind::Response && !line.is_marked() => {
                    self.notices.extend(self.diagnostics.admit(io, Direction::FromServer, line.into_bytes()));
                }
                Ok(answer) if self.probe.is_some() && answer.answered() == self.probe => self.probe = None,
                Ok(message) | Err((Casualty::Caller(message), _)) => {
                    self.notices.push_back(Notice::message(message, None))
                }
                Err((Casualty::Server(error), _)) => self.send(io, error),
                Err((Casualty::Nobody, malformed)) => {
                    let text = if malformed.excerpt.is_empty() { malformed.fault.message } else { malformed.excerpt };
                    self.notices.extend(self.diagnostics.admit(io, Direction::FromServer, text.into()));
                }
            }
        }
    }

    fn probe(&mut self, io: &mut Io, request: Message) {
        let Some((channel, timeout)) = self.channel.zip(io.config.hang_timeout).filter(|_| self.hang.is_none()) else {
            return;
        };
        self.probe = request.key(&["id"]);
        self.hang.insert(Alarm::default()).after(io, timeout);
        io.write_line(channel, request.into_bytes());
    }

    fn end_hung(&mut self, io: &mut Io) {
        let millis = io.config.hang_timeout.unwrap_or_default().as_millis();
        let reason =
            format!("the server hangs: it was silent for {millis} ms after a probe, and is restarted (--hang-timeout)");
        if self.owner == Owner::Shared {
            io.set_health(false, None);
        }
        self.go_down(io, Fault::new(code::CONNECTION_LOST, reason), None);
    }

    fn go_down(&mut self, io: &mut Io, fault: Fault, exit_code: Option<i32>) {
        if let Some(line) = self.lines.finish() {
            self.receive(io, line);
        }
        self.notices.extend(self.diagnostics.explain_exit(io));
        self.close(io);
        self.notices.push_back(Notice::Down { fault, exit_code });
    }
}

/// A server may print what it has been sent, and that must not pass for something that it says.
fn is_a_servers_own(message: &Message) -> bool {
    let method = message.method();
    message.kind() == Kind::Response
        || method.is_change()
        || method.is_question()
        || matches!(method, Method::Progress | Method::Log)
}

impl Link for Process {
    fn handle_order(&mut self, io: &mut Io, order: Order) {
        match order {
            Order::Send(message) => self.send(io, message),
            Order::Reset => self.close(io),
            Order::Probe(request) => self.probe(io, request),
            Order::Adopt(_) | Order::Listen => {}
        }
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        match event {
            Event::Data(chunk) => {
                self.hang = None;
                self.lines.push(&chunk.bytes).into_iter().for_each(|line| self.receive(io, line));
            }
            Event::Diagnostics(chunk) => self.notices.extend(self.diagnostics.push(io, &chunk.bytes)),
            Event::End(_) => _ = self.alarm.after(io, LAST_WORD),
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

    fn handle_timeout(&mut self, io: &mut Io) {
        if self.alarm.rings(io) {
            self.go_down(io, Fault::new(code::CONNECTION_LOST, "the server closed its output"), None);
        }
        // While we do not read, the silence is not its own.
        if self.hang.take_if(|alarm| alarm.rings(io)).is_some() && !self.is_paused {
            self.end_hung(io);
        }
    }

    fn poll(&mut self) -> Option<Notice> {
        self.notices.pop_front()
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
        (self.unread_bytes, self.alarm, self.probe, self.hang) = Default::default();
    }

    fn is_idle(&self) -> bool {
        self.channel.is_none()
    }
}
