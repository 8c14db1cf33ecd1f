//! Carries out a plan: loads the core, and runs the plan's mode until it ends or a signal ends it.

use std::path::Path;

use anyhow::Result;
use mcp_bridge_common::config::{Config, Guard, Isolation};
use tokio::runtime::Builder;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::signals::SignalWatcher;
use super::{edge, patterns, serve, server_set, stdio};
use crate::access::Callers;
use crate::channel::reply_budget;
use crate::config::observing::ObservingOptions;
use crate::config::plan::{Mode, Plan};
use crate::connections::Connections;
use crate::engine::edge::EdgeComponent;
use crate::engine::guards;
use crate::engine::registry::Registry;
use crate::engine::supervisor::SharedResources;
use crate::inbound::http::{HttpFront, Site};
use crate::net::loop_detection;
use crate::os::runtime;
use crate::telemetry::{activity, log};
use crate::wasm::{Core, Loader, WasmLimits};

/// Returns the exit code. Without a file, the core is the embedded one.
pub(crate) fn run(
    Plan { mode, limits, checksums, observing, warnings }: Plan,
    core_file: Option<&Path>,
) -> Result<i32> {
    mode.servers().iter().flat_map(|server| &server.notices).for_each(|notice| log::announce(notice));
    warnings.iter().for_each(|warning| warn!("{warning}"));
    runtime::raise_descriptor_limit();
    let loader = Loader::new(&checksums)?;
    let has_roles = mode.listener().is_some_and(|listener| listener.access.roles.is_some());
    activity::start(&observing, has_roles, mode.listener().is_none())?;
    // At the edge no request shares anything with another, so all processor cores can serve.
    let tasks = match &mode {
        Mode::Edge { listener, .. } if listener.workers != Some(0) => runtime::workers(listener.workers),
        _ => Builder::new_current_thread(),
    };
    runtime::block_with(tasks, run_mode(mode, observing, limits, core_file, loader))?
}

async fn run_mode(
    mode: Mode,
    observing: ObservingOptions,
    limits: WasmLimits,
    core_file: Option<&Path>,
    loader: Loader,
) -> Result<i32> {
    mcp_bridge_process::reap_orphans();
    let signals = SignalWatcher::new(&mode)?;
    prepare_to_listen(&mode, limits)?;
    let (passed_signals, stopping) = (broadcast::Sender::new(4), CancellationToken::new());
    let callers = Callers::start(mode.listener())?;
    let mut wanted = guards::wanted(&mode.configs());
    wanted.extend(observing.audit.as_ref().map(|_| Guard::Audit));
    let registry = Registry::default();
    if let Some(activity) = activity::get().filter(|_| callers.roles().is_some()) {
        tokio::spawn(patterns::check_when_changed(callers.clone(), registry.clone(), activity));
    }
    let connections =
        mode.listener().and_then(|listener| listener.login.as_ref()).map(Connections::open).transpose()?;
    let site = Site::new(&observing, callers.clone(), registry.clone(), connections);
    let _side_front = observing.port.map(|port| HttpFront::start_for_site(port, site.clone())).transpose()?;
    let check_guards = |core: &_, is_foreign| match core_file {
        Some(file) if is_foreign => guards::check(core, file, &wanted, limits),
        _ => Ok(()),
    };
    let load_shared = || {
        let core = Core::load(&loader, core_file)?;
        check_guards(core.component(), core.is_foreign)?;
        let (loader, passed_signals, stopping) = (loader.clone(), passed_signals.clone(), stopping.clone());
        anyhow::Ok(SharedResources {
            core,
            limits,
            loader,
            callers: callers.clone(),
            registry: registry.clone(),
            passed_signals,
            stopping,
        })
    };
    // A task, since the runtime wakes its own tasks more cheaply than the future that it blocks on.
    let work = match mode {
        Mode::Stdio { client, server } => tokio::spawn(stdio::run(client, server, load_shared()?)),
        Mode::Http { listener, server, is_demo } => {
            tokio::spawn(serve::run(listener, site, server, is_demo, load_shared()?))
        }
        Mode::ServerSet(set) => tokio::spawn(server_set::run(set, site, load_shared()?)),
        Mode::Edge { listener, edge } => {
            let core = EdgeComponent::load(&loader, core_file)?;
            check_guards(core.component(), core.is_foreign)?;
            tokio::spawn(edge::run(listener, site, edge, core, limits, registry.clone(), stopping.clone()))
        }
    };
    tokio::select! {
        outcome = work => outcome?,
        code = signals.watch(&passed_signals, &stopping) => Ok(code),
    }
}

fn prepare_to_listen(mode: &Mode, limits: WasmLimits) -> Result<()> {
    let Some(listener) = mode.listener() else { return Ok(()) };
    loop_detection::mark_requests()?;
    // Twice the largest message that the core has room for.
    reply_budget::set_budget(limits.memory / 2);
    let isolates = mode.configs().into_iter().filter_map(Config::http).any(|http| http.isolate == Isolation::Session);
    if listener.is_open() && isolates {
        warn!(
            "clients of 2026-07-28 have no sessions, so under --isolate session they still share one server; \
             give each its own --api-key, or use --oauth-issuer"
        );
    }
    Ok(())
}
