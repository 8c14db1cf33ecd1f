//! A set of servers behind one port. Each has a thread, so a large message holds up only its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;
use tracing::error;

use crate::channel;
use crate::config::listener::ListenerOptions;
use crate::config::plan::NamedPlan;
use crate::engine::status::Status;
use crate::engine::supervisor::{SharedResources, Supervisor};
use crate::inbound::http::{Forwarder, HttpFront, Route, Routes, mount};
use crate::os::runtime::block_on;
use crate::telemetry::log;

struct ServerThread {
    name: Option<String>,
    /// Dropped if it could not be set up.
    ready: oneshot::Receiver<()>,
    exit_code: oneshot::Receiver<i32>,
}

pub(super) async fn run(listener: ListenerOptions, servers: Vec<NamedPlan>, shared: SharedResources) -> Result<i32> {
    let started: Result<Vec<_>> = servers.into_iter().map(|server| start(server, &listener, shared.clone())).collect();
    let (routes, started): (Vec<_>, Vec<_>) = started?.into_iter().unzip();
    let mut running = Vec::new();
    for ServerThread { name, ready, exit_code } in started {
        if ready.await.is_ok() {
            running.push((name, exit_code));
        }
    }
    anyhow::ensure!(!running.is_empty(), "no server can be started");
    shared.loader.expect_checksums_used()?;

    let path = listener.path.clone();
    let front = HttpFront::start(listener, Routes::new(routes, path.clone()))?;
    for (name, _) in &running {
        log::set_server(name.clone());
        log::announce(&format!("listening on {}{}{path}", front.origin, mount(name.as_deref())));
    }
    log::set_server(None);
    let mut worst = 0;
    for (_, exit_code) in running {
        worst = worst.max(exit_code.await.unwrap_or(1));
    }
    front.finish(Duration::ZERO).await;
    Ok(worst)
}

fn start(
    NamedPlan { name, plan }: NamedPlan,
    options: &ListenerOptions,
    shared: SharedResources,
) -> Result<(Route, ServerThread)> {
    let (inbox, status) = (channel::inbox(), Arc::<Status>::default());
    let forwarder = Forwarder::new(options, shared.core.is_foreign, inbox.0.clone(), status.clone());
    let route = Route { name: name.clone(), forwarder };
    let ((set_up, ready), (exited, exit_code)) = (oneshot::channel(), oneshot::channel());
    let own_status = status.clone();
    let work = async move {
        let (mut supervisor, instance) = Supervisor::set_up(&plan?, &shared, inbox, status).await?;
        _ = set_up.send(());
        let outcome = supervisor.run_with_restarts(instance).await;
        supervisor.driver.grants.wait_for_processes().await;
        outcome
    };
    let own_name = name.clone();
    std::thread::Builder::new().spawn(move || {
        log::set_server(own_name);
        let outcome = block_on(async { tokio::spawn(work).await.map_err(|panic| anyhow!(panic)) });
        let code = outcome.flatten().flatten().inspect_err(|error| {
            error!("{error:#}");
            own_status.fail(format!("{error:#}"));
        });
        _ = exited.send(code.unwrap_or(1));
    })?;
    Ok((route, ServerThread { name, ready, exit_code }))
}
