//! `doctor`: the flags that reach a server, with no front.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args, Parser};
use mcp_bridge_common::config::Front;

use super::child::ChildFlags;
use super::common::{ChosenServer, CommonFlags};
use super::guard_check::GuardCheck;
use super::oauth::OAuthFlags;
use super::policy::PolicyFlags;
use super::remote::RemoteFlags;
use super::servers::{self, EntryFlags, ListFlags};
use super::units::{self, Seconds};
use crate::commands::doctor::{DoctorPlan, ListedPlan, ServerToCheck, Subject};
use crate::config::personal::NEEDS_LOGIN;
use crate::config::plan::BackPlan;
use crate::config::server_list::{Endpoint, Entry, EntryState};
use crate::config::target::Login;
use crate::config::usage;

const EXAMPLES: &str = "Examples:
  mcp-bridge-host doctor https://example.com/mcp
  mcp-bridge-host doctor -- npx -y @modelcontextprotocol/server-everything
  mcp-bridge-host doctor --servers ~/.cursor/mcp.json";

#[derive(Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("subject").args(["url", "command", "servers"]).required(true)))]
pub(crate) struct DoctorArgs {
    /// The URL of the server to check
    #[arg(conflicts_with_all = ["env", "env_file", "cwd", "sandbox_flags"])]
    url: Option<String>,
    /// The command and arguments of the server to check, after --
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// How long to wait for the connection, and for each answer
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "30")]
    timeout: Seconds,
    #[command(flatten)]
    list: ListFlags,
    #[command(flatten)]
    remote: RemoteFlags,
    #[command(flatten)]
    child: ChildFlags,
    #[command(flatten)]
    oauth: OAuthFlags,
}

#[derive(Parser)]
struct Defaults {
    #[command(flatten)]
    common: CommonFlags,
}

impl DoctorArgs {
    pub(crate) fn into_plan(self) -> Result<DoctorPlan> {
        let guards = &GuardCheck { listener: None, policy: &PolicyFlags::default() };
        let entry_flags = EntryFlags {
            child: Some(&self.child),
            sandbox: &self.child.sandbox,
            remote: &self.remote,
            oauth: &self.oauth,
            guards,
        };
        let is_whole_list = self.list.file().is_some() && self.list.name().is_none();
        let subject = if is_whole_list { self.all(&entry_flags)? } else { self.one(&entry_flags)? };
        Ok(DoctorPlan { subject, limits: defaults().wasm_limits(), timeout: self.timeout.0, wants_json: self.json })
    }

    fn one(&self, entry_flags: &EntryFlags) -> Result<Subject> {
        let mut warnings = Vec::new();
        let chosen = match (self.list.pick(entry_flags.child, entry_flags.guards, &mut warnings)?, &self.url) {
            (Some((name, server)), _) => entry_flags.choose(&name, server, &mut warnings)?,
            (None, Some(url)) => servers::target(&Endpoint::at(url), &self.remote, &self.oauth, None)
                .map(|target| BackPlan::Remote(Box::new(target)).into()),
            (None, None) => self
                .child
                .launch(self.command.clone(), entry_flags.guards, &mut warnings)
                .map(|launch| BackPlan::Process(launch).into()),
        };
        match chosen {
            Ok(chosen) => Ok(Subject::Server(self.plan(chosen, warnings)?)),
            Err(error) if error.is::<std::io::Error>() => Ok(Subject::MissingCommand(error.to_string())),
            Err(error) => Err(error),
        }
    }

    fn all(&self, entry_flags: &EntryFlags) -> Result<Subject> {
        if self.remote.is_used() || self.oauth.is_used() {
            return Err(usage("a header or an OAuth flag would go to every server; pick one with --server NAME"));
        }
        let mut listed = Vec::new();
        for Entry { name, state, mut warnings, .. } in
            self.list.entries(entry_flags.child, entry_flags.guards, &mut Vec::new())?
        {
            let state = match state {
                EntryState::On(server) if server.credentials.is_some() => ListedPlan::Skipped(NEEDS_LOGIN.into()),
                EntryState::On(server) => match entry_flags.choose(&name, *server, &mut warnings).flatten() {
                    Ok(chosen) => ListedPlan::On(self.plan(chosen, warnings)?),
                    Err(error) => ListedPlan::Wrong(format!("{error:#}")),
                },
                EntryState::Off(cause) => ListedPlan::Off(cause),
                EntryState::Skipped(cause) => ListedPlan::Skipped(cause),
                EntryState::Wrong(cause) => ListedPlan::Wrong(cause),
            };
            listed.push((name, state));
        }
        Ok(Subject::List(listed))
    }

    fn plan(&self, mut server: ChosenServer, mut warnings: Vec<String>) -> Result<Box<ServerToCheck>> {
        if let BackPlan::Remote(target) = &mut server.back
            && let Login::OAuth(options) = &mut target.login
        {
            options.may_log_in = false;
        }
        server.remote.retry_for = Duration::ZERO;
        let mut plan = defaults().server_plan(Front::Stdio { transparent: false }, server, None, &mut warnings)?;
        plan.config.interception.trace = true;
        (plan.config.timeouts.init, plan.config.timeouts.call) = (self.timeout.0, Some(self.timeout.0));
        Ok(Box::new(ServerToCheck { plan, warnings }))
    }
}

fn defaults() -> CommonFlags {
    Defaults::parse_from([super::NAME]).common
}
