//! Sets up one server's core, and starts a new instance of it after a trap.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use mcp_bridge_process::Stop;
use tokio::sync::broadcast;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;
use tracing::error;

use super::briefing::Briefing;
use super::driver::Driver;
use super::limits::ActionLimits;
use super::registry::{self, Registry};
use super::reporting::Reporting;
use super::status::Status;
use crate::access::Callers;
use crate::channel::{DriverInput, Inbox};
use crate::config::plan::ServerPlan;
use crate::grants::Grants;
use crate::net::headers::HeaderFilter;
use crate::telemetry::activity;
use crate::telemetry::observers::Observers;
use crate::wasm::machine::Event;
use crate::wasm::{Core, CoreInstance, Loader, WasmLimits};

const PAUSE_AFTER_TRAP: Duration = Duration::from_millis(250);

/// What all the servers of one process share.
#[derive(Clone)]
pub(crate) struct SharedResources {
    pub(crate) core: Core,
    /// Of each instance.
    pub(crate) limits: WasmLimits,
    pub(crate) loader: Loader,
    pub(crate) callers: Arc<Callers>,
    pub(crate) registry: Registry,
    pub(crate) passed_signals: broadcast::Sender<Stop>,
    /// Cancelled when the user asks the bridge to stop.
    pub(crate) stopping: CancellationToken,
}

pub(crate) struct Supervisor {
    pub(crate) driver: Driver,
    shared: SharedResources,
    config: String,
}

impl Supervisor {
    /// Also makes the first instance, so that whatever cannot work shows before a client comes.
    pub(crate) async fn set_up(
        plan: &ServerPlan,
        shared: &SharedResources,
        (inbox, inputs): (Inbox, UnboundedReceiver<DriverInput>),
        status: Arc<Status>,
    ) -> Result<(Self, CoreInstance)> {
        let headers = HeaderFilter::new(shared.core.is_foreign, plan.config.limits.max_message);
        let grants =
            Grants::load(plan, headers, shared.limits, &shared.loader, &shared.passed_signals, &shared.callers).await?;
        let mut config = plan.config.clone();
        activity::configure(&mut config, true);
        let config = config.to_json();
        let instance = shared.core.instantiate(&config, shared.limits)?;
        tokio::spawn(announce_shutdown(shared.stopping.clone(), inbox.clone()));
        let driver = Driver {
            inbox,
            inputs,
            channels: HashMap::default(),
            grants,
            observers: Observers::start(&plan.observers, plan.back.title())?,
            status,
            status_channel: None,
            reporting: Reporting::new(registry::name_of(plan), shared.callers.clone()),
            briefing: Briefing::new(shared.callers.clone()),
            action_limits: ActionLimits::new(&plan.config, shared.core.is_foreign),
        };
        Ok((Self { driver, shared: shared.clone(), config }, instance))
    }

    /// Drives one instance after another, until one exits. Returns its code.
    pub(crate) async fn run_with_restarts(&mut self, instance: CoreInstance) -> Result<i32> {
        let outcome = self.drive_instances(instance).await;
        self.driver.close_inbox();
        outcome
    }

    async fn drive_instances(&mut self, mut instance: CoreInstance) -> Result<i32> {
        loop {
            match self.driver.drive(instance).await {
                Ok(code) => return Ok(code),
                Err(trap) => error!("{trap:#}; open requests have failed, and sessions have ended"),
            }
            if self.shared.stopping.is_cancelled() {
                return Ok(1);
            }
            tokio::time::sleep(PAUSE_AFTER_TRAP).await;
            instance = self.shared.core.instantiate(&self.config, self.shared.limits)?;
        }
    }
}

async fn announce_shutdown(stopping: CancellationToken, inbox: Inbox) {
    stopping.cancelled().await;
    inbox.send(DriverInput::Event(Event::Shutdown));
}
