//! The one origin that the user named, and the user's credentials for it.

use std::path::PathBuf;

use anyhow::Result;
use hyper::header::{self, HeaderMap};
use mcp_bridge_common::redaction;
use mcp_bridge_common::url::{OwnOrigin, merge_queries, own_origin};
use reqwest::{ClientBuilder, Url};

use super::oauth::OAuthOptions;
use crate::net::tls::{self, Trust};
use crate::net::{client, urls};

#[derive(Clone)]
pub(crate) struct Target {
    /// Its query and user information are credentials, like all of `headers`.
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) ca_files: Vec<PathBuf>,
    pub(crate) keeps_cookies: bool,
    pub(crate) login: Login,
}

#[derive(Clone)]
pub(crate) enum Login {
    Off,
    /// Not used where the user has given an `Authorization` of their own.
    OAuth(Box<OAuthOptions>),
    /// Off only because anyone may call the bridge's endpoint.
    Withheld,
    /// Off, since a caller has entered a secret on that page.
    Secret {
        link: String,
    },
}

impl Target {
    /// With no header and no login.
    pub(crate) fn new(url: Url) -> Self {
        Self { url, headers: HeaderMap::new(), ca_files: Vec::new(), keeps_cookies: true, login: Login::Off }
    }

    pub(crate) fn oauth(&self) -> Option<&OAuthOptions> {
        if let Login::OAuth(options) = &self.login { Some(options) } else { None }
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
        let headers = self.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let as_given = redaction::credentials(headers, self.url.query().unwrap_or_default());
        let decoded = self.url.query_pairs().map(|(_, value)| value.into_owned());
        as_given.chain([self.url.username()]).chain(self.url.password()).map(str::to_owned).chain(decoded).collect()
    }

    /// A client for a few requests to `url`. It follows no redirect, and adds no credential.
    pub(crate) fn client(&self, url: &Url) -> Result<ClientBuilder> {
        let builder = client::builder(urls::is_loopback(url)).connect_timeout(client::CONNECT_TIMEOUT);
        Ok(builder.tls_backend_preconfigured(self.trust(url)?.client_config()?))
    }

    /// What it takes to reach `url`.
    pub(crate) fn trust(&self, url: &Url) -> Result<Trust> {
        let mut roots = Vec::new();
        for path in &self.ca_files {
            roots.extend(tls::read_roots(path)?);
        }
        // It may be redirected to https.
        let may_upgrade = url.port().is_none();
        // Reading the system's roots would double the start-up time.
        Ok(Trust { roots, has_system_roots: url.scheme() == "https" || may_upgrade || client::has_tls_proxy() })
    }

    /// `reference` resolved against `base`, with our credentials, if it lies in our origin.
    pub(crate) fn resolve(&self, base: &Url, reference: &str, what: &str) -> Result<Url, String> {
        let named = base.join(reference).map_err(|error| format!("{what} is not a URL: {error}"))?;
        let named_origin = named.origin().ascii_serialization();
        // From our own URL, so that no reference can change its host or its user.
        let mut url = self.url.clone();
        match own_origin(&self.url.origin().ascii_serialization(), &named_origin) {
            Some(OwnOrigin::AsGiven) => {}
            Some(OwnOrigin::Upgraded) => _ = url.set_scheme("https"),
            None => {
                let advice = "if you trust it, connect to it directly";
                return Err(format!("{what} leads to another origin, {named_origin}; {advice}"));
            }
        }
        let query = merge_queries(self.url.query().unwrap_or_default(), named.query().unwrap_or_default());
        url.set_path(named.path());
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Ok(url)
    }
}
