//! `connect`: a remote back end, behind stdio or HTTP.

use std::ffi::OsString;
use std::num::NonZeroU16;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, ValueEnum};
use mcp_bridge_process::Launch;
use serde::Serialize;
use serde_json::{Value, json};

use super::child::misplaced::Guards;
use super::common::{self, Common, Logging};
use super::edge::SECRET_VARIABLE;
use super::listening::Listening;
use super::oauth::OAuth;
use super::outbound::Outbound;
use super::servers::{Reach, ServerList};
use super::units::{self, Seconds};
use super::{servers, usage, variable};
use crate::fronts::stdin_is_pipe;
use crate::log::Level;
use crate::plan::{Back, Front, Plan};
use crate::server_list::{Endpoint, Transport};

const EXAMPLES: &str = "Examples:
  mcp-bridge-host connect https://example.com/mcp --auth 'Bearer KEY'
  mcp-bridge-host connect https://example.com/mcp --port 9000";

#[derive(Args, Serialize)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("whereto").args(["url", "target_url", "streamable_http", "sse", "servers"])))]
#[serde(rename_all = "camelCase")]
pub(crate) struct Connect {
    /// The server [default: $TARGET_URL, or $URI]
    #[serde(skip)]
    url: Option<String>,
    #[arg(value_name = "CALLBACK_PORT", conflicts_with = "callback_port", hide = true)]
    #[serde(skip)]
    bare_callback_port: Option<NonZeroU16>,
    /// A client to start, and to talk to in the place of our own stdio
    #[arg(last = true, value_name = "CLIENT", conflicts_with = "port")]
    #[serde(skip)]
    client: Vec<OsString>,
    /// The server, to be used with $AUTH or $BEARER_TOKEN
    #[arg(long, value_name = "URL", hide_short_help = true)]
    #[serde(skip)]
    target_url: Option<String>,
    #[arg(long = "streamableHttp", conflicts_with = "transport", hide = true)]
    #[serde(skip)]
    streamable_http: Option<String>,
    #[arg(long, conflicts_with = "transport", hide = true)]
    #[serde(skip)]
    sse: Option<String>,
    #[command(flatten)]
    #[serde(skip)]
    list: ServerList,
    #[command(flatten)]
    #[serde(skip)]
    outbound: Outbound,
    #[arg(long = "outputTransport", value_parser = ["stdio"], conflicts_with = "port", hide = true)]
    #[serde(skip)]
    _output_transport: Option<String>,
    /// [default: http-first]
    #[arg(long, value_parser = transports(), hide_short_help = true)]
    transport: Option<String>,
    /// The method of the ndjson transport [default: POST]
    #[arg(long, value_parser = ["POST", "PUT"], ignore_case = true, hide_short_help = true)]
    method: Option<String>,
    /// Whether a failed connection is tried again, or ends the bridge [default: retry]
    #[arg(long, value_name = "CHOICE", value_parser = ["retry", "exit"], hide_short_help = true)]
    on_error: Option<String>,
    /// How long a request that did not run is tried again [default: 8]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    retry_for: Option<Seconds>,
    /// Talk to the client over stdio, whatever $PORT says
    #[arg(long, conflicts_with = "port", hide_short_help = true)]
    #[serde(skip)]
    stdio: bool,
    #[command(flatten)]
    #[serde(skip)]
    oauth: OAuth,
    #[command(flatten)]
    #[serde(skip)]
    listening: Listening,
    #[command(flatten)]
    #[serde(skip)]
    common: Common,
}

impl Connect {
    pub(super) fn into_plan(mut self) -> Result<(Plan, Logging)> {
        self.read_environment()?;
        self.method = self.method.map(|method| method.to_ascii_uppercase());
        let is_ndjson = self.transport.as_deref() == Some("ndjson");
        if self.method.is_some() && !is_ndjson {
            return Err(usage("--method goes with --transport ndjson"));
        }
        if let Some(host) = self.listening.callback_host() {
            self.oauth.set_callback_host(host);
        }
        let mut warnings = Vec::new();
        self.guards().check_environment(&mut warnings);
        self.guards().check_command(&self.client, &mut warnings);
        let (mut back, own) = self.back(&mut warnings)?;
        let front = match self.listening.port {
            Some(_) if is_ndjson => {
                return Err(usage("--transport ndjson has one client, on stdio, and cannot be used with --port"));
            }
            Some(_) => {
                let max_message = self.common.max_message();
                servers::front([&mut back], self.oauth.is_used(), &self.listening, max_message, &mut warnings)?
            }
            None => {
                self.listening.expect_unused()?;
                Front::Stdio(self.client()?)
            }
        };
        if self.common.intercepting.is_replay() {
            back = Back::None { is_transparent: is_ndjson };
        }
        // The entry's part comes first, so that --transport beats it.
        let settings = [own, json!(self), json!(self.listening)];
        self.common.into_plan(front, back, &settings, warnings)
    }

    pub(super) fn into_edge_plan(mut self, edge: crate::edge::Options) -> Result<(Plan, Logging)> {
        self.listening.port = self.listening.port.or(port_variable()?);
        self.read_environment()?;
        let mut warnings = Vec::new();
        let guards = Guards { listening: Some(&self.listening), policy: &self.common.policy };
        let (endpoint, tools) = match self.list.pick(None, &guards, &mut warnings)? {
            Some((name, server)) => {
                servers::expect_no_loop(&name, &server, &self.listening)?;
                let Transport::Endpoint(endpoint) = server.transport else {
                    return Err(usage(format!("{name} is a command, and the edge needs a URL; use serve")));
                };
                (*endpoint, self.common.policy.narrowed(&server.tools))
            }
            None => (self.typed_endpoint()?, Value::Null),
        };
        let target = self.outbound.target(&endpoint.url, endpoint.headers)?;
        if edge.forwards_auth && target.has_authorization() {
            return Err(usage("--forward-auth cannot be used where the bridge has an Authorization of its own"));
        }
        // A replica on loopback usually stands behind a load balancer.
        if target.has_credentials() {
            self.listening.expect_guard("anyone who reaches this replica")?;
        }
        let (mut front, exposures) = self.listening.front(self.common.max_message(), false, false)?;
        warnings.extend(exposures);
        if edge.secret.is_none() {
            warnings.push(format!("{SECRET_VARIABLE} is not set, so only clients of 2026-07-28 can be served"));
        }
        if let Front::Http { options, .. } = &mut front {
            options.rules.forwards_authorization = edge.forwards_auth;
        }
        let settings = [tools, json!(self), json!(self.listening)];
        let (plan, logging) = self.common.into_plan(front, Back::Remote(Box::new(target)), &settings, warnings)?;
        Ok((Plan { edge: Some(edge), ..plan }, logging))
    }

    fn guards(&self) -> Guards<'_> {
        Guards { listening: self.listening.port.map(|_| &self.listening), policy: &self.common.policy }
    }

    /// With its own part of the core's configuration.
    fn back(&self, warnings: &mut Vec<String>) -> Result<(Back, Value)> {
        let guards = &self.guards();
        let Some((name, server)) = self.list.pick(None, guards, warnings)? else {
            let only = self.streamable_http.as_ref().map(|_| "http-only").or(self.sse.as_ref().map(|_| "sse-only"));
            let target =
                servers::target(&self.typed_endpoint()?, &self.outbound, &self.oauth, self.bare_callback_port)?;
            return Ok((Back::Remote(Box::new(target)), json!({ "transport": only })));
        };
        let has_remote_flags = self.outbound.is_used() || self.oauth.is_used() || self.transport.is_some();
        if has_remote_flags && matches!(server.transport, Transport::Program(_)) {
            return Err(usage("that server is a command, and has no headers, login or transport"));
        }
        if let Some(listening) = guards.listening {
            servers::expect_no_loop(&name, &server, listening)?;
        }
        let reach = Reach { child: None, outbound: &self.outbound, oauth: &self.oauth, guards };
        let (mut back, own) = reach.back(&name, server, warnings)??;
        if let Back::Process { launch, .. } = &mut back {
            launch.inherit_stderr = self.listening.port.is_none();
        }
        Ok((back, own))
    }

    /// The variables have common names, so those that are risky count only where they were meant for us.
    fn read_environment(&mut self) -> Result<()> {
        let url_is_inherited = self.typed_url().is_none() && self.list.file().is_none();
        if url_is_inherited {
            self.target_url = variable("TARGET_URL").or_else(|| variable("URI"));
        }
        if url_is_inherited
            && self.listening.port.is_none()
            && !self.stdio
            && self.client.is_empty()
            && !stdin_is_pipe()
        {
            self.listening.port = port_variable()?;
        }
        if self.common.timeout.is_none() {
            self.common.timeout = variable("TIMEOUT")
                .map(|time| units::duration(&time).map_err(|reason| invalid("TIMEOUT", reason)))
                .transpose()?;
        }
        // Other programs read this one too, and know levels that we do not.
        let inherited_level = variable("LOG_LEVEL").and_then(|level| Level::from_str(&level, true).ok());
        self.common.logging.log_level = self.common.logging.log_level.or(inherited_level);
        Ok(())
    }

    /// An exported token must not go to every URL that is typed.
    fn inherited_authorization(&self) -> Vec<(String, String)> {
        let value = variable("AUTH").or_else(|| variable("BEARER_TOKEN").map(|token| format!("Bearer {token}")));
        Vec::from_iter(value.filter(|_| self.target_url.is_some()).map(|value| ("authorization".into(), value)))
    }

    fn typed_url(&self) -> Option<&str> {
        [&self.url, &self.target_url, &self.streamable_http, &self.sse].into_iter().find_map(Option::as_deref)
    }

    fn typed_endpoint(&self) -> Result<Endpoint> {
        let aside = if self.common.intercepting.has_config() { "; an editor's list goes after --servers" } else { "" };
        let url = self.typed_url().ok_or_else(|| usage(format!("no URL: give one, or set TARGET_URL{aside}")))?;
        Ok(Endpoint { headers: self.inherited_authorization(), ..Endpoint::at(url) })
    }

    fn client(&self) -> Result<Option<Launch>> {
        if self.client.is_empty() {
            return Ok(None);
        }
        let mut launch = Launch { inherit_stderr: true, foreground: true, ..common::launch(self.client.clone()) };
        launch
            .hidden_env
            .extend(["AUTH", "BEARER_TOKEN"].map(OsString::from).into_iter().filter(|_| self.target_url.is_some()));
        launch.check()?;
        Ok(Some(launch))
    }
}

/// Ours, and mcp-proxy's names for two of them.
fn transports() -> impl TypedValueParser<Value = String> {
    let ours = ["http-first", "sse-first", "http-only", "sse-only", "ndjson"].map(PossibleValue::new);
    let theirs = ["streamablehttp", "sse"].map(|name| PossibleValue::new(name).hide(true));
    PossibleValuesParser::new(ours.into_iter().chain(theirs)).map(|name| match name.as_str() {
        "streamablehttp" => "http-only".into(),
        "sse" => "sse-only".into(),
        _ => name,
    })
}

fn port_variable() -> Result<Option<u16>> {
    variable("PORT").map(|port| port.parse().map_err(|error| invalid("PORT", error))).transpose()
}

fn invalid(name: &str, reason: impl std::fmt::Display) -> anyhow::Error {
    usage(format!("the variable {name} is invalid: {reason}"))
}
