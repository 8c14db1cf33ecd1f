//! What the chain asks of each interceptor.

use std::collections::VecDeque;

use crate::io::{Channel, Io};
use crate::machine::Event;
use crate::wire::Line;

pub(super) type Emitted = Vec<Line>;

pub(super) trait Interceptor {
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

    fn handle_timer(&mut self, _: &mut Io, _: &mut Emitted) {}

    /// Lines that it has taken and not yet dealt with.
    fn held(&self) -> Option<&Held> {
        None
    }

    /// The server's lines that it has taken. One that has this needs no timer to deal with any line.
    fn returning(&self) -> Option<&Held> {
        None
    }

    /// The connection is about to be closed.
    fn release_before_close(&mut self, _: &mut Emitted) {}

    /// The server has gone, and every open request has been failed.
    fn reset(&mut self, _: &mut Io) {}

    fn close(&mut self, io: &mut Io, _: &mut Emitted) {
        self.reset(io);
    }
}

/// Lines that wait in an interceptor, in order.
#[derive(Default)]
pub(super) struct Held {
    pub(super) lines: VecDeque<Line>,
    pub(super) bytes: usize,
    /// Whether it awaits a file, and so may have more to say even with no line waiting.
    pub(super) is_busy: bool,
}

impl Held {
    pub(super) fn push(&mut self, line: Line) {
        self.bytes += line.text().len() + size_of::<Line>();
        self.lines.push_back(line);
    }

    /// The next line, unless it has to go on waiting.
    pub(super) fn pop(&mut self) -> Option<Line> {
        let line = self.lines.pop_front_if(|_| !self.is_busy)?;
        self.bytes -= line.text().len() + size_of::<Line>();
        Some(line)
    }

    pub(super) fn clear(&mut self) {
        *self = Self { is_busy: self.is_busy, ..Self::default() };
    }
}
