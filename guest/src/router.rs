//! Joins a front to the upstreams that its clients use, and winds both down in order.

use std::time::Duration;

use mcp_bridge_common::config::{self, Back, Config, OnError};

use crate::access::CALLERS;
use crate::front::{Front, refuse_late};
use crate::ids::TimerId;
use crate::io::{Io, Pipeline, REPORTS, Timer};
use crate::machine::Event;
use crate::upstream::{self, Upstreams};

/// How long the last messages to the server, such as a session's DELETE, may hold up the exit.
const CLOSING: Duration = Duration::from_secs(2);

pub(crate) struct Router {
    front: Box<dyn Front>,
    upstreams: Upstreams,
    settings: Settings,
    phase: Phase,
    /// Ends `Draining`, and then `Closing`.
    timer: Timer,
}

struct Settings {
    /// A process that clients share is started before any of them comes.
    starts_shared: bool,
    /// A script that pipes its requests in learns from the exit code that the server was not reached.
    reports_unreachable: bool,
    on_error: OnError,
    drain_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Serving,
    Draining,
    Closing,
    Stopped,
}

impl Router {
    pub(crate) fn new(io: &Io, config: &Config, front: impl Front + 'static, upstream: upstream::Settings) -> Self {
        let is_stdio = matches!(config.front, config::Front::Stdio { .. });
        let settings = Settings {
            starts_shared: !is_stdio
                && config.back == Back::Process
                && !config.isolates_sessions()
                && !config.isolates_callers()
                && config.server.lazy.is_none(),
            reports_unreachable: is_stdio,
            on_error: config.server.on_error,
            drain_timeout: config.timeouts.drain,
        };
        let (front, upstreams, timer) =
            (Box::new(front), Upstreams::new(config, upstream), io.timer(TimerId::Shutdown));
        Self { front, upstreams, settings, phase: Phase::Serving, timer }
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Serving | Phase::Draining)
    }

    fn settle(&mut self, io: &mut Io) {
        while self.is_open() {
            match self.upstreams.poll(io) {
                Some(delivery) => self.front.handle_delivery(io, &mut self.upstreams, delivery),
                None if self.front.resume(io, &mut self.upstreams) => {}
                None => break,
            }
        }
        let must_close = match self.phase {
            Phase::Serving => self.forced_exit(io).is_some() || self.front.is_finished(io),
            Phase::Draining => self.forced_exit(io).is_some() || self.timer.has_expired() || self.front.is_idle(),
            Phase::Closing | Phase::Stopped => false,
        };
        if must_close {
            self.front.close(io);
            self.upstreams.close_all(io);
            self.timer.set(io.now + CLOSING);
            self.phase = Phase::Closing;
        }
        if self.phase == Phase::Closing && (self.timer.has_expired() || self.upstreams.is_empty()) {
            let was_unreachable = self.settings.reports_unreachable && io.status.is_unreachable;
            let code = self.forced_exit(io).unwrap_or(0);
            io.exit(if was_unreachable { code.max(1) } else { code });
            self.phase = Phase::Stopped;
        }
    }

    /// The exit code, if the bridge cannot go on.
    fn forced_exit(&self, io: &Io) -> Option<i32> {
        (self.settings.on_error == OnError::Exit && io.status.has_failed).then_some(1).or(io.status.exit_code)
    }
}

impl Pipeline for Router {
    fn start(&mut self, io: &mut Io) {
        self.upstreams.access.start(io);
        if self.settings.starts_shared {
            self.upstreams.start_shared(io);
        }
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        match event.channel() {
            None if self.phase == Phase::Serving => {
                self.front.begin_draining();
                self.timer.set(io.now + self.settings.drain_timeout);
                self.phase = Phase::Draining;
            }
            Some(CALLERS) if let Event::Data(chunk) = &event => {
                for caller in self.upstreams.update_callers(&chunk.bytes) {
                    self.front.dismiss(io, &mut self.upstreams, caller);
                }
            }
            Some(REPORTS) if let Event::Data(chunk) = &event => self.upstreams.take_orders(io, &chunk.bytes),
            Some(channel) if channel % 2 == 1 => self.upstreams.handle_event(io, channel, event),
            Some(_) if self.is_open() => self.front.handle_event(io, &mut self.upstreams, event),
            Some(channel) if matches!(event, Event::Request(_)) => refuse_late(io, channel),
            _ => {}
        }
        self.settle(io);
    }

    fn handle_timer(&mut self, io: &mut Io, timer: TimerId) {
        match timer {
            TimerId::Upstream(upstream, timer) => self.upstreams.handle_timer(io, upstream, timer),
            TimerId::Front(timer) if self.is_open() => self.front.handle_timer(io, &mut self.upstreams, timer),
            _ => {}
        }
        self.settle(io);
    }
}
