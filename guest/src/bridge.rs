//! Builds the pipeline that the configuration asks for, and steps it.

use std::time::Duration;

use mcp_bridge_common::config::{Back, Config, Front};

use crate::front::{HttpFront, HttpSettings, StdioFront};
use crate::ids::TimerId;
use crate::io::{ExchangeLog, Io, Pipeline};
use crate::machine::{Event, Level, Outcome};
use crate::relay::Relay;
use crate::router::Router;
use crate::{heap, upstream};

pub struct Bridge {
    io: Io,
    pipeline: Box<dyn Pipeline>,
    exchange_log: Option<ExchangeLog>,
}

impl Bridge {
    pub fn new(config: &str, seed: &[u8]) -> Result<Self, String> {
        let config = &Config::from_json(config)?;
        Self::build(config, seed, |io| {
            if let Some(relay) = Relay::new(io, config)? {
                return Ok(Box::new(relay));
            }
            let upstream = upstream::Settings::new(config)?;
            Ok(Box::new(match &config.front {
                Front::Stdio { .. } => Router::new(io, config, StdioFront::new(config), upstream),
                Front::Http(http) => Router::new(io, config, HttpFront::new(HttpSettings::new(config, http)), upstream),
            }))
        })
    }

    pub(crate) fn build(
        config: &Config,
        seed: &[u8],
        pipeline: impl FnOnce(&mut Io) -> Result<Box<dyn Pipeline>, String>,
    ) -> Result<Self, String> {
        let seed = seed.try_into().map_err(|_| "the seed must be 32 bytes")?;
        heap::set_limit(config.limits.max_memory, copies_of_a_message(config));
        let mut io = Io::new(config.reporting.log_level, config.reporting.status_grant, seed);
        if let Some(reports) = config.reporting.reports {
            io.open_reports(reports.grant);
            io.reports.wants_stderr = reports.stderr;
        }
        let exchange_log = io.logs(Level::Debug).then(ExchangeLog::default);
        Ok(Self { pipeline: pipeline(&mut io)?, io, exchange_log })
    }

    /// `now` is in microseconds since the Unix epoch.
    pub fn step(&mut self, now: u64, events: Vec<Event>) -> Outcome {
        let Self { io, pipeline, exchange_log } = self;
        let is_first = io.now.is_zero();
        io.set_time(Duration::from_micros(now.max(1)));
        if is_first {
            pipeline.start(io);
        }
        for event in events {
            exchange_log.iter_mut().for_each(|log| log.note_event(io, &event));
            match event {
                Event::Held(channel) => io.set_held(channel, true),
                Event::Released(channel) => io.set_held(channel, false),
                event => pipeline.handle_event(io, event),
            }
        }
        for timer in io.take_due_timers() {
            match timer {
                TimerId::Health => io.status.handle_timer(),
                timer => pipeline.handle_timer(io, timer),
            }
        }
        exchange_log.iter_mut().for_each(|log| log.note_actions(io));
        io.take_outcome()
    }
}

/// Its parts and the whole; for a URL, one for another try; and what interceptors make of it.
fn copies_of_a_message(config: &Config) -> usize {
    2 + usize::from(matches!(config.back, Back::Remote(_))) + if crate::intercept::is_used(config) { 4 } else { 0 }
}
