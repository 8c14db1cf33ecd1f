//! Joins a front to the upstreams that its clients use, and winds both down in order.

use std::time::Duration;

use crate::Pipeline;
use crate::config::{BackKind, Config, FrontKind};
use crate::front::{Front, HttpFront, StdioFront, refuse_late};
use crate::io::{Alarm, Instant, Io};
use crate::machine::Event;
use crate::upstream::Upstreams;

/// How long farewells, such as a session's DELETE, may hold up the exit.
const FAREWELL: Duration = Duration::from_secs(2);

pub(crate) struct Router {
    front: Box<dyn Front>,
    upstreams: Upstreams,
    phase: Phase,
    alarm: Alarm,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Serving,
    Draining { until: Instant },
    Closing { until: Instant },
    Stopped,
}

impl Router {
    pub(crate) fn new(config: &Config) -> Self {
        Self::behind(match config.front {
            FrontKind::Stdio => Box::new(StdioFront::new(config)),
            FrontKind::Http => Box::new(HttpFront::new()),
        })
    }

    pub(crate) fn behind(front: Box<dyn Front>) -> Self {
        Self { front, upstreams: Upstreams::default(), phase: Phase::Serving, alarm: Alarm::default() }
    }

    fn settle(&mut self, io: &mut Io) {
        while matches!(self.phase, Phase::Serving | Phase::Draining { .. }) {
            match self.upstreams.poll(io) {
                Some(delivery) => self.front.handle_delivery(io, &mut self.upstreams, delivery),
                None if self.front.resume(io, &mut self.upstreams) => {}
                None => break,
            }
        }
        let must_close = match self.phase {
            Phase::Serving => io.must_stop || self.front.is_finished(io),
            Phase::Draining { until } => io.must_stop || until <= io.now || self.front.is_idle(),
            Phase::Closing { .. } | Phase::Stopped => false,
        };
        if must_close {
            self.front.close(io);
            self.upstreams.close_all(io);
            self.phase = Phase::Closing { until: self.alarm.after(io, FAREWELL) };
        }
        if matches!(self.phase, Phase::Closing { until } if until <= io.now || self.upstreams.is_empty()) {
            io.exit();
            self.phase = Phase::Stopped;
        }
    }
}

impl Pipeline for Router {
    fn start(&mut self, io: &mut Io) {
        if io.config.front == FrontKind::Http && io.config.back == BackKind::Process && !io.config.isolate {
            self.upstreams.start_shared(io);
        }
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        match (event.channel(), self.phase) {
            (None, Phase::Serving) => {
                self.front.begin_draining();
                self.phase = Phase::Draining { until: self.alarm.after(io, io.config.drain_timeout) };
            }
            (Some(channel), _) if channel % 2 == 1 => self.upstreams.handle_event(io, channel, event),
            (Some(_), Phase::Serving | Phase::Draining { .. }) => {
                self.front.handle_event(io, &mut self.upstreams, event)
            }
            (Some(channel), _) if matches!(event, Event::Request(_)) => refuse_late(io, channel),
            _ => {}
        }
        self.settle(io);
    }

    fn handle_timeout(&mut self, io: &mut Io) {
        if let Phase::Draining { until } | Phase::Closing { until } = self.phase {
            self.alarm = Alarm::default();
            self.alarm.is_due(io, until);
        }
        self.upstreams.handle_timeout(io);
        if let Phase::Serving | Phase::Draining { .. } = self.phase {
            self.front.handle_timeout(io, &mut self.upstreams);
        }
        self.settle(io);
    }
}
