//! A set of servers, each at a path of its own, or merged into one, or both.

mod personal;
mod running;
mod thread;
mod watch;

use std::time::Duration;

use anyhow::Result;
use running::RunningSet;

use super::stdio;
use crate::channel;
use crate::config::listener::ListenerOptions;
use crate::config::plan::{ServerPlan, SetFront, SetPlan};
use crate::engine::registry::Registered;
use crate::engine::supervisor::{SharedResources, Supervisor};
use crate::inbound::http::{Forwarder, HttpFront, Routes, Site};
use crate::telemetry::log;

pub(super) async fn run(
    SetPlan { front, servers, merger, list }: SetPlan,
    site: Site,
    shared: SharedResources,
) -> Result<i32> {
    let listener = if let SetFront::Http(listener) = &front { Some(&**listener) } else { None };
    let mut set = RunningSet::new(shared.clone(), listener, merger.as_ref(), site.connections.clone());
    anyhow::ensure!(set.apply(servers).await? > 0, "no server can be started");
    shared.loader.expect_checksums_used()?;
    let (routes, names, stopping) = (set.routes(), set.names(), shared.stopping.clone());
    let set = tokio::spawn(async move {
        if let Some(list) = list {
            stopping.run_until_cancelled(watch::follow(list, &mut set)).await;
        }
        set.wait().await
    });
    let (front, outcome) = match (front, merger) {
        (SetFront::Http(listener), merger) => {
            let (front, outcome) = listen(*listener, site, routes, &names, merger, &shared).await?;
            (Some(front), outcome)
        }
        (SetFront::Stdio { client }, merger) => {
            let outcome = stdio::run(client, merger.expect("stdio has one server"), shared.clone()).await;
            shared.stopping.cancel();
            (None, outcome)
        }
    };
    let worst = set.await?;
    match front {
        Some(front) => {
            front.finish(Duration::ZERO).await;
            outcome.map(|code| code.max(worst))
        }
        None => outcome,
    }
}

/// Returns when any merger has ended, with its exit code.
async fn listen(
    listener: ListenerOptions,
    site: Site,
    mut routes: Routes,
    names: &[Option<String>],
    merger: Option<ServerPlan>,
    shared: &SharedResources,
) -> Result<(HttpFront, Result<i32>)> {
    let mut merging = None;
    if let Some(plan) = &merger {
        let (supervisor, _) =
            merging.insert(Supervisor::set_up(plan, shared, channel::inbox(), Default::default()).await?);
        let (inbox, status) = (supervisor.driver.inbox.clone(), supervisor.driver.status.clone());
        shared.registry.send_modify(|all| all.push(Registered::new(plan, &status, &inbox).into()));
        routes.merger = Some(Forwarder::new(listener.forwarding(), shared.core.is_foreign, inbox, status));
    }
    let path = listener.path.clone();
    let front = HttpFront::start(listener, site, routes)?;
    if merger.is_some() {
        log::announce(&format!("listening on {}{path}, with all servers merged", front.origin));
    }
    running::announce(&front.origin, &path, names);
    let outcome = match merging {
        Some((mut supervisor, instance)) => supervisor.run_with_restarts(instance).await,
        None => Ok(0),
    };
    Ok((front, outcome))
}
