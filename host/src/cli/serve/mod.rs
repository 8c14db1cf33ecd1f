//! `serve`: a child process behind HTTP.

mod positions;

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use mcp_bridge_common::config::{Front, Http, Isolation};
use mcp_bridge_process::{Launch, split_command};
use positions::ArgPositions;

use super::child::ChildFlags;
use super::common::{ChosenServer, CommonFlags};
use super::guard_check::GuardCheck;
use super::home;
use super::listener::ListenerFlags;
use super::logging::LogFlags;
use super::oauth::OAuthFlags;
use super::remote::RemoteFlags;
use super::servers::{self, EntryFlags, ListFlags, Member};
use super::units::{self, Seconds};
use crate::commands::demo;
use crate::config::plan::{BackPlan, Mode, Plan, ServerPlan};
use crate::config::usage;

const EXAMPLES: &str = "Examples:
  mcp-bridge-host serve -- npx -y @modelcontextprotocol/server-everything
  mcp-bridge-host serve --servers ~/.cursor/mcp.json";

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
    /// Share one server, or start one per session [default: none]
    #[arg(long, value_name = "SCOPE", value_parser = units::choice(&[("none", Isolation::None), ("session", Isolation::Session)]))]
    isolate: Option<Isolation>,
    /// How long a cancelled or parked call still counts as a possible cause of a server request [default: 5]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    cancel_grace: Option<Seconds>,
    /// Clients take turns to call tools that send server requests; how long a call may wait for its turn [default: 60]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    turn_timeout: Option<Seconds>,
    #[command(flatten)]
    child: ChildFlags,
    #[command(flatten)]
    listener: ListenerFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl ServeArgs {
    pub(super) fn into_plan(mut self) -> Result<(Plan, LogFlags)> {
        // As supergateway means these.
        if self.stateful {
            self.isolate.get_or_insert(Isolation::Session);
        } else if self.output_transport.as_deref() == Some("streamableHttp") {
            self.listener.stateless = true;
        }
        if self.listener.stateless && self.isolate == Some(Isolation::Session) {
            return Err(usage("--isolate session needs sessions, and --stateless has none"));
        }
        self.take_env_files()?;
        let mut warnings = Vec::new();
        let mode = self.mode(&mut warnings)?;
        Ok(self.common.into_plan(mode, warnings))
    }

    fn mode(&self, warnings: &mut Vec<String>) -> Result<Mode> {
        let guards = GuardCheck { listener: Some(&self.listener), policy: &self.common.policy };
        self.child.check(&guards, warnings)?;
        let (remote, oauth) = (&RemoteFlags::default(), &OAuthFlags::default());
        let entry_flags =
            EntryFlags { child: Some(&self.child), sandbox: &self.child.sandbox, remote, oauth, guards: &guards };
        if self.list.name().is_some() {
            return self.picked(&entry_flags, warnings);
        }
        if self.list.file().is_some() || !self.named_server.is_empty() {
            let members = self.members(&entry_flags, warnings)?;
            let plan_server = |server, name: Option<&str>, warnings: &mut _| self.server_plan(server, name, warnings);
            return servers::server_set(members, &self.listener, &self.common, plan_server, warnings);
        }
        let (listener, exposures) = self.listener.options(self.common.max_message(), false)?;
        warnings.extend(exposures);
        let launch = if self.common.interceptors.is_replay() { None } else { self.launch(&guards, warnings)? };
        let server = self.server_plan(launch.map_or(BackPlan::None, BackPlan::Process).into(), None, warnings)?;
        Ok(Mode::Http { listener, server, is_demo: self.demo })
    }

    fn server_plan(
        &self,
        mut server: ChosenServer,
        name: Option<&str>,
        warnings: &mut Vec<String>,
    ) -> Result<ServerPlan> {
        server.remote.ping_interval = self.listener.ping_interval();
        let http = Http { isolate: self.isolate.unwrap_or_default(), ..self.listener.http(Http::default()) };
        let mut plan = self.common.server_plan(Front::Http(http), server, name, warnings)?;
        let timeouts = &mut plan.config.timeouts;
        timeouts.cancel_grace = self.cancel_grace.map_or(timeouts.cancel_grace, Into::into);
        timeouts.turn = self.turn_timeout.map_or(timeouts.turn, Into::into);
        Ok(plan)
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

    /// One server of the list, at the usual paths.
    fn picked(&self, entry_flags: &EntryFlags, warnings: &mut Vec<String>) -> Result<Mode> {
        // mcp-proxy's flag of that name chooses a transport.
        if self.list.file().is_none() && matches!(self.list.name(), Some("sse" | "stream")) {
            return Err(usage("--server is not supported here: leave it out, since both transports are always served"));
        }
        let (name, server) =
            self.list.pick(entry_flags.child, entry_flags.guards, warnings)?.expect("a name needs a list");
        if self.stdio.is_some() || self.demo || !self.command.is_empty() || !self.named_server.is_empty() {
            return Err(usage("--server picks the only server, and cannot be used with a command"));
        }
        servers::expect_no_loop(&name, &server, &self.listener)?;
        let mut server = entry_flags.choose(&name, server, warnings)??;
        let listener =
            servers::listener_for([&mut server.back], false, &self.listener, self.common.max_message(), warnings)?;
        if self.common.interceptors.is_replay() {
            server.back = BackPlan::None;
        }
        Ok(Mode::Http { listener, server: self.server_plan(server, Some(&name), warnings)?, is_demo: false })
    }

    fn members(&self, entry_flags: &EntryFlags, warnings: &mut Vec<String>) -> Result<Vec<Member>> {
        let member =
            |name, launch: Result<Launch>| Member { name, server: launch.map(|it| BackPlan::Process(it).into()) };
        let mut members =
            Vec::from_iter(self.launch(entry_flags.guards, warnings)?.map(|launch| member(None, Ok(launch))));
        let has_default = !members.is_empty();
        for pair in self.named_server.chunks(2) {
            let launch = self.child.launch(words("--named-server", &pair[1])?, entry_flags.guards, warnings);
            members.push(member(Some(pair[0].clone()), launch));
        }
        members.extend(servers::members(&self.list, entry_flags, &self.listener, has_default, warnings)?);
        warnings.extend(self.list.file().and(self.child.sharing_warning()));
        Ok(members)
    }

    /// The server that the command line itself names, if any.
    fn launch(&self, guards: &GuardCheck, warnings: &mut Vec<String>) -> Result<Option<Launch>> {
        let command = match &self.stdio {
            Some(line) => words("--stdio", line)?,
            None if self.demo => vec![std::env::current_exe()?.into(), demo::VERB.into()],
            None if self.command.is_empty() => return Ok(None),
            None => self.command.clone(),
        };
        let is_one_string = matches!(&self.command[..], [only] if only.as_encoded_bytes().contains(&b' '));
        self.child.launch(command, guards, warnings).map(Some).map_err(|error| {
            match is_one_string && error.is::<std::io::Error>() {
                true => anyhow::anyhow!("{error}; to give a command as one string, use --stdio"),
                false => error,
            }
        })
    }
}

fn words(flag: &str, line: &str) -> Result<Vec<OsString>> {
    let words = split_command(line).map_err(|error| usage(format!("{flag}: {error}")))?;
    Ok(words.into_iter().map(Into::into).collect())
}
