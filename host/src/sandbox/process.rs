//! One start of a confined command: it serves the connections to its proxy, and notes what it is refused.

use std::io;
use std::sync::{Arc, OnceLock};

use mcp_bridge_process::{Exit, Launch, Limit, PROXY_ADDRESS, Refusal, SandboxEvent, Spawned};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::proxy::Proxy;
use super::refusals::{self, Phase};

/// More at once are closed unanswered.
const MAX_CONNECTIONS: usize = 256;
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];
/// The kernel tells only the server what it has refused.
const HINT: &str = "under --sandbox it may lack an --allow-read, --allow-write or --allow-net, which `doctor` can name";

/// Dropping it closes the connections.
pub(crate) struct ConfinedProcess {
    /// The memory limit, which ends the process, and the first of the others that it hit.
    limits_hit: Arc<[OnceLock<Limit>; 2]>,
    _connections: DropGuard,
}

impl ConfinedProcess {
    pub(super) fn spawn(launch: &Launch, phase: Phase) -> io::Result<(Spawned, Self)> {
        let sandbox = Arc::new(launch.sandbox.clone().unwrap_or_default());
        let mut launch = launch.clone();
        if sandbox.has_proxy() {
            point_at_proxy(&mut launch);
        }
        let (runtime, ended) = (Handle::current(), CancellationToken::new());
        let process = Self { limits_hit: Arc::default(), _connections: ended.clone().drop_guard() };
        let (limits_hit, permits) = (process.limits_hit.clone(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        let observer = move |event| match event {
            SandboxEvent::ProxyConnection(stream) => {
                let Ok(permit) = permits.clone().try_acquire_owned() else { return };
                let serving = Proxy { sandbox: sandbox.clone(), phase }.serve(stream);
                runtime.spawn(ended.clone().run_until_cancelled_owned(async move { drop((serving.await, permit)) }));
            }
            SandboxEvent::Refused(refusal) => {
                if let Refusal::Limit(limit) = refusal {
                    _ = limits_hit[usize::from(!matches!(limit, Limit::Memory(_)))].set(limit);
                }
                // The runtime's thread knows which server a line is about.
                if let Some(line) = refusals::record(&sandbox, phase, &refusal) {
                    runtime.spawn(async move { tracing::warn!("{line}") });
                }
            }
        };
        let spawned = launch.spawn_observed(Box::new(observer));
        Ok((spawned.map_err(|error| io::Error::other(format!("{error}; {HINT}")))?, process))
    }

    /// What the sandbox may have had to do with its end.
    pub(crate) fn cause(&self, exit: Exit) -> Option<String> {
        let limit = self.limits_hit.iter().find_map(OnceLock::get);
        (exit.code != 0).then(|| limit.map_or(HINT.into(), |limit| format!("it {}", refusals::limit_hit(*limit))))
    }
}

/// These beat the user's own, which would lead nowhere.
fn point_at_proxy(launch: &mut Launch) {
    let proxies = PROXY_VARIABLES.map(|name| (name, format!("http://{PROXY_ADDRESS}")));
    for (name, value) in proxies.into_iter().chain([("no_proxy", String::new())]) {
        launch.env.extend([name.to_owned(), name.to_uppercase()].map(|name| (name.into(), value.clone().into())));
    }
    launch.env.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
}
