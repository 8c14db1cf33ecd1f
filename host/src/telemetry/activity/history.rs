//! The last few minutes, for the status page.

use std::collections::VecDeque;

use serde::Serialize;

use super::report::{Outcome, Request};

const RECENT_REQUESTS: usize = 500;
const SECONDS: usize = 300;

#[derive(Clone, Default, Serialize)]
pub(crate) struct History {
    /// The newest first.
    recent: VecDeque<Recent>,
    /// The oldest first. A second with no request is left out.
    seconds: VecDeque<Second>,
}

#[derive(Clone, Serialize)]
struct Recent {
    /// In milliseconds since the Unix epoch.
    time: u64,
    caller: Option<String>,
    server: Option<String>,
    method: String,
    tool: Option<String>,
    outcome: Outcome,
    duration_ms: f64,
}

#[derive(Clone, Default, Serialize)]
struct Second {
    time: u64,
    calls: u64,
    errors: u64,
    total_ms: f64,
}

impl History {
    pub(super) fn add(&mut self, request: &Request, server: Option<&str>, caller: Option<String>) {
        let (time, duration_ms) = (request.start.saturating_add(request.micros) / 1000, request.micros as f64 / 1e3);
        let (method, tool) = (request.own_method().into(), request.shown_subject().map(Into::into));
        self.recent.truncate(RECENT_REQUESTS - 1);
        self.recent.push_front(Recent {
            time,
            caller,
            server: server.map(Into::into),
            method,
            tool,
            outcome: request.outcome,
            duration_ms,
        });
        // A listen lasts for hours by design.
        if request.method == "subscriptions/listen" {
            return;
        }
        if self.seconds.back().is_none_or(|last| last.time < time / 1000) {
            self.seconds.push_back(Second { time: time / 1000, ..Second::default() });
            self.seconds.drain(..self.seconds.len().saturating_sub(SECONDS));
        }
        if let Some(second) = self.seconds.back_mut() {
            second.calls += 1;
            second.errors += u64::from(request.outcome.is_failure());
            second.total_ms += duration_ms;
        }
    }
}
