//! `connect`: a remote back end, behind stdio or HTTP.

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, ValueEnum};
use mcp_bridge_process::Launch;
use serde::Serialize;
use serde_json::json;

use super::common::{self, Common, Logging};
use super::edge::SECRET_VARIABLE;
use super::listening::Listening;
use super::oauth::OAuth;
use super::outbound::Outbound;
use super::units::{self, Seconds};
use super::{servers, usage, variable};
use crate::backs::Target;
use crate::fronts::stdin_is_pipe;
use crate::log::Level;
use crate::plan::{Back, Front, Plan};
use crate::server_list::{Endpoint, Server};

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
    /// Take the server from an editor's config
    #[arg(long, alias = "config", value_name = "FILE")]
    #[serde(skip)]
    servers: Option<PathBuf>,
    /// Its name there
    #[arg(long, value_name = "NAME", requires = "servers")]
    #[serde(skip)]
    server: Option<String>,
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
        let mut warnings = Vec::new();
        let mut back = self.back(&mut warnings)?;
        let max_message = self.common.max_message();
        let front = match self.listening.port {
            Some(_) if is_ndjson => {
                return Err(usage("--transport ndjson has one client, on stdio, and cannot be used with --port"));
            }
            Some(_) => {
                let mut holds_credentials = self.oauth.is_used();
                if let Back::Remote(target) = &mut back {
                    target.is_login_withheld =
                        target.oauth.take_if(|_| !self.listening.may_lend_login(max_message)).is_some();
                    holds_credentials |= target.has_credentials();
                }
                let (front, exposures) = self.listening.front(max_message, holds_credentials, false)?;
                warnings.extend(exposures);
                front
            }
            None => {
                self.listening.expect_unused()?;
                Front::Stdio(self.client()?)
            }
        };
        if self.common.intercepting.is_replay() {
            back = Back::None { is_transparent: is_ndjson };
        }
        let settings = [json!(self), json!(self.listening)];
        self.common.into_plan(front, back, &settings, warnings)
    }

    pub(super) fn into_edge_plan(mut self, edge: crate::edge::Options) -> Result<(Plan, Logging)> {
        self.listening.port = self.listening.port.or(port_variable()?);
        self.read_environment()?;
        let target = self.target(self.typed_url()?, self.inherited_authorization())?;
        let target = Target { oauth: None, ..target };
        if edge.forwards_auth && target.has_authorization() {
            return Err(usage("--forward-auth cannot be used where the bridge has an Authorization of its own"));
        }
        // A replica on loopback usually stands behind a load balancer.
        if target.has_credentials() {
            self.listening.expect_guard("anyone who reaches this replica")?;
        }
        let (mut front, mut warnings) = self.listening.front(self.common.max_message(), false, false)?;
        if edge.secret.is_none() {
            warnings.push(format!("{SECRET_VARIABLE} is not set, so only clients of 2026-07-28 can be served"));
        }
        if let Front::Http { options, .. } = &mut front {
            options.rules.forwards_authorization = edge.forwards_auth;
        }
        let settings = [json!(self), json!(self.listening)];
        let (plan, logging) = self.common.into_plan(front, Back::Remote(Box::new(target)), &settings, warnings)?;
        Ok((Plan { edge: Some(edge), ..plan }, logging))
    }

    fn back(&mut self, warnings: &mut Vec<String>) -> Result<Back> {
        let Some(file) = &self.servers else {
            let only = [(&self.streamable_http, "http-only"), (&self.sse, "sse-only")]
                .into_iter()
                .find(|(url, _)| url.is_some());
            self.transport = only.map(|(_, transport)| transport.into()).or(self.transport.take());
            return Ok(Back::Remote(Box::new(self.target(self.typed_url()?, self.inherited_authorization())?)));
        };
        let (server, doubts) = servers::pick(file, self.server.as_deref())?;
        warnings.extend(doubts);
        match server {
            Server::Endpoint(Endpoint { url, headers, is_sse }) => {
                self.transport = self.transport.take().or(is_sse.then(|| "sse-first".into()));
                Ok(Back::Remote(Box::new(self.target(&url, headers)?)))
            }
            Server::Program(_) if self.outbound.is_used() || self.oauth.is_used() || self.transport.is_some() => {
                Err(usage("that server is a command, and has no headers, login or transport"))
            }
            Server::Program(program) => {
                let launch = Launch { inherit_stderr: self.listening.port.is_none(), ..servers::launch(program) };
                launch.check()?;
                Ok(Back::Process { launch, is_transparent: false })
            }
        }
    }

    /// The variables have common names, so those that are risky count only where they were meant for us.
    fn read_environment(&mut self) -> Result<()> {
        let url_is_inherited = self.typed_url().is_err() && self.servers.is_none();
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

    fn typed_url(&self) -> Result<&str> {
        let urls = [&self.url, &self.target_url, &self.streamable_http, &self.sse];
        urls.into_iter().find_map(Option::as_deref).ok_or_else(|| usage("no URL: give one, or set TARGET_URL"))
    }

    fn target(&self, url: &str, headers: Vec<(String, String)>) -> Result<Target> {
        let target = self.outbound.target(url, headers)?;
        Ok(Target { oauth: Some(self.oauth.options(&target, url, self.bare_callback_port)?), ..target })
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
