//! Runs one instance on a thread of its own, so that a large message holds up no other.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;
use tracing::error;

use crate::channel;
use crate::config::members::Instance;
use crate::config::plan::ServerPlan;
use crate::engine::status::Status;
use crate::engine::supervisor::{SharedResources, Supervisor};
use crate::os::runtime::block_on;
use crate::telemetry::log;

pub(super) struct Started {
    pub(super) instance: Arc<Instance>,
    pub(super) status: Arc<Status>,
    /// Its sender is dropped if it cannot be set up.
    pub(super) ready: oneshot::Receiver<()>,
    pub(super) exit_code: oneshot::Receiver<i32>,
}

pub(super) fn start(name: Option<String>, plan: Result<ServerPlan>, shared: SharedResources) -> Result<Started> {
    let (inbox, status) = (channel::inbox(), Arc::<Status>::default());
    let instance = Arc::new(Instance { inbox: inbox.0.clone(), failure: Default::default() });
    let ((set_up, ready), (exited, exit_code)) = (oneshot::channel(), oneshot::channel());
    let (own, own_status) = (Arc::downgrade(&instance), status.clone());
    let started = Started { instance, status: status.clone(), ready, exit_code };
    let work = async move {
        let (mut supervisor, instance) = Supervisor::set_up(&plan?, &shared, inbox, status).await?;
        _ = set_up.send(());
        let outcome = supervisor.run_with_restarts(instance).await;
        supervisor.driver.grants.wait_for_processes().await;
        outcome
    };
    std::thread::Builder::new().spawn(move || {
        log::set_server(name);
        let outcome = block_on(async { tokio::spawn(work).await.map_err(|panic| anyhow!(panic)) });
        let code = outcome.flatten().flatten().inspect_err(|error| {
            error!("{error:#}");
            own.upgrade().inspect(|instance| _ = instance.failure.set(format!("{error:#}")));
            own_status.fail(format!("{error:#}"));
        });
        _ = exited.send(code.unwrap_or(1));
    })?;
    Ok(started)
}
