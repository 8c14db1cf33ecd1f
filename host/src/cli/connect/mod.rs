//! `connect`: a remote back end, behind stdio or HTTP.

mod replica;

use std::ffi::OsString;
use std::num::NonZeroU16;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use mcp_bridge_common::config::{Front, Http, Isolation, OnError, Remote, Transport, UploadMethod};
use mcp_bridge_process::Launch;

use super::child::ChildFlags;
use super::common::{self, ChosenServer, CommonFlags};
use super::guard_check::GuardCheck;
use super::listener::ListenerFlags;
use super::logging::LogFlags;
use super::oauth::OAuthFlags;
use super::observing::ObservingFlags;
use super::remote::RemoteFlags;
use super::sandbox::SandboxFlags;
use super::servers::{self, EntryFlags, ListFlags, MergeFlags, ServingFlags};
use super::units::{self, Seconds};
use super::variables::variable;
use crate::config::plan::{BackPlan, Mode, Plan, ServerPlan};
use crate::config::server_list::{Endpoint, EntryTransport};
use crate::config::usage;
use crate::inbound::stdin_is_pipe;

const EXAMPLES: &str = "Examples:
  mcp-bridge-host connect https://example.com/mcp --auth 'Bearer KEY'
  mcp-bridge-host connect --merge --servers ~/.cursor/mcp.json";

#[derive(Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("target").args(["url", "target_url", "streamable_http", "sse", "servers"])))]
pub(crate) struct ConnectArgs {
    /// The server's URL [default: $TARGET_URL, or $URI]
    url: Option<String>,
    /// mcp-remote's way to give --callback-port
    #[arg(value_name = "CALLBACK_PORT", conflicts_with = "callback_port", hide = true)]
    bare_callback_port: Option<NonZeroU16>,
    /// A client's command, after --; the bridge starts it, and talks to it over its stdio
    #[arg(last = true, value_name = "CLIENT", conflicts_with = "port")]
    client: Vec<OsString>,
    /// The server's URL; unlike a bare URL, this one gets the credentials in $AUTH or $BEARER_TOKEN
    #[arg(long, value_name = "URL", hide_short_help = true)]
    target_url: Option<String>,
    /// supergateway's way to give a URL with --transport http-only
    #[arg(long = "streamableHttp", conflicts_with = "transport", hide = true)]
    streamable_http: Option<String>,
    /// supergateway's way to give a URL with --transport sse-only
    #[arg(long, conflicts_with = "transport", hide = true)]
    sse: Option<String>,
    #[command(flatten)]
    list: ListFlags,
    #[command(flatten)]
    remote: RemoteFlags,
    /// Accepted for supergateway's sake, and has no effect
    #[arg(long = "outputTransport", value_parser = ["stdio"], conflicts_with = "port", hide = true)]
    _output_transport: Option<String>,
    /// How to reach the server: Streamable HTTP (http), the HTTP+SSE of 2024-11-05 (sse), or JSON lines in one long
    /// request (ndjson); http-first and sse-first fall back to each other [default: http-first]
    #[arg(long, value_parser = transports(), hide_short_help = true)]
    transport: Option<Transport>,
    /// The HTTP method for --transport ndjson [default: POST]
    #[arg(long, value_parser = units::choice(&[("POST", UploadMethod::Post), ("PUT", UploadMethod::Put)]), ignore_case = true, hide_short_help = true)]
    method: Option<UploadMethod>,
    /// Whether the bridge retries or exits when the connection to the server fails [default: retry]
    #[arg(long, value_name = "CHOICE", value_parser = units::choice(&[("retry", OnError::Retry), ("exit", OnError::Exit)]), hide_short_help = true)]
    on_error: Option<OnError>,
    /// How long the bridge keeps retrying a request that the server did not run [default: 8]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    retry_for: Option<Seconds>,
    /// Talk to the client over stdio, even if $PORT is set
    #[arg(long, conflicts_with = "port", hide_short_help = true)]
    stdio: bool,
    #[command(flatten)]
    oauth: OAuthFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
    #[command(flatten)]
    merge: MergeFlags,
    #[command(flatten)]
    listener: ListenerFlags,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    pub(super) observing: ObservingFlags,
}

impl ConnectArgs {
    pub(super) fn into_plan(mut self) -> Result<(Plan, LogFlags)> {
        self.read_environment()?;
        let is_ndjson = self.transport == Some(Transport::Ndjson);
        if self.method.is_some() && !is_ndjson {
            return Err(usage("--method needs --transport ndjson"));
        }
        if let Some(host) = self.listener.callback_host() {
            self.oauth.set_callback_host(host);
        }
        let mut warnings = Vec::new();
        self.guards().check_environment(&mut warnings);
        self.guards().check_command(&self.client, &mut warnings);
        if self.is_merging() {
            return self.into_merged_plan(warnings);
        }
        self.merge.expect_no_set()?;
        let mut server = self.choose(&mut warnings)?;
        if self.sandbox.is_used() && !matches!(server.back, BackPlan::Process(_)) {
            return Err(usage("the sandbox's flags are for a command from --servers; a URL cannot be confined"));
        }
        server.remote = self.remote_settings(server.remote);
        let mode = match self.listener.port {
            Some(_) if is_ndjson => {
                return Err(usage("--transport ndjson has one client, on stdio, and cannot be used with --port"));
            }
            Some(_) => {
                let (backs, max_message) = ([&mut server.back], self.common.max_message());
                let listener =
                    servers::listener_for(backs, self.oauth.is_used(), &self.listener, max_message, &mut warnings)?;
                let front = Front::Http(self.listener.http(Http::default()));
                Mode::Http { listener, server: self.server_plan(front, server, &mut warnings)?, is_demo: false }
            }
            None => {
                self.listener.expect_unused()?;
                // A replay of lines that are not MCP has nothing to translate.
                let front = Front::Stdio { transparent: is_ndjson && self.common.interceptors.is_replay() };
                Mode::Stdio { client: self.client()?, server: self.server_plan(front, server, &mut warnings)? }
            }
        };
        Ok(self.common.plan(mode, warnings))
    }

    fn is_merging(&self) -> bool {
        self.merge.merge && self.list.file().is_some() && self.list.name().is_none()
    }

    fn expect_no_flags_of_one(&self) -> Result<()> {
        let has_any =
            self.remote.is_used() || self.oauth.is_used() || self.transport.is_some() || self.on_error.is_some();
        let refusal =
            "under --merge, a header, a login or a transport belongs in its server's entry, and not in a flag";
        if has_any { Err(usage(refusal)) } else { Ok(()) }
    }

    /// On stdio the one client has every server to itself.
    fn into_merged_plan(self, warnings: Vec<String>) -> Result<(Plan, LogFlags)> {
        self.expect_no_flags_of_one()?;
        let (client, is_stdio) = (self.client()?, self.listener.port.is_none());
        if is_stdio {
            self.listener.expect_unused()?;
        }
        let Self { list, merge, listener, common, sandbox, .. } = self;
        let (child, isolate) =
            (ChildFlags::with_sandbox(sandbox), if is_stdio { Isolation::Session } else { Isolation::None });
        let (max_isolated, cancel_grace, turn_timeout, commands) = Default::default();
        ServingFlags {
            list,
            merge,
            child,
            listener,
            common,
            isolate,
            max_isolated,
            cancel_grace,
            turn_timeout,
            commands,
            is_stdio,
        }
        .into_set_plan(client, warnings)
    }

    fn server_plan(&self, front: Front, mut server: ChosenServer, warnings: &mut Vec<String>) -> Result<ServerPlan> {
        if self.common.interceptors.is_replay() {
            server.back = BackPlan::None;
        }
        let mut plan = self.common.server_plan(front, server, None, warnings)?;
        plan.config.server.on_error = self.on_error.unwrap_or_default();
        self.listener.apply(&mut plan)?;
        self.merge.make_lazy(&mut plan)?;
        Ok(plan)
    }

    /// These flags, over `defaults`.
    fn remote_settings(&self, defaults: Remote) -> Remote {
        Remote {
            transport: self.transport.unwrap_or(defaults.transport),
            method: self.method.unwrap_or(defaults.method),
            retry_for: self.retry_for.map_or(defaults.retry_for, Into::into),
            ping_interval: self.listener.ping_interval(),
            ..defaults
        }
    }

    fn guards(&self) -> GuardCheck<'_> {
        GuardCheck { listener: self.listener.port.map(|_| &self.listener), policy: &self.common.policy }
    }

    fn choose(&self, warnings: &mut Vec<String>) -> Result<ChosenServer> {
        let guards = &self.guards();
        let Some((name, server)) = self.list.pick(None, guards, warnings)? else {
            let only = self
                .streamable_http
                .as_ref()
                .map(|_| Transport::HttpOnly)
                .or(self.sse.as_ref().map(|_| Transport::SseOnly));
            let target = servers::target(&self.typed_endpoint()?, &self.remote, &self.oauth, self.bare_callback_port)?;
            let remote = Remote { transport: only.unwrap_or_default(), ..Remote::default() };
            return Ok(ChosenServer { remote, ..BackPlan::Remote(Box::new(target)).into() });
        };
        let has_remote_flags = self.remote.is_used() || self.oauth.is_used() || self.transport.is_some();
        if has_remote_flags && matches!(server.transport, EntryTransport::Program(_)) {
            return Err(usage("that server is a command, and has no headers, login or transport"));
        }
        if let Some(listener) = guards.listener {
            servers::expect_no_loop(&name, &server, listener)?;
        }
        let entry_flags =
            EntryFlags { child: None, sandbox: &self.sandbox, remote: &self.remote, oauth: &self.oauth, guards };
        let mut server = entry_flags.choose(&name, server, warnings)??;
        if let BackPlan::Process(launch) = &mut server.back {
            launch.inherit_stderr = self.listener.port.is_none();
        }
        Ok(server)
    }

    /// The variables have common names, so those that are risky count only where they were meant for us.
    fn read_environment(&mut self) -> Result<()> {
        let url_is_inherited = self.typed_url().is_none() && self.list.file().is_none();
        if url_is_inherited {
            self.target_url = variable("TARGET_URL").or_else(|| variable("URI"));
        }
        if url_is_inherited && self.listener.port.is_none() && !self.stdio && self.client.is_empty() && !stdin_is_pipe()
        {
            self.listener.port = port_variable()?;
        }
        if self.common.timeout.is_none() {
            self.common.timeout = variable("TIMEOUT")
                .map(|time| units::duration(&time).map_err(|reason| invalid("TIMEOUT", reason)))
                .transpose()?;
        }
        self.common.logging.fall_back_to(variable("LOG_LEVEL"));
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
        let aside = if self.common.interceptors.has_config() { "; an editor's list goes after --servers" } else { "" };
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
fn transports() -> impl TypedValueParser<Value = Transport> {
    const NAMES: [(&str, Transport); 7] = [
        ("http-first", Transport::HttpFirst),
        ("sse-first", Transport::SseFirst),
        ("http-only", Transport::HttpOnly),
        ("sse-only", Transport::SseOnly),
        ("ndjson", Transport::Ndjson),
        ("streamablehttp", Transport::HttpOnly),
        ("sse", Transport::SseOnly),
    ];
    let names = NAMES.map(|(name, _)| PossibleValue::new(name).hide(matches!(name, "streamablehttp" | "sse")));
    PossibleValuesParser::new(names).map(|name| units::meaning(&NAMES, &name))
}

fn port_variable() -> Result<Option<u16>> {
    variable("PORT").map(|port| port.parse().map_err(|error| invalid("PORT", error))).transpose()
}

fn invalid(name: &str, reason: impl std::fmt::Display) -> anyhow::Error {
    usage(format!("the variable {name} is invalid: {reason}"))
}
