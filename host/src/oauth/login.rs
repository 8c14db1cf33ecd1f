//! A new login: what all flows share, and those that need no browser.

use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use humantime::format_duration;
use reqwest::Url;
use tracing::info;

use super::discovery::Discovery;
use super::http::{OAuthHttp, TransientError};
use super::record::{Record, StoredLogin, Tokens};
use super::registration::{self, NotRegistered};
use super::store::TokenStore;
use super::token_client::TokenClient;
use crate::config::oauth::{Flow, IssuerSource, OAuthClient, OAuthOptions};
use crate::os::clock::now_ms;
use crate::telemetry::{log, redaction};

pub(super) struct LoginAttempt<'a> {
    pub(super) options: &'a OAuthOptions,
    pub(super) store: &'a TokenStore,
    pub(super) http: &'a OAuthHttp<'a>,
    pub(super) found: &'a Discovery,
    /// What stays stored until the login has worked.
    pub(super) record: &'a Record,
    pub(super) began: Instant,
}

impl LoginAttempt<'_> {
    pub(super) async fn without_browser(&self, scopes: Vec<String>) -> Result<StoredLogin> {
        let Discovery { provider, resource, .. } = self.found;
        let endpoint = provider.device_authorization_endpoint.as_ref();
        let endpoint = (self.options.flow == Flow::Device).then_some(endpoint);
        let endpoint = endpoint.map(|url| url.context("the authorization server has no device flow")).transpose()?;
        let client = self.client(None, &scopes).await?;
        let token_client = self.token_client(&client, resource.as_deref());
        let tokens = match endpoint {
            Some(url) => {
                token_client.for_device(url, &scopes, |action| self.prompt(&action, self.record.clone())).await?
            }
            None => token_client.for_client(&scopes).await?,
        };
        Ok(self.login(&token_client, scopes, tokens))
    }

    /// Stores the outcome, whatever it is. None if the server turns out to have no OAuth after all.
    pub(super) fn conclude(&self, outcome: Result<StoredLogin>) -> Result<Option<Tokens>> {
        let (Discovery { provider, is_guess, .. }, mut record) = (self.found, self.record.clone());
        let mut error = match outcome {
            Ok(login) => {
                self.store.save(&Record { login: Some(login.clone()), failure: None, ..record });
                info!("logged in to {}", self.record.server);
                return Ok(login.tokens);
            }
            Err(error) if *is_guess && (error.is::<NotRegistered>() || error.is::<TransientError>()) => {
                if self.store.load().pending.is_some() {
                    self.store.save(&record);
                }
                return Ok(None);
            }
            Err(error) => error,
        };
        if !provider.is_published && matches!(self.options.issuer_source, IssuerSource::Server) {
            error = error.context(format!("{:.200} publishes no OAuth metadata", provider.issuer.id));
        }
        if self.options.flow == Flow::ClientCredentials {
            return Err(error);
        }
        // Even an outage is final, since another try would ask the user again.
        let reason = redaction::redact(&format!("{error:#}")).into_owned();
        // One of the earlier scopes may have been retired, and would spoil every later login.
        if let Some(login) = record.login.as_mut().filter(|_| reason.contains("invalid_scope")) {
            login.scopes.clear();
        }
        self.store.save(&Record { failure: Some((now_ms(), reason.clone())), ..record });
        bail!(reason)
    }

    pub(super) async fn in_time<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| anyhow!("nobody logged in within {} (--auth-timeout)", format_duration(self.options.timeout));
        tokio::time::timeout(self.options.timeout.saturating_sub(self.began.elapsed()), step).await.map_err(late)?
    }

    /// The one that the user gave, or else a new registration.
    pub(super) async fn client(&self, redirect: Option<&Url>, scopes: &[String]) -> Result<OAuthClient> {
        match registration::given_client(self.options, &self.found.provider) {
            Some(client) => Ok(client),
            None => registration::register(self.http, self.options, &self.found.provider, redirect, scopes).await,
        }
    }

    pub(super) fn token_client<'a>(&'a self, client: &'a OAuthClient, resource: Option<&'a str>) -> TokenClient<'a> {
        let (issuer, uses_id_token) = (&self.found.provider.issuer, self.options.uses_id_token);
        TokenClient { http: self.http, issuer, client, resource, uses_id_token }
    }

    /// Tells the user what to do, and stores that with `record` for the copies that wait.
    pub(super) fn prompt(&self, action: &str, record: Record) {
        let prompt = format!("to log in to {}, {action}", record.server);
        self.store.save(&Record { prompt: Some(prompt.clone()), ..record });
        log::prompt(&prompt);
    }

    pub(super) fn login(&self, token_client: &TokenClient, scopes: Vec<String>, tokens: Tokens) -> StoredLogin {
        let mut client = token_client.client.clone();
        client.client_secret.take_if(|_| self.options.client.is_some());
        let earlier = self.record.login.as_ref();
        StoredLogin {
            issuer: token_client.issuer.clone(),
            address_scope: self.http.address_scope,
            resource: token_client.resource.map(Into::into),
            scopes,
            client,
            client_seen_at: None,
            redirect_uri: earlier.and_then(|login| login.redirect_uri.clone()),
            failed_refreshes: 0,
            is_consent_futile: earlier.is_some_and(|login| login.is_consent_futile),
            made_by: Some(env!("CARGO_PKG_VERSION").into()),
            tokens: Some(tokens),
        }
    }
}
