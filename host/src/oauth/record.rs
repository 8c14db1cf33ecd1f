//! What is stored of a login. Fields that the first release lacks are optional.

use hyper::header::HeaderValue;
use serde::{Deserialize, Serialize};

use super::provider::Issuer;
use crate::config::oauth::OAuthClient;
use crate::net::address_scope::AddressScope;
use crate::os::clock::now_ms;
use crate::telemetry::redaction;

/// A token is renewed this long before it expires, or after nine tenths of a shorter life.
const MARGIN_MS: u64 = 30_000;

/// Times are in milliseconds since the Unix epoch.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Record {
    /// For people.
    pub(super) server: String,
    pub(super) login: Option<StoredLogin>,
    /// What the holder of the lock has asked the user to do.
    pub(super) prompt: Option<String>,
    /// When and why the last login failed, for the copies that waited for it.
    pub(super) failure: Option<(u64, String)>,
    pub(super) pending: Option<PendingLogin>,
}

/// A login page that is open, with all that another copy needs to take the browser's answer.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct PendingLogin {
    /// A digest of the issuer and the flags that led to it.
    pub(super) purpose: String,
    pub(super) started_at: u64,
    pub(super) redirect_uri: String,
    /// None for a client that the user gave.
    pub(super) registration: Option<OAuthClient>,
    pub(super) scopes: Vec<String>,
    pub(super) resource: Option<String>,
    pub(super) state: String,
    pub(super) verifier: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct StoredLogin {
    #[serde(flatten)]
    pub(super) issuer: Issuer,
    #[serde(rename = "reach")]
    pub(super) address_scope: AddressScope,
    pub(super) resource: Option<String>,
    /// Those that were asked for.
    pub(super) scopes: Vec<String>,
    /// Without the secret of a client that the user gave.
    pub(super) client: OAuthClient,
    /// When the issuer refused a refresh token, but still knew the client.
    pub(super) client_seen_at: Option<u64>,
    /// Where the browser came back.
    pub(super) redirect_uri: Option<String>,
    /// How many in a row the issuer has failed on, after the server refused the access token.
    #[serde(default)]
    pub(super) failed_refreshes: u32,
    /// Whether asking for consent has been tried, and gave no refresh token.
    #[serde(default)]
    pub(super) is_consent_futile: bool,
    /// The version of the bridge. The first release wrote none.
    pub(super) made_by: Option<String>,
    /// None once they have been refused for good.
    pub(super) tokens: Option<Tokens>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Tokens {
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// Kept only where it is sent in the access token's place.
    pub(super) id_token: Option<String>,
    /// Those that were granted, if the issuer said.
    pub(super) scopes: Option<Vec<String>>,
    /// A refresh leaves this as it is.
    pub(super) logged_in_at: u64,
    pub(super) issued_at: u64,
    pub(super) expires_at: Option<u64>,
}

impl Record {
    pub(super) fn tokens(&self) -> Option<&Tokens> {
        self.login.as_ref()?.tokens.as_ref()
    }
}

impl StoredLogin {
    pub(super) fn has_asked_for(&self, scopes: &[String]) -> bool {
        scopes.iter().all(|scope| self.scopes.contains(scope))
    }
}

impl Tokens {
    pub(super) fn header(&self) -> Option<HeaderValue> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.bearer())).ok()?;
        header.set_sensitive(true);
        Some(header).filter(|_| !self.access_token.is_empty())
    }

    /// The one that the server gets.
    pub(super) fn bearer(&self) -> &str {
        self.id_token.as_ref().unwrap_or(&self.access_token)
    }

    pub(super) fn is_due(&self) -> bool {
        let margin = |expiry: u64| (expiry.saturating_sub(self.issued_at) / 10).min(MARGIN_MS);
        self.expires_at.is_some_and(|expiry| now_ms() >= expiry - margin(expiry))
    }

    pub(super) fn add_secrets(&self) {
        self.refresh_token
            .iter()
            .chain(&self.id_token)
            .chain([&self.access_token])
            .for_each(|token| redaction::add_secret(token));
    }
}
