//! The login in the user's own browser: an authorization code, with PKCE.
//!
//! It may take several rounds, where the issuer wants another request than the usual one. They all
//! happen in one tab. A round is stored while it is open, so that another copy can finish it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use oauth2::url::form_urlencoded;
use oauth2::{CsrfToken, PkceCodeChallenge, PkceCodeVerifier};
use reqwest::Url;
use tracing::{debug, info, warn};

use super::callback::{CallbackListener, CallbackRequest};
use super::http::describe;
use super::issuer_error::IssuerError;
use super::login::LoginAttempt;
use super::provider::lists;
use super::record::{PendingLogin, Record, StoredLogin};
use super::store::digest;
use super::{callback_ports, opener, registration, scopes};
use crate::config::oauth::OAuthClient;
use crate::os::clock::now_ms;

const GOOGLE: &str = "https://accounts.google.com";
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
        let (page, issuer) = (login_page(attempt).await?, &found.provider.issuer);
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
        let (attempt, url) = (self.attempt, self.url(prompt));
        attempt.prompt(&format!("open {url}"), record);
        if let Some(tab) = self.tab.take() {
            tab.send_to(&url).await;
        } else if let Err(error) = opener::open(&url) {
            warn!("cannot start a browser: {error:#}; open that address yourself, or see --device-code");
        }
        let (state, verifier) = secrets();
        let state = std::mem::replace(&mut self.round.state, state);
        let verifier = PkceCodeVerifier::new(std::mem::replace(&mut self.round.verifier, verifier));
        let code = code(self.tab.insert(self.callback.wait_for(&state).await?), attempt)?;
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
        let parameters = self.parameters(None);
        let has = |name, word| parameters.get(name).is_some_and(|value| value.split(' ').any(|part| part == word));
        (has("scope", scopes::OFFLINE) || has("access_type", "offline")) && !parameters.contains_key("prompt")
    }

    fn parameters(&self, prompt: Option<&str>) -> BTreeMap<&'a str, String> {
        let PendingLogin { scopes, resource, state, verifier, .. } = &self.round;
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(verifier.clone()));
        let mut parameters = BTreeMap::from([
            ("response_type", "code".into()),
            ("client_id", self.client.client_id.clone()),
            ("redirect_uri", self.client.as_registered(&self.callback.url).to_string()),
            ("state", state.clone()),
            ("code_challenge", challenge.as_str().into()),
            ("code_challenge_method", "S256".into()),
        ]);
        let is_google = self.attempt.found.provider.issuer.name().trim_end_matches('/') == GOOGLE
            || self.page.origin().ascii_serialization() == GOOGLE;
        parameters.extend((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
        parameters.extend(resource.clone().map(|resource| ("resource", resource)));
        parameters.extend(is_google.then(|| ("access_type", "offline".into())));
        parameters.extend(prompt.map(|prompt| ("prompt", prompt.into())));
        let given = &self.attempt.options.authorize_params;
        parameters.extend(given.iter().map(|(name, value)| (name.as_str(), value.clone())));
        parameters
    }

    fn url(&self, prompt: Option<&str>) -> Url {
        let (parameters, mut url) = (self.parameters(prompt), self.page.clone());
        // Issuers refuse a parameter that comes twice.
        let is_kept = |pair: &&str| !parameters.contains_key(pair.split('=').next().unwrap_or_default());
        let kept = Vec::from_iter(self.page.query().unwrap_or_default().split('&').filter(is_kept)).join("&");
        url.set_query(Some(&form_urlencoded::Serializer::for_suffix(kept, 0).extend_pairs(parameters).finish()));
        url
    }
}

/// The page at which a login begins, if the authorization server is fit for one.
async fn login_page(LoginAttempt { http, found, .. }: &LoginAttempt<'_>) -> Result<Url> {
    let endpoint = found.provider.authorization_endpoint.as_ref();
    let endpoint =
        endpoint.context("the authorization server has no login page; see --client-credentials and --device-code")?;
    // Entra ID and Cognito have PKCE, and do not say so.
    let methods = &found.provider.code_challenge_methods_supported;
    ensure!(methods.is_none() || lists(methods, "S256"), "the authorization server does not offer PKCE (S256)");
    http.check_url(&found.provider.issuer.token_endpoint).await?;
    http.check_url(endpoint).await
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

/// A state, and a PKCE verifier.
fn secrets() -> (String, String) {
    (CsrfToken::new_random().into_secret(), PkceCodeChallenge::new_random_sha256().1.into_secret())
}

fn code(
    CallbackRequest { parameters, .. }: &CallbackRequest,
    LoginAttempt { options, found, .. }: &LoginAttempt,
) -> Result<String> {
    // Before all else: no code or error of another issuer may be used or shown (RFC 9207).
    match parameters.get("iss") {
        Some(issuer) => ensure!(
            found.provider.is_named(issuer) || options.allowed_issuer.as_ref() == Some(issuer),
            "the authorization response names another issuer, {issuer:.200}; \
             if that is right, name it with --allow-issuer"
        ),
        None => ensure!(
            !found.provider.sends_iss,
            "the authorization response does not name its issuer, although the issuer's metadata says that it will"
        ),
    }
    if let Some(error) = parameters.get("error") {
        bail!(IssuerError { reason: describe(error, parameters.get("error_description").map(String::as_str)) });
    }
    parameters.get("code").cloned().context("the authorization response has no code")
}
