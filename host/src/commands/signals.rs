//! What a signal does to a running bridge.

use std::time::Duration;

use anyhow::Result;
use mcp_bridge_process::{Signals, Stop};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::config::plan::{BackPlan, Mode};

/// After the drain time, what is left for the last messages and for processes to end.
const SHUTDOWN_MARGIN: Duration = Duration::from_secs(6);

pub(super) struct SignalWatcher {
    signals: Signals,
    reaction: Reaction,
}

#[derive(Clone, Copy, PartialEq)]
enum Reaction {
    /// Open calls get this long to end.
    Drain(Duration),
    /// A transparent process gets every signal, and decides.
    PassOn,
    /// Transparent, but with no process.
    Exit,
}

impl SignalWatcher {
    pub(super) fn new(mode: &Mode) -> Result<Self> {
        let reaction = match mode {
            Mode::Stdio { server, .. } if server.is_transparent() => match server.back {
                BackPlan::Process(_) => Reaction::PassOn,
                _ => Reaction::Exit,
            },
            _ => Reaction::Drain(mode.configs().iter().map(|config| config.timeouts.drain).max().unwrap_or_default()),
        };
        let mut signals = Signals::new()?;
        if reaction == Reaction::PassOn {
            signals.catch_others()?;
        } else {
            signals.catch_fatal()?;
        }
        Ok(Self { signals, reaction })
    }

    /// Returns the exit code, and only if the bridge must stop without waiting any longer: at a second signal, or when
    /// the drain time has run out after the first.
    pub(super) async fn watch(mut self, passed: &broadcast::Sender<Stop>, stopping: &CancellationToken) -> i32 {
        let drain_time = loop {
            let stop = self.signals.next().await;
            // Nobody listens where there is no transparent process, or only its output is left.
            let was_passed = passed.send(stop).is_ok();
            match (self.reaction, stop) {
                (Reaction::PassOn | Reaction::Exit, _) if was_passed => {}
                (Reaction::PassOn, Stop::Other(_)) => {}
                (Reaction::PassOn | Reaction::Exit, _) | (_, Stop::Other(_)) => {
                    warn!("ended by {stop}");
                    return stop.exit_code();
                }
                (Reaction::Drain(drain_time), _) => {
                    info!("got {stop}; stopping");
                    break drain_time;
                }
            }
        };
        stopping.cancel();
        _ = tokio::time::timeout(drain_time + SHUTDOWN_MARGIN, self.signals.next()).await;
        warn!("stopping without waiting any longer");
        1
    }
}
