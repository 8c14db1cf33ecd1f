//! Keeps the server initialized: the first handshake, and another after every crash or lost session.
//! What is said in a handshake is up to `era/`.

use std::collections::VecDeque;
use std::time::Duration;

use mcp_bridge_common::config::{Back, Config};

use super::era::{Detection, Negotiator, Opening};
use super::server::{ServerEvent, ServerInfo};
use crate::ids::{UpstreamId, UpstreamTimer};
use crate::io::{Instant, Io, Timer, log};
use crate::json::quote;
use crate::machine::{Direction, Level};
use crate::transport::{Traffic, TransportCommand, TransportEvent};
use crate::wire::{Fault, Kind, Line, Message, Method, code};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(10);
/// A waiting client cuts a back-off short: to a quarter, and to no less than this.
const SHORTEST_BACK_OFF: Duration = Duration::from_millis(500);
/// How many notifications are kept from a server that speaks before it has answered the handshake.
const MAX_EARLY: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Settings {
    /// A process behind HTTP. It is started again when it ends or hangs.
    Supervised,
    /// Under a stdio front we stand in for the process, and end when it does. Its client decides if it hangs.
    Wrapped,
    /// There is no process.
    Unmanaged,
}

enum Phase {
    /// Nobody has asked for a handshake.
    Idle,
    Negotiating(Box<Detection>),
    Ready {
        since: Instant,
    },
    BackingOff {
        soonest: Instant,
    },
}

pub(super) struct Handshake {
    upstream: UpstreamId,
    settings: Settings,
    negotiator: Negotiator,
    phase: Phase,
    /// Whether the handshake under way is for more capabilities.
    is_widening: bool,
    failures: u32,
    early: Vec<Traffic>,
    restart: Timer,
    commands: VecDeque<TransportCommand>,
    events: VecDeque<ServerEvent>,
}

impl Settings {
    pub(super) fn new(config: &Config) -> Self {
        match (config.back, config.http()) {
            (Back::Process, Some(_)) => Self::Supervised,
            (Back::Process, None) => Self::Wrapped,
            _ => Self::Unmanaged,
        }
    }
}

impl Handshake {
    pub(super) fn new(io: &Io, upstream: UpstreamId, settings: Settings, negotiator: Negotiator) -> Self {
        let (is_widening, failures, early, commands, events) = Default::default();
        let restart = io.timer(upstream.timer(UpstreamTimer::Restart));
        Self {
            upstream,
            settings,
            negotiator,
            phase: Phase::Idle,
            is_widening,
            failures,
            early,
            restart,
            commands,
            events,
        }
    }

    /// In the bridge's own name.
    pub(super) fn start_shared(&mut self, io: &mut Io) {
        self.negotiator.open_shared();
        self.start(io);
    }

    /// Skips the handshake, with a server that is known already.
    pub(super) fn assume(&mut self, io: &Io, server: ServerInfo) {
        self.negotiator.assume(&server);
        self.phase = Phase::Ready { since: io.now };
        self.events.push_back(ServerEvent::Ready(Box::new(server)));
    }

    /// Whether a client's message must wait for a handshake. This starts the one that it calls for.
    pub(super) fn must_wait(&mut self, io: &mut Io, message: &Message, is_quiet: bool) -> bool {
        match self.phase {
            Phase::Idle => match self.negotiator.open_for(message) {
                Opening::Negotiated => self.start(io),
                Opening::Assumed(server) => self.assume(io, *server),
                Opening::Skipped => return false,
            },
            Phase::BackingOff { .. } if message.kind() == Kind::Request => self.shorten_back_off(),
            Phase::Ready { .. } if is_quiet && self.negotiator.widen(message) => {
                log!(io, Info, "the client has declared more capabilities; initializing the server again");
                self.commands.push_back(TransportCommand::Reset);
                self.events.push_back(ServerEvent::Lost(None));
                self.is_widening = true;
                self.begin(io);
            }
            _ => {}
        }
        !self.negotiator.has_succeeded() || self.is_widening
    }

    /// A client is waiting for the next start.
    pub(super) fn shorten_back_off(&mut self) {
        if let Phase::BackingOff { soonest } = self.phase
            && !self.restart.has_expired()
        {
            self.restart.wake_by(soonest);
        }
    }

    /// Finds out whether a process hangs.
    pub(super) fn probe(&mut self, io: &mut Io) {
        if matches!(self.phase, Phase::Ready { .. }) && self.settings == Settings::Supervised {
            self.commands.push_back(TransportCommand::Probe(self.negotiator.ping(io)));
        }
    }

    pub(super) fn send(&mut self, message: Message) {
        if self.negotiator.admits(&message) {
            self.commands.push_back(TransportCommand::Send(message));
        }
    }

    pub(super) fn handle_transport_event(&mut self, io: &mut Io, event: TransportEvent) {
        match event {
            TransportEvent::Traffic(traffic) => self.handle_traffic(io, traffic),
            TransportEvent::Line(Line { message: Some(message), origin, .. }) => {
                self.handle_traffic(io, Traffic::Message { message, origin })
            }
            TransportEvent::Line(line) => {
                if io.reports.wants_stderr {
                    io.reports.write("server", &[("stderr", &quote(String::from_utf8_lossy(line.text()).trim_end()))]);
                }
                let source = if line.direction == Direction::FromServer { "server (stdout)" } else { "server" };
                let text = format!("{source}: {}", String::from_utf8_lossy(line.text().trim_ascii_end()));
                if self.is_starting(io) { io.log_of_start(Level::Info, &text) } else { log!(io, Info, "{text}") }
            }
            TransportEvent::SessionLost if matches!(self.phase, Phase::Ready { .. }) => {
                let sequel = if self.negotiator.can_begin() { "; initializing again" } else { "" };
                log!(io, Info, "the server has forgotten our session{sequel}");
                self.events.push_back(ServerEvent::Lost(None));
                self.back_off(io);
            }
            TransportEvent::Down { fault, exit_code } => self.handle_down(io, fault, exit_code),
            _ => {}
        }
    }

    pub(super) fn handle_timer(&mut self, io: &mut Io) {
        if matches!(self.phase, Phase::BackingOff { .. }) && self.restart.has_expired() {
            io.status.restarts += 1;
            self.begin(io);
        } else {
            self.advance(io);
        }
    }

    pub(super) fn poll_command(&mut self) -> Option<TransportCommand> {
        self.commands.pop_front()
    }

    pub(super) fn poll_event(&mut self) -> Option<ServerEvent> {
        self.events.pop_front()
    }

    fn start(&mut self, io: &mut Io) {
        if self.is_shared_process() {
            io.status.report("starting", None);
        }
        self.begin(io);
    }

    fn begin(&mut self, io: &mut Io) {
        if let Some(detection) = self.negotiator.begin(io) {
            self.phase = Phase::Negotiating(Box::new(detection));
            self.advance(io);
        }
    }

    fn handle_traffic(&mut self, io: &mut Io, traffic: Traffic) {
        let is_first = !self.negotiator.has_succeeded();
        match (traffic, &mut self.phase) {
            // The client sent no `initialize`, and the server wants one. The request goes again after ours.
            (Traffic::Bounced(request), phase) if is_first => {
                if let Phase::Idle = phase {
                    self.negotiator.open_session_for(&request);
                    self.begin(io);
                }
                self.early.push(Traffic::Bounced(request));
            }
            (Traffic::Message { message, origin }, Phase::Negotiating(detection)) => {
                let Some(message) = detection.handle_message(io, message) else { return self.advance(io) };
                if let Some(id) = message.request_id().filter(|_| message.method() == Method::Ping) {
                    self.commands.push_back(TransportCommand::Send(Message::result(&id, "{}")));
                } else if is_first && message.kind() == Kind::Notification && self.early.len() < MAX_EARLY {
                    self.early.push(Traffic::Message { message, origin: None });
                } else {
                    self.events.push_back(ServerEvent::Traffic(Traffic::Message { message, origin }));
                }
            }
            (traffic, _) => self.events.push_back(ServerEvent::Traffic(traffic)),
        }
    }

    fn handle_down(&mut self, io: &mut Io, fault: Fault, exit_code: Option<i32>) {
        if let (Phase::Negotiating(detection), Some(_)) = (&self.phase, exit_code)
            && self.negotiator.change_plan_after_exit(detection)
        {
            log!(io, Debug, "{}; starting it again with one opening request", fault.message);
            io.start_log.note_failure(io.now);
            return self.begin(io);
        }
        if self.settings == Settings::Wrapped {
            (io.status.exit_code, io.status.is_unreachable) = (Some(exit_code.unwrap_or(1)), false);
        }
        if let Phase::Negotiating(_) = self.phase {
            let code = if exit_code.is_some() { code::UNREACHABLE } else { fault.code };
            return self.fail(io, Fault { code, ..fault });
        }
        self.log_failure(io, Level::Warn, &fault);
        if self.is_shared_process() {
            io.status.set_health(false);
            io.status.report(if exit_code.is_some() { "starting" } else { "failed" }, Some(&fault.message));
        }
        self.events.push_back(ServerEvent::Lost(Some(fault)));
        if let Phase::Ready { .. } = self.phase {
            self.back_off(io);
        }
    }

    fn advance(&mut self, io: &mut Io) {
        let Phase::Negotiating(detection) = &mut self.phase else { return };
        let verdict = self.negotiator.advance(io, detection);
        self.commands.extend(detection.take_messages().map(TransportCommand::Send));
        match verdict {
            Some(Ok(server)) => self.succeed(io, server),
            Some(Err(fault)) => self.fail(io, fault),
            None => {}
        }
    }

    fn succeed(&mut self, io: &mut Io, server: ServerInfo) {
        (self.phase, self.is_widening) = (Phase::Ready { since: io.now }, false);
        io.status.set_health(true);
        io.status.report("ready", None);
        io.reports.write("server", &[("era", &quote(server.era.name()))]);
        io.status.is_unreachable = false;
        self.events.push_back(ServerEvent::Ready(Box::new(server)));
        self.events.extend(self.early.drain(..).map(ServerEvent::Traffic));
    }

    fn fail(&mut self, io: &mut Io, fault: Fault) {
        self.log_failure(io, Level::Error, &fault);
        for traffic in std::mem::take(&mut self.early) {
            if let Traffic::Bounced(request) = traffic {
                let refusal =
                    request.id().map(|id| Traffic::Message { message: Message::error(&id, &fault), origin: None });
                self.events.extend(refusal.map(ServerEvent::Traffic));
            }
        }
        self.is_widening = false;
        self.commands.push_back(TransportCommand::Reset);
        if self.is_shared_process() {
            io.status.set_health(false);
        } else if matches!(fault.code, code::UNREACHABLE | code::TIMED_OUT) {
            // Only a client makes us try again, so a load balancer must be let to send one.
            io.status.set_unhealthy_until(io.now + LONGEST_BACK_OFF);
        }
        if self.is_shared_process() || fault.is_ours() {
            io.status.report("failed", Some(&fault.message));
        }
        io.status.is_unreachable |= fault.is_ours();
        self.events.push_back(ServerEvent::Failed(fault));
        if self.is_shared_process() || self.negotiator.has_succeeded() {
            self.back_off(io)
        } else {
            self.phase = Phase::Idle
        }
    }

    fn back_off(&mut self, io: &mut Io) {
        if self.has_run_for_long(io) {
            self.failures = 0;
        }
        let delay = io.back_off(self.failures, LONGEST_BACK_OFF);
        self.failures += 1;
        self.restart.set(io.now + delay);
        self.phase = Phase::BackingOff { soonest: io.now + delay.min(SHORTEST_BACK_OFF.max(delay / 4)) };
    }

    fn is_shared_process(&self) -> bool {
        self.upstream == UpstreamId::Shared && self.settings != Settings::Unmanaged
    }

    fn has_run_for_long(&self, io: &Io) -> bool {
        matches!(self.phase, Phase::Ready { since } if io.now - since > LONGEST_BACK_OFF)
    }

    /// Whether a process is so young that its end would be a failed start.
    fn is_starting(&self, io: &Io) -> bool {
        self.settings != Settings::Unmanaged && !self.has_run_for_long(io)
    }

    fn log_failure(&self, io: &mut Io, level: Level, fault: &Fault) {
        if !self.is_starting(io) {
            return io.log(level, format_args!("{}", fault.message));
        }
        // Here a number, such as the exit status, does matter.
        let is_news = io.start_log.is_news(io.now, fault.message.chars());
        io.log(if is_news { level } else { Level::Debug }, format_args!("{}", fault.message));
        let count = io.start_log.note_failure(io.now);
        if count == 3 || (count >= 100 && count == 10u32.pow(count.ilog10())) {
            log!(io, Warn, "the server has failed {count} times as it started; what it repeats is left out of the log");
        }
    }
}
