//! The protocol core of mcp-bridge: everything that is decided, and nothing that is performed.
//!
//! [`Bridge::step`] takes the time and what has happened, and returns what to do and when to call
//! again. `wit/core.wit` is the contract. A message passes through these stages, and its answer
//! back through them:
//!
//! ```text
//! front → upstream (lobby → era → hub → era → greeter → interceptors) → back
//! ```
//!
//! A stage calls only those after it, and polls them for what comes back, so none is entered
//! twice. All maps are B-trees: peers choose the keys, and `HashMap` has a fixed seed
//! on this target.

mod back;
mod config;
mod edge;
mod era;
mod front;
mod greeter;
mod heap;
mod hub;
mod intercept;
mod io;
mod json;
mod relay;
mod router;
mod upstream;
mod wire;

mod component;

use std::time::Duration;

pub use component::exports::mcp_bridge::core::machine;
use config::Config;
use io::{ExchangeLog, Io};
use machine::{Event, Level, Outcome};
use router::Router;

pub struct Bridge {
    io: Io,
    pipeline: Box<dyn Pipeline>,
    exchange_log: Option<ExchangeLog>,
}

trait Pipeline {
    fn start(&mut self, io: &mut Io);
    fn handle_event(&mut self, io: &mut Io, event: Event);
    fn handle_timeout(&mut self, io: &mut Io);
}

impl Bridge {
    pub fn new(config: &str, seed: &[u8]) -> Result<Self, String> {
        let config = Config::parse(config)?;
        let pipeline = relay::pipeline(&config).unwrap_or_else(|| Box::new(Router::new(&config)));
        Self::of(config, pipeline, seed)
    }

    /// A core for one HTTP request on an edge runtime.
    pub fn for_request(environment: &[(String, String)], seed: &[u8]) -> Result<Self, String> {
        let (config, pipeline) = edge::pipeline(environment)?;
        Self::of(config, pipeline, seed)
    }

    fn of(config: Config, pipeline: Box<dyn Pipeline>, seed: &[u8]) -> Result<Self, String> {
        let seed = seed.try_into().map_err(|_| "the seed must be 32 bytes")?;
        heap::set_limit(config.max_memory, config.copies_of_a_message());
        let io = Io::new(config, seed);
        Ok(Self { exchange_log: io.logs(Level::Debug).then(ExchangeLog::default), io, pipeline })
    }

    /// `now` is in microseconds since the Unix epoch.
    pub fn step(&mut self, now: u64, events: Vec<Event>) -> Outcome {
        let Self { io, pipeline, exchange_log } = self;
        if std::mem::replace(&mut io.now, Duration::from_micros(now.max(1))).is_zero() {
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
        if io.take_due() {
            pipeline.handle_timeout(io);
        }
        exchange_log.iter_mut().for_each(|log| log.note_actions(io));
        io.take_outcome()
    }
}

impl Event {
    pub fn channel(&self) -> Option<machine::Channel> {
        match self {
            Self::Request(machine::Request { channel, .. })
            | Self::Response(machine::Response { channel, .. })
            | Self::Data(machine::Chunk { channel, .. })
            | Self::Diagnostics(machine::Chunk { channel, .. })
            | Self::Failed(machine::Failure { channel, .. })
            | Self::Exited(machine::Termination { channel, .. })
            | Self::End(channel)
            | Self::Held(channel)
            | Self::Released(channel)
            | Self::Congested(channel)
            | Self::Drained(channel) => Some(*channel),
            Self::Shutdown => None,
        }
    }
}
