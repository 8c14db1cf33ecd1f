//! One connection to the server: its stages, and the loop that moves messages between them.

use mcp_bridge_common::config::{Config, Limits};

use super::delivery::Delivery;
use super::era::{self, ModernClients, ModernServer, Negotiator};
use super::handshake::{self, Handshake};
use super::mux::{self, Mux, Profile};
use super::pending::Pending;
use super::server::{ServerEvent, ServerInfo};
use crate::ids::{CallerId, Client, ClientId, Ticket, UpstreamId, UpstreamTimer};
use crate::intercept;
use crate::io::{Io, Meter};
use crate::machine::Event;
use crate::merge::{self, Merger};
use crate::transport::{
    self, RemoteSession, SessionEvent, SessionOwnership, Transport, TransportCommand, TransportEvent,
};
use crate::wire::{Fault, Message, Method, code};

/// Each stage's own.
pub(crate) struct Settings {
    limits: Limits,
    pub(crate) era: era::Settings,
    pub(crate) mux: mux::Settings,
    handshake: handshake::Settings,
    intercept: intercept::Settings,
    pub(crate) transport: transport::Settings,
    /// In the place of a transport.
    pub(crate) merge: Option<merge::Settings>,
    /// What the clients of all connections have declared and subscribed to.
    client_state: Meter,
}

pub(super) struct Upstream {
    pending: Pending,
    modern_clients: ModernClients,
    mux: Mux,
    modern_server: ModernServer,
    handshake: Handshake,
    transport: Box<dyn Transport>,
    pub(super) session: SessionStatus,
    is_closed: bool,
}

/// What the transport has said of a session at a URL.
#[derive(Default)]
pub(crate) struct SessionStatus {
    established: Option<RemoteSession>,
    /// Whether the server has a stream of its own, once that is known.
    pub(crate) has_stream: Option<bool>,
    pub(crate) undelivered: Option<Fault>,
    pub(crate) is_lost: bool,
}

pub(crate) struct Snapshot {
    pub(crate) server: ServerInfo,
    /// With one, the server remembers the client. Without, it must be told the profile each time.
    pub(crate) session: Option<RemoteSession>,
    pub(crate) profile: Profile,
}

impl Settings {
    pub(crate) fn new(config: &Config) -> Result<Self, String> {
        Ok(Self {
            limits: config.limits,
            era: era::Settings::new(config),
            mux: mux::Settings::new(config),
            handshake: handshake::Settings::new(config),
            intercept: intercept::Settings::new(config)?,
            transport: transport::Settings::new(config, SessionOwnership::Owned),
            merge: merge::Settings::new(config),
            client_state: Meter::default(),
        })
    }
}

impl Upstream {
    pub(super) fn new(io: &mut Io, id: UpstreamId, caller: CallerId, settings: &Settings) -> Self {
        let transport = match &settings.merge {
            Some(merge) => Box::new(Merger::new(io, id, caller, merge.clone())),
            None => settings.transport.open(io, id),
        };
        Self {
            pending: Pending::new(settings.limits),
            modern_clients: ModernClients::new(io, id, settings.era),
            mux: Mux::new(io, id, settings.mux, settings.client_state.clone()),
            modern_server: ModernServer::new(io, id, settings.era),
            handshake: Handshake::new(io, id, settings.handshake, Negotiator::new(id, settings.era)),
            transport: intercept::wrap(io, id, &settings.intercept, transport),
            session: SessionStatus::default(),
            is_closed: false,
        }
    }

    pub(super) fn start(&mut self, io: &mut Io) {
        self.handshake.start_shared(io);
    }

    pub(super) fn submit(&mut self, io: &mut Io, client: Client, ticket: Ticket, message: Message) {
        if message.method() == Method::Listen {
            self.transport.handle_command(io, TransportCommand::Listen);
        }
        let lacks_instructions = message.method() == Method::Initialize && self.transport.owes_instructions();
        if self.handshake.must_wait(io, &message, self.mux.is_idle()) || lacks_instructions {
            self.pending.hold(client, ticket, message);
        } else {
            self.modern_clients.submit(io, &mut self.mux, client, ticket, message);
        }
    }

    pub(super) fn leave(&mut self, io: &mut Io, client: ClientId) {
        self.pending.forget(client);
        self.modern_clients.leave(io, &mut self.mux, client);
    }

    pub(super) fn server(&self) -> Option<&ServerInfo> {
        self.mux.server()
    }

    pub(super) fn snapshot(&self, client: ClientId) -> Option<Snapshot> {
        let (server, profile) = (self.mux.server()?.clone(), self.mux.profile(client)?.clone());
        Some(Snapshot { session: self.session.established.clone().filter(|_| server.has_sessions()), server, profile })
    }

    pub(super) fn restore(&mut self, io: &mut Io, client: ClientId, Snapshot { server, session, profile }: Snapshot) {
        if let Some(session) = session {
            self.transport.handle_command(io, TransportCommand::Adopt(session));
        }
        self.mux.rejoin(client, profile);
        self.handshake.assume(io, server);
    }

    pub(super) fn listen(&mut self, io: &mut Io) {
        self.session.has_stream = self.modern_server.listen(io);
        self.transport.handle_command(io, TransportCommand::Listen);
    }

    pub(super) fn end_session(&mut self, io: &mut Io) {
        self.transport.handle_command(io, TransportCommand::Reset);
    }

    /// As if the server had gone.
    pub(super) fn restart(&mut self, io: &mut Io) {
        self.transport.handle_command(io, TransportCommand::Reset);
        let fault = Fault::new(code::CONNECTION_LOST, "the server was restarted from the status page");
        self.handle_transport_event(io, TransportEvent::Down { fault, exit_code: None });
        self.handshake.shorten_back_off();
    }

    pub(super) fn member_for(&self, list: Method, name: &str) -> Option<(String, String)> {
        self.transport.member_for(list, name)
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.pending.is_empty() && self.transport.is_idle()
    }

    pub(super) fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.mux.set_paused(io, paused);
        self.transport.set_paused(io, paused);
    }

    pub(super) fn close(&mut self, io: &mut Io) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.transport.close(io);
        }
    }

    pub(super) fn is_congested(&self) -> bool {
        self.transport.is_congested() || self.pending.is_congested()
    }

    pub(super) fn is_in_use(&self) -> bool {
        !self.pending.is_empty() || self.mux.is_in_use()
    }

    pub(super) fn is_gone(&self) -> bool {
        self.is_closed && self.transport.is_idle()
    }

    pub(super) fn handle_event(&mut self, io: &mut Io, event: Event) {
        self.transport.handle_event(io, event);
    }

    pub(super) fn handle_timer(&mut self, io: &mut Io, timer: UpstreamTimer) {
        match timer {
            UpstreamTimer::Transport(timer) => self.transport.handle_timer(io, timer),
            _ if self.is_closed => {}
            UpstreamTimer::ParkedCalls => self.modern_clients.expire_parked(io, &mut self.mux),
            UpstreamTimer::Mux(timer) => self.mux.handle_timer(io, timer),
            UpstreamTimer::InputRetry => self.modern_server.retry_due_calls(io),
            UpstreamTimer::Listen => self.modern_server.advance(io),
            UpstreamTimer::Handshake | UpstreamTimer::Restart => self.handshake.handle_timer(io),
        }
    }

    /// Runs until no stage has anything to hand on. What the server said goes all the way up before
    /// more is read, so that each stage acts on the state that the message met.
    pub(super) fn settle(&mut self, io: &mut Io, deliver: &mut impl FnMut(Delivery)) {
        while !self.is_closed {
            if let Some(delivery) = self.pending.poll().or_else(|| self.modern_clients.poll()) {
                deliver(delivery);
            } else if let Some(delivery) = self.mux.poll_delivery() {
                self.modern_clients.handle_delivery(io, &mut self.mux, delivery);
            } else if let Some(event) = self.modern_server.poll_event() {
                self.handle_server_event(io, event);
            } else if let Some(event) = self.handshake.poll_event() {
                self.modern_server.handle_event(io, event);
            } else if let Some(command) = self.handshake.poll_command() {
                self.transport.handle_command(io, command);
            } else if let Some(message) = self.modern_server.poll_message() {
                self.handshake.send(message);
            } else if let Some(outgoing) = self.mux.poll_outgoing() {
                self.modern_server.send(io, outgoing);
            } else if let Some(event) = self.transport.poll() {
                self.handle_transport_event(io, event);
            } else if self.mux.take_hang_suspicion() {
                self.handshake.probe(io);
            } else if !self.modern_clients.park_next(io, &mut self.mux) {
                break;
            }
        }
    }

    fn handle_transport_event(&mut self, io: &mut Io, event: TransportEvent) {
        self.session.is_lost |= matches!(event, TransportEvent::SessionLost);
        match event {
            TransportEvent::Session(SessionEvent::Established(session)) => self.session.established = Some(session),
            TransportEvent::Session(SessionEvent::Stream(is_there)) => self.session.has_stream = Some(is_there),
            TransportEvent::Session(SessionEvent::Undelivered(fault)) => self.session.undelivered = Some(fault),
            TransportEvent::Instructions(text) => {
                self.mux.set_instructions(text.as_deref());
                self.release_pending(io);
            }
            event => self.handshake.handle_transport_event(io, event),
        }
    }

    fn release_pending(&mut self, io: &mut Io) {
        for (client, ticket, message) in self.pending.take() {
            self.submit(io, client, ticket, message);
        }
    }

    fn handle_server_event(&mut self, io: &mut Io, event: ServerEvent) {
        match &event {
            ServerEvent::Ready(_) => {
                self.mux.handle_event(io, event);
                self.release_pending(io);
            }
            ServerEvent::Failed(fault) => {
                self.pending.refuse_all(fault);
                self.mux.handle_event(io, event);
            }
            ServerEvent::Lost(_) => {
                self.mux.handle_event(io, event);
                if !self.mux.is_idle() {
                    self.handshake.shorten_back_off();
                }
            }
            ServerEvent::Traffic(_) => self.mux.handle_event(io, event),
        }
    }
}
