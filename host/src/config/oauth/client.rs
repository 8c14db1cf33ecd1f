//! Who we are to an authorization server.

use oauth2::RedirectUrl;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::signing_key::SigningKey;

/// With the names of RFC 7591.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct OAuthClient {
    pub(crate) client_id: String,
    pub(crate) client_secret: Option<String>,
    pub(crate) token_endpoint_auth_method: Option<String>,
    pub(crate) redirect_uris: Option<Vec<String>>,
    /// The only one that may see these credentials.
    #[serde(skip)]
    pub(crate) issuer: Option<String>,
    #[serde(skip)]
    pub(crate) key: Option<SigningKey>,
}

impl OAuthClient {
    /// Issuers compare the text, and a `Url` adds a slash to a bare origin.
    pub(crate) fn as_registered(&self, redirect: &Url) -> RedirectUrl {
        let mut registered = self.redirect_uris.iter().flatten().cloned().flat_map(RedirectUrl::new);
        registered.find(|text| text.url() == redirect).unwrap_or_else(|| RedirectUrl::from_url(redirect.clone()))
    }
}
