//! `edge`: a stateless replica before a server at a URL.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::access::Callers;
use crate::config::edge::EdgePlan;
use crate::config::listener::ListenerOptions;
use crate::engine::edge::{EdgeComponent, Replica};
use crate::inbound::http::{EdgeHandler, HttpFront};
use crate::telemetry::log;
use crate::wasm::WasmLimits;

const FIRST_REPLY: Duration = Duration::from_secs(30);

pub(super) async fn run(
    listener: ListenerOptions,
    plan: EdgePlan,
    core: EdgeComponent,
    limits: WasmLimits,
    callers: Arc<Callers>,
    stopping: CancellationToken,
) -> Result<i32> {
    let (drain_time, path) = (plan.config.timeouts.drain, listener.path.clone());
    let replica = Replica::new(core, plan, limits)?;
    tokio::time::timeout(FIRST_REPLY, replica.try_settings())
        .await
        .context("the core did not answer a trial request")??;
    let handler = EdgeHandler { replica, rules: listener.rules.clone() };
    let front = HttpFront::start(listener, callers, handler)?;
    log::announce(&format!("listening on {}{path}", front.origin));
    stopping.cancelled().await;
    front.finish(drain_time).await;
    Ok(0)
}
