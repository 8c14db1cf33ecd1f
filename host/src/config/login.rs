//! `--login`: the bridge as the authorization server of its own endpoints.

use std::path::PathBuf;
use std::time::Duration;

use super::oauth::OAuthClient;

#[derive(Clone)]
pub(crate) struct LoginOptions {
    pub(crate) store: PathBuf,
    pub(crate) store_key: Option<String>,
    pub(crate) takes_keys: bool,
    pub(crate) provider: Option<ProviderOptions>,
    pub(crate) allows_private_clients: bool,
    pub(crate) token_lifetime: Duration,
    /// From a sign-in until the last token that comes of it.
    pub(crate) lifetime: Duration,
    /// For this long after a refresh, the token before still works.
    pub(crate) refresh_grace: Duration,
    /// Of a registration with which nobody has logged in.
    pub(crate) registration_timeout: Duration,
}

/// The OpenID Connect provider at which people sign in.
#[derive(Clone)]
pub(crate) struct ProviderOptions {
    pub(crate) issuer: String,
    pub(crate) client: OAuthClient,
    pub(crate) scope: String,
    pub(crate) groups_claim: String,
}

impl LoginOptions {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        let of_provider = self.provider.iter().flat_map(|provider| provider.client.client_secret.clone());
        of_provider.chain(self.store_key.clone())
    }
}

pub(crate) fn default_store() -> Option<PathBuf> {
    Some(dirs::data_local_dir()?.join("mcp-bridge").join("login"))
}
