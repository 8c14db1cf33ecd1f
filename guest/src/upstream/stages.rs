//! One connection to the server: its stages, and the loop that moves messages between them.

use std::collections::VecDeque;

use super::handover::{Handover, Standing};
use super::intercepted::Intercepted;
use super::lobby::Lobby;
use super::{Client, ClientId, Delivery, Owner, Ticket};
use crate::back::{self, Link, Notice, Order};
use crate::config::Config;
use crate::era::{ModernClients, ModernServer};
use crate::greeter::{Greeter, Report};
use crate::hub::Hub;
use crate::intercept::Chain;
use crate::io::{Instant, Io};
use crate::machine::Event;
use crate::wire::{Message, Method};

pub(super) struct Upstream {
    lobby: Lobby,
    modern_clients: ModernClients,
    hub: Hub,
    modern_server: ModernServer,
    greeter: Greeter,
    link: Box<dyn Link>,
    pub(super) standing: Standing,
    /// Its entry among the deadlines of all upstreams.
    pub(super) deadline: Option<Instant>,
    is_closed: bool,
}

impl Upstream {
    pub(super) fn new(io: &mut Io, owner: Owner) -> Self {
        let config = &io.config.clone();
        Self {
            lobby: Lobby::default(),
            modern_clients: ModernClients::new(),
            hub: Hub::new(config, owner),
            modern_server: ModernServer::new(owner),
            greeter: Greeter::new(config, owner),
            link: Intercepted::wrap(Chain::new(io, owner), back::link(config, owner)),
            standing: Standing::default(),
            deadline: None,
            is_closed: false,
        }
    }

    pub(super) fn start(&mut self, io: &mut Io) {
        self.greeter.start(io);
    }

    pub(super) fn submit(&mut self, io: &mut Io, client: Client, ticket: Ticket, message: Message) {
        if message.method() == Method::Listen {
            self.link.handle_order(io, Order::Listen);
        }
        if self.greeter.must_wait(io, &message, self.hub.is_idle()) {
            self.lobby.hold(io, client, ticket, message);
        } else {
            self.modern_clients.submit(io, &mut self.hub, client, ticket, message);
        }
    }

    pub(super) fn leave(&mut self, io: &mut Io, client: ClientId) {
        self.lobby.forget(client);
        self.modern_clients.leave(io, &mut self.hub, client);
    }

    pub(super) fn hand_over(&self, client: ClientId) -> Option<String> {
        Some(Handover::write(self.hub.server()?, self.standing.lease.as_ref(), self.hub.profile(client)?))
    }

    pub(super) fn take_over(&mut self, io: &mut Io, client: ClientId, Handover { server, lease, profile }: Handover) {
        if let Some(lease) = lease {
            self.link.handle_order(io, Order::Adopt(lease));
        }
        self.hub.rejoin(io, client, profile);
        self.greeter.assume(io, server);
    }

    pub(super) fn listen(&mut self, io: &mut Io) {
        self.standing.has_stream = self.modern_server.listen(io);
        self.link.handle_order(io, Order::Listen);
    }

    pub(super) fn hang_up(&mut self, io: &mut Io) {
        self.link.handle_order(io, Order::Reset);
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.lobby.len() == 0 && self.link.is_idle()
    }

    pub(super) fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.hub.set_paused(io, paused);
        self.link.set_paused(io, paused);
    }

    pub(super) fn close(&mut self, io: &mut Io) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.link.close(io);
        }
    }

    pub(super) fn is_congested(&self, config: &Config) -> bool {
        self.link.is_congested() || self.lobby.len() >= config.max_in_flight
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.lobby.len() > 0 || self.hub.is_in_use()
    }

    pub(super) fn is_gone(&self) -> bool {
        self.is_closed && self.link.is_idle()
    }

    pub(super) fn handle_event(&mut self, io: &mut Io, event: Event) {
        self.link.handle_event(io, event);
    }

    pub(super) fn handle_timeout(&mut self, io: &mut Io) {
        self.link.handle_timeout(io);
        if !self.is_closed {
            self.greeter.handle_timeout(io);
            self.modern_server.handle_timeout(io);
            self.hub.handle_timeout(io);
            self.modern_clients.handle_timeout(io, &mut self.hub);
        }
    }

    /// Runs until no stage has anything to hand on. What the server said goes all the way up before
    /// more is read, so that each stage acts on the state that the message met.
    pub(super) fn settle(&mut self, io: &mut Io, deliveries: &mut VecDeque<Delivery>) {
        while !self.is_closed {
            if let Some(delivery) = self.lobby.poll().or_else(|| self.modern_clients.poll()) {
                deliveries.push_back(delivery);
            } else if let Some(delivery) = self.hub.poll_delivery() {
                self.modern_clients.handle_delivery(io, &mut self.hub, delivery);
            } else if let Some(report) = self.modern_server.poll_report() {
                self.handle_report(io, report);
            } else if let Some(report) = self.greeter.poll_report() {
                self.modern_server.handle_report(io, report);
            } else if let Some(order) = self.greeter.poll_order() {
                self.link.handle_order(io, order);
            } else if let Some(message) = self.modern_server.poll_message() {
                self.greeter.send(message);
            } else if let Some(outgoing) = self.hub.poll_outgoing() {
                self.modern_server.send(io, outgoing);
            } else if let Some(notice) = self.link.poll() {
                self.standing.is_forgotten |= matches!(notice, Notice::Forgotten);
                match notice {
                    Notice::News(news) => self.standing.note(news),
                    notice => self.greeter.handle_notice(io, notice),
                }
            } else if self.hub.take_suspicion() {
                self.greeter.probe(io);
            } else if !self.modern_clients.flush(io, &mut self.hub) {
                break;
            }
        }
    }

    fn handle_report(&mut self, io: &mut Io, report: Report) {
        match &report {
            Report::Ready(_) => {
                self.hub.handle_report(io, report);
                for (client, ticket, message) in self.lobby.take() {
                    self.submit(io, client, ticket, message);
                }
            }
            Report::Failed(fault) => {
                for (client, ticket, message) in self.lobby.take() {
                    self.lobby.refuse(client, ticket, &message, fault);
                }
                self.hub.handle_report(io, report);
            }
            Report::Lost(_) => {
                self.hub.handle_report(io, report);
                if !self.hub.is_idle() {
                    self.greeter.hurry(io);
                }
            }
            Report::Traffic(_) => self.hub.handle_report(io, report),
        }
    }
}
