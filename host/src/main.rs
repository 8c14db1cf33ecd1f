//! The host of mcp-bridge: everything that is the operating system, and the limits that must hold
//! under any core. All that is protocol happens in the component.

mod auth;
mod backs;
mod bridge;
mod channel;
mod cli;
mod demo;
mod devproxy;
mod devtools;
mod doctor;
mod document;
mod driver;
mod edge;
mod files;
mod fronts;
mod headers;
mod http_client;
mod log;
mod loops;
mod observers;
#[cfg(unix)]
mod pipe;
mod plan;
mod plugins;
mod private;
mod recording;
mod restraints;
mod runtime;
mod server_list;
mod spool;
mod status;
mod tls;
mod tool_pins;
mod unread;
mod urls;
mod vigil;

use std::path::PathBuf;

use anyhow::{Context, Result};
use cli::{Cli, Command, Verb};
use tokio::runtime::Builder;

fn main() {
    mcp_bridge_process::take_over_if_helper();
    mcp_bridge_process::survive_file_size_limit();
    let code = run(Cli::read()).unwrap_or_else(|error| {
        log::fatal(&format!("{error:#}"));
        if error.is::<cli::Usage>() { 2 } else { 1 }
    });
    auth::finish_refreshes();
    log::flush();
    std::process::exit(code);
}

fn run(command: Command) -> Result<i32> {
    match command {
        Command::Bridge(verb) => bridge(verb, None, Vec::new()),
        Command::Run(run) => bridge(run.verb.unwrap_or_else(Verb::from_environment), Some(run.core), run.sha256),
        Command::Login(login) => login.log_in().map(|()| 0),
        Command::Logout(login) => login.log_out().map(|()| 0),
        Command::Export { file } => {
            std::fs::write(&file, runtime::EMBEDDED).with_context(|| format!("cannot write {}", file.display()))?;
            Ok(0)
        }
        Command::Doctor(doctor) => doctor::run(doctor.into_case()?),
        Command::Pins(pins) => pins.run().map(|()| 0),
        Command::Completions { shell } => cli::print_completions(shell).map(|()| 0),
        Command::DemoServer => demo::serve().map(|()| 0),
    }
}

fn bridge(verb: Verb, core: Option<PathBuf>, checksums: Vec<runtime::Checksum>) -> Result<i32> {
    let (plan, logging) = verb.into_plan()?;
    logging.start(plan.secrets())?;
    plan.notices.iter().for_each(|notice| log::announce(notice));
    plan.warnings.iter().for_each(|warning| log::emit(log::Level::Warn, warning));
    raise_descriptor_limit();
    let loader = runtime::Loader::new(&[checksums, plan.checksums.clone()].concat())?;
    // At the edge no request shares anything with another, so all processor cores can serve.
    let tasks = if plan.edge.is_some() { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    block_with(tasks, bridge::run(plan, core.as_deref(), loader))?
}

/// Runs `work` on this thread, with a runtime of its own.
fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    block_with(Builder::new_current_thread(), work)
}

fn block_with<T>(mut builder: Builder, work: impl Future<Output = T>) -> Result<T> {
    let tasks = builder.enable_all().build()?;
    let outcome = tasks.block_on(work);
    // A read of a terminal or a name look-up may never return.
    tasks.shutdown_background();
    Ok(outcome)
}

/// The usual soft limit, 1,024, is less than the calls that may be in flight.
fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};

        let mut limit = getrlimit(Resource::Nofile);
        // macOS refuses more than 10,240 where the hard limit says "unlimited".
        limit.current = limit.current.map(|current| current.max(limit.maximum.unwrap_or(10_240).min(65_536)));
        _ = setrlimit(Resource::Nofile, limit);
    }
}
