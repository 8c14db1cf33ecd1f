//! The command line, and the plan that it stands for.
//!
//! A flag that the core needs sets a field of `mcp_bridge_common::config`, which holds its default.

mod access;
mod callers;
mod child;
mod common;
mod connect;
mod credentials;
mod deferred;
mod doctor;
mod edge;
mod guard_check;
mod home;
mod install;
mod interceptors;
mod issuer;
mod keys;
mod listener;
mod logging;
mod login;
mod login_server;
mod man_pages;
mod oauth;
mod observing;
mod other_bridges;
mod otlp;
mod pins;
mod plugins;
mod policy;
#[cfg(test)]
mod reference;
mod remote;
mod sandbox;
mod serve;
mod servers;
mod stdio;
mod units;
mod usage_errors;
mod variables;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use access::AccessArgs;
use anyhow::Result;
use clap::{ArgAction, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use connect::ConnectArgs;
use deferred::Deferred;
use doctor::DoctorArgs;
use edge::EdgeArgs;
use install::InstallArgs;
use keys::KeysArgs;
pub(crate) use logging::LogFlags;
use login::LoginArgs;
pub(crate) use man_pages::write_man_pages;
use pins::PinsArgs;
use serve::ServeArgs;
use stdio::StdioArgs;
use usage_errors::OwnArguments;

use crate::commands::demo;
use crate::config::plan::Plan;
use crate::wasm::Checksum;

const NAME: &str = "mcp-bridge-host";
const EXAMPLES: &str = "Examples:
  mcp-bridge-host connect https://example.com/mcp
  mcp-bridge-host serve -- npx -y @modelcontextprotocol/server-everything
  mcp-bridge-host doctor https://example.com/mcp";

/// Joins any MCP client to any MCP server, over stdio or HTTP, across protocol revisions.
#[derive(Parser)]
#[command(name = NAME, version, propagate_version = true, after_help = EXAMPLES)]
#[command(disable_help_flag = true, disable_version_flag = true, disable_help_subcommand = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show the usual flags
    #[arg(short, short_alias = '?', long, global = true, action = ArgAction::HelpShort, display_order = 998)]
    help: Option<bool>,
    /// Show every flag
    #[arg(long, global = true, action = ArgAction::HelpLong, display_order = 999)]
    help_all: Option<bool>,
    /// Show the version
    #[arg(short = 'V', long, global = true, action = ArgAction::Version, display_order = 1000, hide_short_help = true)]
    version: Option<bool>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Bridge(Verb),
    /// Log in to a server with OAuth, and store the tokens
    Login(Deferred<LoginArgs>),
    /// Revoke and delete the stored OAuth tokens for a server
    Logout(Deferred<LoginArgs>),
    /// Check a server step by step, and report what fails
    Doctor(Deferred<DoctorArgs>),
    /// Add the bridge to an editor's list of servers
    Install(Deferred<InstallArgs>),
    /// Show the tools that --pin-tools withholds, and accept their changes
    Pins(PinsArgs),
    /// Add, list and revoke the named keys of --keys
    Keys(KeysArgs),
    /// Check what a caller may use under --access
    Access(AccessArgs),
    /// Print a script that completes verbs and flags in a shell
    Completions {
        /// The shell to print the script for
        shell: Shell,
    },
    /// Write a man page for each verb
    ManPages {
        /// The folder to write them to
        folder: PathBuf,
    },
    /// Run a verb with the core in a .wasm file, instead of the embedded one; the default verb is connect
    Run(RunArgs),
    /// Write the embedded core, the WebAssembly component that holds the protocol logic, to a file
    Export {
        /// The file to write, such as bridge.wasm
        file: PathBuf,
    },
    #[command(name = demo::VERB, hide = true)]
    DemoServer,
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// The core to run: a WebAssembly component that exports mcp-bridge:core/machine
    #[arg(value_name = "FILE.wasm")]
    pub(crate) core: PathBuf,
    /// Load a .wasm file only if it has this SHA-256 hash; give one for each file
    #[arg(long, value_name = "HEX", value_parser = Checksum::parse)]
    pub(crate) sha256: Vec<Checksum>,
    #[command(subcommand)]
    pub(crate) verb: Option<Verb>,
}

#[derive(Parser)]
pub(crate) enum Verb {
    /// Let a stdio client reach a server at a URL
    Connect(Deferred<ConnectArgs>),
    /// Let HTTP clients reach a stdio server
    Serve(Deferred<ServeArgs>),
    /// Run a stdio server for a stdio client, to watch, mock or restrict its traffic
    Stdio(Deferred<StdioArgs>),
    /// Run a stateless HTTP proxy for a server at a URL
    Edge(Deferred<EdgeArgs>),
}

impl Cli {
    /// Exits if the command line is wrong, or asks for help.
    pub(crate) fn read() -> Command {
        let (mut definition, mut matches) = Self::matches(std::env::args_os().collect());
        Self::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.format(&mut definition).exit()).command
    }

    fn matches(arguments: Vec<OsString>) -> (clap::Command, ArgMatches) {
        let (mut definition, words) = (home::expand_in(Self::command()), OwnArguments::new(&arguments));
        let matches = definition.try_get_matches_from_mut(with_implied_verb(arguments));
        let has_failed = matches.as_ref().is_err_and(clap::Error::use_stderr);
        let advice = matches.as_ref().err().and_then(|error| other_bridges::advise(error, &definition));
        if let Some(error) = advice.or_else(|| words.find_split_value(has_failed)) {
            error.exit();
        }
        (definition, matches.unwrap_or_else(|error| words.redact(error).exit()))
    }
}

/// `run FILE.wasm` means `connect` where a URL or a flag stands in the verb's place.
fn with_implied_verb(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments.get(1).is_none_or(|verb| verb != "run") {
        return arguments;
    }
    let (mut place, mut has_file) = (2, false);
    while let Some(word) = arguments.get(place).map(|word| word.to_string_lossy()) {
        match &*word {
            "--sha256" => place += 1,
            "-h" | "-?" | "--help" | "--help-all" => break,
            _ if word.starts_with("--sha256=") => {}
            _ if !has_file => has_file = true,
            _ if word.starts_with('-') || word.contains("://") => {
                arguments.insert(place, "connect".into());
                break;
            }
            _ => break,
        }
        place += 1;
    }
    arguments
}

pub(crate) fn print_completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), NAME, &mut script);
    // For bash, clap_complete spells the hyphens of our name in two ways, and then finds no verb.
    let script = String::from_utf8(script)?.replace(&NAME.replace('-', "__subcmd__"), &NAME.replace('-', "__"));
    Ok(std::io::stdout().write_all(script.as_bytes())?)
}

impl Verb {
    pub(crate) fn from_environment() -> Self {
        Self::parse_from([NAME, "connect"])
    }

    pub(crate) fn into_plan(self) -> Result<(Plan, LogFlags)> {
        let observing = match &self {
            Self::Connect(connect) => connect.0.observing.clone(),
            Self::Serve(serve) => serve.0.observing.clone(),
            Self::Stdio(stdio) => stdio.0.observing.clone(),
            Self::Edge(edge) => edge.0.connect.observing.clone(),
        };
        let (mut plan, logging) = match self {
            Self::Connect(connect) => connect.0.into_plan(),
            Self::Serve(serve) => serve.0.into_plan(),
            Self::Stdio(stdio) => stdio.0.into_plan(),
            Self::Edge(edge) => edge.0.into_plan(),
        }?;
        observing.apply(&mut plan)?;
        plan.warnings.extend(other_bridges::variable_warnings(&plan));
        Ok((plan, logging))
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};
    use mcp_bridge_common::config::Front;

    use super::{NAME, Verb};

    #[test]
    fn the_defaults_that_the_help_gives_are_those_of_the_config() {
        let mut compared = 0;
        for words in [["serve", "--demo"], ["connect", "http://localhost/mcp"]] {
            let config = |flag: &[&str]| {
                let verb = Verb::try_parse_from([&[NAME], &words[..], flag].concat()).ok()?;
                let mut config = verb.into_plan().ok()?.0.mode.configs()[0].clone();
                if let Front::Http(http) = &mut config.front {
                    http.max_isolated = Some(http.max_isolated());
                }
                Some(config)
            };
            let (usual, mut definition) = (config(&[]).unwrap(), Verb::command());
            definition.build();
            for flag in definition.find_subcommand(words[0]).unwrap().get_arguments() {
                let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
                let default = help.split_once("[default: ").and_then(|(_, rest)| rest.strip_suffix(']'));
                let Some((name, default)) = flag.get_long().zip(default) else { continue };
                // A default that is a description, such as "never", is no value.
                let Some(given) = config(&[&format!("--{name}"), default]) else { continue };
                assert_eq!(given, usual, "--{name} {default}");
                compared += 1;
            }
        }
        assert!(compared >= 30, "{compared}");
    }

    #[test]
    fn the_definition_is_consistent() {
        super::Cli::command().debug_assert();
    }
}
