//! Native servers under `--sandbox`. The process crate confines them; this is what it takes to start real ones
//! there, and to let them reach a host by name.

mod installation;
mod packages;
mod process;
mod proxy;
pub(crate) mod refusals;
mod request_target;
mod shims;

use std::sync::Arc;

use anyhow::Result;
use mcp_bridge_process::{Launch, Spawned};
use packages::{Launcher, Package};
pub(crate) use process::ConfinedProcess;
use refusals::Phase;
use tracing::warn;

/// A server's command, with the grants that it needs in order to start.
#[derive(Clone)]
pub(crate) struct ConfinedCommand {
    launch: Launch,
    package: Option<Arc<Package>>,
}

impl ConfinedCommand {
    pub(crate) fn new(mut launch: Launch) -> Result<Self> {
        shims::resolve_program(&mut launch)?;
        match Launcher::read(&launch)? {
            Launcher::Fetches(package) => return Ok(Self { launch, package: Some(package.into()) }),
            Launcher::Runs(command) => launch.command = command,
            Launcher::Unsupported(cause) => {
                warn!("the bridge cannot fetch this package for the server, so it gets only your grants: {cause}")
            }
            Launcher::Absent => {}
        }
        installation::of_command(&launch)?.grant(&mut launch);
        Ok(Self { launch, package: None })
    }

    pub(crate) fn has_package(&self) -> bool {
        self.package.is_some()
    }

    /// What to [`spawn`], once any package is in the cache. A fetch goes on if this is cancelled, for the next start.
    pub(crate) async fn prepare(&self) -> Result<Launch> {
        let (Some(package), launch) = (self.package.clone(), self.launch.clone()) else {
            return Ok(self.launch.clone());
        };
        tokio::spawn(async move { package.command(launch).await }).await?
    }
}

pub(crate) fn spawn(launch: &Launch) -> std::io::Result<(Spawned, ConfinedProcess)> {
    ConfinedProcess::spawn(launch, Phase::Serving)
}
