//! The token that requests carry, and the one renewal that they all wait for.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::header::HeaderValue;
use tokio::sync::oneshot;
use tracing::warn;

use super::record::Tokens;
use super::renewal::{Account, CurrentToken, RenewalError, RenewalRequest};
use crate::config::oauth::OAuthOptions;
use crate::config::target::Target;
use crate::os::runtime::block_on;

/// For this long a failure is repeated, and not tried again, so that a client's retries open no tabs.
const COOLDOWN: Duration = Duration::from_secs(3);

pub(crate) struct TokenSource {
    account: Account,
    token: Mutex<Option<Arc<BearerToken>>>,
    /// Held during a renewal.
    last_failure: Arc<tokio::sync::Mutex<Option<LastFailure>>>,
    proven_login: AtomicU64,
}

pub(crate) struct BearerToken {
    pub(crate) header: HeaderValue,
    tokens: Tokens,
    /// Set once renewing it early has been tried. From then on it is sent until it is refused.
    is_past_early_renewal: AtomicBool,
}

struct LastFailure {
    failure: RenewalError,
    at: Instant,
    /// A failure to get one scope says nothing about anything else.
    lacking: Option<String>,
}

impl TokenSource {
    /// Reads one file, and contacts nobody.
    pub(crate) fn new(target: &Target, options: &OAuthOptions) -> Arc<Self> {
        let account = Account::new(target, options);
        let record = account.store.try_load().inspect_err(|error| warn!("{error:#}; a new login is needed"));
        let token = Mutex::new(record.unwrap_or_default().tokens().cloned().and_then(BearerToken::new));
        Arc::new(Self { account, token, last_failure: Arc::default(), proven_login: AtomicU64::new(0) })
    }

    pub(crate) fn token(&self) -> Option<Arc<BearerToken>> {
        self.token.lock().expect("no holder panics").clone()
    }

    pub(crate) fn note_accepted(&self, token: &BearerToken) {
        self.proven_login.store(token.tokens.logged_in_at, Relaxed);
    }

    /// Returns when `token` gives another than `old`. Once begun, a renewal goes on if its caller
    /// leaves: a person may be halfway through a login, or a refresh token may have been spent.
    pub(crate) async fn renew(
        self: &Arc<Self>,
        old: Option<Arc<BearerToken>>,
        request: RenewalRequest,
    ) -> Result<(), RenewalError> {
        let mut last_failure = self.last_failure.clone().lock_owned().await;
        if self.token().as_ref().map(Arc::as_ptr) != old.as_ref().map(Arc::as_ptr) {
            return Ok(());
        }
        let lacking = request.challenge.clone().filter(|challenge| challenge.lacks_scope);
        let lacking = lacking.map(|challenge| challenge.scope.unwrap_or_default());
        match &*last_failure {
            _ if request.challenge.is_none() && old.as_ref().is_none_or(|old| !old.is_due()) => return Ok(()),
            Some(last) if request.challenge.is_some() && last.lacking == lacking && last.at.elapsed() < COOLDOWN => {
                return Err(last.failure.clone());
            }
            _ => {}
        }
        let bearer = old.as_ref().map(|old| old.tokens.bearer().to_owned());
        let current = CurrentToken { bearer, proven_login: self.proven_login.load(Relaxed), must_be_replaced: false };
        let (source, (done, outcome)) = (self.clone(), oneshot::channel());
        let renewal = async move || {
            let outcome = source.account.renew(&request, &current).await;
            let outcome =
                outcome.map(|tokens| *source.token.lock().expect("no holder panics") = BearerToken::new(tokens));
            match (&outcome, &request.challenge) {
                (Ok(()), _) => *last_failure = None,
                (Err(_), None) => old.iter().for_each(|old| old.is_past_early_renewal.store(true, Relaxed)),
                (Err(_), Some(_)) if !request.may_log_in => {}
                (Err(failure), Some(_)) => {
                    *last_failure = Some(LastFailure { failure: failure.clone(), at: Instant::now(), lacking })
                }
            }
            _ = done.send(outcome);
        };
        // Files, certificates and a browser would hold up the thread that all traffic passes through.
        _ = std::thread::Builder::new().spawn(|| block_on(renewal()));
        outcome.await.unwrap_or_else(|_| Err(RenewalError::Transient("cannot start a thread for the login".into())))
    }
}

impl BearerToken {
    fn new(tokens: Tokens) -> Option<Arc<Self>> {
        Some(Arc::new(Self { header: tokens.header()?, tokens, is_past_early_renewal: AtomicBool::new(false) }))
    }

    /// Whether to renew it before it is sent.
    pub(crate) fn is_due(&self) -> bool {
        self.tokens.is_due() && !self.is_past_early_renewal.load(Relaxed)
    }
}
