//! Getting a better token than the one in hand: another copy's, a refreshed one, or a new login's.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::RwLock;

use super::client::Client;
use super::denial::Denial;
use super::discovery::{Discovery, discover};
use super::grants::Grants;
use super::login::Attempt;
use super::provider::is_same_issuer;
use super::reach::Reach;
use super::record::{Login, Record, Tokens};
use super::store::{Lock, Store};
use super::web::{HTTP_ADVICE, Outage, OutageKind, Web};
use super::{Challenge, Flow, IssuerSource, Options, bare, browser, now, scopes};
use crate::backs::Target;
use crate::log::{self, log};

pub(crate) const LOGIN_FAILED: &str = "cannot log in to";
const LOCK_POLL: Duration = Duration::from_millis(50);
const LAST_WAIT: Duration = Duration::from_secs(10);
/// For this long after a login whose token never worked, another would do no better.
const RECENT_MS: u64 = 60_000;
/// Some issuers answer a lapsed refresh token with 500, for ever. This many such answers lead to a login.
const MAX_FAILED_REFRESHES: u32 = 3;

/// Read while a refresh is under way.
static REFRESHING: RwLock<()> = RwLock::const_new(());

/// The user's identity at one server.
pub(super) struct Account {
    pub(super) target: Target,
    pub(super) options: Options,
    pub(super) store: Store,
    created_at: u64,
}

#[derive(Clone)]
pub(crate) struct Need {
    /// None where the token is only about to expire.
    pub(crate) challenge: Option<Challenge>,
    /// When the request first needed a token. What was done since then is not done again for it.
    pub(crate) since: u64,
    pub(crate) may_log_in: bool,
}

/// What a renewal is to replace.
#[derive(Default)]
pub(super) struct Held {
    pub(super) bearer: Option<String>,
    /// The time of the last login whose token the server took.
    pub(super) proven_login: u64,
    /// Whether the user wants a new login, whatever is stored.
    pub(super) is_unwanted: bool,
}

#[derive(Clone)]
pub(crate) enum Setback {
    /// The server's own refusal is all that there is to say.
    NoOAuth,
    /// Another try may succeed.
    Passing(String),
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
    pub(super) fn new(target: &Target, options: &Options) -> Self {
        Self { target: target.clone(), options: options.clone(), store: Store::of(target, options), created_at: now() }
    }

    pub(super) async fn renew(&self, need: &Need, held: &Held) -> Result<Tokens, Setback> {
        let outcome = match (held.successor(&self.store.load(), need), &need.challenge) {
            (Some(tokens), _) => return Ok(tokens),
            (None, Some(challenge)) => self.answer(challenge, need, held).await,
            (None, None) => self.anticipate(need, held).await,
        };
        let explain = |error: anyhow::Error| {
            let reason = log::redacted(&format!("{LOGIN_FAILED} {}: {error:#}", bare(&self.target.url))).into_owned();
            if error.is::<Outage>() { Setback::Passing(reason) } else { Setback::Failed(reason) }
        };
        outcome.map_err(explain)?.ok_or(Setback::NoOAuth)
    }

    /// Waits for the lock, and passes on what its holder asks of the user.
    pub(super) async fn lock(&self, store: &Store, may_wait_for_user: bool) -> Result<Lock> {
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
    pub(super) fn client_of(&self, login: &Login) -> Client {
        let method = login.client.token_endpoint_auth_method.clone();
        match self.options.client.clone().filter(|given| given.client_id == login.client.client_id) {
            Some(given) => Client { token_endpoint_auth_method: method, ..given },
            None => login.client.clone(),
        }
    }

    pub(super) fn web(&self, reach: Reach) -> Web<'_> {
        Web { target: &self.target, reach, allows_http: self.options.allows_http }
    }

    /// Before a token expires. It takes no discovery, and no person.
    async fn anticipate(&self, need: &Need, held: &Held) -> Result<Option<Tokens>> {
        let _lock = self.lock(&self.store, false).await?;
        let mut record = self.store.load();
        if let Some(tokens) = held.successor(&record, need) {
            return Ok(Some(tokens));
        }
        let Some(reach) = record.login.as_ref().map(|login| login.reach) else { return Ok(None) };
        self.refresh(&self.web(reach), &mut record).await
    }

    async fn answer(&self, challenge: &Challenge, need: &Need, held: &Held) -> Result<Option<Tokens>> {
        let Some((web, found)) = self.discover(challenge).await? else { return Ok(None) };
        let may_log_in = (need.may_log_in && self.options.may_log_in) || self.options.flow == Flow::ClientCredentials;
        let _lock = self.lock(&self.store, may_log_in).await?;
        let mut record = self.store.load();
        if let Some(tokens) = held.successor(&record, need) {
            return Ok(Some(tokens));
        }
        self.check_binding(&found.provider.issuer.id, &record)?;
        record.login.take_if(|login| !found.led_to(login));
        if let Some(login) = &mut record.login {
            login.is_consent_futile &= !held.is_unwanted;
            // Its endpoints may have moved.
            if found.provider.is_published {
                login.issuer = found.provider.issuer.clone();
            }
        }
        let earlier = record.login.as_ref().filter(|_| !held.is_unwanted);
        let scopes = scopes::wanted(&self.options, challenge, &found, earlier);
        let is_old = |tokens: &Tokens| tokens.issued_at < need.since || tokens.is_due();
        if !held.is_unwanted && !challenge.lacks_scope && record.tokens().is_some_and(is_old) {
            match self.refresh(&web, &mut record).await {
                Ok(None) => {}
                Err(error) if error.is::<Denial>() => {}
                Err(error) if may_log_in && self.count_failure(&error, &mut record) => {
                    log!(Info, "refreshing the token fails again and again, so a new login is tried: {error:#}");
                }
                outcome => return outcome,
            }
        }
        if let Some(login) = record.login.as_ref().filter(|login| !held.is_unwanted && login.has_asked_for(&scopes)) {
            self.check_worth(challenge, login, held)?;
        }
        match &record.failure {
            Some((at, reason)) if (need.since..=now()).contains(at) => bail!("{reason}"),
            _ if may_log_in => self.log_in(&web, &found, scopes, record).await,
            _ if found.is_guess && record.login.is_none() => Ok(None),
            _ => bail!("that takes a person: run `mcp-bridge-host login` with the same URL and flags"),
        }
    }

    /// Returns whether it is time to stop waiting for the issuer to recover.
    fn count_failure(&self, error: &anyhow::Error, record: &mut Record) -> bool {
        let is_passing = matches!(Outage::kind_of(error), Some(OutageKind::Unreachable | OutageKind::Busy));
        let Some(login) = record.login.as_mut().filter(|_| !is_passing) else { return false };
        login.failed_refreshes = login.failed_refreshes.saturating_add(1);
        let is_hopeless = login.failed_refreshes >= MAX_FAILED_REFRESHES;
        self.store.save(record);
        is_hopeless
    }

    /// Stores the outcome, whatever it is. None if the server turns out to have no OAuth after all.
    async fn log_in(
        &self,
        web: &Web<'_>,
        found: &Discovery,
        scopes: Vec<String>,
        mut record: Record,
    ) -> Result<Option<Tokens>> {
        let (options, interrupted) = (&self.options, record.pending.take());
        record.server = bare(&self.target.url);
        let attempt = Attempt { options, store: &self.store, web, found, record: &record, began: Instant::now() };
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
    fn check_worth(&self, challenge: &Challenge, login: &Login, held: &Held) -> Result<()> {
        let Some(tokens) = &login.tokens else { return Ok(()) };
        let scope = challenge.scope.as_deref().unwrap_or("it does not say which");
        ensure!(!challenge.lacks_scope, "the server wants a scope that was not granted: {scope:.200}");
        let is_recent = tokens.logged_in_at >= self.created_at.max(now().saturating_sub(RECENT_MS));
        let is_futile = is_recent && tokens.logged_in_at != held.proven_login && !tokens.is_due();
        ensure!(!is_futile, "the server refuses the token that its issuer has just given");
        Ok(())
    }

    async fn discover(&self, challenge: &Challenge) -> Result<Option<(Web<'_>, Discovery)>> {
        let server = &self.target.url;
        let known = self.store.load().login;
        let is_given = !matches!(self.options.issuer_source, IssuerSource::Server);
        let is_expected = challenge.resource_metadata.is_some() || known.is_some() || is_given;
        if !self.web(Reach::Public).allows(server) {
            let has_client = self.options.client.is_some();
            ensure!(!is_expected && !has_client, "a token cannot be sent over plain http; use https{HTTP_ADVICE}");
            return Ok(None);
        }
        let nearest = if self.options.allows_private_issuer { Reach::Private } else { Reach::Public };
        let web = self.web(Reach::of_server(server, challenge.peer).await.min(nearest));
        match discover(&web, &self.options, challenge, known.as_ref()).await {
            Err(error) if error.is::<Outage>() && !is_expected => {
                log!(Warn, "cannot tell whether the server uses OAuth: {error:#}");
                Ok(None)
            }
            // An issuer that the user named may be anywhere.
            found => Ok(found?.map(|found| (if is_given { self.web(Reach::Machine) } else { web }, found))),
        }
    }

    /// None if that is not possible. Tokens that are denied are forgotten.
    async fn refresh(&self, web: &Web<'_>, record: &mut Record) -> Result<Option<Tokens>> {
        let Some(login @ Login { tokens: Some(_), .. }) = &mut record.login else { return Ok(None) };
        let (client, _refreshing) = (self.client_of(login), REFRESHING.read().await);
        let (resource, uses_id_token) = (login.resource.as_deref(), self.options.uses_id_token);
        let grants = Grants { web, issuer: &login.issuer, client: &client, resource, uses_id_token };
        let outcome = match &login.tokens {
            _ if self.options.flow == Flow::ClientCredentials => grants.for_client(&login.scopes).await,
            Some(Tokens { refresh_token: Some(token), scopes, logged_in_at, .. }) => {
                let mut outcome = grants.refresh(token, scopes.as_ref().unwrap_or(&login.scopes)).await;
                if let Ok(tokens) = &mut outcome {
                    (tokens.logged_in_at, tokens.scopes) = (*logged_in_at, tokens.scopes.take().or(scopes.clone()));
                }
                outcome
            }
            _ => return Ok(None),
        };
        match &outcome {
            Ok(_) => log!(Debug, "the token has been refreshed"),
            Err(error) if error.is::<Denial>() => log!(Info, "the login is no longer good: {error}"),
            Err(_) => return outcome.map(Some),
        }
        let denial = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Denial>());
        login.client_seen_at = denial.filter(|denial| denial.is_of_grant()).map(|_| now());
        (login.tokens, login.failed_refreshes) = (outcome.as_ref().ok().cloned(), 0);
        self.store.save(record);
        outcome.map(Some)
    }
}

impl Held {
    /// What another copy has stored in the meantime.
    fn successor(&self, record: &Record, need: &Need) -> Option<Tokens> {
        let is_other = |tokens: &&Tokens| Some(tokens.bearer()) != self.bearer.as_deref() && !tokens.is_due();
        record
            .tokens()
            .filter(is_other)
            .filter(|tokens| !self.is_unwanted || tokens.logged_in_at >= need.since)
            .cloned()
    }
}
