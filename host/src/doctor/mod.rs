//! Says why a server does or does not work. It is a client of the core like any other, so what works
//! here works under `connect` and `serve`.

mod findings;
mod network;
mod report;
mod stderr;
mod table;
mod visit;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use report::Report;
use table::{Row, State, Table};
use tokio::sync::{Semaphore, broadcast, watch};
use visit::Visit;

use crate::bridge::Commons;
use crate::log::{self, Format, Level};
use crate::plan::{Back, Plan};
use crate::runtime::{Core, Loader};

/// More would slow each other's starts, and time out.
const SERVERS_AT_ONCE: usize = 8;

pub(crate) struct Case {
    pub(crate) subject: Subject,
    pub(crate) timeout: Duration,
    pub(crate) wants_json: bool,
}

pub(crate) enum Subject {
    Server(Box<Plan>),
    /// With why it cannot be started.
    MissingCommand(String),
    /// Each with its name.
    List(Vec<(String, Listed)>),
}

/// Each but the first has its cause.
pub(crate) enum Listed {
    On(Box<Plan>),
    Off(String),
    Skipped(String),
    Wrong(String),
}

/// Returns the exit code.
pub(crate) fn run(Case { subject, timeout, wants_json }: Case) -> Result<i32> {
    log::start(Level::None, Format::Text, None, subject.secrets())?;
    let mut report = Report::default();
    match subject {
        Subject::Server(plan) => crate::block_on(async { examine(*plan, &commons()?, timeout, &mut report).await })??,
        Subject::MissingCommand(reason) => report.fail(
            "command",
            reason,
            "check any --cwd, and that each argument is a word of its own; \
             give the program's full path, since an editor's PATH is often shorter than a shell's",
        ),
        Subject::List(servers) => {
            let table = crate::block_on(examine_all(servers, timeout))??;
            return print(&if wants_json { table.to_json() } else { table.to_text() }, table.has_failed());
        }
    }
    print(&if wants_json { report.to_json() } else { report.to_text() }, report.has_failed())
}

impl Subject {
    fn secrets(&self) -> Vec<String> {
        let of_listed =
            |(_, listed): &(_, Listed)| if let Listed::On(plan) = listed { plan.secrets() } else { Vec::new() };
        match self {
            Self::Server(plan) => plan.secrets(),
            Self::MissingCommand(_) => Vec::new(),
            Self::List(servers) => servers.iter().flat_map(of_listed).collect(),
        }
    }
}

fn print(findings: &str, has_failed: bool) -> Result<i32> {
    std::io::stdout().write_all(findings.as_bytes())?;
    Ok(has_failed.into())
}

fn commons() -> Result<Commons> {
    let loader = Loader::new(&[])?;
    let (core, passed_signals) = (Core::load(&loader, None)?, broadcast::Sender::new(1));
    Ok(Commons { core, loader, passed_signals, stopping: watch::channel(false).1 })
}

async fn examine_all(servers: Vec<(String, Listed)>, timeout: Duration) -> Result<Table> {
    let (commons, room) = (commons()?, Arc::new(Semaphore::new(SERVERS_AT_ONCE)));
    let start = |(name, listed)| {
        let (commons, room) = (commons.clone(), room.clone());
        tokio::spawn(async move {
            let (_place, mut report) = (room.acquire().await, Report::default());
            match listed {
                Listed::On(plan) => match examine(*plan, &commons, timeout, &mut report).await {
                    Ok(()) => Row::examined(name, report),
                    Err(error) => Row::unexamined(name, State::Failed, &format!("{error:#}")),
                },
                Listed::Off(cause) => Row::unexamined(name, State::Off, &cause),
                Listed::Skipped(cause) => Row::unexamined(name, State::Skipped, &cause),
                Listed::Wrong(cause) => Row::unexamined(name, State::Failed, &cause),
            }
        })
    };
    let mut rows = Vec::new();
    for task in Vec::from_iter(servers.into_iter().map(start)) {
        rows.push(task.await?);
    }
    Ok(Table(rows))
}

async fn examine(mut plan: Plan, commons: &Commons, timeout: Duration, report: &mut Report) -> Result<()> {
    plan.warnings.iter().for_each(|warning| report.pass("warning", warning));
    let Back::Remote(target) = &plan.back else {
        let is_confined =
            matches!(&plan.back, Back::Process { launch, .. } if launch.sandbox.is_some() && !launch.is_wasm());
        findings::of_command(&Visit::make(&plan, commons).await?, is_confined, report);
        return Ok(());
    };
    let target = target.clone();
    network::check(&target, timeout, report).await?;
    if report.has_failed() {
        return Ok(());
    }
    // An entry of a list may say which transport comes first.
    let mut is_old_sse = plan.config.get("transport").is_some_and(|transport| transport == "sse-first");
    plan.config.insert("transport".into(), if is_old_sse { "sse-only" } else { "http-only" }.into());
    let mut visit = Visit::make(&plan, commons).await?;
    if findings::may_be_other_transport(&visit) {
        // The core decides whether to fall back, as it would under `connect`.
        plan.config.remove("transport");
        let second = Visit::make(&plan, commons).await?;
        if second.server.is_ok() {
            (visit, is_old_sse) = (second, !is_old_sse);
        }
    }
    findings::of_remote(&target, &visit, is_old_sse, report);
    Ok(())
}
