//! `stdio`: a child process behind our own standard streams.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use mcp_bridge_process::Launch;

use super::child::ChildFlags;
use super::common::CommonFlags;
use super::guard_check::GuardCheck;
use super::logging::LogFlags;
use super::oauth::OAuthFlags;
use super::remote::RemoteFlags;
use super::servers::{EntryFlags, ListFlags};
use crate::config::plan::{BackPlan, FrontPlan, Plan};

const EXAMPLES: &str = "Examples:
  mcp-bridge-host stdio --trace npx -y @modelcontextprotocol/server-everything
  mcp-bridge-host stdio --stdio-mocks-file mocks.json --latency 100ms..500ms";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct StdioArgs {
    /// The command and its arguments; mocks and replays need none
    #[arg(trailing_var_arg = true, conflicts_with = "servers")]
    command: Vec<OsString>,
    /// Translate between the eras of MCP, where client and server differ
    #[arg(long)]
    translate: bool,
    #[command(flatten)]
    list: ListFlags,
    #[command(flatten)]
    child: ChildFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl StdioArgs {
    pub(super) fn into_plan(mut self) -> Result<(Plan, LogFlags)> {
        self.common.interceptors.looks_for_config = true;
        let (is_transparent, is_replay, mut warnings) =
            (!self.translate, self.common.interceptors.is_replay(), Vec::new());
        let (child, guards) = (&self.child, &GuardCheck { listener: None, policy: &self.common.policy });
        child.check(guards, &mut warnings)?;
        let entry_flags =
            EntryFlags { child: Some(child), remote: &RemoteFlags::default(), oauth: &OAuthFlags::default(), guards };
        let (name, server) = self.list.pick(Some(child), guards, &mut warnings)?.unzip();
        let (back, settings) = match name.as_deref().zip(server) {
            Some((name, server)) => Some(entry_flags.back(name, server, &mut warnings)??).unzip(),
            None if self.command.is_empty() || is_replay => (None, None),
            None => (
                Some(BackPlan::Process { launch: child.launch(self.command, guards, &mut warnings)?, is_transparent }),
                None,
            ),
        };
        let back = match back.filter(|_| !is_replay) {
            Some(BackPlan::Process { launch, .. }) => BackPlan::Process {
                launch: Launch { inherit_stderr: self.translate, foreground: true, ..launch },
                is_transparent,
            },
            other => other.unwrap_or(BackPlan::None { is_transparent }),
        };
        let plan = self.common.plan(FrontPlan::Stdio(None), back, name.as_deref(), settings.as_slice(), warnings)?;
        Ok((plan, self.common.logging))
    }
}
