//! Decides what each handshake says, and remembers what the first one found.

use super::detection::{Detection, Plan};
use super::opening_requests::OpeningRequests;
use super::settings::{Memory, Settings};
use crate::ids::UpstreamId;
use crate::io::{Io, log};
use crate::upstream::server::{Era, ServerInfo};
use crate::wire::{Fault, Kind, Message, Method, mcp};

pub(in crate::upstream) struct Negotiator {
    upstream: UpstreamId,
    settings: Settings,
    plan: Plan,
    openers: Option<OpeningRequests>,
    /// Set by the first handshake that succeeds, for good: clients have been told what it found.
    era: Option<Era>,
    /// Whether we initialized for a modern client, whose capabilities may change with any request.
    stands_in: bool,
    owes_initialized: bool,
}

/// How a connection begins.
pub(in crate::upstream) enum Opening {
    Negotiated,
    Assumed(Box<ServerInfo>),
    /// A message that opens no conversation goes out with no handshake, which a stateless server accepts.
    Skipped,
}

impl Negotiator {
    pub(in crate::upstream) fn new(upstream: UpstreamId, settings: Settings) -> Self {
        let era = settings.era.or(settings.shared_era.filter(|_| upstream.is_shared()));
        let plan = era.map_or(if settings.is_remote { Plan::ProbeFirst } else { Plan::Both }, Plan::Only);
        Self { upstream, settings, plan, openers: None, era: None, stands_in: false, owes_initialized: true }
    }

    pub(in crate::upstream) fn open_shared(&mut self) {
        self.openers = Some(OpeningRequests::shared());
    }

    /// A client's own server is addressed as that client would.
    pub(in crate::upstream) fn open_for(&mut self, message: &Message) -> Opening {
        let is_modern = message.kind() == Kind::Request && mcp::is_modern(message);
        if self.settings.is_merger && !matches!(self.plan, Plan::Only(_)) {
            self.plan = Plan::Only(if message.is_request(Method::Initialize) { Era::Legacy } else { Era::Modern });
        }
        let expects_modern = self.plan == Plan::Only(Era::Modern);
        self.stands_in = is_modern && !self.upstream.is_shared();
        self.openers = Some(match (self.upstream.is_shared(), self.settings.memory) {
            (true, _) if self.settings.has_one_caller => OpeningRequests::shared().with_roots(),
            (true, Memory::Lasting) => OpeningRequests::shared(),
            (true, Memory::OneRequest) if expects_modern && mcp::is_modern(message) => {
                return Opening::Assumed(Box::new(ServerInfo::assumed(Some(mcp::MODERN.into()))));
            }
            (true, Memory::OneRequest) => OpeningRequests::for_modern(message).without_input(),
            _ if !is_modern && message.is_request(Method::Initialize) => {
                if !self.settings.is_merger {
                    self.plan = self.settings.era.map_or(Plan::InitializeFirst, Plan::Only);
                }
                OpeningRequests::for_legacy(message)
            }
            _ if is_modern || expects_modern => OpeningRequests::for_modern(message),
            _ => return Opening::Skipped,
        });
        Opening::Negotiated
    }

    /// The server has refused a request for want of a session.
    pub(in crate::upstream) fn open_session_for(&mut self, request: &Message) {
        (self.openers, self.plan) = (Some(OpeningRequests::for_modern(request)), Plan::Only(Era::Legacy));
    }

    pub(in crate::upstream) fn assume(&mut self, server: &ServerInfo) {
        self.era = Some(server.era);
    }

    /// A legacy server hears of capabilities only in `initialize`. Returns whether the message declares a new one.
    pub(in crate::upstream) fn widen(&mut self, message: &Message) -> bool {
        self.stands_in && self.era == Some(Era::Legacy) && self.openers.as_mut().is_some_and(|it| it.widen(message))
    }

    pub(in crate::upstream) fn has_succeeded(&self) -> bool {
        self.era.is_some()
    }

    pub(in crate::upstream) fn can_begin(&self) -> bool {
        self.openers.is_some()
    }

    pub(in crate::upstream) fn begin(&mut self, io: &mut Io) -> Option<Detection> {
        Some(Detection::begin(io, self.upstream, &self.settings, self.plan, self.openers.clone()?))
    }

    /// Returns whether another start is worth it at once, in case our opening requests ended the process.
    pub(in crate::upstream) fn change_plan_after_exit(&mut self, detection: &Detection) -> bool {
        detection.plan_after_exit().map(|plan| self.plan = plan).is_some()
    }

    /// The verdict, if there is one yet.
    pub(in crate::upstream) fn advance(
        &mut self,
        io: &mut Io,
        detection: &mut Detection,
    ) -> Option<Result<ServerInfo, Fault>> {
        let verdict = detection.advance(io);
        self.owes_initialized = !detection.sent_initialized;
        Some(verdict?.map(|mut server| {
            server.era = *self.era.get_or_insert(server.era);
            log!(io, Debug, "the server is ready; its era: {}", server.era.name());
            self.plan = Plan::Only(server.era);
            self.owes_initialized &= server.era != Era::Modern;
            // A client that sent its own `initialize` also sends what follows, but only once.
            let was_verbatim = self.openers.as_mut().is_some_and(|openers| std::mem::take(&mut openers.is_verbatim));
            if !was_verbatim && std::mem::take(&mut self.owes_initialized) {
                detection.send_initialized();
            }
            server
        }))
    }

    /// The server hears `notifications/initialized` once for each handshake.
    pub(in crate::upstream) fn admits(&mut self, message: &Message) -> bool {
        message.method() != Method::Initialized || std::mem::take(&mut self.owes_initialized)
    }

    /// A request that the server answers at once, unless it hangs.
    pub(in crate::upstream) fn ping(&self, io: &mut Io) -> Message {
        let id = io.new_id(self.upstream);
        match self.era {
            Some(Era::Modern) => mcp::own_request(&id, Method::Discover, mcp::MODERN),
            _ => Message::request(&id, Method::Ping, "{}"),
        }
    }
}
