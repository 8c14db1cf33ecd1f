//! `login` and `logout`: the tokens of a server, with no client attached.

use std::num::NonZeroU16;

use anyhow::Result;
use clap::Args;

use super::child::misplaced::Guards;
use super::common::Logging;
use super::oauth::OAuth;
use super::outbound::Outbound;
use super::policy::Policy;
use super::servers::{self, ServerList};
use super::usage;
use crate::auth::{self, Options};
use crate::backs::Target;
use crate::log::log;
use crate::server_list::{Endpoint, Transport};

const EXAMPLES: &str = "Examples:
  mcp-bridge-host login https://example.com/mcp
  mcp-bridge-host login https://example.com/mcp --device-code
  mcp-bridge-host logout https://example.com/mcp";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Login {
    /// The server
    #[arg(required_unless_present = "servers", conflicts_with = "servers")]
    url: Option<String>,
    #[arg(value_name = "CALLBACK_PORT", conflicts_with = "callback_port", hide = true)]
    bare_callback_port: Option<NonZeroU16>,
    #[command(flatten)]
    list: ServerList,
    #[command(flatten)]
    outbound: Outbound,
    #[command(flatten)]
    oauth: OAuth,
    #[command(flatten)]
    logging: Logging,
}

impl Login {
    pub(crate) fn log_in(self) -> Result<()> {
        let (target, options) = self.start()?;
        if target.has_authorization() {
            return Err(usage("with an Authorization of your own there is nothing to log in to"));
        }
        auth::log_in(&target, &options)
    }

    pub(crate) fn log_out(self) -> Result<()> {
        let (target, options) = self.start()?;
        auth::log_out(&target, &options)
    }

    fn start(self) -> Result<(Target, Options)> {
        let (guards, mut warnings) = (Guards { listening: None, policy: &Policy::default() }, Vec::new());
        let endpoint = match self.list.pick(None, &guards, &mut warnings)?.map(|(name, it)| (name, it.transport)) {
            Some((_, Transport::Endpoint(endpoint))) => *endpoint,
            Some((name, Transport::Program(_))) => return Err(usage(format!("{name} is a command, and has no login"))),
            None => Endpoint::at(self.url.as_deref().unwrap_or_default()),
        };
        let target = servers::target(&endpoint, &self.outbound, &self.oauth, self.bare_callback_port)?;
        let options = target.oauth.clone().ok_or_else(|| usage("that server's entry switches OAuth off"))?;
        self.logging.start(target.secrets())?;
        warnings.iter().for_each(|warning| log!(Warn, "{warning}"));
        Ok((target, options))
    }
}
