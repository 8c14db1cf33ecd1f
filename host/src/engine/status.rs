//! How a server is, as its core reports it: for the health check, the log, and admitted callers.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tracing::info;

use crate::telemetry::{log, redaction};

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
pub(crate) enum ServerState {
    /// No client has needed it yet.
    Idle,
    #[default]
    Starting,
    Ready,
    Failed,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct StatusReport {
    pub(crate) state: ServerState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
}

#[derive(Default)]
pub(crate) struct Status {
    current: Mutex<Current>,
    /// The operator wants the server started again.
    pub(crate) restart: Notify,
}

#[derive(Default)]
struct Current {
    is_healthy: bool,
    report: StatusReport,
    since: Option<Instant>,
    has_been_ready: bool,
}

impl ServerState {
    pub(crate) const ALL: [(Self, &str); 4] =
        [(Self::Idle, "idle"), (Self::Starting, "starting"), (Self::Ready, "ready"), (Self::Failed, "failed")];
}

impl Status {
    pub(crate) fn health(&self) -> Health {
        let current = self.current();
        let is_recent = current.since.is_none_or(|since| since.elapsed() < USUAL_START);
        match (current.is_healthy, current.report.state) {
            (true, _) => Health::Good,
            (false, ServerState::Starting) if is_recent => Health::Pending,
            (false, _) => Health::Bad,
        }
    }

    pub(crate) fn report(&self) -> StatusReport {
        self.current().report.clone()
    }

    /// What holds for a new instance of the core until it says otherwise.
    pub(crate) fn reset(&self) {
        self.set(StatusReport { state: ServerState::Idle, cause: None });
        self.set_healthy(true);
    }

    pub(crate) fn set_healthy(&self, is_healthy: bool) {
        self.current().is_healthy = is_healthy;
    }

    pub(crate) fn fail(&self, cause: String) {
        self.set(StatusReport { state: ServerState::Failed, cause: Some(cause) });
        self.set_healthy(false);
    }

    /// Whole lines of JSON.
    pub(crate) fn read_reports(&self, lines: &[u8]) {
        lines.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).for_each(|report| self.set(report));
    }

    fn set(&self, StatusReport { state, cause }: StatusReport) {
        let mut current = self.current();
        // The core logs failures. With one server, that it is ready goes without saying.
        let is_worth_logging = !current.has_been_ready || current.report.state == ServerState::Failed;
        if state == ServerState::Ready && is_worth_logging && !log::server_mark().is_empty() {
            info!("the server is ready");
            current.has_been_ready = true;
        }
        let cause = cause.map(|cause| format!("{:.MAX_CAUSE$}", redaction::redact(&cause)));
        (current.report, current.since) = (StatusReport { state, cause }, Some(Instant::now()));
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
