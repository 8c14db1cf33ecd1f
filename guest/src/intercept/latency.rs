//! Delays each line on its way to the server. None overtakes another.

use std::collections::VecDeque;
use std::time::Duration;

use super::chance::Chance;
use super::interceptor::{Emitted, Held, Interceptor};
use crate::io::{Instant, Io, Timer};
use crate::wire::Line;

pub(super) struct Latency {
    min: Duration,
    spread: Duration,
    chance: Chance,
    held: Held,
    /// One for each held line.
    release_times: VecDeque<Instant>,
    timer: Timer,
}

impl Latency {
    pub(super) fn new(min: Duration, max: Duration, chance: Chance, timer: Timer) -> Self {
        Self {
            min,
            spread: max.saturating_sub(min),
            chance,
            held: Held::default(),
            release_times: VecDeque::new(),
            timer,
        }
    }

    fn release(&mut self, out: &mut Emitted) {
        while self.release_times.pop_front_if(|at| self.timer.is_due(*at)).is_some() {
            out.extend(self.held.pop());
        }
    }
}

impl Interceptor for Latency {
    fn before_stdin(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.release_times.push_back(io.now + self.min + self.spread.mul_f64(self.chance.roll()));
        self.held.push(line);
        self.release(out);
    }

    fn handle_timer(&mut self, _: &mut Io, out: &mut Emitted) {
        self.release(out);
    }

    fn held(&self) -> Option<&Held> {
        Some(&self.held)
    }

    fn reset(&mut self, _: &mut Io) {
        self.held.clear();
        self.release_times.clear();
    }

    /// Nobody is left to hear an answer, but a notification still counts.
    fn release_before_close(&mut self, out: &mut Emitted) {
        self.release_times.clear();
        out.extend(std::iter::from_fn(|| self.held.pop()).filter(|line| line.request_id().is_none()));
    }
}
