//! Keeps a server greeted: the first handshake, and another after every crash or lost session.

mod handshake;
mod openers;
mod server;

use std::collections::VecDeque;
use std::time::Duration;

use handshake::{Handshake, Plan};
use openers::{Openers, initialized};
pub(crate) use server::Server;

use crate::back::{Notice, Order, Traffic};
use crate::config::{BackKind, Config, Era, FrontKind};
use crate::io::{Alarm, Instant, Io, log};
use crate::machine::{Direction, Level};
use crate::upstream::Owner;
use crate::wire::{Fault, Kind, Message, Method, code, mcp};

const LONGEST_REST: Duration = Duration::from_secs(10);
/// A waiting client cuts a rest short: to a quarter, and to no less than this.
const SHORTEST_REST: Duration = Duration::from_millis(500);
/// How many notifications are kept from a server that speaks before it has answered the handshake.
const MAX_EARLY: usize = 64;

pub(crate) enum Report {
    Traffic(Traffic),
    /// Requests may be sent from now on.
    Ready(Box<Server>),
    /// The server no longer knows us. With a fault, no call that was sent will be answered.
    Lost(Option<Fault>),
    /// A handshake failed, and with it all that was waiting for it.
    Failed(Fault),
}

enum Phase {
    /// Nobody has asked for a handshake.
    Idle,
    Greeting(Box<Handshake>),
    Ready {
        since: Instant,
    },
    Resting {
        soonest: Instant,
        until: Instant,
    },
}

pub(crate) struct Greeter {
    owner: Owner,
    phase: Phase,
    plan: Plan,
    openers: Option<Openers>,
    /// Set by the first handshake that succeeds, for good: clients have been told what it found.
    era: Option<Era>,
    /// Whether we initialized for a modern client, whose capabilities may change with any request.
    stands_in: bool,
    /// Whether the handshake under way is for more capabilities.
    is_widening: bool,
    owes_initialized: bool,
    failures: u32,
    early: Vec<Traffic>,
    alarm: Alarm,
    orders: VecDeque<Order>,
    reports: VecDeque<Report>,
}

impl Greeter {
    pub(crate) fn new(config: &Config, owner: Owner) -> Self {
        let unpinned = if config.back == BackKind::Remote { Plan::ProbeFirst } else { Plan::Both };
        Self {
            owner,
            phase: Phase::Idle,
            plan: config.server_era.map_or(unpinned, Plan::Only),
            openers: None,
            era: None,
            stands_in: false,
            is_widening: false,
            owes_initialized: true,
            failures: 0,
            early: Vec::new(),
            alarm: Alarm::default(),
            orders: VecDeque::new(),
            reports: VecDeque::new(),
        }
    }

    /// Greets the server in the bridge's own name.
    pub(crate) fn start(&mut self, io: &mut Io) {
        self.openers = Some(Openers::shared());
        if self.owner == Owner::Shared && io.config.back == BackKind::Process {
            io.report_state("starting", None);
        }
        self.begin(io);
    }

    /// Skips the handshake, with a server that is known already.
    pub(crate) fn assume(&mut self, io: &Io, server: Server) {
        (self.era, self.phase) = (Some(server.era), Phase::Ready { since: io.now });
        self.reports.push_back(Report::Ready(Box::new(server)));
    }

    /// Whether a client's message must wait for a handshake. This starts the one that it calls for.
    pub(crate) fn must_wait(&mut self, io: &mut Io, message: &Message, is_quiet: bool) -> bool {
        match self.phase {
            Phase::Idle if self.owner == Owner::Shared && io.config.is_replica => self.open_once(io, message),
            Phase::Idle if self.owner.is_shared() => self.start(io),
            Phase::Idle => return self.open_for(io, message),
            Phase::Resting { .. } if message.kind() == Kind::Request => self.hurry(io),
            Phase::Ready { .. } if self.stands_in && is_quiet => self.widen(io, message),
            _ => {}
        }
        self.era.is_none() || self.is_widening
    }

    /// A client is waiting for the next start.
    pub(crate) fn hurry(&mut self, io: &mut Io) {
        if let Phase::Resting { soonest, until } = &mut self.phase {
            *until = *soonest;
            self.alarm.set(io, *until);
        }
    }

    /// Finds out whether a process hangs. Under a stdio front its client decides what becomes of it.
    pub(crate) fn probe(&mut self, io: &mut Io) {
        if matches!(self.phase, Phase::Ready { .. }) && io.config.front == FrontKind::Http {
            let id = io.new_id(self.owner);
            self.orders.push_back(Order::Probe(match self.era {
                Some(Era::Modern) => mcp::own_request(&id, Method::Discover, mcp::MODERN),
                _ => Message::request(&id, Method::Ping, "{}"),
            }));
        }
    }

    pub(crate) fn send(&mut self, message: Message) {
        if message.method() != Method::Initialized || std::mem::take(&mut self.owes_initialized) {
            self.orders.push_back(Order::Send(message));
        }
    }

    pub(crate) fn handle_notice(&mut self, io: &mut Io, notice: Notice) {
        match notice {
            Notice::Traffic(traffic) => self.handle_traffic(io, traffic),
            Notice::Text(direction, text) => {
                let source = if direction == Direction::FromServer { "server (stdout)" } else { "server" };
                self.log(io, Level::Info, &format!("{source}: {}", String::from_utf8_lossy(text.trim_ascii_end())));
            }
            Notice::Forgotten => {
                if let Phase::Ready { .. } = self.phase {
                    let sequel = if self.openers.is_some() { "; initializing again" } else { "" };
                    log!(io, Info, "the server has forgotten our session{sequel}");
                    self.reports.push_back(Report::Lost(None));
                    self.rest(io);
                }
            }
            Notice::News(_) => {}
            Notice::Down { fault, exit_code } => self.handle_down(io, fault, exit_code),
        }
    }

    pub(crate) fn handle_timeout(&mut self, io: &mut Io) {
        let rings = self.alarm.rings(io);
        match &mut self.phase {
            Phase::Resting { until, .. } if rings && self.alarm.is_due(io, *until) => {
                io.restarts += 1;
                self.begin(io);
            }
            Phase::Greeting(handshake) => {
                if handshake.rings(io) {
                    self.advance(io);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn poll_order(&mut self) -> Option<Order> {
        self.orders.pop_front()
    }

    pub(crate) fn poll_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
    }

    /// Greets a client's own server as that client would. A message that opens no conversation
    /// goes out with no handshake, which a stateless server accepts.
    fn open_for(&mut self, io: &mut Io, message: &Message) -> bool {
        self.stands_in = message.kind() == Kind::Request && mcp::is_modern(message);
        self.openers = Some(if self.stands_in {
            Openers::for_modern(message)
        } else if message.is_request(Method::Initialize) {
            self.plan = io.config.server_era.map_or(Plan::InitializeFirst, Plan::Only);
            Openers::for_legacy(message)
        } else if self.plan == Plan::Only(Era::Modern) {
            Openers::for_modern(message)
        } else {
            return false;
        });
        self.begin(io);
        true
    }

    /// Greets the server for a replica's one request that has no session.
    fn open_once(&mut self, io: &mut Io, message: &Message) {
        if self.plan == Plan::Only(Era::Modern) && mcp::is_modern(message) {
            return self.assume(io, Server::assumed(Era::Modern));
        }
        self.openers = Some(Openers::for_modern(message).without_questions());
        self.begin(io);
    }

    /// A legacy server hears of capabilities only in `initialize`, so a new one takes a new start.
    fn widen(&mut self, io: &mut Io, message: &Message) {
        if self.era == Some(Era::Legacy) && self.openers.as_mut().is_some_and(|openers| openers.widen(message)) {
            log!(io, Info, "the client has declared more capabilities; initializing the server again");
            self.orders.push_back(Order::Reset);
            self.reports.push_back(Report::Lost(None));
            self.is_widening = true;
            self.begin(io);
        }
    }

    fn begin(&mut self, io: &mut Io) {
        let Some(openers) = self.openers.clone() else { return };
        self.phase = Phase::Greeting(Box::new(Handshake::begin(io, self.owner, self.plan, openers)));
        self.advance(io);
    }

    fn handle_traffic(&mut self, io: &mut Io, traffic: Traffic) {
        // The client sent no `initialize`, and the server wants one. The request goes again after ours.
        if let (Traffic::Bounced(request), None) = (&traffic, self.era) {
            if let Phase::Idle = self.phase {
                (self.openers, self.plan) = (Some(Openers::for_modern(request)), Plan::Only(Era::Legacy));
                self.begin(io);
            }
            return self.early.push(traffic);
        }
        let (Phase::Greeting(handshake), Traffic::Message { .. }) = (&mut self.phase, &traffic) else {
            return self.reports.push_back(Report::Traffic(traffic));
        };
        let Traffic::Message { message, origin } = traffic else { return };
        let Some(message) = handshake.handle_message(io, message) else { return self.advance(io) };
        if let Some(id) = message.request_id().filter(|_| message.method() == Method::Ping) {
            self.orders.push_back(Order::Send(Message::result(&id, "{}")));
        } else if self.era.is_none() && message.kind() == Kind::Notification && self.early.len() < MAX_EARLY {
            self.early.push(Traffic::Message { message, origin: None });
        } else {
            self.reports.push_back(Report::Traffic(Traffic::Message { message, origin }));
        }
    }

    fn handle_down(&mut self, io: &mut Io, fault: Fault, exit_code: Option<i32>) {
        if let (Phase::Greeting(handshake), Some(_)) = (&self.phase, exit_code)
            && let Some(plan) = handshake.plan_after_exit()
        {
            log!(io, Debug, "{}; starting it again with one opening request", fault.message);
            io.start_log.note_failure(io.now);
            self.plan = plan;
            return self.begin(io);
        }
        // Under a stdio front we stand in for the process, and end when it does.
        if io.config.front == FrontKind::Stdio && io.config.back == BackKind::Process {
            (io.exit_code, io.must_stop) = (exit_code.unwrap_or(1), true);
        }
        if let Phase::Greeting(_) = self.phase {
            let code = if exit_code.is_some() { code::UNREACHABLE } else { fault.code };
            return self.fail(io, Fault { code, ..fault });
        }
        self.log_failure(io, Level::Warn, &fault);
        if self.owner == Owner::Shared && io.config.back == BackKind::Process {
            io.set_health(false, None);
            io.report_state(if exit_code.is_some() { "starting" } else { "failed" }, Some(&fault.message));
        }
        self.reports.push_back(Report::Lost(Some(fault)));
        if let Phase::Ready { .. } = self.phase {
            self.rest(io);
        }
    }

    fn advance(&mut self, io: &mut Io) {
        let Phase::Greeting(handshake) = &mut self.phase else { return };
        let verdict = handshake.advance(io);
        self.orders.extend(handshake.to_send.drain(..).map(Order::Send));
        self.owes_initialized = !handshake.sent_initialized;
        match verdict {
            Some(Ok(server)) => self.succeed(io, server),
            Some(Err(fault)) => self.fail(io, fault),
            None => {}
        }
    }

    fn succeed(&mut self, io: &mut Io, mut server: Server) {
        server.era = *self.era.get_or_insert(server.era);
        log!(io, Debug, "the server is ready; its era: {:?}", server.era);
        self.plan = Plan::Only(server.era);
        (self.phase, self.is_widening) = (Phase::Ready { since: io.now }, false);
        self.owes_initialized &= server.era != Era::Modern;
        // A client that sent its own `initialize` also sends what follows, but only once.
        if !self.openers.as_mut().is_some_and(|openers| std::mem::take(&mut openers.is_verbatim)) {
            self.send(initialized());
        }
        io.set_health(true, None);
        io.report_state("ready", None);
        io.exit_code = 0;
        self.reports.push_back(Report::Ready(Box::new(server)));
        self.reports.extend(self.early.drain(..).map(Report::Traffic));
    }

    fn fail(&mut self, io: &mut Io, fault: Fault) {
        self.log_failure(io, Level::Error, &fault);
        for traffic in std::mem::take(&mut self.early) {
            if let Traffic::Bounced(request) = traffic {
                let refusal =
                    request.id().map(|id| Traffic::Message { message: Message::error(&id, &fault), origin: None });
                self.reports.extend(refusal.map(Report::Traffic));
            }
        }
        self.is_widening = false;
        self.orders.push_back(Order::Reset);
        let is_shared_process = self.owner == Owner::Shared && io.config.back == BackKind::Process;
        if is_shared_process || matches!(fault.code, code::UNREACHABLE | code::TIMED_OUT) {
            // Where only a client makes us try again, a load balancer must be let to send one.
            io.set_health(false, (!is_shared_process).then_some(LONGEST_REST));
        }
        if is_shared_process || fault.is_ours() {
            io.report_state("failed", Some(&fault.message));
        }
        if fault.is_ours() {
            io.note_unreachable();
        }
        self.reports.push_back(Report::Failed(fault));
        if is_shared_process || self.era.is_some() { self.rest(io) } else { self.phase = Phase::Idle }
    }

    fn rest(&mut self, io: &mut Io) {
        if matches!(self.phase, Phase::Ready { since } if io.now - since > LONGEST_REST) {
            self.failures = 0;
        }
        let delay = io.back_off(self.failures, LONGEST_REST);
        self.failures += 1;
        let soonest = io.now + delay.min(SHORTEST_REST.max(delay / 4));
        self.phase = Phase::Resting { soonest, until: self.alarm.after(io, delay) };
    }

    /// Whether a process is so young that its end would be a failed start.
    fn is_starting(&self, io: &Io) -> bool {
        io.config.back == BackKind::Process
            && !matches!(self.phase, Phase::Ready { since } if io.now - since > LONGEST_REST)
    }

    fn log(&self, io: &mut Io, level: Level, text: &str) {
        if self.is_starting(io) { io.log_of_start(level, text) } else { io.log(level, format_args!("{text}")) }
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
