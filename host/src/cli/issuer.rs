//! The flags that make an HTTP front an OAuth resource server.

use anyhow::Result;
use clap::Args;
use reqwest::Url;

use super::units::{self, Seconds};
use crate::config::listener::TokenPolicy;
use crate::config::usage;
use crate::net::urls::{is_secure, web_url};

#[derive(Args)]
pub(super) struct IssuerFlags {
    /// Require clients to send a JWT access token from this authorization server
    #[arg(long, value_name = "URL", value_parser = issuer, hide_short_help = true)]
    oauth_issuer: Option<String>,
    /// An audience to accept in access tokens; repeatable [default: the endpoint's URL]
    #[arg(long, value_name = "AUDIENCE", value_parser = audience, requires = "oauth_issuer", hide_short_help = true)]
    oauth_audience: Vec<String>,
    /// A scope that each access token must have; repeatable
    #[arg(long, value_name = "SCOPE", value_parser = scopes, requires = "oauth_issuer", hide_short_help = true)]
    oauth_scope: Vec<String>,
    /// Where to fetch the authorization server's signing keys [default: the URL in its metadata]
    #[arg(long, value_name = "URL", value_parser = protected_url, requires = "oauth_issuer", hide_short_help = true)]
    oauth_jwks_url: Option<Url>,
    /// How often to fetch the signing keys again
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "300", hide_short_help = true)]
    oauth_jwks_refresh: Seconds,
}

impl IssuerFlags {
    pub(super) fn is_set(&self) -> bool {
        self.oauth_issuer.is_some()
    }

    /// `is_own` says that the bridge issues the tokens itself.
    pub(super) fn policy(
        &self,
        is_own: bool,
        is_loopback: bool,
        public_hosts: &[String],
        endpoints: Vec<String>,
        groups_claim: &str,
    ) -> Result<Option<TokenPolicy>> {
        let Some(issuer) = self.oauth_issuer.clone().or(is_own.then(String::new)) else { return Ok(None) };
        let is_named = self.oauth_audience.iter().any(|audience| web_url(audience).is_some());
        if !is_named && !is_loopback && public_hosts.is_empty() {
            return Err(usage(
                "--oauth-issuer needs the endpoint's URL: give it as --oauth-audience, or set --public-host",
            ));
        }
        if let Some(host) =
            public_hosts.iter().find(|host| host.contains('/') || web_url(&format!("https://{host}")).is_none())
        {
            return Err(usage(format!("--public-host {host} is not a name such as mcp.example.com")));
        }
        let scopes = self.oauth_scope.iter().flat_map(|scopes| scopes.split([' ', ',']));
        Ok(Some(TokenPolicy {
            issuer,
            audiences: self.oauth_audience.clone(),
            scopes: scopes.filter(|scope| !scope.is_empty()).map(Into::into).collect(),
            jwks_url: self.oauth_jwks_url.clone(),
            key_refresh: self.oauth_jwks_refresh.0,
            public_hosts: public_hosts.to_vec(),
            endpoints,
            groups_claim: groups_claim.into(),
        }))
    }
}

/// Kept as it was typed, since tokens are compared with the text.
pub(super) fn issuer(text: &str) -> Result<String, String> {
    let url = protected_url(text)?;
    let is_bare = url.query().or(url.fragment()).is_none() && !url.authority().contains('@');
    is_bare.then(|| text.trim().into()).ok_or_else(|| "an issuer has no query, fragment or user name".into())
}

fn protected_url(text: &str) -> Result<Url, String> {
    web_url(text).filter(is_secure).ok_or_else(|| "expected an https URL, or an http one on this machine".into())
}

fn audience(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or_else(|| "it is empty".into())
}

fn scopes(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| (byte == b' ' || byte.is_ascii_graphic()) && !br#""\"#.contains(&byte));
    let names_one = !text.trim_matches([' ', ',']).is_empty();
    (is_plain && names_one)
        .then(|| text.into())
        .ok_or_else(|| "expected scopes such as mcp:read, with no quotes".into())
}
