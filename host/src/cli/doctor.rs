//! `doctor`: the flags that reach a server, with no front.

use std::ffi::OsString;

use anyhow::Result;
use clap::{ArgGroup, Args, Parser};
use serde_json::{Value, json};

use super::child::Child;
use super::child::misplaced::Guards;
use super::common::Common;
use super::oauth::OAuth;
use super::outbound::Outbound;
use super::policy::Policy;
use super::servers::{self, Reach, ServerList};
use super::units::{self, Seconds};
use super::usage;
use crate::doctor::{Case, Listed, Subject};
use crate::plan::{Back, Front, Plan};
use crate::server_list::{Endpoint, Entry, State};

const EXAMPLES: &str = "Examples:
  mcp-bridge-host doctor https://example.com/mcp
  mcp-bridge-host doctor -- npx -y @modelcontextprotocol/server-everything
  mcp-bridge-host doctor --servers ~/.cursor/mcp.json";

#[derive(Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("patient").args(["url", "command", "servers"]).required(true)))]
pub(crate) struct Doctor {
    /// A remote server
    #[arg(conflicts_with_all = ["env", "env_file", "cwd", "sandbox", "allow_read", "allow_write", "allow_net"])]
    url: Option<String>,
    /// A server's command and arguments, after --
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// How long to wait for each answer
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "30")]
    timeout: Seconds,
    #[command(flatten)]
    list: ServerList,
    #[command(flatten)]
    outbound: Outbound,
    #[command(flatten)]
    child: Child,
    #[command(flatten)]
    oauth: OAuth,
}

#[derive(Parser)]
struct Defaults {
    #[command(flatten)]
    common: Common,
}

impl Doctor {
    pub(crate) fn into_case(self) -> Result<Case> {
        let guards = &Guards { listening: None, policy: &Policy::default() };
        let reach = Reach { child: Some(&self.child), outbound: &self.outbound, oauth: &self.oauth, guards };
        let is_whole_list = self.list.file().is_some() && self.list.name().is_none();
        let subject = if is_whole_list { self.all(&reach)? } else { self.one(&reach)? };
        Ok(Case { subject, timeout: self.timeout.0, wants_json: self.json })
    }

    fn one(&self, reach: &Reach) -> Result<Subject> {
        let mut warnings = Vec::new();
        let back = match (self.list.pick(reach.child, reach.guards, &mut warnings)?, &self.url) {
            (Some((name, server)), _) => reach.back(&name, server, &mut warnings)?,
            (None, Some(url)) => servers::target(&Endpoint::at(url), &self.outbound, &self.oauth, None)
                .map(|target| (Back::Remote(Box::new(target)), Value::Null)),
            (None, None) => self
                .child
                .launch(self.command.clone(), reach.guards, &mut warnings)
                .map(|launch| (Back::Process { launch, is_transparent: false }, Value::Null)),
        };
        match back {
            Ok(back) => Ok(Subject::Server(self.plan(back, warnings)?)),
            Err(error) if error.is::<std::io::Error>() => Ok(Subject::MissingCommand(error.to_string())),
            Err(error) => Err(error),
        }
    }

    fn all(&self, reach: &Reach) -> Result<Subject> {
        if self.outbound.is_used() || self.oauth.is_used() {
            return Err(usage("a header or an OAuth flag would go to every server; pick one with --server NAME"));
        }
        let mut listed = Vec::new();
        for Entry { name, state, mut warnings } in self.list.entries(reach.child, reach.guards, &mut Vec::new())? {
            let state = match state {
                State::On(server) => match reach.back(&name, *server, &mut warnings).flatten() {
                    Ok(back) => Listed::On(self.plan(back, warnings)?),
                    Err(error) => Listed::Wrong(format!("{error:#}")),
                },
                State::Off(cause) => Listed::Off(cause),
                State::Skipped(cause) => Listed::Skipped(cause),
                State::Wrong(cause) => Listed::Wrong(cause),
            };
            listed.push((name, state));
        }
        Ok(Subject::List(listed))
    }

    fn plan(&self, (mut back, own): (Back, Value), warnings: Vec<String>) -> Result<Box<Plan>> {
        if let Back::Remote(target) = &mut back {
            target.oauth.iter_mut().for_each(|options| options.may_log_in = false);
        }
        let settings = json!({ "trace": true, "initTimeout": self.timeout, "timeout": self.timeout, "retryFor": 0 });
        let defaults = Defaults::parse_from([super::NAME]).common;
        defaults.plan(Front::Stdio(None), back, None, &[own, settings], warnings).map(Box::new)
    }
}
