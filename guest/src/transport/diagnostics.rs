//! A process's error stream, as lines of our log. A flood is thinned out, and its end is kept.

use std::time::Duration;

use super::TransportEvent;
use crate::io::{Instant, Io, log};
use crate::machine::{Direction, Level};
use crate::wire::Line;

const LINES_A_SECOND: u32 = 1000;
/// Longer lines are split.
const MAX_LINE: usize = 4096;
/// Of the end, to explain a crash. A stack trace may follow the error itself.
const KEPT_BYTES: usize = 16 * 1024;
const LAST_LINES: usize = 200;

#[derive(Default)]
pub(super) struct Diagnostics {
    line: Vec<u8>,
    tail: Vec<u8>,
    window_ends: Instant,
    lines_in_window: u32,
}

impl Diagnostics {
    pub(super) fn push(&mut self, io: &mut Io, bytes: &[u8]) -> Vec<TransportEvent> {
        let mut lines = Vec::new();
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(KEPT_BYTES));
        for piece in bytes.chunks(MAX_LINE).flat_map(|chunk| chunk.split_inclusive(|byte| *byte == b'\n')) {
            if self.is_flooded(io) {
                break;
            }
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= MAX_LINE {
                let line = std::mem::take(&mut self.line);
                lines.extend(self.admit(io, Direction::Diagnostics, line));
            }
        }
        lines
    }

    pub(super) fn admit(&mut self, io: &mut Io, direction: Direction, line: Vec<u8>) -> Option<TransportEvent> {
        if line.trim_ascii().is_empty() || self.is_flooded(io) {
            return None;
        }
        self.lines_in_window += 1;
        if self.lines_in_window == LINES_A_SECOND {
            log!(io, Info, "the server writes over {LINES_A_SECOND} lines a second; leaving some out");
        }
        Some(TransportEvent::Line(Line::of_text(direction, line)))
    }

    /// Logs the last lines of a process that has failed, unless they were just shown.
    pub(super) fn explain_exit(&mut self, io: &mut Io, has_plugins: bool) -> Option<TransportEvent> {
        let (line, tail) = (std::mem::take(&mut self.line), std::mem::take(&mut self.tail));
        let were_shown = io.logs(Level::Info) && self.lines_in_window < LINES_A_SECOND;
        if were_shown || has_plugins {
            return self.admit(io, Direction::Diagnostics, line);
        }
        let tail = String::from_utf8_lossy(&tail);
        for line in tail.lines().skip(tail.lines().count().saturating_sub(LAST_LINES)) {
            io.log_of_start(Level::Error, &format!("server: {line}"));
        }
        None
    }

    fn is_flooded(&mut self, io: &Io) -> bool {
        if self.window_ends <= io.now {
            (self.window_ends, self.lines_in_window) = (io.now + Duration::from_secs(1), 0);
        }
        self.lines_in_window >= LINES_A_SECOND
    }
}
