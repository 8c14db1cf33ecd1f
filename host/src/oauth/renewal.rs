//! Getting a better token than the one in hand: another copy's, a refreshed one, or a new login's.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::RwLock;
use tracing::{debug, info, warn};

use super::challenge::Challenge;
use super::discovery::{Discovery, discover};
use super::http::{HTTP_ADVICE, OAuthHttp, TransientError, TransientKind};
use super::issuer_error::IssuerError;
use super::login::LoginAttempt;
use super::record::{Record, StoredLogin, Tokens};
use super::store::{StoreLock, TokenStore};
use super::token_client::TokenClient;
use super::{browser, scopes};
use crate::config::oauth::{Flow, IssuerSource, OAuthClient, OAuthOptions};
use crate::config::target::Target;
use crate::net::address_scope::AddressScope;
use crate::net::issuer::is_same_issuer;
use crate::net::urls::bare;
use crate::os::clock::now_ms;
use crate::telemetry::{log, redaction};

pub(crate) const LOGIN_FAILED: &str = "cannot log in to";
const LOCK_POLL: Duration = Duration::from_millis(50);
const LAST_WAIT: Duration = Duration::from_secs(10);
/// For this long after a login whose token never worked, another would do no better.
const RECENT_MS: u64 = 60_000;
/// Some issuers answer an expired refresh token with 500, for ever. This many such answers lead to a login.
const MAX_FAILED_REFRESHES: u32 = 3;

/// Read while a refresh is under way.
static REFRESHING: RwLock<()> = RwLock::const_new(());

/// The user's identity at one server.
pub(crate) struct Account {
    pub(super) target: Target,
    pub(super) options: OAuthOptions,
    pub(super) store: TokenStore,
    created_at: u64,
}

#[derive(Clone)]
pub(crate) struct RenewalRequest {
    /// None where the token is only about to expire.
    pub(crate) challenge: Option<Challenge>,
    /// When the request first needed a token. What was done since then is not done again for it.
    pub(crate) since: u64,
    pub(crate) may_log_in: bool,
}

/// What a renewal is to replace.
#[derive(Default)]
pub(super) struct CurrentToken {
    pub(super) bearer: Option<String>,
    /// The time of the last login whose token the server took.
    pub(super) proven_login: u64,
    /// Whether the user wants a new login, whatever is stored.
    pub(super) must_be_replaced: bool,
}

#[derive(Clone)]
pub(crate) enum RenewalError {
    /// The server's own refusal is all that there is to say.
    NoOAuth,
    /// Another try may succeed.
    Transient(String),
    Failed(String),
}

/// Waits a while for a refresh under way, since the token on disk may have been spent on it.
pub(crate) fn finish_refreshes() {
    let began = Instant::now();
    while REFRESHING.try_write().is_err() && began.elapsed() < LAST_WAIT {
        std::thread::sleep(LOCK_POLL);
    }
}

impl Account {
    pub(crate) fn new(target: &Target, options: &OAuthOptions) -> Self {
        Self {
            target: target.clone(),
            options: options.clone(),
            store: TokenStore::of(target, options),
            created_at: now_ms(),
        }
    }

    pub(super) async fn renew(&self, request: &RenewalRequest, current: &CurrentToken) -> Result<Tokens, RenewalError> {
        let outcome = match (current.stored_replacement(&self.store.load(), request), &request.challenge) {
            (Some(tokens), _) => return Ok(tokens),
            (None, Some(challenge)) => self.answer_challenge(challenge, request, current).await,
            (None, None) => self.refresh_early(request, current).await,
        };
        let explain = |error: anyhow::Error| {
            let reason =
                redaction::redact(&format!("{LOGIN_FAILED} {}: {error:#}", bare(&self.target.url))).into_owned();
            if error.is::<TransientError>() { RenewalError::Transient(reason) } else { RenewalError::Failed(reason) }
        };
        outcome.map_err(explain)?.ok_or(RenewalError::NoOAuth)
    }

    /// Whatever was stored before `since`. Returns whether the tokens could be stored.
    pub(crate) async fn log_in_anew(&self, since: u64, challenge: Challenge) -> Result<bool, RenewalError> {
        let request = RenewalRequest { since, challenge: Some(challenge), may_log_in: true };
        self.renew(&request, &CurrentToken { must_be_replaced: true, ..CurrentToken::default() }).await?;
        Ok(self.store.is_saved())
    }

    /// Waits for the lock, and passes on what its holder asks of the user.
    pub(super) async fn lock(&self, store: &TokenStore, may_wait_for_user: bool) -> Result<StoreLock> {
        let mut shown = None;
        let wait = async {
            loop {
                if let Some(lock) = store.try_lock() {
                    let record = store.load();
                    // Its holder was killed.
                    if record.prompt.is_some() {
                        store.save(&Record { prompt: None, ..record });
                    }
                    return Ok(lock);
                }
                tokio::time::sleep(LOCK_POLL).await;
                let prompt = store.load().prompt;
                if let Some(prompt) = prompt.as_ref().filter(|_| prompt != shown) {
                    ensure!(may_wait_for_user, "another copy of the bridge is logging in");
                    log::prompt(&format!("another copy of the bridge is logging in; {prompt}"));
                }
                shown = prompt;
            }
        };
        let wait = tokio::time::timeout(self.options.timeout, wait).await;
        wait.ok().context("another copy of the bridge is still logging in (--auth-timeout)")?
    }

    /// The client as it was at the login, with the credentials that are not stored.
    pub(super) fn client_of(&self, login: &StoredLogin) -> OAuthClient {
        let method = login.client.token_endpoint_auth_method.clone();
        match self.options.client.clone().filter(|given| given.client_id == login.client.client_id) {
            Some(given) => OAuthClient { token_endpoint_auth_method: method, ..given },
            None => login.client.clone(),
        }
    }

    pub(super) fn http(&self, address_scope: AddressScope) -> OAuthHttp<'_> {
        OAuthHttp { target: &self.target, address_scope, allows_http: self.options.allows_http }
    }

    /// Before a token expires. It takes no discovery, and no person.
    async fn refresh_early(&self, request: &RenewalRequest, current: &CurrentToken) -> Result<Option<Tokens>> {
        let _lock = self.lock(&self.store, false).await?;
        let mut record = self.store.load();
        if let Some(tokens) = current.stored_replacement(&record, request) {
            return Ok(Some(tokens));
        }
        let Some(address_scope) = record.login.as_ref().map(|login| login.address_scope) else { return Ok(None) };
        self.refresh(&self.http(address_scope), &mut record).await
    }

    async fn answer_challenge(
        &self,
        challenge: &Challenge,
        request: &RenewalRequest,
        current: &CurrentToken,
    ) -> Result<Option<Tokens>> {
        let Some((http, found)) = self.discover(challenge).await? else { return Ok(None) };
        let may_log_in =
            (request.may_log_in && self.options.may_log_in) || self.options.flow == Flow::ClientCredentials;
        let _lock = self.lock(&self.store, may_log_in).await?;
        let mut record = self.store.load();
        if let Some(tokens) = current.stored_replacement(&record, request) {
            return Ok(Some(tokens));
        }
        self.check_binding(&found.provider.issuer.id, &record)?;
        record.login.take_if(|login| !found.led_to(login));
        if let Some(login) = &mut record.login {
            login.is_consent_futile &= !current.must_be_replaced;
            // Its endpoints may have moved.
            if found.provider.is_published {
                login.issuer = found.provider.issuer.clone();
            }
        }
        let earlier = record.login.as_ref().filter(|_| !current.must_be_replaced);
        let scopes = scopes::wanted(&self.options, challenge, &found, earlier);
        let is_old = |tokens: &Tokens| tokens.issued_at < request.since || tokens.is_due();
        if !current.must_be_replaced && !challenge.lacks_scope && record.tokens().is_some_and(is_old) {
            match self.refresh(&http, &mut record).await {
                Ok(None) => {}
                Err(error) if error.is::<IssuerError>() => {}
                Err(error) if may_log_in && self.count_failure(&error, &mut record) => {
                    info!("refreshing the token keeps failing, so the bridge starts a new login: {error:#}");
                }
                outcome => return outcome,
            }
        }
        if let Some(login) =
            record.login.as_ref().filter(|login| !current.must_be_replaced && login.has_asked_for(&scopes))
        {
            self.ensure_login_helps(challenge, login, current)?;
        }
        match &record.failure {
            Some((at, reason)) if (request.since..=now_ms()).contains(at) => bail!("{reason}"),
            _ if may_log_in => self.log_in(&http, &found, scopes, record).await,
            _ if let Some(own) = &self.options.personal => {
                // Once the login is of no more use, the caller is asked to connect, as at first.
                if record.tokens().is_none_or(|tokens| tokens.refresh_token.is_none() && !challenge.lacks_scope) {
                    own.connection.remove()?;
                }
                bail!("the server refuses your login; if that lasts, connect again at {}", own.link)
            }
            _ if found.is_guess && record.login.is_none() => Ok(None),
            _ => bail!("a person has to log in: run `mcp-bridge-host login` with the same URL and flags"),
        }
    }

    /// Returns whether it is time to stop waiting for the issuer to recover.
    fn count_failure(&self, error: &anyhow::Error, record: &mut Record) -> bool {
        let is_transient =
            matches!(TransientError::kind_of(error), Some(TransientKind::Unreachable | TransientKind::Busy));
        let Some(login) = record.login.as_mut().filter(|_| !is_transient) else { return false };
        login.failed_refreshes = login.failed_refreshes.saturating_add(1);
        let should_give_up = login.failed_refreshes >= MAX_FAILED_REFRESHES;
        self.store.save(record);
        should_give_up
    }

    /// Stores the outcome, whatever it is. None if the server turns out to have no OAuth after all.
    async fn log_in(
        &self,
        http: &OAuthHttp<'_>,
        found: &Discovery,
        scopes: Vec<String>,
        mut record: Record,
    ) -> Result<Option<Tokens>> {
        let (options, interrupted) = (&self.options, record.pending.take());
        record.server = bare(&self.target.url);
        let attempt = LoginAttempt { options, store: &self.store, http, found, record: &record, began: Instant::now() };
        let outcome = match options.flow {
            Flow::Browser => browser::log_in(&attempt, scopes, interrupted).await,
            _ => attempt.in_time(attempt.without_browser(scopes)).await,
        };
        attempt.conclude(outcome)
    }

    /// A client that the user gave belongs to one issuer: the one named with it, or else the first.
    fn check_binding(&self, issuer: &str, record: &Record) -> Result<()> {
        let Some(given) = &self.options.client else { return Ok(()) };
        let bound = given.issuer.as_ref().or(record.login.as_ref().map(|login| &login.issuer.id));
        let Some(bound) = bound.filter(|bound| !is_same_issuer(bound, issuer)) else { return Ok(()) };
        let advice = if given.issuer.is_some() { "" } else { "; if that is right, log out first" };
        bail!("the client is registered with {bound}, but the server names {issuer:.200}{advice}")
    }

    /// Fails if another login for the same scopes would only trouble the user.
    fn ensure_login_helps(&self, challenge: &Challenge, login: &StoredLogin, current: &CurrentToken) -> Result<()> {
        let Some(tokens) = &login.tokens else { return Ok(()) };
        let scope = challenge.scope.as_deref().unwrap_or("it does not say which");
        ensure!(!challenge.lacks_scope, "the server wants a scope that was not granted: {scope:.200}");
        let is_recent = tokens.logged_in_at >= self.created_at.max(now_ms().saturating_sub(RECENT_MS));
        let is_futile = is_recent && tokens.logged_in_at != current.proven_login && !tokens.is_due();
        ensure!(!is_futile, "the server refuses the token that its issuer has just given");
        Ok(())
    }

    pub(super) async fn discover(&self, challenge: &Challenge) -> Result<Option<(OAuthHttp<'_>, Discovery)>> {
        let server = &self.target.url;
        let known = self.store.load().login;
        let is_given = !matches!(self.options.issuer_source, IssuerSource::Server);
        let is_expected = challenge.resource_metadata.is_some() || known.is_some() || is_given;
        if !self.http(AddressScope::Public).allows(server) {
            let has_client = self.options.client.is_some();
            ensure!(!is_expected && !has_client, "a token cannot be sent over plain http; use https{HTTP_ADVICE}");
            return Ok(None);
        }
        let nearest = if self.options.allows_private_issuer { AddressScope::Private } else { AddressScope::Public };
        let http = self.http(AddressScope::of_server(server, challenge.peer).await.min(nearest));
        match discover(&http, &self.options, challenge, known.as_ref()).await {
            Err(error) if error.is::<TransientError>() && !is_expected => {
                warn!("cannot tell whether the server uses OAuth: {error:#}");
                Ok(None)
            }
            // An issuer that the user named may be anywhere.
            found => Ok(found?.map(|found| (if is_given { self.http(AddressScope::Machine) } else { http }, found))),
        }
    }

    /// None if that is not possible. Tokens that are denied are forgotten.
    async fn refresh(&self, http: &OAuthHttp<'_>, record: &mut Record) -> Result<Option<Tokens>> {
        let Some(login @ StoredLogin { tokens: Some(_), .. }) = &mut record.login else { return Ok(None) };
        let (client, _refreshing) = (self.client_of(login), REFRESHING.read().await);
        let (resource, uses_id_token) = (login.resource.as_deref(), self.options.uses_id_token);
        let token_client = TokenClient { http, issuer: &login.issuer, client: &client, resource, uses_id_token };
        let outcome = match &login.tokens {
            _ if self.options.flow == Flow::ClientCredentials => token_client.for_client(&login.scopes).await,
            Some(Tokens { refresh_token: Some(token), scopes, logged_in_at, .. }) => {
                let mut outcome = token_client.refresh(token, scopes.as_ref().unwrap_or(&login.scopes)).await;
                if let Ok(tokens) = &mut outcome {
                    (tokens.logged_in_at, tokens.scopes) = (*logged_in_at, tokens.scopes.take().or(scopes.clone()));
                }
                outcome
            }
            _ => return Ok(None),
        };
        match &outcome {
            Ok(_) => debug!("the token has been refreshed"),
            Err(error) if error.is::<IssuerError>() => info!("the stored login is no longer valid: {error}"),
            Err(_) => return outcome.map(Some),
        }
        let refusal = outcome.as_ref().err().and_then(|error| error.downcast_ref::<IssuerError>());
        login.client_seen_at = refusal.filter(|refusal| refusal.is_about_grant()).map(|_| now_ms());
        (login.tokens, login.failed_refreshes) = (outcome.as_ref().ok().cloned(), 0);
        self.store.save(record);
        outcome.map(Some)
    }
}

impl CurrentToken {
    /// What another copy has stored in the meantime.
    fn stored_replacement(&self, record: &Record, request: &RenewalRequest) -> Option<Tokens> {
        let is_other = |tokens: &&Tokens| Some(tokens.bearer()) != self.bearer.as_deref() && !tokens.is_due();
        record
            .tokens()
            .filter(is_other)
            .filter(|tokens| !self.must_be_replaced || tokens.logged_in_at >= request.since)
            .cloned()
    }
}
