//! Carries out a plan, from the first instance of the core to the last process.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use mcp_bridge_process::{Signals, Stop};
use serde_json::json;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{demo, edge, server_set};
use crate::channel::{self, reply_budget};
use crate::config::plan::{BackPlan, FrontPlan, Plan};
use crate::engine::edge::EdgeComponent;
use crate::engine::supervisor::{SharedResources, Supervisor};
use crate::inbound::http::{Forwarder, HttpFront};
use crate::inbound::stdio::StdioFront;
use crate::net::loop_detection;
use crate::telemetry::log;
use crate::wasm::{Core, Loader};

/// After the drain time, what is left for the last messages and for processes to end.
const SHUTDOWN_MARGIN: Duration = Duration::from_secs(6);

/// Returns the exit code. Without a file, the core is the embedded one.
pub(crate) async fn run(plan: Plan, core: Option<&Path>, loader: Loader) -> Result<i32> {
    mcp_bridge_process::reap_orphans();
    let mut signals = Signals::new()?;
    let catches_others = matches!(plan.back, BackPlan::Process { is_transparent: true, .. });
    if catches_others {
        signals.catch_others()?;
    } else {
        signals.catch_fatal()?;
    }
    if let FrontPlan::Http { options, .. } = &plan.front {
        loop_detection::mark_requests()?;
        // Twice the largest message that the core has room for.
        reply_budget::set_budget(plan.limits.memory / 2);
        if options.is_open() && plan.config.get("isolate").is_some_and(|scope| scope == "session") {
            warn!(
                "clients of 2026-07-28 have no sessions, so under --isolate session they still share one server; \
                 give each its own --api-key, or use --oauth-issuer"
            );
        }
    }
    let (passed_signals, stopping) = (broadcast::Sender::new(4), CancellationToken::new());
    let time_limit = (!plan.back.is_transparent()).then_some(plan.drain_timeout + SHUTDOWN_MARGIN);
    // A task, since the runtime wakes its own tasks more cheaply than the future that it blocks on.
    let work = if plan.edge.is_some() {
        let program = EdgeComponent::load(&loader, core)?;
        warn_of_unenforced_guards(&plan, program.is_foreign);
        tokio::spawn(edge::serve(program, plan, stopping.clone()))
    } else {
        let core = Core::load(&loader, core)?;
        warn_of_unenforced_guards(&plan, core.is_foreign);
        let shared =
            SharedResources { core, loader, passed_signals: passed_signals.clone(), stopping: stopping.clone() };
        tokio::spawn(serve(plan, shared))
    };
    tokio::select! {
        outcome = work => outcome?,
        code = watch_signals(signals, &passed_signals, &stopping, time_limit, catches_others) => Ok(code),
    }
}

/// A core may ignore any key of its configuration, and the host cannot tell.
fn warn_of_unenforced_guards(plan: &Plan, is_core_foreign: bool) {
    let is_set = |key| plan.config.get(key).is_some_and(|value| !value.is_null() && *value != json!([]));
    if is_core_foreign && ["allowTools", "denyTools", "pinTools", "interceptors"].into_iter().any(is_set) {
        warn!("the tool policy, pins and plugins are applied by the core, and this core is not the bridge's own");
    }
}

async fn serve(plan: Plan, shared: SharedResources) -> Result<i32> {
    if let BackPlan::Set(_) = plan.back {
        return server_set::serve(plan, shared).await;
    }
    let (mut supervisor, instance) = Supervisor::set_up(&plan, &shared, channel::inbox(), Default::default()).await?;
    shared.loader.expect_checksums_used()?;
    let driver = &mut supervisor.driver;
    match plan.front {
        FrontPlan::Stdio(client) => {
            let front = StdioFront::start(driver, client.as_ref(), shared.passed_signals.subscribe())?;
            let outcome = driver.drive(instance).await;
            let (code, ()) =
                tokio::join!(front.finish(*outcome.as_ref().unwrap_or(&1)), driver.grants.wait_for_processes());
            outcome.map(|_| code)
        }
        FrontPlan::Http { options, path, is_demo } => {
            let forwarder = Forwarder::new(&options, driver.inbox.clone(), driver.status.clone());
            let front = HttpFront::start(*options, forwarder)?;
            let url = format!("{}{path}", front.origin);
            log::announce(&format!("listening on {url}"));
            if is_demo {
                demo::print_example(&url);
            }
            let outcome = supervisor.run_with_restarts(instance).await;
            tokio::join!(front.finish(Duration::ZERO), supervisor.driver.grants.wait_for_processes());
            outcome
        }
        FrontPlan::Shared => unreachable!("only a server of a set has this front"),
    }
}

/// Returns only if the bridge must stop without waiting any longer: at a second signal, or when
/// `time_limit` has run out after the first. With none, signals are only passed on.
async fn watch_signals(
    mut signals: Signals,
    passed: &broadcast::Sender<Stop>,
    stopping: &CancellationToken,
    time_limit: Option<Duration>,
    catches_others: bool,
) -> i32 {
    let time_limit = loop {
        let stop = signals.next().await;
        // Nobody listens where there is no transparent process, or only its output is left.
        let was_passed = passed.send(stop).is_ok();
        match (time_limit, stop) {
            (None, _) if was_passed => {}
            (None, Stop::Other(_)) if catches_others => {}
            (None, _) | (_, Stop::Other(_)) => {
                warn!("ended by {stop}");
                return stop.exit_code();
            }
            (Some(time_limit), _) => {
                info!("got {stop}; stopping");
                break time_limit;
            }
        }
    };
    stopping.cancel();
    _ = tokio::time::timeout(time_limit, signals.next()).await;
    warn!("stopping without waiting any longer");
    1
}
