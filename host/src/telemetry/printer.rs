//! `--trace`. A thread writes the lines, so that an error stream that nobody reads cannot stop the bridge.

use std::io::{IsTerminal, stderr};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use super::{log, redaction};
use crate::os::blocking;
use crate::wasm::machine::{Direction, Role, Trace};

const QUEUED_LINES: usize = 65_536;
/// Of any one part of a line that a peer wrote.
const MAX_EXCERPT: usize = 160;
/// At the end, the lines that are left get this long for each to be taken.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Printer {
    queue: Option<SyncSender<String>>,
    progress: Receiver<()>,
    dropped: usize,
    started: Instant,
    is_coloured: bool,
    first_connection: Option<u64>,
}

/// The numbers are the terminal's.
#[derive(Clone, Copy)]
enum Style {
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Magenta = 35,
    Cyan = 36,
}

impl Printer {
    pub(super) fn start() -> Self {
        let ((queue, lines), (written, progress)) = (sync_channel::<String>(QUEUED_LINES), sync_channel(1));
        std::thread::spawn(move || {
            for line in lines {
                _ = blocking::write_all(&mut stderr(), line.as_bytes());
                _ = written.try_send(());
            }
        });
        let is_coloured = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { queue: Some(queue), progress, dropped: 0, started: Instant::now(), is_coloured, first_connection: None }
    }

    pub(super) fn print(&mut self, trace: &Trace) {
        // The server's error stream is on ours already.
        if trace.direction != Direction::Diagnostics {
            self.first_connection.get_or_insert(trace.connection);
            self.enqueue(&self.line(trace));
        }
    }

    fn enqueue(&mut self, line: &str) {
        let text = match self.dropped {
            0 => line.into(),
            dropped => format!("mcp-bridge: warning: {dropped} trace lines were dropped\n{line}"),
        };
        let is_queued = self.queue.as_ref().is_some_and(|queue| queue.try_send(text).is_ok());
        self.dropped = if is_queued { 0 } else { self.dropped + 1 };
    }

    fn line(&self, trace: &Trace) -> String {
        let subject = match trace.role {
            Role::Text => format!("\"{}\"", excerpt(&String::from_utf8_lossy(&trace.bytes))),
            _ if trace.title.is_empty() => "?".into(),
            _ => excerpt(&trace.title),
        };
        let arrow = if trace.direction == Direction::ToServer { (Style::Cyan, "→") } else { (Style::Magenta, "←") };
        let outcome = match &trace.failure {
            Some(failure) => Some((Style::Red, format!("error: {}", excerpt(failure)))),
            None => (trace.role == Role::Answer).then(|| (Style::Green, "ok".into())),
        };
        let parts = [
            Some((Style::Faint, format!("{:8.3}", self.started.elapsed().as_secs_f64()))),
            (self.first_connection != Some(trace.connection)).then(|| (Style::Faint, format!("#{}", trace.connection))),
            Some((arrow.0, log::server_mark() + arrow.1)),
            Some((Style::Bold, subject)),
            (!trace.id.is_empty()).then(|| (Style::Faint, format!("id={}", excerpt(&trace.id)))),
            (trace.role != Role::Unanswered).then(|| (Style::Faint, size(trace.bytes.len()))),
            trace.duration.map(|micros| (Style::Faint, format!("{:.1}ms", micros as f64 / 1e3))),
            outcome,
            trace.is_made_up.then(|| (Style::Faint, "(intercepted)".into())),
            trace.slip.as_ref().map(|slip| (Style::Yellow, format!("slip: {}", excerpt(slip)))),
            (trace.role == Role::Unanswered && trace.slip.is_none()).then(|| (Style::Yellow, "unanswered".into())),
        ];
        let paint = |(style, text): (Style, String)| {
            if self.is_coloured { format!("\x1b[{}m{text}\x1b[0m", style as u8) } else { text }
        };
        parts.into_iter().flatten().map(paint).collect::<Vec<_>>().join(" ") + "\n"
    }
}

impl Drop for Printer {
    fn drop(&mut self) {
        while self.dropped > 0 && self.progress.recv_timeout(DRAIN_TIMEOUT).is_ok() {
            let dropped = self.dropped;
            self.enqueue("");
            self.dropped = self.dropped.min(dropped);
        }
        self.queue = None;
        while self.progress.recv_timeout(DRAIN_TIMEOUT).is_ok() {}
    }
}

fn excerpt(text: &str) -> String {
    let text = redaction::redact(text);
    let end = text.floor_char_boundary(MAX_EXCERPT);
    log::printable(&text[..end]) + if end < text.len() { "…" } else { "" }
}

fn size(bytes: usize) -> String {
    match bytes {
        ..1000 => format!("{bytes}B"),
        1000..1_000_000 => format!("{:.1}kB", bytes as f64 / 1e3),
        _ => format!("{:.1}MB", bytes as f64 / 1e6),
    }
}
