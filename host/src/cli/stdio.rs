//! `stdio`: a child process behind our own standard streams.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use mcp_bridge_process::Launch;

use super::child::Child;
use super::child::misplaced::Guards;
use super::common::{Common, Logging};
use super::oauth::OAuth;
use super::outbound::Outbound;
use super::servers::{Reach, ServerList};
use crate::plan::{Back, Front, Plan};

const EXAMPLES: &str = "Examples:
  mcp-bridge-host stdio --trace npx -y @modelcontextprotocol/server-everything
  mcp-bridge-host stdio --stdio-mocks-file mocks.json --latency 100ms..500ms";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Stdio {
    /// The command and its arguments; mocks and replays need none
    #[arg(trailing_var_arg = true, conflicts_with = "servers")]
    command: Vec<OsString>,
    /// Translate between the eras of MCP, where client and server differ
    #[arg(long)]
    translate: bool,
    #[command(flatten)]
    list: ServerList,
    #[command(flatten)]
    child: Child,
    #[command(flatten)]
    common: Common,
}

impl Stdio {
    pub(super) fn into_plan(mut self) -> Result<(Plan, Logging)> {
        self.common.intercepting.looks_for_config = true;
        let (is_transparent, is_replay, mut warnings) =
            (!self.translate, self.common.intercepting.is_replay(), Vec::new());
        let (child, guards) = (&self.child, &Guards { listening: None, policy: &self.common.policy });
        child.check(guards, &mut warnings)?;
        let reach = Reach { child: Some(child), outbound: &Outbound::default(), oauth: &OAuth::default(), guards };
        let (name, server) = self.list.pick(Some(child), guards, &mut warnings)?.unzip();
        let (back, settings) = match name.as_deref().zip(server) {
            Some((name, server)) => Some(reach.back(name, server, &mut warnings)??).unzip(),
            None if self.command.is_empty() || is_replay => (None, None),
            None => (
                Some(Back::Process { launch: child.launch(self.command, guards, &mut warnings)?, is_transparent }),
                None,
            ),
        };
        let back = match back.filter(|_| !is_replay) {
            Some(Back::Process { launch, .. }) => Back::Process {
                launch: Launch { inherit_stderr: self.translate, foreground: true, ..launch },
                is_transparent,
            },
            other => other.unwrap_or(Back::None { is_transparent }),
        };
        let plan = self.common.plan(Front::Stdio(None), back, name.as_deref(), settings.as_slice(), warnings)?;
        Ok((plan, self.common.logging))
    }
}
