//! The token that requests carry, and the one renewal that they all wait for.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::header::HeaderValue;
use tokio::sync::oneshot;

use super::record::Tokens;
use super::renewal::{Account, Held};
use super::{Need, Options, Setback};
use crate::backs::Target;
use crate::log::log;

/// For this long a failure is repeated, and not tried again, so that a client's retries open no tabs.
const REST: Duration = Duration::from_secs(3);

pub(crate) struct Session {
    account: Account,
    token: Mutex<Option<Arc<Token>>>,
    /// Held during a renewal.
    last_setback: Arc<tokio::sync::Mutex<Option<Remembered>>>,
    proven_login: AtomicU64,
}

pub(crate) struct Token {
    pub(crate) header: HeaderValue,
    tokens: Tokens,
    /// Set once renewing it early has been tried. From then on it is sent until it is refused.
    is_last_resort: AtomicBool,
}

struct Remembered {
    setback: Setback,
    at: Instant,
    /// A failure to get one scope says nothing about anything else.
    lacking: Option<String>,
}

impl Session {
    /// Reads one file, and contacts nobody.
    pub(crate) fn new(target: &Target, options: &Options) -> Arc<Self> {
        let account = Account::new(target, options);
        let record = account.store.try_load().inspect_err(|error| log!(Warn, "{error:#}; a new login is needed"));
        let token = Mutex::new(record.unwrap_or_default().tokens().cloned().and_then(Token::new));
        Arc::new(Self { account, token, last_setback: Arc::default(), proven_login: AtomicU64::new(0) })
    }

    pub(crate) fn token(&self) -> Option<Arc<Token>> {
        self.token.lock().expect("no holder panics").clone()
    }

    pub(crate) fn note_accepted(&self, token: &Token) {
        self.proven_login.store(token.tokens.logged_in_at, Relaxed);
    }

    /// Returns when `token` gives another than `old`. Once begun, a renewal goes on if its caller
    /// leaves: a person may be halfway through a login, or a refresh token may have been spent.
    pub(crate) async fn renew(self: &Arc<Self>, old: Option<Arc<Token>>, need: Need) -> Result<(), Setback> {
        let mut last_setback = self.last_setback.clone().lock_owned().await;
        if self.token().as_ref().map(Arc::as_ptr) != old.as_ref().map(Arc::as_ptr) {
            return Ok(());
        }
        let lacking = need.challenge.clone().filter(|challenge| challenge.lacks_scope);
        let lacking = lacking.map(|challenge| challenge.scope.unwrap_or_default());
        match &*last_setback {
            _ if need.challenge.is_none() && old.as_ref().is_none_or(|old| !old.is_due()) => return Ok(()),
            Some(last) if need.challenge.is_some() && last.lacking == lacking && last.at.elapsed() < REST => {
                return Err(last.setback.clone());
            }
            _ => {}
        }
        let bearer = old.as_ref().map(|old| old.tokens.bearer().to_owned());
        let held = Held { bearer, proven_login: self.proven_login.load(Relaxed), is_unwanted: false };
        let (session, (done, outcome)) = (self.clone(), oneshot::channel());
        let renewal = async move || {
            let outcome = session.account.renew(&need, &held).await;
            let outcome = outcome.map(|tokens| *session.token.lock().expect("no holder panics") = Token::new(tokens));
            match (&outcome, &need.challenge) {
                (Ok(()), _) => *last_setback = None,
                (Err(_), None) => old.iter().for_each(|old| old.is_last_resort.store(true, Relaxed)),
                (Err(_), Some(_)) if !need.may_log_in => {}
                (Err(setback), Some(_)) => {
                    *last_setback = Some(Remembered { setback: setback.clone(), at: Instant::now(), lacking })
                }
            }
            _ = done.send(outcome);
        };
        // Files, certificates and a browser would hold up the thread that all traffic passes through.
        _ = std::thread::Builder::new().spawn(|| crate::block_on(renewal()));
        outcome.await.unwrap_or_else(|_| Err(Setback::Passing("cannot start a thread for the login".into())))
    }
}

impl Token {
    fn new(tokens: Tokens) -> Option<Arc<Self>> {
        Some(Arc::new(Self { header: tokens.header()?, tokens, is_last_resort: AtomicBool::new(false) }))
    }

    /// Whether to renew it before it is sent.
    pub(crate) fn is_due(&self) -> bool {
        self.tokens.is_due() && !self.is_last_resort.load(Relaxed)
    }
}
