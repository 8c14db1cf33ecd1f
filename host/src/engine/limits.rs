//! The limits that hold whatever actions a core emits. The bounds follow from the user's limits, and lie well
//! past what a core needs that keeps to those.

use std::sync::Arc;

use mcp_bridge_common::config::{Config, Http};
use tokio::sync::Semaphore;
use tracing::warn;

use super::response_redaction::ResponseRedactor;
use crate::channel::ChannelHandle;
use crate::config::server_list::MAX_SERVERS;
use crate::wasm::machine::Reply;

/// Room for processes that have been closed, and are still ending.
const SPARE_PROCESSES: usize = 32;
const SPARE_CHANNELS: usize = 256;
/// For each connection to the server: its streams, files and plugins.
const CHANNELS_PER_CONNECTION: usize = 16;

/// The status and the text for a request that a core has had, and will not answer.
pub(crate) const CORE_FAILED: (u16, &str) = (500, "the bridge's core failed, and the call may have run");

pub(crate) struct ActionLimits {
    processes: Arc<Semaphore>,
    other_channels: Arc<Semaphore>,
    /// Of one channel.
    pub(crate) max_unsent: usize,
    /// Of all channels together.
    pub(crate) max_held: usize,
    pub(crate) redactor: ResponseRedactor,
    last_refusal: String,
}

impl ActionLimits {
    pub(crate) fn new(config: &Config, is_core_foreign: bool) -> Self {
        let sessions = config.http().filter(|_| config.isolates_sessions()).map_or(0, Http::max_sessions);
        let sessions = sessions + config.http().filter(|_| config.isolates_callers()).map_or(0, Http::max_isolated);
        // Each caller has a connection to a merger, and each connection a link to every member.
        let connections = config.http().map_or(0, Http::max_sessions).saturating_add(1);
        let links = config.merge.as_ref().map_or(0, |_| connections.saturating_mul(2 * MAX_SERVERS).min(1 << 28));
        let calls = config.limits.max_in_flight + config.limits.max_parked;
        let max_unsent = config.limits.max_message.saturating_mul(8).max(256 << 20);
        Self {
            processes: Arc::new(Semaphore::new(SPARE_PROCESSES + 2 * sessions)),
            other_channels: Arc::new(Semaphore::new(
                SPARE_CHANNELS + links + 2 * calls + CHANNELS_PER_CONNECTION * sessions,
            )),
            max_unsent,
            max_held: config.limits.max_memory.max(2 * max_unsent),
            redactor: ResponseRedactor::new(is_core_foreign),
            last_refusal: String::new(),
        }
    }

    /// The permit is held until what was opened has ended, which for a process is after its `close`.
    pub(crate) fn acquire_permit(&mut self, handle: &ChannelHandle, is_process: bool) -> Result<(), &'static str> {
        let (permits, reason) = match is_process {
            true => (&self.processes, "too many processes (--max-sessions, with --isolate session)"),
            false => (&self.other_channels, "too many open channels (--max-in-flight)"),
        };
        handle.hold_permit(permits.clone().try_acquire_owned().map_err(|_| reason)?);
        Ok(())
    }

    pub(crate) fn check_reply(&self, reply: &Reply) -> Result<(), String> {
        check_status(reply.status)?;
        if reply.body.as_ref().is_some_and(|body| body.len() > self.max_unsent) {
            return Err("the reply is too large (--max-message)".into());
        }
        Ok(())
    }

    /// A core need not report its own faults, so the host does, but once for a run of the same.
    pub(crate) fn log_refusal(&mut self, reason: &str) {
        if self.last_refusal != reason {
            warn!("refused an action of the core: {reason}");
            reason.clone_into(&mut self.last_refusal);
        }
    }
}

/// A client would follow a redirect to any origin, and take its API key along.
pub(crate) fn check_status(status: u16) -> Result<(), String> {
    if matches!(status, 200..300 | 400..600) { Ok(()) } else { Err(format!("the status {status} is not granted")) }
}
