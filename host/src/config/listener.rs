//! The HTTP endpoint: where it listens, and whom it admits.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use mcp_bridge_gate::Rules;
use reqwest::Url;
use reqwest::header::HeaderName;

use super::access::AccessOptions;
use super::login::LoginOptions;

#[derive(Default)]
pub(crate) struct ListenerOptions {
    /// The first must bind. The others may be missing on this machine.
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) port: u16,
    pub(crate) port_file: Option<PathBuf>,
    /// The certificate chain and its key.
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    pub(crate) rules: Rules,
    pub(crate) oauth: Option<TokenPolicy>,
    /// With it, the tokens of `oauth` are our own.
    pub(crate) login: Option<LoginOptions>,
    pub(crate) access: AccessOptions,
    /// In which a reverse proxy gives the client's address.
    pub(crate) address_header: Option<HeaderName>,
    /// The MCP endpoint, below each mount.
    pub(crate) path: String,
    /// What the paths of each server begin with.
    pub(crate) mounts: Vec<String>,
    pub(crate) health_paths: Vec<String>,
    pub(crate) max_connections: usize,
    /// With none, it follows the number of processors.
    pub(crate) workers: Option<usize>,
    pub(crate) max_message: usize,
    pub(crate) header_timeout: Duration,
    pub(crate) stall_timeout: Duration,
}

/// Which OAuth access tokens are admitted.
#[derive(Clone, Default)]
pub(crate) struct TokenPolicy {
    /// Empty where we issue them ourselves.
    pub(crate) issuer: String,
    /// With none, the endpoint's own URLs.
    pub(crate) audiences: Vec<String>,
    /// A token needs them all. None has a character that a header would have to escape.
    pub(crate) scopes: Vec<String>,
    /// With none, the issuer's metadata says where the keys are.
    pub(crate) jwks_url: Option<Url>,
    pub(crate) key_refresh: Duration,
    pub(crate) public_hosts: Vec<String>,
    /// The paths that a client may be given for a server.
    pub(crate) endpoints: Vec<String>,
    pub(crate) groups_claim: String,
}

/// What it takes to pass a request on to a core.
#[derive(Clone, Copy)]
pub(crate) struct Forwarding {
    pub(crate) max_message: usize,
    pub(crate) stall_timeout: Duration,
}

impl ListenerOptions {
    /// For the host's own pages alone.
    pub(crate) fn for_site(addresses: Vec<IpAddr>, port: u16) -> Self {
        let (rules, timeout) = (Rules { hosts: Some(Vec::new()), ..Rules::default() }, Duration::from_secs(10));
        Self {
            addresses,
            port,
            rules,
            max_connections: 64,
            workers: Some(0),
            header_timeout: timeout,
            stall_timeout: timeout,
            ..Self::default()
        }
    }

    /// Whether browsers come over HTTPS. A public name stands for a proxy that has it.
    pub(crate) fn is_secure_for(&self, host: Option<&str>) -> bool {
        let is_public = |host: &str| {
            self.rules.hosts.iter().flatten().any(|name| name.eq_ignore_ascii_case(host) && !name.contains(':'))
        };
        self.tls.is_some() || host.is_some_and(is_public)
    }

    pub(crate) fn forwarding(&self) -> Forwarding {
        Forwarding { max_message: self.max_message, stall_timeout: self.stall_timeout }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.rules.api_keys.is_empty() && !self.rules.has_named_keys && self.oauth.is_none()
    }

    pub(crate) fn describe_guard(&self) -> String {
        let keys =
            (!self.rules.api_keys.is_empty()).then(|| format!("an API key ({} configured)", self.rules.api_keys.len()));
        let named = self.access.keys.as_ref().map(|file| format!("a key in {}", file.display()));
        let tokens = self.oauth.as_ref().map(|policy| match self.login {
            Some(_) => "a login at this bridge".into(),
            None => format!("an OAuth access token from {}", policy.issuer),
        });
        match Vec::from_iter(keys.into_iter().chain(named).chain(tokens)).join(", or by ") {
            ways if ways.is_empty() => {
                "callers are not authenticated; --api-key or --oauth-issuer would require it".into()
            }
            ways => format!("callers are authenticated by {ways}"),
        }
    }
}
