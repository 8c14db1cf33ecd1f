//! The latest traffic, numbered, without credentials, and bounded by count and by bytes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use crate::telemetry::redaction;
use crate::wasm::machine::{Direction, Role, Trace};

const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;
const MAX_BODY: usize = 8 << 20;
/// For titles, ids and reasons, whose length a peer chooses.
const MAX_LABEL: usize = 256;

/// What is kept of a [`Trace`].
pub(super) struct TrafficLine {
    /// Seconds since the Unix epoch.
    pub(super) time: f64,
    /// Seconds since the request.
    pub(super) duration: Option<f64>,
    pub(super) connection: u64,
    pub(super) direction: Direction,
    pub(super) role: Role,
    pub(super) exchange: u64,
    pub(super) title: String,
    pub(super) id: String,
    pub(super) failure: Option<String>,
    pub(super) slip: Option<String>,
    pub(super) is_made_up: bool,
    pub(super) body: String,
    /// On the wire.
    pub(super) size: usize,
}

#[derive(Default)]
pub(super) struct History {
    lines: VecDeque<Arc<TrafficLine>>,
    /// The number of the oldest line that is kept.
    first: u64,
    bytes: usize,
}

impl TrafficLine {
    pub(super) fn new(trace: &Trace) -> Self {
        // Redacted first, since half a credential would not be recognized.
        let keep = |text: &str, limit| clipped(&redaction::redact(text), limit);
        let label = |text: &String| keep(text, MAX_LABEL);
        Self {
            time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            duration: trace.duration.map(|microseconds| microseconds as f64 / 1e6),
            connection: trace.connection,
            direction: trace.direction,
            role: trace.role,
            exchange: trace.exchange,
            title: label(&trace.title),
            id: label(&trace.id),
            failure: trace.failure.as_ref().map(label),
            slip: trace.slip.as_ref().map(label),
            is_made_up: trace.is_made_up,
            body: keep(&String::from_utf8_lossy(&trace.bytes), MAX_BODY),
            size: trace.bytes.len(),
        }
    }

    pub(super) fn media_type(&self) -> &'static str {
        if self.role == Role::Text || self.body.len() > MAX_BODY { "text/plain" } else { "application/json" }
    }
}

impl History {
    pub(super) fn push(&mut self, line: TrafficLine) {
        self.bytes += line.body.len();
        self.lines.push_back(Arc::new(line));
        while (self.lines.len() > MAX_LINES || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.body.len();
            self.first += 1;
        }
    }

    /// The lines that are still kept from `number` on, with their numbers.
    pub(super) fn since(&self, number: u64) -> impl Iterator<Item = (u64, &Arc<TrafficLine>)> {
        let skipped = number.saturating_sub(self.first).min(self.lines.len() as u64);
        (self.first + skipped..).zip(self.lines.range(skipped as usize..))
    }
}

/// At most `limit` bytes of `text`, and then a mark if there was more.
pub(super) fn clipped(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.to_owned() } else { format!("{} […]", &text[..text.floor_char_boundary(limit)]) }
}
