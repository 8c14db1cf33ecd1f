//! Cuts a stream of any bytes into lines for the interceptors, losing none, and holding none for long.

use std::time::Duration;

use mcp_bridge_common::config::Limits;

use crate::ids::{TransportTimer, UpstreamId};
use crate::io::{Io, Timer, log};
use crate::machine::Direction;
use crate::wire::{Collected, Line, LineReader};

/// After this much silence an unfinished line is taken to be a prompt, and passed on as it is.
const PROMPT: Duration = Duration::from_millis(30);
/// What begins like a message is more likely to come from a slow writer.
const SLOW_MESSAGE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Splitting {
    /// Nothing looks at the bytes, so they pass as they come.
    None,
    LinesAndPrompts,
    /// A plugin must see a line whole, however slowly it is written. One that is too large passes in pieces.
    Lines,
    /// Under a tool policy a piece of a line means nothing, so one that is too large is dropped.
    WholeLines,
}

pub(crate) struct Splitter {
    direction: Direction,
    splitting: Splitting,
    limits: Limits,
    unfinished: Vec<u8>,
    /// In the place of `unfinished`, for [`Splitting::WholeLines`].
    whole_lines: LineReader,
    timer: Timer,
}

impl Splitter {
    pub(crate) fn new(
        io: &Io,
        upstream: UpstreamId,
        direction: Direction,
        splitting: Splitting,
        limits: Limits,
    ) -> Self {
        let timer = io.timer(upstream.timer(TransportTimer::PartialLine(direction)));
        Self {
            direction,
            splitting,
            limits,
            unfinished: Vec::new(),
            whole_lines: LineReader::new(limits.max_message),
            timer,
        }
    }

    pub(crate) fn push(&mut self, io: &mut Io, bytes: Vec<u8>) -> Vec<Line> {
        match self.splitting {
            Splitting::None => vec![Line::of_text(self.direction, bytes)],
            Splitting::WholeLines => {
                self.whole_lines.push(&bytes).into_iter().filter_map(|line| self.whole(io, line)).collect()
            }
            Splitting::Lines | Splitting::LinesAndPrompts => self.split(io, &bytes),
        }
    }

    /// While we are not reading, the silence is our own.
    pub(crate) fn handle_timer(&mut self, io: &mut Io, is_paused: bool) -> Option<Line> {
        if self.timer.has_expired() && is_paused {
            self.timer.set(io.now + SLOW_MESSAGE);
        }
        self.timer.has_expired().then(|| self.flush(io))?
    }

    pub(crate) fn flush(&mut self, io: &mut Io) -> Option<Line> {
        if self.splitting == Splitting::WholeLines {
            return self.whole_lines.finish().and_then(|line| self.whole(io, line));
        }
        self.timer.stop();
        let bytes = std::mem::take(&mut self.unfinished);
        (!bytes.is_empty()).then(|| Line::of_bytes(self.direction, bytes, self.limits.max_depth))
    }

    fn split(&mut self, io: &mut Io, mut bytes: &[u8]) -> Vec<Line> {
        let mut lines = Vec::new();
        while !bytes.is_empty() {
            let piece;
            (piece, bytes) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1));
            self.unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished.len() > self.limits.max_message {
                lines.extend(self.flush(io));
            }
        }
        if !self.unfinished.is_empty() && self.splitting == Splitting::LinesAndPrompts {
            let opening: Vec<u8> =
                self.unfinished.iter().take(64).copied().filter(u8::is_ascii_graphic).take(2).collect();
            let begins_message =
                matches!(&opening[..], b"{" | b"{\"" | b"[{") && self.direction != Direction::Diagnostics;
            self.timer.set(io.now + if begins_message { SLOW_MESSAGE } else { PROMPT });
        }
        lines
    }

    fn whole(&self, io: &mut Io, line: Collected) -> Option<Line> {
        match line {
            Ok(mut bytes) => {
                bytes.push(b'\n');
                Some(Line::of_bytes(self.direction, bytes, self.limits.max_depth))
            }
            Err(oversized) => {
                log!(io, Warn, "a line was dropped: {}", oversized.fault.message);
                Line::in_place_of(self.direction, &oversized)
            }
        }
    }
}
