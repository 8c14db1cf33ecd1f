//! Carries out a plan, from the first instance of the core to the last process.

mod several;
mod station;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use mcp_bridge_process::{Signals, Stop};
use serde_json::json;
pub(crate) use station::{Commons, Station};
use tokio::sync::{broadcast, watch};

use crate::fronts::http::{Forwarder, HttpFront};
use crate::fronts::stdio::StdioFront;
use crate::log::{self, log};
use crate::plan::{Back, Front, Plan};
use crate::runtime::{Core, Loader};
use crate::{channel, demo, edge, loops, unread};

/// After the drain time, what is left for farewells and for processes to end.
const WIND_DOWN: Duration = Duration::from_secs(6);

/// Returns the exit code. Without a file, the core is the embedded one.
pub(crate) async fn run(plan: Plan, core: Option<&Path>, loader: Loader) -> Result<i32> {
    mcp_bridge_process::reap_orphans();
    let mut signals = Signals::new()?;
    let catches_others = matches!(plan.back, Back::Process { is_transparent: true, .. });
    if catches_others {
        signals.catch_others()?;
    } else {
        signals.catch_fatal()?;
    }
    if let Front::Http { options, .. } = &plan.front {
        loops::mark_requests()?;
        // Twice the largest message that the core has room for.
        unread::set_budget(plan.limits.memory / 2);
        if options.is_open() && plan.config.get("isolate").is_some_and(|scope| scope == "session") {
            log!(
                Warn,
                "clients of 2026-07-28 have no sessions, so under --isolate session they still share one server; \
                 give each its own --api-key, or use --oauth-issuer"
            );
        }
    }
    let (passed_signals, stopping) = (broadcast::Sender::new(4), watch::Sender::new(false));
    let patience = (!plan.back.is_transparent()).then_some(plan.drain_timeout + WIND_DOWN);
    // A task, since the runtime wakes its own tasks more cheaply than the future that it blocks on.
    let work = if plan.edge.is_some() {
        let program = edge::Program::load(&loader, core)?;
        warn_of_lapses(&plan, program.is_foreign);
        tokio::spawn(edge::serve(program, plan, stopping.subscribe()))
    } else {
        let core = Core::load(&loader, core)?;
        warn_of_lapses(&plan, core.is_foreign);
        let commons = Commons { core, loader, passed_signals: passed_signals.clone(), stopping: stopping.subscribe() };
        tokio::spawn(serve(plan, commons))
    };
    tokio::select! {
        outcome = work => outcome?,
        code = watch_signals(signals, &passed_signals, &stopping, patience, catches_others) => Ok(code),
    }
}

/// A core may ignore any key of its configuration, and the host cannot tell.
fn warn_of_lapses(plan: &Plan, is_core_foreign: bool) {
    let is_set = |key| plan.config.get(key).is_some_and(|value| !value.is_null() && *value != json!([]));
    if is_core_foreign && ["allowTools", "denyTools", "pinTools", "interceptors"].into_iter().any(is_set) {
        log!(Warn, "the tool policy, pins and plugins are applied by the core, and this core is not the bridge's own");
    }
}

async fn serve(plan: Plan, commons: Commons) -> Result<i32> {
    if let Back::Several(_) = plan.back {
        return several::serve(plan, commons).await;
    }
    let (mut station, instance) = Station::set_up(&plan, &commons, channel::inbox(), Default::default()).await?;
    commons.loader.expect_checksums_used()?;
    let driver = &mut station.driver;
    match plan.front {
        Front::Stdio(client) => {
            let front = StdioFront::start(driver, client.as_ref(), commons.passed_signals.subscribe())?;
            let outcome = driver.drive(instance).await;
            let (code, ()) = tokio::join!(front.finish(*outcome.as_ref().unwrap_or(&1)), driver.back.wind_down());
            outcome.map(|_| code)
        }
        Front::Http { options, path, is_demo } => {
            let forwarder = Forwarder::new(&options, driver.inbox.clone(), driver.status.clone());
            let front = HttpFront::start(*options, forwarder)?;
            let url = format!("{}{path}", front.origin);
            log::announce(&format!("listening on {url}"));
            if is_demo {
                demo::invite(&url);
            }
            let outcome = station.outlast_traps(instance).await;
            tokio::join!(front.finish(Duration::ZERO), station.driver.back.wind_down());
            outcome
        }
        Front::Shared => unreachable!("only one of several servers has this front"),
    }
}

/// Returns only if the bridge must stop without waiting any longer: at a second signal, or when
/// `patience` has run out after the first. With none, signals are only passed on.
async fn watch_signals(
    mut signals: Signals,
    passed: &broadcast::Sender<Stop>,
    stopping: &watch::Sender<bool>,
    patience: Option<Duration>,
    catches_others: bool,
) -> i32 {
    let patience = loop {
        let stop = signals.next().await;
        // Nobody listens where there is no transparent process, or only its output is left.
        let was_heard = passed.send(stop).is_ok();
        match (patience, stop) {
            (None, _) if was_heard => {}
            (None, Stop::Other(_)) if catches_others => {}
            (None, _) | (_, Stop::Other(_)) => {
                log!(Warn, "ended by {stop}");
                return stop.exit_code();
            }
            (Some(patience), _) => {
                log!(Info, "got {stop}; stopping");
                break patience;
            }
        }
    };
    stopping.send_replace(true);
    _ = tokio::time::timeout(patience, signals.next()).await;
    log!(Warn, "stopping without waiting any longer");
    1
}
