//! The flags that make an HTTP front its own authorization server.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::callers::CallerFlags;
use super::credentials::{Credential, CredentialParser};
use super::issuer::issuer;
use super::units::{self, Seconds};
use super::variables::{LOGIN_SECRET_VARIABLE, STORE_KEY_VARIABLE};
use crate::config::login::{LoginOptions, ProviderOptions, default_store};
use crate::config::oauth::OAuthClient;
use crate::config::usage;

const SHORTEST_STORE_KEY: usize = 32;

#[derive(Args)]
pub(super) struct LoginServerFlags {
    /// Let clients log in with OAuth; people sign in with a key of --keys, or at --login-issuer
    #[arg(long, conflicts_with = "oauth_issuer", hide_short_help = true)]
    pub(super) login: bool,
    /// Let people sign in at this OpenID Connect provider
    #[arg(long, value_name = "URL", value_parser = issuer, requires_all = ["login", "login_client_id"], hide_short_help = true)]
    login_issuer: Option<String>,
    /// The bridge's client id at --login-issuer
    #[arg(long, value_name = "ID", requires = "login_issuer", hide_short_help = true)]
    login_client_id: Option<String>,
    /// The secret of --login-client-id; ${NAME} and @FILE work
    #[arg(long, value_name = "SECRET", value_parser = CredentialParser::Single, env = LOGIN_SECRET_VARIABLE, hide_env_values = true, hide_short_help = true)]
    login_client_secret: Option<Credential>,
    /// The scopes to ask --login-issuer for
    #[arg(
        long,
        value_name = "SCOPES",
        default_value = "openid profile",
        requires = "login_issuer",
        hide_short_help = true
    )]
    login_scope: String,
    /// Admit everybody whom --login-issuer knows, with no --access
    #[arg(long, requires = "login_issuer", conflicts_with = "access", hide_short_help = true)]
    login_admit_all: bool,
    /// The folder for logins and callers' own credentials [default: mcp-bridge/login in the user's data folder]
    #[arg(long, value_name = "DIR", requires = "login", hide_short_help = true)]
    login_store: Option<PathBuf>,
    /// The key that encrypts the store; ${NAME} and @FILE work [default: the file `key` in the store]
    #[arg(long, value_name = "KEY", value_parser = CredentialParser::Single, env = STORE_KEY_VARIABLE, hide_env_values = true, hide_short_help = true)]
    login_store_key: Option<Credential>,
    /// Fetch a client's metadata document from a private or loopback address too
    #[arg(long, requires = "login", hide_short_help = true)]
    login_allow_private_clients: bool,
    /// How long an access token of --login lasts
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "900", hide_short_help = true)]
    login_token_lifetime: Seconds,
    /// How long a client can refresh its tokens before the person must sign in again
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "336h", hide_short_help = true)]
    login_lifetime: Seconds,
    /// For this long after a refresh, answer the same refresh token again, for clients that refresh in parallel
    #[arg(long, value_name = "TIME", value_parser = units::duration, default_value = "0", hide_short_help = true)]
    login_refresh_grace: Seconds,
    /// How long a client's registration lasts if nobody logs in with it
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "24h", hide_short_help = true)]
    login_registration_timeout: Seconds,
}

impl LoginServerFlags {
    pub(super) fn store(&self) -> Option<PathBuf> {
        self.login_store.clone().or_else(default_store).filter(|_| self.login)
    }

    /// `is_reachable` says whether it has loopback to itself, or a public name.
    pub(super) fn options(&self, callers: &CallerFlags, is_reachable: bool) -> Result<Option<LoginOptions>> {
        if !self.login {
            return Ok(None);
        }
        let text = |credential: &Credential| credential.secrets.concat().trim().to_owned();
        let store_key = self.login_store_key.as_ref().map(text);
        let provider = self.login_issuer.clone().map(|issuer| ProviderOptions {
            issuer,
            client: OAuthClient {
                client_id: self.login_client_id.clone().unwrap_or_default(),
                client_secret: self.login_client_secret.as_ref().map(text),
                ..OAuthClient::default()
            },
            scope: self.login_scope.replace(',', " "),
            groups_claim: callers.groups_claim.clone(),
        });
        ensure!(
            callers.keys.is_some() || provider.is_some(),
            usage("--login needs a way to sign in: give --keys or --login-issuer")
        );
        ensure!(
            provider.is_none() || callers.access.is_some() || self.login_admit_all,
            usage(
                "everybody whom --login-issuer knows could sign in: give --access, or confirm with --login-admit-all"
            )
        );
        ensure!(
            is_reachable,
            usage("--login needs HTTPS beyond loopback, a proxy's or that of --tls-cert: name it with --public-host")
        );
        ensure!(
            store_key.as_ref().is_none_or(|key| key.len() >= SHORTEST_STORE_KEY),
            usage(format!("--login-store-key needs {SHORTEST_STORE_KEY} random characters or more"))
        );
        Ok(Some(LoginOptions {
            store: self.store().ok_or_else(|| usage("there is no home folder; give --login-store"))?,
            store_key,
            takes_keys: callers.keys.is_some(),
            provider,
            allows_private_clients: self.login_allow_private_clients,
            token_lifetime: self.login_token_lifetime.0,
            lifetime: self.login_lifetime.0,
            refresh_grace: self.login_refresh_grace.0,
            registration_timeout: self.login_registration_timeout.0,
        }))
    }
}
