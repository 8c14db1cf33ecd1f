//! The plan of the `edge` verb, which shares the flags of `connect`.

use anyhow::Result;
use mcp_bridge_common::config::{Access, Back, Config, Front, Http, Remote};

use super::{ConnectArgs, port_variable};
use crate::cli::guard_check::GuardCheck;
use crate::cli::logging::LogFlags;
use crate::cli::servers::{self, EntryFlags};
use crate::cli::variables::SECRET_VARIABLE;
use crate::config::edge::{EdgePlan, MergedList};
use crate::config::plan::{BackPlan, Mode, Plan};
use crate::config::server_list::{EntryTransport, ToolFilter};
use crate::config::target::{Login, Target};
use crate::config::usage;
use crate::net::urls;

impl ConnectArgs {
    pub(in crate::cli) fn into_edge_plan(
        mut self,
        secret: Option<String>,
        forwards_auth: bool,
    ) -> Result<(Plan, LogFlags)> {
        self.listener.port = self.listener.port.or(port_variable()?);
        self.read_environment()?;
        let mut warnings = Vec::new();
        let (targets, tools, merged) = if self.is_merging() {
            let (targets, merged) = self.edge_members(&mut warnings)?;
            (targets, None, Some(merged))
        } else {
            let (target, tools, name) = self.edge_target(&mut warnings)?;
            (vec![target], Some((tools, name)), None)
        };
        if forwards_auth && targets.iter().any(Target::has_authorization) {
            return Err(usage("--forward-auth cannot be used if the bridge sends its own Authorization header"));
        }
        // A replica on loopback usually stands behind a load balancer.
        if targets.iter().any(Target::has_credentials) {
            self.listener.expect_guard("anyone who reaches this replica")?;
        }
        let (mut listener, exposures) = self.listener.options(self.common.max_message(), false)?;
        warnings.extend(exposures);
        if secret.is_none() {
            warnings.push(format!("{SECRET_VARIABLE} is not set, so only clients of 2026-07-28 can be served"));
        }
        listener.rules.forwards_authorization = forwards_auth;
        let (http, remote) = (self.listener.http(Http::for_edge()), self.remote_settings(Remote::for_edge()));
        let config = Config {
            policy: tools
                .as_ref()
                .map(|(tools, name)| self.common.policy.rules(tools, name.as_deref()))
                .unwrap_or_default(),
            access: Access {
                roles: listener.access.roles.is_some(),
                server_name: tools.and_then(|(_, name)| name),
                ..Access::default()
            },
            ..self.common.config(Front::Http(http), Back::Remote(remote))?
        };
        let edge = EdgePlan { config, targets, merged, secret, forwards_auth };
        Ok(self.common.plan(Mode::Edge { listener, edge }, warnings))
    }

    fn edge_target(&self, warnings: &mut Vec<String>) -> Result<(Target, ToolFilter, Option<String>)> {
        self.merge.expect_no_set()?;
        let guards = GuardCheck { listener: Some(&self.listener), policy: &self.common.policy };
        let (endpoint, tools, name) = match self.list.pick(None, &guards, warnings)? {
            Some((name, server)) => {
                servers::expect_no_loop(&name, &server, &self.listener)?;
                let EntryTransport::Endpoint(endpoint) = server.transport else { return Err(not_for_the_edge(&name)) };
                (*endpoint, server.tools, Some(name))
            }
            None => (self.typed_endpoint()?, ToolFilter::default(), None),
        };
        Ok((self.remote.target(&endpoint.url, endpoint.headers)?, tools, name))
    }

    /// With the list as the component reads it, which holds no credential.
    fn edge_members(&self, warnings: &mut Vec<String>) -> Result<(Vec<Target>, MergedList)> {
        self.expect_no_flags_of_one()?;
        let guards = &GuardCheck { listener: Some(&self.listener), policy: &self.common.policy };
        let entry_flags =
            EntryFlags { child: None, sandbox: &self.sandbox, remote: &self.remote, oauth: &self.oauth, guards };
        let (mut targets, mut entries, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for member in servers::members(&self.list, &entry_flags, true, warnings)? {
            let name = member.name.unwrap_or_default();
            let server = member.server.map_err(|error| usage(format!("{name}: {error:#}")))?;
            let BackPlan::Remote(target) = server.back else { return Err(not_for_the_edge(&name)) };
            let mut entry = serde_json::to_value(self.common.policy.rules(&server.tools, Some(&name)))?;
            (entry["url"], entry["prefix"]) =
                (urls::bare(&target.url).into(), member.prefix.unwrap_or(name.clone()).into());
            entries.push(format!("{}:{entry}", serde_json::Value::from(&*name)));
            names.push(name);
            targets.push(Target { login: Login::Off, ..*target });
        }
        let list = format!(r#"{{"servers":{{{}}}}}"#, entries.join(","));
        Ok((targets, MergedList { list, names, merge: self.merge.config() }))
    }
}

fn not_for_the_edge(name: &str) -> anyhow::Error {
    usage(format!("{name} is a command, and the edge needs a URL; use serve"))
}
