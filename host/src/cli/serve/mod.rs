//! `serve`: a child process behind HTTP.

mod positions;

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use mcp_bridge_common::config::Isolation;
use mcp_bridge_process::split_command;
use positions::ArgPositions;

use super::child::ChildFlags;
use super::common::CommonFlags;
use super::home;
use super::listener::ListenerFlags;
use super::logging::LogFlags;
use super::oauth::OAuthFlags;
use super::observing::ObservingFlags;
use super::remote::RemoteFlags;
use super::servers::{self, EntryFlags, ListFlags, MergeFlags, ServingFlags};
use super::units::{self, Seconds};
use crate::commands::demo;
use crate::config::plan::{BackPlan, Mode, Plan};
use crate::config::usage;

const EXAMPLES: &str = "Examples:
  mcp-bridge-host serve -- npx -y @modelcontextprotocol/server-everything
  mcp-bridge-host serve --merge --servers ~/.cursor/mcp.json";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ServeArgs {
    // First, since the other fields take their values away.
    #[command(flatten)]
    positions: ArgPositions,
    /// The server's command and arguments, after --
    command: Vec<OsString>,
    /// The server's command as one string; the bridge splits it into words, and uses no shell
    #[arg(long, value_name = "COMMAND", hide_short_help = true)]
    stdio: Option<String>,
    /// Serve a small built-in server, to try the bridge
    #[arg(long, conflicts_with_all = ["command", "stdio"])]
    demo: bool,
    #[command(flatten)]
    list: ListFlags,
    /// mcp-proxy's way to serve one more command, under a name
    #[arg(long, num_args = 2, value_names = ["NAME", "COMMAND"], hide = true)]
    named_server: Vec<String>,
    /// supergateway's choice of transport; streamableHttp means --stateless, unless --stateful is given
    #[arg(long = "outputTransport", value_parser = ["sse", "streamableHttp"], hide = true)]
    output_transport: Option<String>,
    /// supergateway's way to give --isolate session
    #[arg(long, conflicts_with = "stateless", hide = true)]
    stateful: bool,
    /// Accepted for mcp-proxy's sake; the server always inherits the environment
    #[arg(long = "pass-environment", hide = true)]
    _pass_environment: bool,
    /// Start a server for each caller or each session
    #[arg(long, value_name = "SCOPE", value_parser = units::choice(&[("none", Isolation::None), ("caller", Isolation::Caller), ("session", Isolation::Session)]))]
    isolate: Option<Isolation>,
    /// How many callers may have a process of their own at once, for each server [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), hide_short_help = true)]
    max_isolated: Option<u16>,
    /// How long a cancelled or parked call still counts as a possible cause of a server request [default: 5]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    cancel_grace: Option<Seconds>,
    /// Clients take turns to call tools that send server requests; how long a call may wait for its turn [default: 60]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    turn_timeout: Option<Seconds>,
    #[command(flatten)]
    child: ChildFlags,
    #[command(flatten)]
    merge: MergeFlags,
    #[command(flatten)]
    listener: ListenerFlags,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    pub(super) observing: ObservingFlags,
}

impl ServeArgs {
    pub(super) fn into_plan(mut self) -> Result<(Plan, LogFlags)> {
        // As supergateway means these.
        if self.stateful {
            self.isolate.get_or_insert(Isolation::Session);
        } else if self.output_transport.as_deref() == Some("streamableHttp") {
            self.listener.stateless = true;
        }
        self.take_env_files()?;
        let (is_demo, is_one_string) =
            (self.demo, matches!(&self.command[..], [only] if only.as_encoded_bytes().contains(&b' ')));
        let (flags, mut warnings) = (self.into_flags()?, Vec::new());
        flags.child.check(&flags.guards(), &mut warnings)?;
        let is_set = flags.list.file().is_some() || flags.commands.iter().any(|(name, _)| name.is_some());
        if is_set && flags.list.name().is_none() {
            return flags.into_set_plan(None, warnings);
        }
        flags.merge.expect_no_set()?;
        let mode = match flags.list.name() {
            Some(_) => picked(&flags, &mut warnings)?,
            None => alone(&flags, is_demo, &mut warnings).map_err(|error| {
                match is_one_string && error.is::<std::io::Error>() {
                    true => anyhow::anyhow!("{error}; to give a command as one string, use --stdio"),
                    false => error,
                }
            })?,
        };
        Ok(flags.common.plan(mode, warnings))
    }

    fn into_flags(self) -> Result<ServingFlags> {
        let own = match &self.stdio {
            Some(line) => words("--stdio", line)?,
            None if self.demo => vec![std::env::current_exe()?.into(), demo::VERB.into()],
            None => self.command,
        };
        let mut commands = Vec::from_iter((self.stdio.is_some() || !own.is_empty()).then_some((None, own)));
        for pair in self.named_server.chunks(2) {
            commands.push((Some(pair[0].clone()), words("--named-server", &pair[1])?));
        }
        let Self { list, merge, child, listener, common, .. } = self;
        let (cancel_grace, turn_timeout) = (self.cancel_grace.map(Into::into), self.turn_timeout.map(Into::into));
        let isolate = self.isolate.unwrap_or_default();
        Ok(ServingFlags {
            list,
            merge,
            child,
            listener,
            common,
            isolate,
            max_isolated: self.max_isolated.map(Into::into),
            cancel_grace,
            turn_timeout,
            commands,
            is_stdio: false,
        })
    }

    /// sugarcoat takes several files after one `--env-file`. Beside `--stdio` they cannot be a command.
    fn take_env_files(&mut self) -> Result<()> {
        if self.stdio.is_none() || self.command.is_empty() {
            return Ok(());
        }
        let more = std::mem::take(&mut self.command).into_iter().map(home::expand);
        let files = self.positions.merge(std::mem::take(&mut self.child.env_file), more);
        let refusal = || usage("--stdio cannot be used with a command after it: put the whole command in its quotes");
        files.map(|files| self.child.env_file = files).ok_or_else(refusal)
    }
}

/// The server that the command line itself names, if any.
fn alone(flags: &ServingFlags, is_demo: bool, warnings: &mut Vec<String>) -> Result<Mode> {
    let (listener, exposures) = flags.listener.options(flags.common.max_message(), false)?;
    warnings.extend(exposures);
    let command = flags.commands.first().filter(|_| !flags.common.interceptors.is_replay());
    let launch =
        command.map(|(_, command)| flags.child.launch(command.clone(), &flags.guards(), warnings)).transpose()?;
    let server = flags.server_plan(launch.map_or(BackPlan::None, BackPlan::Process).into(), None, warnings)?;
    Ok(Mode::Http { listener, server, is_demo })
}

/// One server of the list, at the usual paths.
fn picked(flags: &ServingFlags, warnings: &mut Vec<String>) -> Result<Mode> {
    let ServingFlags { list, child, listener, common, .. } = flags;
    // mcp-proxy's flag of that name chooses a transport.
    if list.file().is_none() && matches!(list.name(), Some("sse" | "stream")) {
        return Err(usage("--server is not supported here: leave it out, since both transports are always served"));
    }
    let (guards, remote, oauth) = (&flags.guards(), &RemoteFlags::default(), &OAuthFlags::default());
    let (name, server) = list.pick(Some(child), guards, warnings)?.expect("a name needs a list");
    if !flags.commands.is_empty() {
        return Err(usage("--server picks the only server, and cannot be used with a command"));
    }
    servers::expect_no_loop(&name, &server, listener)?;
    let entry_flags = EntryFlags { child: Some(child), sandbox: &child.sandbox, remote, oauth, guards };
    let mut server = entry_flags.choose(&name, server, warnings)??;
    let listener = servers::listener_for([&mut server.back], false, listener, common.max_message(), warnings)?;
    if common.interceptors.is_replay() {
        server.back = BackPlan::None;
    }
    Ok(Mode::Http { listener, server: flags.server_plan(server, Some(&name), warnings)?, is_demo: false })
}

fn words(flag: &str, line: &str) -> Result<Vec<OsString>> {
    let words = split_command(line).map_err(|error| usage(format!("{flag}: {error}")))?;
    Ok(words.into_iter().map(Into::into).collect())
}
