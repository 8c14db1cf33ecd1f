//! One server behind HTTP: `serve`, and `connect --port`.

use std::time::Duration;

use anyhow::Result;

use super::demo;
use crate::channel;
use crate::config::listener::ListenerOptions;
use crate::config::plan::ServerPlan;
use crate::engine::registry::Registered;
use crate::engine::supervisor::{SharedResources, Supervisor};
use crate::inbound::http::{Forwarder, HttpFront, Site};
use crate::telemetry::log;

pub(super) async fn run(
    listener: ListenerOptions,
    site: Site,
    server: ServerPlan,
    is_demo: bool,
    shared: SharedResources,
) -> Result<i32> {
    let (mut supervisor, instance) = Supervisor::set_up(&server, &shared, channel::inbox(), Default::default()).await?;
    shared.loader.expect_checksums_used()?;
    let (inbox, status) = (supervisor.driver.inbox.clone(), supervisor.driver.status.clone());
    shared.registry.send_replace(vec![Registered::new(&server, &status, &inbox).into()]);
    let forwarder = Forwarder::new(listener.forwarding(), shared.core.is_foreign, inbox, status);
    let (path, is_guarded) = (listener.path.clone(), !listener.is_open());
    let front = HttpFront::start(listener, site, forwarder)?;
    let url = format!("{}{path}", front.origin);
    log::announce(&format!("listening on {url}"));
    if is_demo {
        demo::print_example(&url, is_guarded);
    }
    let outcome = supervisor.run_with_restarts(instance).await;
    tokio::join!(front.finish(Duration::ZERO), supervisor.driver.grants.wait_for_processes());
    outcome
}
