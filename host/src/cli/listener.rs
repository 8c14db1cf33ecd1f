//! The flags of an HTTP front, under `serve` and `connect --port`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use hyper::header::HeaderName;
use mcp_bridge_common::config::Http;
use mcp_bridge_gate::{Rules, normalize_origin};

use super::callers::CallerFlags;
use super::credentials::{Credential, CredentialParser, is_placeholder};
use super::issuer::IssuerFlags;
use super::login_server::LoginServerFlags;
use super::units::{self, Seconds};
use super::usage_errors::shown;
use super::variables::{API_KEY_VARIABLE, FOREIGN_KEY_VARIABLE};
use crate::config::listener::ListenerOptions;
use crate::config::plan::ServerPlan;
use crate::config::usage;
use crate::net::listen::resolve;
use crate::net::urls;

/// What stands for the value of a `--keep-alive` that has none.
pub(super) const PING: &str = "ping";
const PING_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(next_help_heading = "HTTP endpoint")]
pub(super) struct ListenerFlags {
    /// Listen for HTTP clients on this port; 0 picks a free one [default: 8000 under serve]
    #[arg(long)]
    pub(super) port: Option<u16>,
    /// The address to listen on; with no port, the OAuth callback's host [default: localhost]
    #[arg(long, value_name = "ADDRESS")]
    host: Option<String>,
    /// Write the port's number to this file once the bridge is listening
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    port_file: Option<PathBuf>,
    /// The path of the MCP endpoint
    #[arg(long, alias = "streamableHttpPath", default_value = Http::PATH, value_parser = path, hide_short_help = true)]
    path: String,
    /// The path where HTTP+SSE clients (2024-11-05) open their stream [default: /sse]
    #[arg(long, alias = "ssePath", value_name = "PATH", value_parser = path, hide_short_help = true)]
    sse_path: Option<String>,
    /// The path where HTTP+SSE clients post their messages [default: /message]
    #[arg(long, alias = "messagePath", value_name = "PATH", value_parser = path, hide_short_help = true)]
    message_path: Option<String>,
    /// The URL at which HTTP+SSE clients reach the bridge through a proxy, such as https://example.com/tools
    #[arg(long, alias = "baseUrl", value_name = "URL", value_parser = base_url, hide_short_help = true)]
    base_url: Option<String>,
    /// The path of the health check; repeatable
    #[arg(long, alias = "healthEndpoint", value_name = "PATH", default_value = "/health", value_parser = path, hide_short_help = true)]
    health: Vec<String>,
    /// Give clients no session ids, and require none
    #[arg(long, hide_short_help = true)]
    pub(super) stateless: bool,

    /// Require this key of clients; ${NAME} and @FILE work; repeatable
    #[arg(long, alias = "apiKey", value_name = "KEY", value_parser = CredentialParser::Keys, env = API_KEY_VARIABLE, hide_env_values = true)]
    api_key: Vec<Credential>,
    #[command(flatten)]
    pub(super) callers: CallerFlags,
    #[command(flatten)]
    issuer: IssuerFlags,
    #[command(flatten)]
    pub(super) login: LoginServerFlags,
    /// Allow clients with no key or token to use the bridge's credentials for the server
    #[arg(long, hide_short_help = true)]
    no_auth: bool,
    /// Allow web pages of these origins to call the endpoint; with no origin, allow every page
    #[arg(long, value_name = "ORIGIN", num_args = 0.., value_delimiter = ',', hide_short_help = true)]
    cors: Option<Vec<String>>,
    /// Allow web pages of this origin to call the endpoint; repeatable
    #[arg(long, value_name = "ORIGIN", num_args = 1.., value_delimiter = ',', hide_short_help = true)]
    allow_origin: Vec<String>,
    /// A host name by which clients reach the bridge, to accept in Host and Origin; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', hide_short_help = true)]
    public_host: Vec<String>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key", hide_short_help = true)]
    tls_cert: Option<PathBuf>,
    /// The PEM private key for --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert", hide_short_help = true)]
    tls_key: Option<PathBuf>,

    /// How many requests a second each API key or token subject may send; with neither, each client address
    #[arg(long, value_name = "N", value_parser = units::rate, hide_short_help = true)]
    rate_limit: Option<f64>,
    /// Take a client's address from this header of your reverse proxy, such as X-Forwarded-For; its last value counts
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    client_address_header: Option<HeaderName>,
    /// How many sessions may be open at once [default: 100000, or 64 with --isolate session]
    #[arg(long, value_name = "N", hide_short_help = true)]
    max_sessions: Option<u32>,
    /// How many connections may be open at once
    #[arg(long, value_name = "N", default_value = "16384", hide_short_help = true)]
    max_connections: usize,
    /// How many threads take over connections that have TLS, or that arrive under load; 0 keeps all on one thread
    /// [default: one less than the processors, at most 4; under edge, one for each processor]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1024), hide_short_help = true)]
    workers: Option<u16>,
    /// End a session that has been idle for this long [default: 1800]
    #[arg(long, value_name = "TIME", value_parser = units::period, hide_short_help = true)]
    session_timeout: Option<Seconds>,
    /// supergateway's --session-timeout, in milliseconds
    #[arg(long = "sessionTimeout", value_parser = units::milliseconds, conflicts_with = "session_timeout", hide = true)]
    session_timeout_ms: Option<Seconds>,
    /// How often to send an SSE comment on a quiet stream, to keep it open [default: 15]
    #[arg(long, value_name = "TIME", value_parser = keep_alive, hide_short_help = true)]
    keep_alive: Option<KeepAlive>,
    /// Ping a server at a URL this often, to keep its session alive; under connect, --keep-alive with no value sets
    /// this to 30
    #[arg(long, value_name = "TIME", value_parser = units::period, hide_short_help = true)]
    ping_interval: Option<Seconds>,
    /// How many bytes of events to keep, so that a client can resume a broken stream [default: 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size, hide_short_help = true)]
    resume_buffer: Option<usize>,
    /// How long a client may take for the TLS handshake, and to send a request's headers
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "10", hide_short_help = true)]
    header_timeout: Seconds,
    /// Disconnect a client that pauses for this long while it sends a body or reads a reply
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "60", hide_short_help = true)]
    stall_timeout: Seconds,
}

#[derive(Clone)]
enum KeepAlive {
    Comments(Seconds),
    /// As mcp-remote means the flag.
    Pings,
}

impl ListenerFlags {
    /// Refuses the guards and modes that would have no effect without a port.
    pub(super) fn expect_unused(&self) -> Result<()> {
        let flags = [
            ("--api-key", self.api_key.iter().any(|key| key.is_from_flag)),
            ("--keys", self.callers.keys.is_some()),
            ("--access", self.callers.access.is_some()),
            ("--oauth-issuer", self.issuer.is_set()),
            ("--login", self.login.login),
            ("--tls-cert", self.tls_cert.is_some()),
            ("--cors", self.cors.is_some()),
            ("--allow-origin", !self.allow_origin.is_empty()),
            ("--public-host", !self.public_host.is_empty()),
            ("--base-url", self.base_url.is_some()),
            ("--rate-limit", self.rate_limit.is_some()),
            ("--port-file", self.port_file.is_some()),
            ("--stateless", self.stateless),
        ];
        let used = flags.into_iter().find(|(_, is_used)| *is_used);
        used.map_or(Ok(()), |(flag, _)| {
            Err(usage(format!("{flag} is about the bridge's own endpoint, and needs --port")))
        })
    }

    /// `--host` as mcp-remote means it. Beside a port it is the address to listen on.
    pub(super) fn callback_host(&self) -> Option<&str> {
        self.host.as_deref().filter(|_| self.port.is_none())
    }

    /// Tells a server's core of the callers, and keeps a confined server away from the files that admit them.
    pub(super) fn apply(&self, plan: &mut ServerPlan) -> Result<()> {
        self.callers.apply(plan, self.login.store())
    }

    pub(super) fn public_hosts(&self) -> &[String] {
        &self.public_host
    }

    /// Whether callers need neither a key nor a token.
    pub(super) fn is_open(&self) -> bool {
        self.keys().is_empty() && self.callers.keys.is_none() && !self.issuer.is_set() && !self.login.login
    }

    fn keys(&self) -> Vec<String> {
        let own = self.api_key.iter().flat_map(|key| &key.secrets).map(|key| key.trim().to_owned());
        // An empty one counts, and so stops the start.
        let foreign = std::env::var(FOREIGN_KEY_VARIABLE).ok().map(|key| key.trim().to_owned());
        own.chain(foreign.filter(|_| self.api_key.is_empty() && !self.issuer.is_set())).collect()
    }

    /// The public hosts, and that of `--base-url` where `Host` is checked at all.
    fn names(&self, is_loopback: bool) -> Vec<String> {
        let base = self.base_url.as_deref().and_then(urls::web_url).filter(|url| !urls::is_loopback(url));
        let base = base.filter(|_| is_loopback || !self.public_host.is_empty()).map(|url| url.authority().to_owned());
        self.public_host.iter().cloned().chain(base.filter(|name| !self.public_host.contains(name))).collect()
    }

    /// For a bridge that holds credentials, and that `who` can reach.
    pub(super) fn expect_guard(&self, who: &str) -> Result<()> {
        let advice = "set --api-key, --keys or --oauth-issuer, or confirm with --no-auth";
        let refusal = || usage(format!("{who} could use your credentials for the remote server; {advice}"));
        if self.is_open() && !self.no_auth { Err(refusal()) } else { Ok(()) }
    }

    /// A login is a credential too, and is not shared with whoever reaches the port.
    pub(super) fn may_share_login(&self, max_message: usize) -> bool {
        self.options(max_message, true).is_ok()
    }

    /// The core's side of the endpoint: these flags, over `defaults`.
    pub(super) fn http(&self, defaults: Http) -> Http {
        let comments = if let Some(KeepAlive::Comments(interval)) = self.keep_alive { Some(interval) } else { None };
        Http {
            path: self.path.clone(),
            sse_path: self.sse_path.clone().unwrap_or(defaults.sse_path),
            message_path: self.message_path.clone().unwrap_or(defaults.message_path),
            base_url: self.base_url.clone().filter(|url| !url.is_empty()),
            stateless: self.stateless,
            isolate: defaults.isolate,
            links: defaults.links,
            max_isolated: defaults.max_isolated,
            metrics: defaults.metrics,
            max_sessions: self.max_sessions.map(|count| count as usize),
            resume_buffer: self.resume_buffer.unwrap_or(defaults.resume_buffer),
            keep_alive: comments.map_or(defaults.keep_alive, Into::into),
            session_timeout: self
                .session_timeout
                .or(self.session_timeout_ms)
                .map_or(defaults.session_timeout, Into::into),
        }
    }

    /// For a server at a URL.
    pub(super) fn ping_interval(&self) -> Option<Duration> {
        let of_keep_alive = matches!(self.keep_alive, Some(KeepAlive::Pings)).then_some(PING_INTERVAL);
        self.ping_interval.map(Into::into).or(of_keep_alive)
    }

    /// The host's side of the endpoint, and what the user should be warned of.
    pub(super) fn options(
        &self,
        max_message: usize,
        holds_credentials: bool,
    ) -> Result<(ListenerOptions, Vec<String>)> {
        let host = self.host.as_deref().unwrap_or("localhost");
        let addresses = resolve(host)?;
        let is_loopback = addresses.iter().all(|address| address.is_loopback());
        let named_origins = || self.cors.iter().flatten().chain(&self.allow_origin);
        let allows_any_origin =
            self.cors.as_ref().is_some_and(Vec::is_empty) || named_origins().any(|origin| origin == "*");
        let origin = |text: &String| {
            normalize_origin(text)
                .ok_or_else(|| usage(format!("{} is not an origin such as https://app.example.com", shown(text))))
        };
        let origins = named_origins().filter(|origin| *origin != "*").map(origin).collect::<Result<_>>()?;
        let (api_keys, names) = (self.keys(), self.names(is_loopback));
        if api_keys.iter().any(String::is_empty) {
            return Err(usage(format!("the API key is empty (--api-key, {API_KEY_VARIABLE}, {FOREIGN_KEY_VARIABLE})")));
        }

        if self.callers.access.is_some() && self.is_open() {
            return Err(usage("--access needs callers to give roles to: add --keys, --api-key or --oauth-issuer"));
        }

        let exposures = [
            (!is_loopback, format!("anyone who can reach {host}")),
            (is_loopback && !names.is_empty(), format!("anyone who can reach {}", names.join(" or "))),
            (allows_any_origin, "any web page".to_owned()),
        ];
        let mut warnings = Vec::new();
        if api_keys.iter().any(|key| is_placeholder(key)) {
            let advice = "only --api-key '${NAME}' is expanded";
            warnings.push(format!(
                "an API key looks like a variable's name, but that text itself is used as the key; {advice}"
            ));
        }
        for (_, who) in exposures.iter().filter(|(is_exposed, _)| *is_exposed && self.is_open()) {
            if holds_credentials {
                self.expect_guard(who)?;
            }
            warnings
                .push(format!("NO AUTHENTICATION: {who} can use this server; set --api-key, --keys or --oauth-issuer"));
        }

        let rules = Rules {
            hosts: (is_loopback || !names.is_empty()).then(|| names.clone()),
            origins,
            allows_any_origin,
            api_keys,
            has_named_keys: self.callers.keys.is_some(),
            forwards_authorization: false,
            rate_limit: self.rate_limit,
        };
        let endpoints = vec![self.path.clone(), self.sse_path.clone().unwrap_or_else(|| Http::SSE_PATH.into())];
        let options = ListenerOptions {
            addresses,
            port: self.port.unwrap_or(8000),
            port_file: self.port_file.clone(),
            tls: self.tls_cert.clone().zip(self.tls_key.clone()),
            rules,
            login: self.login.options(&self.callers, is_loopback || !names.is_empty())?,
            oauth: self.issuer.policy(self.login.login, is_loopback, &names, endpoints, &self.callers.groups_claim)?,
            access: self.callers.options(),
            address_header: self.client_address_header.clone(),
            path: self.path.clone(),
            mounts: vec![String::new()],
            health_paths: self.health.iter().map(|path| path.trim_end_matches('/').to_owned()).collect(),
            max_connections: self.max_connections,
            workers: self.workers.map(usize::from),
            max_message,
            header_timeout: self.header_timeout.0,
            stall_timeout: self.stall_timeout.0,
        };
        Ok((options, warnings))
    }
}

fn keep_alive(text: &str) -> Result<KeepAlive, String> {
    if text == PING { Ok(KeepAlive::Pings) } else { units::period(text).map(KeepAlive::Comments) }
}

/// A URL, a path or nothing, as supergateway takes it.
fn base_url(text: &str) -> Result<String, String> {
    let is_bare = |url: &reqwest::Url| url.query().or(url.fragment()).is_none() && !url.authority().contains('@');
    let base = match text.trim() {
        prefix if prefix.is_empty() || prefix.starts_with('/') => path(prefix).ok(),
        url => urls::web_url(url).filter(is_bare).map(String::from),
    };
    let base = base.ok_or("expected a URL such as https://example.com/tools, with no query or user name")?;
    Ok(base.trim_end_matches('/').to_owned())
}

fn path(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#".contains(&byte));
    is_plain.then(|| format!("/{}", text.trim_matches('/'))).ok_or_else(|| "expected a URL path such as /mcp".into())
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, FromArgMatches};

    use super::super::Cli;
    use super::*;

    #[test]
    fn keep_alive_pings_only_without_a_value() {
        for (flags, expected) in [
            ("--keep-alive", (15, Some(30))),
            ("--keep-alive 5", (5, None)),
            ("--keep-alive --ping-interval 60", (15, Some(60))),
        ] {
            let line = ["bridge", "connect"].into_iter().chain(flags.split(' '));
            let matches = Cli::command().get_matches_from(line);
            let listener = ListenerFlags::from_arg_matches(matches.subcommand().unwrap().1).unwrap();
            let comments = listener.http(Http::default()).keep_alive.as_secs();
            assert_eq!((comments, listener.ping_interval().map(|time| time.as_secs())), expected, "{flags}");
        }
    }
}
