//! Carries lines from one interceptor to the next.

use std::collections::VecDeque;

use super::chance::Chance;
use super::interceptor::{Emitted, Held, Interceptor};
use super::settings::{Link, Settings};
use super::{block, faults, latency, mocks, plugin, policy, replay, tracer};
use crate::ids::{TransportTimer, UpstreamId};
use crate::io::Io;
use crate::machine::{Direction, Event};
use crate::wire::Line;

/// A chain that holds this much asks its senders to wait.
const CONGESTED_FROM: usize = 4 << 20;

pub(super) struct Chain {
    interceptors: Vec<Box<dyn Interceptor>>,
    /// Lines that have left the chain, at either end.
    passed: VecDeque<Line>,
}

impl Chain {
    pub(super) fn new(io: &mut Io, upstream: UpstreamId, settings: &Settings) -> Self {
        let limits = settings.limits;
        let interceptors = settings.links.iter().enumerate().map(|(place, link)| -> Box<dyn Interceptor> {
            let timer = io.timer(upstream.timer(TransportTimer::Interceptor(place)));
            // Counted from the first after the tracer, so that watching a run does not change it.
            let stream = || place as u64 - u64::from(matches!(settings.links[0], Link::Trace));
            let mut chance = || Chance::new(settings.seed.unwrap_or_else(|| io.random_u64()), stream());
            match *link {
                Link::Trace => Box::new(tracer::Tracer::new(io, limits)),
                Link::Latency { min, max } => Box::new(latency::Latency::new(min, max, chance(), timer)),
                Link::Faults { error_rate, drop_rate } => Box::new(faults::FaultInjector {
                    error_rate,
                    drop_rate,
                    chance: chance(),
                    dropped: Vec::new(),
                    limits,
                }),
                Link::Mocks { grant } => Box::new(mocks::Mocks::new(io, upstream, grant, settings)),
                Link::Block => Box::new(block::Block { limits }),
                Link::Replay { grant } => Box::new(replay::Replay::new(io, upstream, grant, limits)),
                Link::Pins { grant } => Box::new(policy::Pins::new(upstream, grant, timer)),
                Link::Policy { is_last } => {
                    Box::new(policy::Policy::new(settings.rules.clone(), limits, settings.is_transparent, is_last))
                }
                Link::Plugin { grant, ref name } => Box::new(plugin::Plugin::new(upstream, grant, name, limits)),
            }
        });
        Self { interceptors: interceptors.collect(), passed: VecDeque::new() }
    }

    pub(super) fn handle_line(&mut self, io: &mut Io, line: Line) {
        // As if the neighbour beyond either end had emitted it.
        let from = if line.direction == Direction::ToServer { usize::MAX } else { self.interceptors.len() };
        self.carry(io, from, vec![line]);
    }

    /// Gives back an event that is for no interceptor.
    pub(super) fn handle_event(&mut self, io: &mut Io, event: Event) -> Option<Event> {
        let owner = event
            .channel()
            .and_then(|channel| self.interceptors.iter().position(|interceptor| interceptor.owns(channel)));
        let Some(place) = owner else { return Some(event) };
        self.run(io, place, |interceptor, io, out| interceptor.handle_event(io, event, out));
        None
    }

    pub(super) fn handle_timer(&mut self, io: &mut Io, place: usize) {
        if place < self.interceptors.len() {
            self.run(io, place, |interceptor, io, out| interceptor.handle_timer(io, out));
        }
    }

    pub(super) fn poll(&mut self) -> Option<Line> {
        self.passed.pop_front()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.held().all(|held| held.lines.is_empty() && !held.is_busy)
    }

    pub(super) fn is_congested(&self) -> bool {
        self.held().any(|held| held.bytes > CONGESTED_FROM)
    }

    /// Whether some of what the server said has yet to come out.
    pub(super) fn is_returning(&self) -> bool {
        self.returning().any(|held| !held.lines.is_empty() || held.is_busy)
    }

    /// Whether the server should not be read for now.
    pub(super) fn is_backed_up(&self) -> bool {
        self.returning().any(|held| held.bytes > CONGESTED_FROM)
    }

    pub(super) fn reset(&mut self, io: &mut Io) {
        self.interceptors.iter_mut().for_each(|interceptor| interceptor.reset(io));
    }

    /// Says no while lines await a plugin's verdict. Ask again after each event.
    pub(super) fn try_close(&mut self, io: &mut Io) -> bool {
        (0..self.interceptors.len())
            .for_each(|place| self.run(io, place, |interceptor, _, out| interceptor.release_before_close(out)));
        let mut judges = self.interceptors.iter().filter(|interceptor| interceptor.returning().is_some());
        if judges.any(|judge| judge.held().is_some_and(|held| !held.lines.is_empty())) || self.is_returning() {
            return false;
        }
        (0..self.interceptors.len())
            .for_each(|place| self.run(io, place, |interceptor, io, out| interceptor.close(io, out)));
        self.interceptors.clear();
        true
    }

    fn returning(&self) -> impl Iterator<Item = &Held> {
        self.interceptors.iter().filter_map(|interceptor| interceptor.returning())
    }

    fn held(&self) -> impl Iterator<Item = &Held> {
        self.interceptors.iter().filter_map(|interceptor| interceptor.held())
    }

    fn run(&mut self, io: &mut Io, place: usize, work: impl FnOnce(&mut dyn Interceptor, &mut Io, &mut Emitted)) {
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
