//! `edge`: a stateless replica before a server at a URL.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::config::plan::{BackPlan, FrontPlan, Plan};
use crate::engine::edge::{EdgeComponent, Replica};
use crate::inbound::http::{EdgeHandler, HttpFront};
use crate::telemetry::log;

const FIRST_REPLY: Duration = Duration::from_secs(30);

pub(super) async fn serve(component: EdgeComponent, plan: Plan, stopping: CancellationToken) -> Result<i32> {
    let (FrontPlan::Http { options, path, .. }, BackPlan::Remote(target), Some(edge)) =
        (plan.front, plan.back, plan.edge)
    else {
        unreachable!("the edge is an HTTP front on a URL")
    };
    let config = serde_json::to_string(&plan.config)?;
    let replica = Replica::new(component, config, *target, &edge, plan.max_message, plan.limits)?;
    tokio::time::timeout(FIRST_REPLY, replica.try_settings()).await.context("the component answers no request")??;
    let handler = EdgeHandler { replica, rules: options.rules.clone() };
    let front = HttpFront::start(*options, handler)?;
    log::announce(&format!("listening on {}{path}", front.origin));
    stopping.cancelled().await;
    front.finish(plan.drain_timeout).await;
    Ok(0)
}
