//! One ordered chain of interceptors beside the back end, the same under every verb.
//!
//! What goes to the server passes through the chain from first to last, and what comes back from
//! last to first. An interceptor passes, changes, drops, delays or answers a line by what it emits,
//! and when. So an answer that one makes up is seen by those before it, and by none after it.

mod block;
mod faults;
mod latency;
mod line;
mod mocks;
mod plugin;
mod policy;
mod recording;
mod replay;
mod template;
mod tracer;

use std::collections::VecDeque;
use std::time::Duration;

pub(crate) use line::Line;
pub(crate) use policy::Rules as ToolRules;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use crate::io::{Channel, Io};
use crate::machine::{Direction, Event};
use crate::upstream::Owner;

/// A chain that holds this much asks its senders to wait.
const CONGESTED_FROM: usize = 4 << 20;

/// An interceptor, as the configuration describes it.
pub(crate) enum Setting {
    Trace,
    Latency { min: Duration, max: Duration },
    Faults { error_rate: f64, drop_rate: f64 },
    Mocks { grant: u32 },
    Block,
    Replay { grant: u32 },
    Policy { is_last: bool },
    Pins { grant: u32 },
    Plugin { grant: u32, name: String },
}

type Emitted = Vec<Line>;

trait Interceptor {
    fn before_stdin(&mut self, io: &mut Io, line: Line, out: &mut Emitted);

    fn after_stdout(&mut self, _: &mut Io, line: Line, out: &mut Emitted) {
        out.push(line);
    }

    fn after_stderr(&mut self, _: &mut Io, line: Line, out: &mut Emitted) {
        out.push(line);
    }

    /// The channels that it has opened, whose events are its own.
    fn owns(&self, _: Channel) -> bool {
        false
    }

    fn handle_event(&mut self, _: &mut Io, _: Event, _: &mut Emitted) {}

    fn handle_timeout(&mut self, _: &mut Io, _: &mut Emitted) {}

    /// Lines that it has taken and not yet dealt with.
    fn held(&self) -> Option<&Held> {
        None
    }

    /// The server's lines that it has taken. One that has this needs no timer to deal with any line.
    fn returning(&self) -> Option<&Held> {
        None
    }

    /// The connection is about to be closed.
    fn hurry(&mut self, _: &mut Emitted) {}

    /// The server has gone, and every open request has been failed.
    fn reset(&mut self, _: &mut Io) {}

    fn close(&mut self, io: &mut Io, _: &mut Emitted) {
        self.reset(io);
    }
}

#[derive(Default)]
pub(crate) struct Chain {
    interceptors: Vec<Box<dyn Interceptor>>,
    /// Lines that have left the chain, at either end.
    passed: VecDeque<Line>,
}

impl Chain {
    pub(crate) fn new(io: &mut Io, owner: Owner) -> Self {
        let config = io.config.clone();
        let interceptors = (0..).zip(&config.interceptors).map(|(place, setting)| -> Box<dyn Interceptor> {
            match *setting {
                Setting::Trace => Box::new(tracer::Tracer::new(io)),
                Setting::Latency { min, max } => Box::new(latency::Latency::new(min, max, Dice::new(io, place))),
                Setting::Faults { error_rate, drop_rate } => {
                    Box::new(faults::Faults { error_rate, drop_rate, dice: Dice::new(io, place), dropped: Vec::new() })
                }
                Setting::Mocks { grant } => Box::new(mocks::Mocks::new(io, owner, grant)),
                Setting::Block => Box::new(block::Block),
                Setting::Replay { grant } => Box::new(replay::Replay::new(io, owner, grant)),
                Setting::Pins { grant } => Box::new(policy::Pins::new(owner, grant)),
                Setting::Policy { is_last } => Box::new(policy::Policy::new(&config.tool_rules, is_last)),
                Setting::Plugin { grant, ref name } => Box::new(plugin::Plugin::new(owner, grant, name)),
            }
        });
        Self { interceptors: interceptors.collect(), passed: VecDeque::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.interceptors.is_empty()
    }

    pub(crate) fn handle_line(&mut self, io: &mut Io, line: Line) {
        // As if the neighbour beyond either end had emitted it.
        let from = if line.direction == Direction::ToServer { usize::MAX } else { self.interceptors.len() };
        self.carry(io, from, vec![line]);
    }

    /// Gives back an event that is for no interceptor.
    pub(crate) fn handle_event(&mut self, io: &mut Io, event: Event) -> Option<Event> {
        let owner = event
            .channel()
            .and_then(|channel| self.interceptors.iter().position(|interceptor| interceptor.owns(channel)));
        let Some(place) = owner else { return Some(event) };
        self.prompt(io, place, |interceptor, io, out| interceptor.handle_event(io, event, out));
        None
    }

    pub(crate) fn handle_timeout(&mut self, io: &mut Io) {
        (0..self.interceptors.len())
            .for_each(|place| self.prompt(io, place, |interceptor, io, out| interceptor.handle_timeout(io, out)));
    }

    pub(crate) fn poll(&mut self) -> Option<Line> {
        self.passed.pop_front()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.held().all(|held| held.lines.is_empty() && !held.is_busy)
    }

    pub(crate) fn is_congested(&self) -> bool {
        self.held().any(|held| held.bytes > CONGESTED_FROM)
    }

    /// Whether some of what the server said has yet to come out.
    pub(crate) fn is_returning(&self) -> bool {
        self.returning().any(|held| !held.lines.is_empty() || held.is_busy)
    }

    /// Whether the server should not be read for now.
    pub(crate) fn is_backed_up(&self) -> bool {
        self.returning().any(|held| held.bytes > CONGESTED_FROM)
    }

    pub(crate) fn reset(&mut self, io: &mut Io) {
        self.interceptors.iter_mut().for_each(|interceptor| interceptor.reset(io));
    }

    /// Says no while lines await a plugin's verdict. Ask again after each event.
    pub(crate) fn try_close(&mut self, io: &mut Io) -> bool {
        (0..self.interceptors.len())
            .for_each(|place| self.prompt(io, place, |interceptor, _, out| interceptor.hurry(out)));
        let mut judges = self.interceptors.iter().filter(|interceptor| interceptor.returning().is_some());
        if judges.any(|judge| judge.held().is_some_and(|held| !held.lines.is_empty())) || self.is_returning() {
            return false;
        }
        (0..self.interceptors.len())
            .for_each(|place| self.prompt(io, place, |interceptor, io, out| interceptor.close(io, out)));
        self.interceptors.clear();
        true
    }

    fn returning(&self) -> impl Iterator<Item = &Held> {
        self.interceptors.iter().filter_map(|interceptor| interceptor.returning())
    }

    fn held(&self) -> impl Iterator<Item = &Held> {
        self.interceptors.iter().filter_map(|interceptor| interceptor.held())
    }

    fn prompt(&mut self, io: &mut Io, place: usize, work: impl FnOnce(&mut dyn Interceptor, &mut Io, &mut Emitted)) {
        let mut emitted = Vec::new();
        work(&mut *self.interceptors[place], io, &mut emitted);
        self.carry(io, place, emitted);
    }

    fn carry(&mut self, io: &mut Io, from: usize, lines: Emitted) {
        for line in lines {
            let next = if line.direction == Direction::ToServer { from.wrapping_add(1) } else { from.wrapping_sub(1) };
            if next >= self.interceptors.len() {
                self.passed.push_back(line);
                continue;
            }
            let mut emitted = Vec::new();
            let interceptor = &mut self.interceptors[next];
            match line.direction {
                Direction::ToServer => interceptor.before_stdin(io, line, &mut emitted),
                Direction::FromServer => interceptor.after_stdout(io, line, &mut emitted),
                Direction::Diagnostics => interceptor.after_stderr(io, line, &mut emitted),
            }
            self.carry(io, next, emitted);
        }
    }
}

/// Lines that wait in an interceptor, in order.
#[derive(Default)]
struct Held {
    lines: VecDeque<Line>,
    bytes: usize,
    /// Whether it awaits a file, and so may have more to say even with no line waiting.
    is_busy: bool,
}

impl Held {
    fn push(&mut self, line: Line) {
        self.bytes += line.text().len() + size_of::<Line>();
        self.lines.push_back(line);
    }

    /// The next line, unless it has to go on waiting.
    fn pop(&mut self) -> Option<Line> {
        let line = self.lines.pop_front_if(|_| !self.is_busy)?;
        self.bytes -= line.text().len() + size_of::<Line>();
        Some(line)
    }

    fn clear(&mut self) {
        *self = Self { is_busy: self.is_busy, ..Self::default() };
    }
}

/// Chance for latency and faults. `--seed` repeats it, so no id or secret ever comes from here.
struct Dice(ChaCha20Rng);

impl Dice {
    fn new(io: &mut Io, place: u64) -> Self {
        let mut generator = ChaCha20Rng::seed_from_u64(io.config.seed.unwrap_or_else(|| io.random_u64()));
        // Counted from the first after the tracer, so that watching a run does not change it.
        generator.set_stream(place - u64::from(matches!(io.config.interceptors[0], Setting::Trace)));
        Self(generator)
    }

    /// From 0, and below 1.
    fn roll(&mut self) -> f64 {
        f64::from(self.0.next_u32()) / 2f64.powi(32)
    }
}
