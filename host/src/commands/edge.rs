//! `edge`: a stateless replica before a server at a URL.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::config::edge::EdgePlan;
use crate::config::listener::ListenerOptions;
use crate::config::target::Target;
use crate::engine::edge::{EdgeComponent, Replica};
use crate::engine::registry::{Registered, Registry};
use crate::inbound::http::{EdgeHandler, HttpFront, Site};
use crate::net::urls::bare;
use crate::telemetry::log;
use crate::wasm::WasmLimits;

const FIRST_REPLY: Duration = Duration::from_secs(30);

pub(super) async fn run(
    listener: ListenerOptions,
    site: Site,
    plan: EdgePlan,
    core: EdgeComponent,
    limits: WasmLimits,
    registry: Registry,
    stopping: CancellationToken,
) -> Result<i32> {
    let (drain_time, path) = (plan.config.timeouts.drain, listener.path.clone());
    let describe = |(name, target): (String, &Target)| {
        let server =
            Registered { name: Some(name), transport: format!("HTTP: {}", bare(&target.url)), ..Registered::default() };
        server.status.reset();
        server.into()
    };
    registry.send_replace(plan.names().into_iter().zip(&plan.targets).map(describe).collect());
    let replica = Replica::new(core, plan, limits)?;
    tokio::time::timeout(FIRST_REPLY, replica.try_settings())
        .await
        .context("the core did not answer a trial request")??;
    let handler = EdgeHandler { replica, rules: listener.rules.clone() };
    let front = HttpFront::start(listener, site, handler)?;
    log::announce(&format!("listening on {}{path}", front.origin));
    stopping.cancelled().await;
    front.finish(drain_time).await;
    Ok(0)
}
