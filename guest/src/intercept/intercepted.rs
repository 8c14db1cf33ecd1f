//! A transport with the interceptors in front of it. To the stage before it, that is a transport too.

use std::collections::VecDeque;

use super::chain::Chain;
use super::settings::Settings;
use crate::ids::{TransportTimer, UpstreamId};
use crate::io::Io;
use crate::machine::{Direction, Event};
use crate::transport::{Traffic, Transport, TransportCommand, TransportEvent};
use crate::wire::Line;

pub(crate) fn wrap(
    io: &mut Io,
    upstream: UpstreamId,
    settings: &Settings,
    inner: Box<dyn Transport>,
) -> Box<dyn Transport> {
    if settings.links.is_empty() {
        return inner;
    }
    let (events, down, is_input_ending, is_closing, is_paused, is_inner_paused) = Default::default();
    let chain = Chain::new(io, upstream, settings);
    Box::new(Intercepted { chain, inner, events, down, is_input_ending, is_closing, is_paused, is_inner_paused })
}

struct Intercepted {
    chain: Chain,
    inner: Box<dyn Transport>,
    events: VecDeque<TransportEvent>,
    /// The event that the server has gone, while its last lines are still in the chain.
    down: Option<TransportEvent>,
    /// The end of the input follows the last delayed line.
    is_input_ending: bool,
    is_closing: bool,
    is_paused: bool,
    is_inner_paused: bool,
}

impl Intercepted {
    fn settle(&mut self, io: &mut Io) {
        self.carry(io);
        if self.is_closing && self.chain.try_close(io) {
            self.carry(io);
            self.is_closing = false;
            self.inner.close(io);
        }
        let should_pause = self.is_paused || self.chain.is_backed_up();
        if std::mem::replace(&mut self.is_inner_paused, should_pause) != should_pause {
            self.inner.set_paused(io, should_pause);
        }
    }

    fn carry(&mut self, io: &mut Io) {
        loop {
            if let Some(line) = self.chain.poll() {
                match line.direction {
                    // It would start a server that has had no handshake.
                    Direction::ToServer if self.down.is_some() => {}
                    Direction::ToServer => self.inner.handle_command(io, TransportCommand::Write(line)),
                    _ => self.events.push_back(TransportEvent::Line(line)),
                }
                continue;
            }
            if self.down.is_some() {
                if self.chain.is_returning() {
                    return;
                }
                self.chain.reset(io);
                self.events.extend(self.down.take());
            }
            match self.inner.poll() {
                Some(down @ TransportEvent::Down { .. }) => self.down = Some(down),
                // Nobody is left to hear it, and it would keep the chain from closing.
                Some(_) if self.is_closing => {}
                Some(TransportEvent::Traffic(Traffic::Message { message, origin })) => {
                    self.chain.handle_line(io, Line::of_message(Direction::FromServer, message, origin));
                }
                Some(TransportEvent::Line(line)) => self.chain.handle_line(io, line),
                Some(event) => self.events.push_back(event),
                None if self.is_input_ending && self.chain.is_idle() => {
                    self.is_input_ending = false;
                    self.inner.handle_command(io, TransportCommand::EndInput);
                }
                None => return,
            }
        }
    }
}

impl Transport for Intercepted {
    fn handle_command(&mut self, io: &mut Io, command: TransportCommand) {
        match command {
            // Whoever sent this has yet to hear of the exit, and a new process would get no handshake.
            TransportCommand::Send(_)
                if self.events.iter().any(|event| matches!(event, TransportEvent::Down { .. })) => {}
            TransportCommand::Send(message) => {
                self.chain.handle_line(io, Line::of_message(Direction::ToServer, message, None))
            }
            TransportCommand::Write(line) => self.chain.handle_line(io, line),
            TransportCommand::EndInput => self.is_input_ending = true,
            TransportCommand::Reset => {
                self.chain.reset(io);
                self.inner.handle_command(io, command);
            }
            TransportCommand::Adopt(_) | TransportCommand::Listen | TransportCommand::Probe(_) => {
                self.inner.handle_command(io, command)
            }
        }
        self.settle(io);
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        if let Some(event) = self.chain.handle_event(io, event) {
            self.inner.handle_event(io, event);
        }
        self.settle(io);
    }

    fn handle_timer(&mut self, io: &mut Io, timer: TransportTimer) {
        match timer {
            TransportTimer::Interceptor(place) => self.chain.handle_timer(io, place),
            timer => self.inner.handle_timer(io, timer),
        }
        self.settle(io);
    }

    fn poll(&mut self) -> Option<TransportEvent> {
        self.events.pop_front()
    }

    fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.is_paused = paused;
        self.settle(io);
    }

    fn is_congested(&self) -> bool {
        self.chain.is_congested() || self.inner.is_congested()
    }

    fn close(&mut self, io: &mut Io) {
        self.is_closing = true;
        self.settle(io);
    }

    fn is_idle(&self) -> bool {
        !self.is_closing && self.inner.is_idle()
    }
}
