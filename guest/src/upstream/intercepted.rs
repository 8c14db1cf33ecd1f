//! A link with the interceptors in front of it.

use std::collections::VecDeque;

use crate::back::{Link, Notice, Order, Traffic};
use crate::intercept::{Chain, Line};
use crate::io::Io;
use crate::machine::{Direction, Event};

pub(super) struct Intercepted {
    chain: Chain,
    link: Box<dyn Link>,
    notices: VecDeque<Notice>,
    /// The news that the server has gone, while its last words are still in the chain.
    down: Option<Notice>,
    is_closing: bool,
    /// Whether our own reader is not keeping up.
    is_held_back: bool,
    is_link_paused: bool,
}

impl Intercepted {
    pub(super) fn wrap(chain: Chain, link: Box<dyn Link>) -> Box<dyn Link> {
        if chain.is_empty() {
            return link;
        }
        let (notices, down, is_closing, is_held_back, is_link_paused) = Default::default();
        Box::new(Self { chain, link, notices, down, is_closing, is_held_back, is_link_paused })
    }

    fn settle(&mut self, io: &mut Io) {
        self.carry(io);
        if self.is_closing && self.chain.try_close(io) {
            self.carry(io);
            self.is_closing = false;
            self.link.close(io);
        }
        let should_pause = self.is_held_back || self.chain.is_backed_up();
        if std::mem::replace(&mut self.is_link_paused, should_pause) != should_pause {
            self.link.set_paused(io, should_pause);
        }
    }

    fn carry(&mut self, io: &mut Io) {
        loop {
            if let Some(mut line) = self.chain.poll() {
                match (line.direction, line.message.take()) {
                    // It would start a server that nobody has greeted.
                    (Direction::ToServer, _) if self.down.is_some() => {}
                    (Direction::ToServer, Some(message)) => self.link.handle_order(io, Order::Send(message)),
                    (Direction::ToServer, None) => {}
                    (_, Some(message)) => {
                        self.notices.push_back(Notice::Traffic(Traffic::Message { message, origin: line.origin }))
                    }
                    (direction, None) => self.notices.push_back(Notice::Text(direction, line.text().to_vec())),
                }
                continue;
            }
            if self.down.is_some() {
                if self.chain.is_returning() {
                    return;
                }
                self.chain.reset(io);
                self.notices.extend(self.down.take());
            }
            match self.link.poll() {
                Some(down @ Notice::Down { .. }) => self.down = Some(down),
                // Nobody is left to hear it, and it would keep the chain from closing.
                Some(_) if self.is_closing => {}
                Some(Notice::Traffic(Traffic::Message { message, origin })) => {
                    self.chain.handle_line(io, Line::of_message(Direction::FromServer, message, origin));
                }
                Some(Notice::Text(direction, text)) => self.chain.handle_line(io, Line::of_text(direction, text)),
                Some(notice) => self.notices.push_back(notice),
                None => return,
            }
        }
    }
}

impl Link for Intercepted {
    fn handle_order(&mut self, io: &mut Io, order: Order) {
        match order {
            Order::Send(message) => self.chain.handle_line(io, Line::of_message(Direction::ToServer, message, None)),
            Order::Reset => {
                self.chain.reset(io);
                self.link.handle_order(io, order);
            }
            Order::Adopt(_) | Order::Listen | Order::Probe(_) => self.link.handle_order(io, order),
        }
        self.settle(io);
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        if let Some(event) = self.chain.handle_event(io, event) {
            self.link.handle_event(io, event);
        }
        self.settle(io);
    }

    fn handle_timeout(&mut self, io: &mut Io) {
        self.chain.handle_timeout(io);
        self.link.handle_timeout(io);
        self.settle(io);
    }

    fn poll(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.is_held_back = paused;
        self.settle(io);
    }

    fn is_congested(&self) -> bool {
        self.chain.is_congested() || self.link.is_congested()
    }

    fn close(&mut self, io: &mut Io) {
        self.is_closing = true;
        self.settle(io);
    }

    fn is_idle(&self) -> bool {
        !self.is_closing && self.link.is_idle()
    }
}
