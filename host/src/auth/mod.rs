//! OAuth for a remote back end: finding the authorization server, logging in, and keeping the tokens.
//!
//! ```text
//! session → renewal → discovery, login → client, browser, grants → web
//!              └→ store
//! ```
//!
//! A `Session` is all that a request touches. Everything behind it runs on a thread of its own, and
//! only when a token is refused or about to expire.

mod assertion;
mod bearer;
mod browser;
mod callback;
mod challenge;
mod client;
mod discovery;
mod grants;
mod login;
mod preset;
mod reach;
mod renewal;
mod session;
mod store;
mod verbs;
mod web;

use std::time::{Duration, SystemTime};

pub(crate) use assertion::SigningKey;
pub(crate) use challenge::Challenge;
pub(crate) use client::Client;
pub(crate) use discovery::{is_same_issuer, metadata_urls};
pub(crate) use preset::Preset;
pub(crate) use renewal::{LOGIN_FAILED, Need, Setback, finish_refreshes};
use reqwest::Url;
pub(crate) use session::{Session, Token};
pub(crate) use store::folder as token_folder;
pub(crate) use verbs::{log_in, log_out};

use crate::urls::bare;

#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) flow: Flow,
    /// If not, a stored token is still used and refreshed, but nobody is asked for anything.
    pub(crate) may_log_in: bool,
    pub(crate) account: Option<String>,
    pub(crate) resource: Option<String>,
    pub(crate) scope: Option<String>,
    /// One that was registered beforehand.
    pub(crate) client: Option<Client>,
    pub(crate) client_metadata_url: Option<String>,
    /// Laid over our own in a dynamic registration.
    pub(crate) client_metadata: serde_json::Map<String, serde_json::Value>,
    /// Without one, any free port will do.
    pub(crate) redirect: Option<Url>,
    pub(crate) allows_private_issuer: bool,
    pub(crate) timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    Browser,
    Device,
    ClientCredentials,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            flow: Flow::Browser,
            may_log_in: true,
            account: None,
            resource: None,
            scope: None,
            client: None,
            client_metadata_url: None,
            client_metadata: serde_json::Map::new(),
            redirect: None,
            allows_private_issuer: false,
            timeout: Duration::from_secs(600),
        }
    }
}

/// Where the browser comes back to. Clients that were registered for mcp-remote have this form.
pub(crate) fn redirect_on(port: u16) -> Url {
    Url::parse(&format!("http://localhost:{port}/oauth/callback")).expect("any port makes a URL")
}

/// Milliseconds since the Unix epoch. Copies of the bridge compare these, and a machine may sleep.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
