//! The issuer's keys. One task fetches them: at the start, at intervals, and when a token names
//! one that is unknown. While the issuer is down, the last keys stay in use.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use reqwest::{Client, Url, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::signatures;
use crate::config::listener::TokenPolicy;
use crate::net::client;
use crate::net::issuer::{is_same_issuer, metadata_urls};
use crate::net::urls::{is_loopback, is_secure};

/// Tokens with made-up key ids cannot make us ask the issuer more often than this.
const MIN_INTERVAL: Duration = Duration::from_secs(2);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
const MAX_DOCUMENT: usize = 1 << 20;

pub(crate) struct KeyCache {
    latest: watch::Receiver<KeySnapshot>,
    wanted: Arc<Notify>,
}

#[derive(Clone, Default)]
pub(super) struct KeySnapshot {
    keys: Arc<[Jwk]>,
    /// Changes whenever the keys do.
    pub(super) version: u64,
    /// As its own metadata spells it.
    issuer: Option<String>,
    /// When the last try began.
    asked: Option<Instant>,
    has_failed: bool,
}

struct Fetcher {
    client: Client,
    issuer: Url,
    /// As the user spelt it.
    name: String,
    flag: &'static str,
    jwks_url: Option<Url>,
}

impl KeyCache {
    /// `flag` is the one that names the issuer.
    pub(crate) fn start(policy: &TokenPolicy, flag: &'static str) -> Result<Self> {
        signatures::install();
        let issuer = Url::parse(&policy.issuer)?;
        let source = policy.jwks_url.as_ref().unwrap_or(&issuer);
        let redirects = redirect::Policy::custom(|hop| {
            let is_near = hop.previous().iter().all(|earlier| earlier.origin() == hop.url().origin());
            if is_near && hop.previous().len() <= MAX_REDIRECTS { hop.follow() } else { hop.stop() }
        });
        let builder = client::builder(is_loopback(source)).redirect(redirects);
        let client = builder.pool_max_idle_per_host(0).timeout(FETCH_TIMEOUT).build()?;
        let fetcher = Fetcher { client, issuer, flag, name: policy.issuer.clone(), jwks_url: policy.jwks_url.clone() };
        let ((publisher, latest), wanted) = (watch::channel(KeySnapshot::default()), Arc::<Notify>::default());
        tokio::spawn(fetcher.keep_fetching(publisher, wanted.clone(), policy.key_refresh));
        Ok(Self { latest, wanted })
    }

    pub(super) fn current(&self) -> KeySnapshot {
        self.latest.borrow().clone()
    }

    pub(super) fn version(&self) -> u64 {
        self.latest.borrow().version
    }

    pub(super) fn issuer(&self) -> Option<String> {
        self.latest.borrow().issuer.clone()
    }

    /// Keys that `suffice`, or else ones that were fetched after this call; none if the issuer gives none.
    pub(super) async fn fresh(&self, suffice: impl Fn(&KeySnapshot) -> bool) -> Option<KeySnapshot> {
        let (now, mut latest) = (Instant::now(), self.latest.clone());
        self.wanted.notify_one();
        let arrival = latest.wait_for(|snapshot| snapshot.asked >= Some(now) || suffice(snapshot));
        let snapshot = timeout(FETCH_TIMEOUT, arrival).await.ok()?.ok()?.clone();
        Some(snapshot).filter(|snapshot| !snapshot.has_failed)
    }
}

impl KeySnapshot {
    /// The keys that may have signed a token with this header.
    pub(super) fn candidates(&self, header: &Header) -> impl Iterator<Item = DecodingKey> {
        let named = self.keys.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
        named
            .filter(|key| key.common.key_algorithm.is_none_or(|algorithm| algorithm == header.alg.into()))
            .filter_map(|key| DecodingKey::from_jwk(key).ok())
            .filter(|key| key.family() == header.alg.family())
    }

    pub(super) fn has(&self, header: &Header) -> bool {
        header.kid.is_some() && self.keys.iter().any(|key| key.common.key_id == header.kid)
    }
}

impl Fetcher {
    async fn keep_fetching(self, publisher: watch::Sender<KeySnapshot>, wanted: Arc<Notify>, interval: Duration) {
        loop {
            let mut next = KeySnapshot { asked: Some(Instant::now()), ..publisher.borrow().clone() };
            let had_failed = std::mem::take(&mut next.has_failed);
            match self.fetch().await {
                Ok((issuer, keys)) => {
                    if had_failed {
                        info!("the keys of {} can be fetched again", self.name);
                    }
                    next.version += u64::from(*next.keys != *keys);
                    (next.issuer, next.keys) = (issuer, keys.into());
                }
                Err(error) => {
                    if !had_failed {
                        warn!("cannot fetch the keys of {} ({}): {error:#}", self.name, self.flag);
                    }
                    next.has_failed = true;
                }
            }
            let pause = if next.has_failed { interval.min(FETCH_TIMEOUT) } else { interval };
            publisher.send_replace(next);
            sleep(MIN_INTERVAL.min(pause)).await;
            _ = timeout(pause.saturating_sub(MIN_INTERVAL), wanted.notified()).await;
        }
    }

    async fn fetch(&self) -> Result<(Option<String>, Vec<Jwk>)> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<serde_json::Value>,
        }
        let (issuer, url) = match &self.jwks_url {
            Some(url) => (None, url.clone()),
            None => self.discover().await.map(|(issuer, url)| (Some(issuer), url))?,
        };
        // A key of a kind that we do not know does not spoil the others.
        let keys = self.get::<KeySet>(&url).await?.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
        let signs = |key: &Jwk| {
            matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature))
                && DecodingKey::from_jwk(key).is_ok_and(|key| key.family() != AlgorithmFamily::Hmac)
        };
        Ok((issuer, keys.filter(signs).collect()))
    }

    async fn discover(&self) -> Result<(String, Url)> {
        #[derive(Deserialize)]
        struct Metadata {
            issuer: String,
            jwks_uri: String,
        }
        let mut failure = anyhow!("no metadata");
        for place in metadata_urls(&self.issuer) {
            match self.get::<Metadata>(&place.parse()?).await {
                Ok(Metadata { issuer, jwks_uri }) => {
                    ensure!(is_same_issuer(&issuer, &self.name), "{place} names another issuer, {issuer}");
                    let url = Url::parse(&jwks_uri).ok().filter(is_secure);
                    let url = url.filter(|url| is_loopback(&self.issuer) || !is_loopback(url));
                    let rule = "must be https, and may be on loopback only if the issuer is";
                    return Ok((issuer, url.with_context(|| format!("the jwks_uri {jwks_uri} {rule}"))?));
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T> {
        let response = self.client.get(url.clone()).header("accept", "application/json").send().await?;
        ensure!(response.status().is_success(), "{url} answers {}", response.status());
        let body = client::read_body(response, MAX_DOCUMENT).await?;
        let body = body.with_context(|| format!("{url} is larger than {MAX_DOCUMENT} bytes"))?;
        serde_json::from_slice(&body).with_context(|| format!("{url} did not return the expected JSON"))
    }
}
