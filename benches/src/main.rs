//! The benchmark's command line. `docs/benchmarks.md` describes the method.

mod chart;
mod contenders;
mod cpu;
mod echo;
mod era;
mod http;
mod load;
mod memory;
mod payload;
mod process;
mod procfs;
mod profile;
mod relay;
mod report;
mod rig;
mod sampling;
mod suites;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::task::LocalSet;

use crate::sampling::Effort;
use crate::suites::Suite;

/// Measures mcp-bridge-host (MCP_BRIDGE_BIN) and prints Markdown tables.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    /// The suites to run; all of them by default
    suites: Vec<Suite>,
    /// A smoke run: one short round, with a tenth of the sizes and counts
    #[arg(long)]
    quick: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Keep one bridge under load, for a profiler to watch
    Profile(profile::Options),
    /// Be the echo server
    Echo(echo::Options),
    /// Be the relay that only copies bytes
    #[command(subcommand, name = "be-relay")]
    Relay(relay::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let cli = Cli::parse();
    let tasks = LocalSet::new();
    allow_many_connections()?;
    match cli.command {
        Some(Command::Profile(options)) => tasks.run_until(profile::run(options)).await?,
        Some(Command::Echo(options)) => tasks.run_until(echo::serve(options)).await?,
        Some(Command::Relay(options)) => relay::run(options)?,
        None => {
            let suites = if cli.suites.is_empty() { Suite::value_variants() } else { &cli.suites };
            let effort = if cli.quick { Effort::QUICK } else { Effort::FULL };
            report::print_conditions(cli.quick)?;
            return Ok(tasks.run_until(run(suites, effort)).await);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A suite that fails does not cost the figures of the others.
async fn run(suites: &[Suite], effort: Effort) -> ExitCode {
    let mut code = ExitCode::SUCCESS;
    for suite in suites {
        let began = Instant::now();
        match suite.run(effort).await {
            Ok(()) => eprintln!("{suite:?} took {:.0?}", began.elapsed()),
            Err(error) => {
                eprintln!("{suite:?} failed: {error:#}");
                code = ExitCode::FAILURE;
            }
        }
    }
    code
}

/// A thousand calls in flight pass the usual soft limit on descriptors. Children inherit this.
fn allow_many_connections() -> Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_subcommand_hides_a_suite() {
        for suite in Suite::value_variants() {
            let name = suite.to_possible_value().unwrap();
            let cli = Cli::try_parse_from(["bench", name.get_name()]).unwrap();
            assert_eq!(cli.suites.len(), 1, "{suite:?}");
        }
    }
}
