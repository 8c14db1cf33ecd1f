//! `login` and `logout`: the tokens of a server, with no client attached.

use std::num::NonZeroU16;

use anyhow::Result;
use clap::Args;
use tracing::warn;

use super::guard_check::GuardCheck;
use super::logging::LogFlags;
use super::oauth::OAuthFlags;
use super::policy::PolicyFlags;
use super::remote::RemoteFlags;
use super::servers::{self, ListFlags};
use crate::commands::login;
use crate::config::oauth::OAuthOptions;
use crate::config::server_list::{Endpoint, EntryTransport};
use crate::config::target::Target;
use crate::config::usage;

const EXAMPLES: &str = "Examples:
  mcp-bridge-host login https://example.com/mcp
  mcp-bridge-host login https://example.com/mcp --device-code
  mcp-bridge-host logout https://example.com/mcp";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct LoginArgs {
    /// The server's URL
    #[arg(required_unless_present = "servers", conflicts_with = "servers")]
    url: Option<String>,
    /// mcp-remote's way to give --callback-port
    #[arg(value_name = "CALLBACK_PORT", conflicts_with = "callback_port", hide = true)]
    bare_callback_port: Option<NonZeroU16>,
    #[command(flatten)]
    list: ListFlags,
    #[command(flatten)]
    remote: RemoteFlags,
    #[command(flatten)]
    oauth: OAuthFlags,
    #[command(flatten)]
    logging: LogFlags,
}

impl LoginArgs {
    pub(crate) fn log_in(self) -> Result<()> {
        let (target, options) = self.start()?;
        if target.has_authorization() {
            return Err(usage("you gave an Authorization header, so there is nothing to log in to"));
        }
        login::log_in(&target, &options)
    }

    pub(crate) fn log_out(self) -> Result<()> {
        let (target, options) = self.start()?;
        login::log_out(&target, &options)
    }

    fn start(self) -> Result<(Target, OAuthOptions)> {
        let (guards, mut warnings) = (GuardCheck { listener: None, policy: &PolicyFlags::default() }, Vec::new());
        let endpoint = match self.list.pick(None, &guards, &mut warnings)?.map(|(name, it)| (name, it.transport)) {
            Some((_, EntryTransport::Endpoint(endpoint))) => *endpoint,
            Some((name, EntryTransport::Program(_))) => {
                return Err(usage(format!("{name} is a command, and has no login")));
            }
            None => Endpoint::at(self.url.as_deref().unwrap_or_default()),
        };
        let target = servers::target(&endpoint, &self.remote, &self.oauth, self.bare_callback_port)?;
        let options = target.oauth().cloned().ok_or_else(|| usage("that server's entry switches OAuth off"))?;
        self.logging.start(target.secrets())?;
        warnings.iter().for_each(|warning| warn!("{warning}"));
        Ok((target, options))
    }
}
