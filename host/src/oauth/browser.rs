//! The login in the user's own browser: an authorization code, with PKCE.
//!
//! It may take several rounds, where the issuer wants another request than the usual one. They all
//! happen in one tab. A round is stored while it is open, so that another copy can finish it.

use std::time::Duration;

use anyhow::{Context, Result};
use oauth2::PkceCodeVerifier;
use reqwest::Url;
use tracing::{debug, info, warn};

use super::callback::{CallbackListener, CallbackRequest};
use super::code_flow::{CodeRequest, code, login_page, secrets};
use super::issuer_error::IssuerError;
use super::login::LoginAttempt;
use super::record::{PendingLogin, Record, StoredLogin};
use super::store::digest;
use super::{callback_ports, opener, registration, scopes};
use crate::config::oauth::OAuthClient;
use crate::os::clock::now_ms;

const SEEN_FOR_MS: u64 = 60_000;
/// An issuer may refuse consent on a page of its own, and never send the browser back.
const CONSENT_WAIT: Duration = Duration::from_secs(60);

struct BrowserLogin<'a> {
    attempt: &'a LoginAttempt<'a>,
    page: Url,
    callback: CallbackListener,
    client: OAuthClient,
    round: PendingLogin,
    /// The tab, while it waits for our answer.
    tab: Option<CallbackRequest>,
}

/// `interrupted` is what an earlier copy left open.
pub(super) async fn log_in(
    attempt: &LoginAttempt<'_>,
    scopes: Vec<String>,
    interrupted: Option<PendingLogin>,
) -> Result<StoredLogin> {
    let mut browser = attempt.in_time(BrowserLogin::prepare(attempt, scopes, interrupted)).await?;
    let outcome = browser.log_in().await;
    match (browser.tab.take(), &attempt.options.success_url) {
        (Some(tab), Some(url)) if outcome.is_ok() => tab.send_to(url).await,
        (Some(tab), _) => tab.show(&outcome).await,
        (None, _) => {}
    }
    outcome
}

impl<'a> BrowserLogin<'a> {
    async fn prepare(
        attempt: &'a LoginAttempt<'a>,
        scopes: Vec<String>,
        interrupted: Option<PendingLogin>,
    ) -> Result<Self> {
        let LoginAttempt { options, found, .. } = attempt;
        let (page, issuer) = (login_page(attempt.http, found).await?, &found.provider.issuer);
        let client = (options.redirect.url.as_str(), &options.client_metadata);
        let purpose = digest(&(issuer, page.as_str(), &found.resource, &scopes, client));
        let is_open =
            |round: &PendingLogin| Duration::from_millis(now_ms().abs_diff(round.started_at)) < options.timeout;
        let given = registration::given_client(options, &found.provider);
        if let Some(round) = interrupted.filter(|round| round.purpose == purpose && is_open(round))
            && let Some(client) = given.clone().or(round.registration.clone())
            && let Ok(callback) = Url::parse(&round.redirect_uri).map_err(Into::into).and_then(CallbackListener::listen)
        {
            return Ok(Self { attempt, page, callback, client, round, tab: None });
        }

        let earlier = attempt.record.login.as_ref();
        let mut ports = callback_ports::choices(&options.redirect, earlier).into_iter().map(CallbackListener::listen);
        let first = ports.next().context("the redirect URI has no port")?;
        let callback = first.or_else(|error| ports.find_map(Result::ok).ok_or(error))?;
        let client = match earlier.filter(|login| given.is_none() && is_reusable(login, &scopes, &callback.url)) {
            Some(login) => login.client.clone(),
            None => attempt.client(Some(&callback.url), &scopes).await?,
        };
        let (state, verifier) = secrets();
        let round = PendingLogin {
            purpose,
            started_at: now_ms(),
            redirect_uri: callback.url.to_string(),
            registration: given.is_none().then(|| client.clone()),
            scopes,
            resource: found.resource.clone(),
            state,
            verifier,
        };
        Ok(Self { attempt, page, callback, client, round, tab: None })
    }

    async fn log_in(&mut self) -> Result<StoredLogin> {
        let attempt = self.attempt;
        let login = loop {
            let record = Record { pending: Some(self.round.clone()), ..attempt.record.clone() };
            match attempt.in_time(self.authorize(None, record)).await {
                Err(error) if error.downcast_ref().is_some_and(|refusal| self.amend(refusal)) => {
                    debug!("the login is tried again, since {error}");
                }
                outcome => break outcome?,
            }
        };
        if has_refresh_token(&login) || login.is_consent_futile || !self.may_force_consent() {
            return Ok(login);
        }
        // OpenID Connect and Google give a refresh token only on a consent, but Entra ID may refuse to ask for one.
        let record = Record { login: Some(login.clone()), ..attempt.record.clone() };
        let consent =
            tokio::time::timeout(CONSENT_WAIT, attempt.in_time(self.authorize(Some("consent"), record))).await;
        let login = consent.context("no consent was given").flatten().unwrap_or_else(|error| {
            info!("the login has no refresh token, and ends when its token does: {error:#}");
            login
        });
        Ok(StoredLogin { is_consent_futile: !has_refresh_token(&login), ..login })
    }

    /// One round. `record` is stored meanwhile.
    async fn authorize(&mut self, prompt: Option<&str>, record: Record) -> Result<StoredLogin> {
        let (attempt, url) = (self.attempt, self.request().url(prompt));
        attempt.prompt(&format!("open {url}"), record);
        if let Some(tab) = self.tab.take() {
            tab.send_to(&url).await;
        } else if let Err(error) = opener::open(&url) {
            warn!("cannot start a browser: {error:#}; open that address yourself, or see --device-code");
        }
        let (state, verifier) = secrets();
        let state = std::mem::replace(&mut self.round.state, state);
        let verifier = PkceCodeVerifier::new(std::mem::replace(&mut self.round.verifier, verifier));
        let tab = self.tab.insert(self.callback.wait_for(&state).await?);
        let code = code(|name| tab.parameters.get(name).map(String::as_str), attempt.options, &attempt.found.provider)?;
        let token_client = attempt.token_client(&self.client, self.round.resource.as_deref());
        let tokens = token_client.redeem(code, verifier, &self.callback.url).await?;
        let login = attempt.login(&token_client, self.round.scopes.clone(), tokens);
        Ok(StoredLogin { redirect_uri: Some(self.callback.url.to_string()), ..login })
    }

    /// Returns whether another round may do better. Each change can be made once.
    fn amend(&mut self, refusal: &IssuerError) -> bool {
        let found = self.attempt.found;
        if refusal.is_about_scope() && self.round.scopes.is_empty() {
            self.round.scopes = scopes::fallback(&found.provider);
            return true;
        }
        // A token for no resource may be good anywhere, so only its own issuer may have it without a flag.
        let is_own = found.is_resource_optional && self.page.origin() == self.attempt.http.target.url.origin();
        refusal.is_about_resource() && is_own && self.round.resource.take().is_some()
    }

    fn may_force_consent(&self) -> bool {
        let parameters = self.request().parameters(None);
        let has = |name, word| parameters.get(name).is_some_and(|value| value.split(' ').any(|part| part == word));
        (has("scope", scopes::OFFLINE) || has("access_type", "offline")) && !parameters.contains_key("prompt")
    }

    fn request(&self) -> CodeRequest<'_> {
        CodeRequest {
            options: self.attempt.options,
            found: self.attempt.found,
            page: &self.page,
            client: &self.client,
            redirect: &self.callback.url,
            round: &self.round,
        }
    }
}

/// A registration is used again only if it has just been seen to live. For one that has expired
/// the browser would show an error, and never come back.
fn is_reusable(login: &StoredLogin, scopes: &[String], redirect: &Url) -> bool {
    login.client_seen_at.is_some_and(|seen_at| now_ms() < seen_at + SEEN_FOR_MS)
        && login.has_asked_for(scopes)
        && login.client.redirect_uris.iter().flatten().any(|registered| registered == redirect.as_str())
}

fn has_refresh_token(login: &StoredLogin) -> bool {
    login.tokens.as_ref().is_some_and(|tokens| tokens.refresh_token.is_some())
}
