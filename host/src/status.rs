//! How a server is, as its core reports it: for the health check, the log, and admitted callers.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::log::{self, log};
use crate::runtime::machine::Grant;

/// The core writes its reports to this grant. No file or plugin gets so high a number.
pub(crate) const GRANT: Grant = Grant::MAX;
/// A start that takes longer counts as bad health at once.
const USUAL_START: Duration = Duration::from_secs(3);
const MAX_CAUSE: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    Bad,
    /// Not good yet, but worth a short wait.
    Pending,
    Good,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    /// No client has needed it yet.
    Idle,
    #[default]
    Starting,
    Ready,
    Failed,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Report {
    pub(crate) state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
}

#[derive(Default)]
pub(crate) struct Status(Mutex<Current>);

#[derive(Default)]
struct Current {
    is_healthy: bool,
    report: Report,
    since: Option<Instant>,
    has_been_ready: bool,
}

impl Status {
    pub(crate) fn health(&self) -> Health {
        let current = self.current();
        let is_recent = current.since.is_none_or(|since| since.elapsed() < USUAL_START);
        match (current.is_healthy, current.report.state) {
            (true, _) => Health::Good,
            (false, State::Starting) if is_recent => Health::Pending,
            (false, _) => Health::Bad,
        }
    }

    pub(crate) fn report(&self) -> Report {
        self.current().report.clone()
    }

    /// What holds for a new instance of the core until it says otherwise.
    pub(crate) fn reset(&self) {
        self.set(Report { state: State::Idle, cause: None });
        self.set_healthy(true);
    }

    pub(crate) fn set_healthy(&self, is_healthy: bool) {
        self.current().is_healthy = is_healthy;
    }

    pub(crate) fn fail(&self, cause: String) {
        self.set(Report { state: State::Failed, cause: Some(cause) });
        self.set_healthy(false);
    }

    /// Whole lines of JSON.
    pub(crate) fn read_reports(&self, lines: &[u8]) {
        lines.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).for_each(|report| self.set(report));
    }

    fn set(&self, Report { state, cause }: Report) {
        let mut current = self.current();
        // The core logs failures. With one server, that it is ready goes without saying.
        let is_news = !current.has_been_ready || current.report.state == State::Failed;
        if state == State::Ready && is_news && !log::server_mark().is_empty() {
            log!(Info, "the server is ready");
            current.has_been_ready = true;
        }
        let cause = cause.map(|cause| format!("{:.MAX_CAUSE$}", log::redacted(&cause)));
        (current.report, current.since) = (Report { state, cause }, Some(Instant::now()));
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
