//! The one origin that the user named, and the user's credentials for it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use hyper::header::{self, HeaderMap};
use reqwest::{ClientBuilder, Url};

use super::oauth::OAuthOptions;
use crate::net::{client, tls, urls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A quiet connection is probed this often, and given up after as long again without a reply.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);

/// The value of any other may be a credential.
const HARMLESS_HEADERS: [&str; 5] = ["accept", "accept-language", "content-type", "mcp-protocol-version", "user-agent"];

#[derive(Clone)]
pub(crate) struct Target {
    /// Its query and user information are credentials, like all of `headers`.
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) ca_files: Vec<PathBuf>,
    pub(crate) keeps_cookies: bool,
    /// Not used where the user has given an `Authorization` of their own.
    pub(crate) oauth: Option<OAuthOptions>,
    /// Whether there is no OAuth only because anyone may call the bridge's endpoint.
    pub(crate) is_login_withheld: bool,
}

impl Target {
    /// With no header and no login.
    pub(crate) fn new(url: Url) -> Self {
        Self {
            url,
            headers: HeaderMap::new(),
            ca_files: Vec::new(),
            keeps_cookies: true,
            oauth: None,
            is_login_withheld: false,
        }
    }

    pub(crate) fn has_credentials(&self) -> bool {
        !self.headers.is_empty() || self.url.query().is_some() || self.has_authorization()
    }

    pub(crate) fn has_authorization(&self) -> bool {
        self.headers.contains_key(header::AUTHORIZATION)
            || !self.url.username().is_empty()
            || self.url.password().is_some()
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        // The token in "Bearer TOKEN" may be repeated without its scheme.
        let values = self.headers.iter().filter(|(name, _)| !HARMLESS_HEADERS.contains(&name.as_str()));
        let values = values.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        let in_query = self
            .url
            .query()
            .into_iter()
            .flat_map(|query| query.split('&'))
            .filter_map(|pair| pair.splitn(2, '=').last());
        let decoded = self.url.query_pairs().map(|(_, value)| value.into_owned());
        values
            .chain(in_query)
            .chain([self.url.username()])
            .chain(self.url.password())
            .map(str::to_owned)
            .chain(decoded)
            .collect()
    }

    /// A client that can reach `url`. It follows no redirect, and adds no credential.
    pub(crate) fn client(&self, url: &Url) -> Result<ClientBuilder> {
        let mut roots = Vec::new();
        for path in &self.ca_files {
            roots.extend(tls::read_roots(path)?);
        }
        let is_secure = url.scheme() == "https";
        let builder = client::builder(urls::is_loopback(url))
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(PROBE_INTERVAL)
            .tcp_keepalive_interval(PROBE_INTERVAL / 3)
            .tcp_keepalive_retries(3)
            .http2_keep_alive_interval(PROBE_INTERVAL)
            .http2_keep_alive_timeout(PROBE_INTERVAL)
            .http2_keep_alive_while_idle(true)
            // Node and uvicorn close an idle connection after 5 s, and a call that crosses with
            // the closing cannot be repeated. Servers with TLS wait longer, and cost more to dial.
            .pool_idle_timeout(Duration::from_secs(if is_secure { 30 } else { 4 }));
        // Reading the system's roots would double the start-up time.
        let needs_roots = is_secure || may_upgrade(url) || client::has_tls_proxy();
        Ok(if needs_roots { builder.tls_certs_merge(roots) } else { builder.tls_certs_only(roots) })
    }

    /// `reference` resolved against `base`, with our credentials, if it lies in our origin.
    pub(crate) fn resolve(&self, base: &Url, reference: &str, what: &str) -> Result<Url, String> {
        let mut url = base.join(reference).map_err(|error| format!("{what} is no URL: {error}"))?;
        let is_same_host = url.host() == self.url.host();
        // Behind a proxy that ends TLS, a server takes its own scheme for http.
        if is_same_host && (self.url.scheme(), url.scheme()) == ("https", "http") {
            _ = url.set_scheme("https");
            _ = url.set_port(self.url.port());
        }
        let is_upgrade = is_same_host && may_upgrade(&self.url) && url.scheme() == "https" && url.port().is_none();
        if url.origin() != self.url.origin() && !is_upgrade {
            let origin = url.origin().ascii_serialization();
            return Err(format!("{what} leads to another origin, {origin}; if you trust it, connect to it directly"));
        }
        for (name, value) in self.url.query_pairs() {
            if url.query_pairs().all(|(present, _)| present != name) {
                url.query_pairs_mut().append_pair(&name, &value);
            }
        }
        _ = url.set_username(self.url.username());
        _ = url.set_password(self.url.password());
        Ok(url)
    }
}

/// Whether the same host's https port counts as the same server.
fn may_upgrade(url: &Url) -> bool {
    url.scheme() == "http" && url.port().is_none()
}
