//! Says why a server does or does not work. It is a client of the core like any other, so what works
//! here works under `connect` and `serve`.

mod findings;
mod network;
mod probe;
mod report;
mod sandbox;
mod stderr;
mod table;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use mcp_bridge_common::config::{Back, LogLevel, Remote, Transport};
use probe::Probe;
use report::Report;
use table::{RowState, ServerRow, Table};
use tokio::sync::{Semaphore, broadcast};
use tokio_util::sync::CancellationToken;

use crate::config::plan::{BackPlan, ServerPlan};
use crate::engine::supervisor::SharedResources;
use crate::os::runtime::block_on;
use crate::telemetry::log::{self, Format};
use crate::wasm::{Core, Loader, WasmLimits};

/// More would slow each other's starts, and time out.
const SERVERS_AT_ONCE: usize = 8;

pub(crate) struct DoctorPlan {
    pub(crate) subject: Subject,
    pub(crate) limits: WasmLimits,
    pub(crate) timeout: Duration,
    pub(crate) wants_json: bool,
}

pub(crate) enum Subject {
    Server(Box<ServerToCheck>),
    /// With why it cannot be started.
    MissingCommand(String),
    /// Each with its name.
    List(Vec<(String, ListedPlan)>),
}

pub(crate) struct ServerToCheck {
    pub(crate) plan: ServerPlan,
    pub(crate) warnings: Vec<String>,
}

/// Each but the first has its cause.
pub(crate) enum ListedPlan {
    On(Box<ServerToCheck>),
    Off(String),
    Skipped(String),
    Wrong(String),
}

/// Returns the exit code.
pub(crate) fn run(DoctorPlan { subject, limits, timeout, wants_json }: DoctorPlan) -> Result<i32> {
    log::start(LogLevel::None, Format::Text, None, subject.secrets())?;
    let mut report = Report::default();
    match subject {
        Subject::Server(server) => {
            block_on(async { check_server(*server, &load_shared(limits)?, timeout, &mut report).await })??
        }
        Subject::MissingCommand(reason) => report.fail(
            "command",
            reason,
            "check any --cwd, and that each argument is a word of its own; \
             give the program's full path, since an editor's PATH is often shorter than a shell's",
        ),
        Subject::List(servers) => {
            let table = block_on(check_all(servers, limits, timeout))??;
            return print(&if wants_json { table.to_json() } else { table.to_text() }, table.has_failed());
        }
    }
    print(&if wants_json { report.to_json() } else { report.to_text() }, report.has_failed())
}

impl Subject {
    fn secrets(&self) -> Vec<String> {
        let of_listed = |(_, listed): &(_, ListedPlan)| {
            if let ListedPlan::On(server) = listed { server.plan.secrets() } else { Vec::new() }
        };
        match self {
            Self::Server(server) => server.plan.secrets(),
            Self::MissingCommand(_) => Vec::new(),
            Self::List(servers) => servers.iter().flat_map(of_listed).collect(),
        }
    }
}

fn print(findings: &str, has_failed: bool) -> Result<i32> {
    std::io::stdout().write_all(findings.as_bytes())?;
    Ok(has_failed.into())
}

fn load_shared(limits: WasmLimits) -> Result<SharedResources> {
    let loader = Loader::new(&[])?;
    let (core, passed_signals) = (Core::load(&loader, None)?, broadcast::Sender::new(1));
    Ok(SharedResources {
        callers: Default::default(),
        registry: Default::default(),
        core,
        limits,
        loader,
        passed_signals,
        stopping: CancellationToken::new(),
    })
}

async fn check_all(servers: Vec<(String, ListedPlan)>, limits: WasmLimits, timeout: Duration) -> Result<Table> {
    let (shared, permits) = (load_shared(limits)?, Arc::new(Semaphore::new(SERVERS_AT_ONCE)));
    let start = |(name, listed)| {
        let (shared, permits) = (shared.clone(), permits.clone());
        tokio::spawn(async move {
            let (_permit, mut report) = (permits.acquire().await, Report::default());
            match listed {
                ListedPlan::On(server) => match check_server(*server, &shared, timeout, &mut report).await {
                    Ok(()) => ServerRow::checked(name, report),
                    Err(error) => ServerRow::unchecked(name, RowState::Failed, &format!("{error:#}")),
                },
                ListedPlan::Off(cause) => ServerRow::unchecked(name, RowState::Off, &cause),
                ListedPlan::Skipped(cause) => ServerRow::unchecked(name, RowState::Skipped, &cause),
                ListedPlan::Wrong(cause) => ServerRow::unchecked(name, RowState::Failed, &cause),
            }
        })
    };
    let mut rows = Vec::new();
    for task in Vec::from_iter(servers.into_iter().map(start)) {
        rows.push(task.await?);
    }
    Ok(Table(rows))
}

async fn check_server(
    server: ServerToCheck,
    shared: &SharedResources,
    timeout: Duration,
    report: &mut Report,
) -> Result<()> {
    let ServerToCheck { mut plan, warnings } = server;
    warnings.iter().for_each(|warning| report.pass("warning", warning));
    let confined = match &mut plan.back {
        BackPlan::Process(launch) => sandbox::prepare(launch, report).await,
        _ => None,
    };
    let (BackPlan::Remote(target), Back::Remote(remote)) = (&plan.back, plan.config.back) else {
        if !report.has_failed() {
            findings::of_command(&Probe::run(&plan, shared).await?, confined.is_some(), report);
            confined.iter().for_each(|confined| sandbox::check(confined, report));
        }
        return Ok(());
    };
    let target = target.clone();
    network::check(&target, timeout, report).await?;
    if report.has_failed() {
        return Ok(());
    }
    // An entry of a list may say which transport comes first.
    let over = |transport| Back::Remote(Remote { transport, ..remote });
    let mut is_old_sse = remote.transport == Transport::SseFirst;
    plan.config.back = over(if is_old_sse { Transport::SseOnly } else { Transport::HttpOnly });
    let mut probe = Probe::run(&plan, shared).await?;
    if findings::may_be_other_transport(&probe) {
        // The core decides whether to fall back, as it would under `connect`.
        plan.config.back = over(Transport::HttpFirst);
        let second = Probe::run(&plan, shared).await?;
        if second.server.is_ok() {
            (probe, is_old_sse) = (second, !is_old_sse);
        }
    }
    findings::of_remote(&target, &probe, is_old_sse, report);
    Ok(())
}
