//! How to log in to a server.

mod client;
mod preset;
mod redirect;
mod signing_key;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use client::OAuthClient;
pub(crate) use preset::Preset;
pub(crate) use redirect::{PortRule, RedirectUri};
use reqwest::Url;
pub(crate) use signing_key::SigningKey;

use crate::store::Slot;

#[derive(Clone)]
pub(crate) struct OAuthOptions {
    pub(crate) flow: Flow,
    /// If not, a stored token is still used and refreshed, but nobody is asked for anything.
    pub(crate) may_log_in: bool,
    pub(crate) account: Option<String>,
    pub(crate) resource: ResourceChoice,
    pub(crate) scope: Option<String>,
    /// One that was registered beforehand.
    pub(crate) client: Option<OAuthClient>,
    pub(crate) client_metadata_url: Option<String>,
    /// Laid over our own in a dynamic registration.
    pub(crate) client_metadata: serde_json::Map<String, serde_json::Value>,
    /// Laid over our own in the address of the login page.
    pub(crate) authorize_params: BTreeMap<String, String>,
    pub(crate) uses_id_token: bool,
    pub(crate) redirect: RedirectUri,
    /// Where the browser goes after a login that worked.
    pub(crate) success_url: Option<Url>,
    pub(crate) issuer_source: IssuerSource,
    /// A name that the issuer may go by, though the server lists it under another.
    pub(crate) allowed_issuer: Option<String>,
    pub(crate) allows_private_issuer: bool,
    pub(crate) allows_http: bool,
    pub(crate) timeout: Duration,
    pub(crate) personal: Option<PersonalLogin>,
}

/// Where the login is one caller's own.
#[derive(Clone)]
pub(crate) struct PersonalLogin {
    pub(crate) tokens: Slot,
    /// It says that the caller is connected.
    pub(crate) connection: Slot,
    /// The page at which the caller connects.
    pub(crate) link: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    Browser,
    Device,
    ClientCredentials,
}

/// What a token is asked for.
#[derive(Clone, PartialEq)]
pub(crate) enum ResourceChoice {
    /// What the server names.
    Discovered,
    Given(String),
    /// `resource` is left out of every request.
    Omitted,
}

impl ResourceChoice {
    pub(crate) fn given(&self) -> Option<&String> {
        if let Self::Given(resource) = self { Some(resource) } else { None }
    }
}

/// Who says where the authorization server is.
#[derive(Clone)]
pub(crate) enum IssuerSource {
    Server,
    Metadata(Url),
    /// With no login page, the server's metadata is not read either.
    Endpoints {
        authorization: Option<Url>,
        token: Url,
    },
}

impl IssuerSource {
    pub(crate) fn urls(&self) -> Vec<&str> {
        match self {
            Self::Server => Vec::new(),
            Self::Metadata(url) => vec![url.as_str()],
            Self::Endpoints { authorization, token } => authorization.iter().chain([token]).map(Url::as_str).collect(),
        }
    }
}

impl Default for OAuthOptions {
    fn default() -> Self {
        Self {
            flow: Flow::Browser,
            may_log_in: true,
            account: None,
            resource: ResourceChoice::Discovered,
            scope: None,
            client: None,
            client_metadata_url: None,
            client_metadata: serde_json::Map::new(),
            authorize_params: BTreeMap::new(),
            uses_id_token: false,
            redirect: RedirectUri::default(),
            success_url: None,
            issuer_source: IssuerSource::Server,
            allowed_issuer: None,
            allows_private_issuer: false,
            allows_http: false,
            timeout: Duration::from_secs(600),
            personal: None,
        }
    }
}
