//! One server behind stdio: `stdio`, and `connect` without a port.

use anyhow::Result;
use mcp_bridge_process::Launch;

use crate::channel;
use crate::config::plan::ServerPlan;
use crate::engine::registry::Registered;
use crate::engine::supervisor::{SharedResources, Supervisor};
use crate::inbound::stdio::StdioFront;

/// A trap ends the bridge, since the client's session cannot outlive it.
pub(super) async fn run(client: Option<Launch>, server: ServerPlan, shared: SharedResources) -> Result<i32> {
    let (mut supervisor, instance) = Supervisor::set_up(&server, &shared, channel::inbox(), Default::default()).await?;
    shared.loader.expect_checksums_used()?;
    let driver = &mut supervisor.driver;
    shared.registry.send_modify(|all| all.push(Registered::new(&server, &driver.status, &driver.inbox).into()));
    let front = StdioFront::start(driver, client.as_ref(), shared.passed_signals.subscribe())?;
    let outcome = driver.drive(instance).await;
    let (code, ()) = tokio::join!(front.finish(*outcome.as_ref().unwrap_or(&1)), driver.grants.wait_for_processes());
    outcome.map(|_| code)
}
