//! A new login: what all flows share, and those that need no browser.

use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use humantime::format_duration;
use reqwest::Url;

use super::client::{Client, NotRegistered};
use super::discovery::Discovery;
use super::grants::Grants;
use super::record::{Login, Record, Tokens};
use super::store::Store;
use super::web::{Outage, Web};
use super::{Flow, IssuerSource, Options, now};
use crate::log::{self, log};

pub(super) struct Attempt<'a> {
    pub(super) options: &'a Options,
    pub(super) store: &'a Store,
    pub(super) web: &'a Web<'a>,
    pub(super) found: &'a Discovery,
    /// What stays stored until the login has worked.
    pub(super) record: &'a Record,
    pub(super) began: Instant,
}

impl Attempt<'_> {
    pub(super) async fn without_browser(&self, scopes: Vec<String>) -> Result<Login> {
        let Discovery { provider, resource, .. } = self.found;
        let endpoint = provider.device_authorization_endpoint.as_ref();
        let endpoint = (self.options.flow == Flow::Device).then_some(endpoint);
        let endpoint = endpoint.map(|url| url.context("the authorization server has no device flow")).transpose()?;
        let client = self.client(None, &scopes).await?;
        let grants = self.grants(&client, resource.as_deref());
        let tokens = match endpoint {
            Some(url) => grants.for_device(url, &scopes, |action| self.prompt(&action, self.record.clone())).await?,
            None => grants.for_client(&scopes).await?,
        };
        Ok(self.login(&grants, scopes, tokens))
    }

    /// Stores the outcome, whatever it is. None if the server turns out to have no OAuth after all.
    pub(super) fn conclude(&self, outcome: Result<Login>) -> Result<Option<Tokens>> {
        let (Discovery { provider, is_guess, .. }, mut record) = (self.found, self.record.clone());
        let mut error = match outcome {
            Ok(login) => {
                self.store.save(&Record { login: Some(login.clone()), failure: None, ..record });
                log!(Info, "logged in to {}", self.record.server);
                return Ok(login.tokens);
            }
            Err(error) if *is_guess && (error.is::<NotRegistered>() || error.is::<Outage>()) => {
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
        let reason = log::redacted(&format!("{error:#}")).into_owned();
        // One of the earlier scopes may have been retired, and would spoil every later login.
        if let Some(login) = record.login.as_mut().filter(|_| reason.contains("invalid_scope")) {
            login.scopes.clear();
        }
        self.store.save(&Record { failure: Some((now(), reason.clone())), ..record });
        bail!(reason)
    }

    pub(super) async fn in_time<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| anyhow!("nobody logged in within {} (--auth-timeout)", format_duration(self.options.timeout));
        tokio::time::timeout(self.options.timeout.saturating_sub(self.began.elapsed()), step).await.map_err(late)?
    }

    /// The one that the user gave, or else a new registration.
    pub(super) async fn client(&self, redirect: Option<&Url>, scopes: &[String]) -> Result<Client> {
        match Client::given(self.options, &self.found.provider) {
            Some(client) => Ok(client),
            None => Client::register(self.web, self.options, &self.found.provider, redirect, scopes).await,
        }
    }

    pub(super) fn grants<'a>(&'a self, client: &'a Client, resource: Option<&'a str>) -> Grants<'a> {
        let (issuer, uses_id_token) = (&self.found.provider.issuer, self.options.uses_id_token);
        Grants { web: self.web, issuer, client, resource, uses_id_token }
    }

    /// Tells the user what to do, and stores that with `record` for the copies that wait.
    pub(super) fn prompt(&self, action: &str, record: Record) {
        let prompt = format!("to log in to {}, {action}", record.server);
        self.store.save(&Record { prompt: Some(prompt.clone()), ..record });
        log::prompt(&prompt);
    }

    pub(super) fn login(&self, grants: &Grants, scopes: Vec<String>, tokens: Tokens) -> Login {
        let mut client = grants.client.clone();
        client.client_secret.take_if(|_| self.options.client.is_some());
        let earlier = self.record.login.as_ref();
        Login {
            issuer: grants.issuer.clone(),
            reach: self.web.reach,
            resource: grants.resource.map(Into::into),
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
