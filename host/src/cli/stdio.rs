//! `stdio`: a child process behind our own standard streams.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use mcp_bridge_common::config::Front;

use super::child::ChildFlags;
use super::common::CommonFlags;
use super::guard_check::GuardCheck;
use super::logging::LogFlags;
use super::oauth::OAuthFlags;
use super::observing::ObservingFlags;
use super::remote::RemoteFlags;
use super::servers::{EntryFlags, ListFlags};
use crate::config::plan::{BackPlan, Mode, Plan};

const EXAMPLES: &str = "Examples:
  mcp-bridge-host stdio --trace npx -y @modelcontextprotocol/server-everything
  mcp-bridge-host stdio --stdio-mocks-file mocks.json --latency 100ms..500ms";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct StdioArgs {
    /// The server's command and arguments; leave it out if mocks or a recording answer
    #[arg(trailing_var_arg = true, conflicts_with = "servers")]
    command: Vec<OsString>,
    /// Translate between MCP 2026-07-28 and older revisions, if client and server differ
    #[arg(long)]
    translate: bool,
    #[command(flatten)]
    list: ListFlags,
    #[command(flatten)]
    child: ChildFlags,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    pub(super) observing: ObservingFlags,
}

impl StdioArgs {
    pub(super) fn into_plan(mut self) -> Result<(Plan, LogFlags)> {
        self.common.interceptors.looks_for_config = true;
        let (is_replay, mut warnings) = (self.common.interceptors.is_replay(), Vec::new());
        let (child, guards) = (&self.child, &GuardCheck { listener: None, policy: &self.common.policy });
        child.check(guards, &mut warnings)?;
        let entry_flags = EntryFlags {
            child: Some(child),
            sandbox: &child.sandbox,
            remote: &RemoteFlags::default(),
            oauth: &OAuthFlags::default(),
            guards,
        };
        let (name, server) = self.list.pick(Some(child), guards, &mut warnings)?.unzip();
        let mut server = match name.as_deref().zip(server) {
            Some((name, server)) => entry_flags.choose(name, server, &mut warnings)??,
            None if self.command.is_empty() || is_replay => BackPlan::None.into(),
            None => BackPlan::Process(child.launch(self.command, guards, &mut warnings)?).into(),
        };
        match &mut server.back {
            back if is_replay => *back = BackPlan::None,
            BackPlan::Process(launch) => (launch.inherit_stderr, launch.foreground) = (self.translate, true),
            _ => {}
        }
        let transparent = !self.translate && !matches!(server.back, BackPlan::Remote(_));
        let server = self.common.server_plan(Front::Stdio { transparent }, server, name.as_deref(), &mut warnings)?;
        Ok(self.common.plan(Mode::Stdio { client: None, server }, warnings))
    }
}
