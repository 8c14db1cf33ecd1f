//! `edge`: the flags of `connect --port` that a replica can honour, each with a variable too.

use anyhow::Result;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use mcp_bridge_common::config::{Http, Remote};

use super::connect::ConnectArgs;
use super::logging::LogFlags;
use super::units::Seconds;
use super::variables::{SECRET_VARIABLE, variable};
use crate::config::plan::Plan;
use crate::config::usage;

const PREFIX: &str = "MCP_BRIDGE_";
const FORWARD_AUTH: &str = "forward-auth";

const EXAMPLES: &str = "You can also set each flag with an environment variable: --deny-tool is MCP_BRIDGE_DENY_TOOL.
To serve clients older than 2026-07-28, set MCP_BRIDGE_SECRET to a key that protects their session ids.

Examples:
  mcp-bridge-host edge https://example.com/mcp --api-key KEY --deny-tool 'delete_*'";

/// Any other is refused, so that a new flag of `connect` cannot be ignored here.
const FLAGS: &str = "target-url servers server servers-env-file merge search max-name-length \
    auth header ca-file disable-cookies retry-for forward-auth \
    port host port-file path health api-key keys access groups-claim client-address-header no-auth cors allow-origin public-host tls-cert tls-key rate-limit \
    oauth-issuer oauth-audience oauth-scope oauth-jwks-url oauth-jwks-refresh \
    max-connections workers session-timeout keep-alive header-timeout stall-timeout \
    timeout server-era init-timeout drain-timeout max-message max-depth max-memory step-timeout sha256 \
    allow-tool deny-tool audit audit-arguments metrics metrics-key status log-level log-format log-file";

pub(crate) struct EdgeArgs {
    pub(super) connect: ConnectArgs,
    forwards_auth: bool,
}

impl EdgeArgs {
    pub(super) fn into_plan(self) -> Result<(Plan, LogFlags)> {
        // A misspelt guard would be ignored.
        let known: Vec<String> =
            FLAGS.split(' ').chain(["secret", "cache-dir", "token-dir"]).map(variable_of).collect();
        let mut names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
        if let Some(unknown) = names.find(|name| name.to_uppercase().starts_with(PREFIX) && !known.contains(name)) {
            return Err(usage(format!("the variable {unknown} is not one that the edge knows")));
        }
        self.connect.into_edge_plan(variable(SECRET_VARIABLE), self.forwards_auth)
    }
}

impl Args for EdgeArgs {
    fn augment_args(command: Command) -> Command {
        let forward_auth = Arg::new(FORWARD_AUTH)
            .long(FORWARD_AUTH)
            .action(ArgAction::SetTrue)
            .conflicts_with_all(["auth", "oauth_issuer"]);
        let command = command.arg(forward_auth.help("Pass each client's Authorization header on to the server"));
        ConnectArgs::augment_args(command)
            .mut_args(adapt)
            .mut_args(reword)
            .about("Run a stateless HTTP proxy for a server at a URL")
            .after_help(EXAMPLES)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for EdgeArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given = |arg: &&Arg| matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
        let command = Self::augment_args(Command::new("edge"));
        if let Some(foreign) = command.get_arguments().filter(is_given).find(|arg| !is_honoured(arg)) {
            let name = foreign.get_long().map_or_else(|| "a second argument".to_owned(), |long| format!("--{long}"));
            return Err(clap::Error::raw(
                ErrorKind::UnknownArgument,
                format!("edge does not take {name}; see docs/edge.md"),
            ));
        }
        if std::env::var("MCP_BRIDGE_ALLOW_TOOL").is_ok_and(|globs| globs.trim().is_empty()) {
            return Err(clap::Error::raw(ErrorKind::InvalidValue, "the variable MCP_BRIDGE_ALLOW_TOOL is empty"));
        }
        Ok(Self { connect: ConnectArgs::from_arg_matches(matches)?, forwards_auth: matches.get_flag(FORWARD_AUTH) })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|edge| *self = edge)
    }
}

fn is_honoured(arg: &Arg) -> bool {
    arg.get_long().map_or(arg.get_id() == "url", |long| FLAGS.split(' ').any(|flag| flag == long))
}

/// Gives a flag the variable that the component reads on other runtimes, and reads it as that does.
fn adapt(arg: Arg) -> Arg {
    if arg.is_global_set() {
        return arg;
    }
    if !is_honoured(&arg) {
        return arg.hide(true);
    }
    let Some(long) = arg.get_long().filter(|_| arg.get_env().is_none()) else { return arg };
    let name: &'static str = variable_of(long).leak();
    match arg.get_action() {
        _ if variable(name).is_none() => arg,
        ArgAction::Append if long == "header" => arg.env(name).value_delimiter('\n'),
        ArgAction::Append => arg.env(name).value_delimiter(','),
        ArgAction::SetTrue => arg.env(name).value_parser(mcp_bridge_common::units::switch),
        _ => arg.env(name).ignore_case(true),
    }
    .hide_env(true)
}

/// The help of the flags that have another meaning or default than under `connect`.
fn reword(arg: Arg) -> Arg {
    let help = match arg.get_long() {
        Some("port") => "Listen for HTTP clients on this port; 0 picks a free one [default: $PORT, or 8000]".into(),
        Some("host") => "The address to listen on [default: localhost]".into(),
        Some("retry-for") => format!(
            "How long the bridge keeps retrying a request that the server did not run [default: {}]",
            Seconds(Remote::for_edge().retry_for)
        ),
        Some("session-timeout") => format!(
            "How long a session lasts, counted from its start [default: {}]",
            Seconds(Http::for_edge().session_timeout)
        ),
        _ => return arg,
    };
    arg.help(help)
}

fn variable_of(flag: &str) -> String {
    format!("{PREFIX}{}", flag.replace('-', "_").to_uppercase())
}
