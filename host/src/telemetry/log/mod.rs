//! Our log: the `tracing` events of this crate, and of no other.

mod format;
mod queue;

use std::fmt::{Debug, Write as _};
use std::io::IsTerminal;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use anyhow::Result;
use format::Formatter;
pub(crate) use format::{Format, MAX_LINE, printable, server_mark, set_server};
use mcp_bridge_common::Throttle;
use mcp_bridge_common::config::LogLevel;
use queue::Queue;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber, debug, error, info, warn};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

use super::redaction;

// The targets of lines that `--log-level` does not filter as it does the others.
const ANNOUNCEMENT: &str = "mcp_bridge::announcement";
const FATAL: &str = "mcp_bridge::fatal";

static QUEUE: OnceLock<Queue> = OnceLock::new();

/// Redacts each event's message, and queues it.
struct QueueLayer(&'static Queue);

/// `secrets` are redacted from every line, even where a server has repeated them.
pub(crate) fn start(level: LogLevel, format: Format, file: Option<&Path>, secrets: Vec<String>) -> Result<()> {
    let is_timed = file.is_some() || !std::io::stderr().is_terminal();
    let queue = Queue::start(file, Formatter { format, is_timed })?;
    redaction::set_secrets(secrets);
    let layer = QueueLayer(QUEUE.get_or_init(|| queue));
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer).with(filter(level)))?)
}

/// For a line whose level is not known until it comes, as is a core's.
pub(crate) fn emit(level: LogLevel, text: &str) {
    match level {
        LogLevel::None => {}
        LogLevel::Error => error!("{text}"),
        LogLevel::Warn => warn!("{text}"),
        LogLevel::Info => info!("{text}"),
        LogLevel::Debug => debug!("{text}"),
    }
}

/// A warning that a peer can cause as often as it likes. Only the first few of each `kind` are logged.
pub(crate) fn warn_throttled(kind: &str, text: impl FnOnce() -> String) {
    static THROTTLE: Mutex<Throttle> = Mutex::new(Throttle::new());
    static FIRST_CALL: OnceLock<Instant> = OnceLock::new();
    if tracing::enabled!(tracing::Level::WARN) {
        let now = FIRST_CALL.get_or_init(Instant::now).elapsed();
        let line = THROTTLE.lock().expect("no holder panics").admit(now, kind, text);
        line.iter().for_each(|line| warn!("{line}"));
    }
}

/// Information that the user needs at any level but `none`.
pub(crate) fn announce(text: &str) {
    info!(target: ANNOUNCEMENT, "{text}");
}

/// What the user must do. It goes to stderr at any level, and unredacted, since a URL in it has to work.
pub(crate) fn prompt(text: &str) {
    if let Some(queue) = QUEUE.get() {
        queue.push_prompt(text);
    }
}

/// Why the bridge is stopping. This is shown at any level, and before the log has started.
pub(crate) fn fatal(text: &str) {
    match QUEUE.get() {
        Some(_) => error!(target: FATAL, "{text}"),
        None => eprintln!("mcp-bridge: error: {}", printable(text)),
    }
}

pub(crate) fn flush() {
    if let Some(queue) = QUEUE.get() {
        queue.flush();
    }
}

fn filter(level: LogLevel) -> Targets {
    let own = match level {
        LogLevel::None => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    Targets::new()
        .with_target(env!("CARGO_CRATE_NAME"), own)
        .with_target(ANNOUNCEMENT, if level == LogLevel::None { LevelFilter::OFF } else { LevelFilter::INFO })
        .with_target(FATAL, LevelFilter::ERROR)
}

impl<S: Subscriber> Layer<S> for QueueLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "message" {
                _ = write!(message, "{value:?}");
            }
        });
        self.0.push(*event.metadata().level(), &redaction::redact(&message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_events_of_other_crates_are_left_out_at_every_level() {
        let filter = filter(LogLevel::Debug);
        assert!(filter.would_enable(module_path!(), &tracing::Level::DEBUG));
        for target in ["h2::codec", "hyper_util::client", "wasmtime_wasi_http"] {
            assert!(!filter.would_enable(target, &tracing::Level::ERROR), "{target}");
        }
    }
}
