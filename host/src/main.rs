//! The host of mcp-bridge: everything that is the operating system, and the limits that must hold
//! under any core. All that is protocol happens in the component.
//!
//! Each module uses only those on the lines below it:
//!
//! ```text
//! cli              flags become a plan; nothing below knows clap
//! commands         what each verb does
//! inbound          the HTTP listener with its gate and routes, and stdio
//! engine           the loop, restarts, and what a core is refused
//! grants           all that a core may open
//! sandbox          what a confined process needs: its installation, its package and a proxy
//! connections      each caller's own credentials for a server
//! access           who the callers are: their keys, logins and tokens
//! oauth            logging in to others
//! telemetry        the log, redaction, and those who observe the traffic
//! config           the plan, and the files that it is read from
//! store            the sealed records of --login
//! channel          the queues between a core and the tasks that do its I/O
//! wasm             loading, caching and limiting components
//! net, os          plumbing
//! ```

mod access;
mod channel;
mod cli;
mod commands;
mod config;
mod connections;
mod engine;
mod grants;
mod inbound;
mod net;
mod oauth;
mod os;
mod sandbox;
mod store;
mod telemetry;
mod wasm;

use std::path::PathBuf;

use anyhow::{Context, Result};
use cli::{Cli, Command, Verb};
use commands::{bridge, demo, doctor};
use telemetry::log;

fn main() {
    mcp_bridge_process::take_over_if_helper();
    mcp_bridge_process::survive_file_size_limit();
    let code = run(Cli::read()).unwrap_or_else(|error| {
        log::fatal(&format!("{error:#}"));
        if error.is::<config::UsageError>() { 2 } else { 1 }
    });
    oauth::finish_refreshes();
    telemetry::activity::finish();
    log::flush();
    std::process::exit(code);
}

fn run(command: Command) -> Result<i32> {
    match command {
        Command::Bridge(verb) => bridge(verb, None, Vec::new()),
        Command::Run(run) => bridge(run.verb.unwrap_or_else(Verb::from_environment), Some(run.core), run.sha256),
        Command::Login(login) => login.0.log_in().map(|()| 0),
        Command::Logout(login) => login.0.log_out().map(|()| 0),
        Command::Export { file } => {
            std::fs::write(&file, wasm::EMBEDDED).with_context(|| format!("cannot write {}", file.display()))?;
            Ok(0)
        }
        Command::Doctor(doctor) => doctor::run(doctor.0.into_plan()?),
        Command::Install(install) => install.0.run().map(|()| 0),
        Command::Pins(pins) => commands::pins::run(&pins.into_review()).map(|()| 0),
        Command::Keys(keys) => keys.run().map(|()| 0),
        Command::Access(access) => access.run(),
        Command::Completions { shell } => cli::print_completions(shell).map(|()| 0),
        Command::ManPages { folder } => cli::write_man_pages(&folder).map(|()| 0),
        Command::DemoServer => demo::serve().map(|()| 0),
    }
}

fn bridge(verb: Verb, core: Option<PathBuf>, checksums: Vec<wasm::Checksum>) -> Result<i32> {
    let (mut plan, logging) = verb.into_plan()?;
    logging.start([plan.mode.secrets(), plan.observing.secrets()].concat())?;
    plan.checksums.splice(..0, checksums);
    bridge::run(plan, core.as_deref())
}
