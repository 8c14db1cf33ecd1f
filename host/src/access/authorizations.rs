//! What a person has allowed a client: one record, from its code to its last token. Only hashes of those are kept.
//!
//! A code or an access token is `PREFIX ID.SECRET`. A refresh token is `PREFIX ID.FAMILY.SECRET`: all of one
//! authorization share `FAMILY`, so an earlier one is known as such however long ago it was replaced.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Subject;
use crate::config::login::LoginOptions;
use crate::os::clock::now_seconds;
use crate::os::random;
use crate::store::{Slot, Store};

pub(super) const KIND: &str = "authorizations";
const CODE: &str = "mcpb_code_";
const ACCESS: &str = "mcpb_access_";
const REFRESH: &str = "mcpb_refresh_";
const UNKNOWN: &str = "it is wrong, has expired or has been revoked";
const CODE_SECONDS: u64 = 60;
/// A revocation at another replica shows here after so many seconds.
const CACHE_SECONDS: u64 = 2;
/// Calls may still be on their way with the tokens before the newest.
const ACCESS_TOKENS_KEPT: usize = 8;

pub(super) struct Authorizations {
    store: Store,
    token_lifetime: Duration,
    lifetime: Duration,
    grace: Duration,
    revocations: AtomicU64,
}

/// Somebody who has signed in.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Person {
    pub(crate) subject: Subject,
    /// None for the holder of a key.
    pub(crate) provider: Option<String>,
}

/// What a client has asked for.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Terms {
    /// A hash of its id.
    pub(crate) client: String,
    pub(crate) client_name: String,
    pub(crate) redirect_uri: String,
    pub(crate) challenge: String,
    pub(crate) resource: String,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Authorization {
    pub(super) person: Person,
    pub(super) terms: Terms,
    /// In seconds since the Unix epoch, as are those of `access`.
    expiry: u64,
    code: String,
    /// The hashes of the family and of the newest refresh token, once the code is spent.
    refresh: Option<(String, String)>,
    /// When that token was first issued.
    refreshed_at: u64,
    access: Vec<(String, u64)>,
}

/// What a client brings to the token endpoint.
pub(super) enum Proof {
    Code { code: String, verifier: String, redirect_uri: Option<String> },
    Refresh(String),
}

pub(super) enum Exchange {
    Issued {
        access: String,
        refresh: String,
        seconds: u64,
    },
    Refused(&'static str),
    /// It had been spent, so somebody else has it too. The authorization has ended.
    Reused(Box<Authorization>),
}

impl Authorizations {
    pub(super) fn new(store: Store, options: &LoginOptions) -> Self {
        let LoginOptions { token_lifetime, lifetime, refresh_grace: grace, .. } = *options;
        Self { store, token_lifetime, lifetime, grace, revocations: 0.into() }
    }

    /// Returns the code.
    pub(super) async fn create(&self, person: Person, terms: Terms) -> Result<String> {
        let (code, now) = (format!("{CODE}{}.{}", random::secret(), random::secret()), now_seconds());
        let (slot, expiry) = (self.slot(&code), now + self.lifetime.as_secs());
        let record = Authorization {
            person,
            terms,
            expiry,
            code: hash(&code),
            refresh: None,
            refreshed_at: 0,
            access: Vec::new(),
        };
        self.store.exclusively(move || slot.write(&record, now + CODE_SECONDS)).await.map(|()| code)
    }

    /// `check` gives the reason why this client may not have tokens of it, if there is one.
    pub(super) async fn exchange(
        &self,
        proof: Proof,
        check: impl FnOnce(&Authorization) -> Option<&'static str> + Send + 'static,
    ) -> Result<Exchange> {
        let (Proof::Code { code: token, .. } | Proof::Refresh(token)) = &proof;
        let (slot, id, token_lifetime) = (self.slot(token), id_of(token).to_owned(), self.token_lifetime);
        // It follows from the token before, so that a request that is repeated can get the same one.
        let (next, grace) = (self.store.seal.name(&("refresh", token)), self.grace.as_secs());
        if self.read(token).await?.is_none() {
            return Ok(Exchange::Refused(UNKNOWN));
        }
        let exchange = self.store.exclusively(move || {
            let found = slot.read::<Authorization>()?.and_then(|record| Some((record.is_spent(&proof)?, record)));
            let Some((is_spent, mut record)) = found else {
                return Ok(Exchange::Refused(UNKNOWN));
            };
            if let Some(reason) = check(&record) {
                return Ok(Exchange::Refused(reason));
            }
            let family = match &proof {
                Proof::Code { .. } => format!("{REFRESH}{id}.{}", random::secret()),
                Proof::Refresh(token) => family_of(token).into(),
            };
            let (access, refresh) = (format!("{ACCESS}{id}.{}", random::secret()), format!("{family}.{next}"));
            let seconds = token_lifetime.as_secs().min(record.expiry.saturating_sub(now_seconds())).max(1);
            let hashes = Some((hash(&family), hash(&refresh)));
            if !is_spent {
                (record.refresh, record.refreshed_at) = (hashes, now_seconds());
            } else if record.refresh != hashes || now_seconds() >= record.refreshed_at + grace {
                return slot.remove().map(|()| Exchange::Reused(record.into()));
            }
            record.access.insert(0, (hash(&access), now_seconds() + seconds + 1));
            record.access.truncate(ACCESS_TOKENS_KEPT);
            slot.write(&record, record.expiry).map(|()| Exchange::Issued { access, refresh, seconds })
        });
        let exchange = exchange.await?;
        self.revocations.fetch_add(matches!(exchange, Exchange::Reused(_)).into(), Relaxed);
        Ok(exchange)
    }

    /// Either kind of token ends the whole authorization. Returns that, if it was this client's.
    pub(super) async fn revoke(&self, token: &str, client: String) -> Result<Option<Authorization>> {
        if self.read(token).await?.is_none() {
            return Ok(None);
        }
        let (slot, token) = (self.slot(token), token.to_owned());
        let revoked = self.store.exclusively(move || {
            let is_its = |record: &Authorization| {
                let is_known = record.expiry_of(&token).is_some() || record.is_spent(&Proof::Refresh(token)).is_some();
                is_known && record.terms.client == client
            };
            slot.read()?.filter(is_its).map(|record| slot.remove().map(|()| record)).transpose()
        });
        revoked.await.inspect(|revoked| _ = self.revocations.fetch_add(revoked.is_some().into(), Relaxed))
    }

    /// With the token's expiry.
    pub(super) async fn of_access_token(&self, token: &str) -> Result<Option<(Authorization, u64)>> {
        if !token.starts_with(ACCESS) {
            return Ok(None);
        }
        Ok(self.read(token).await?.and_then(|record| record.expiry_of(token).map(|expiry| (record, expiry))))
    }

    /// What has been found out about a token holds while this stays the same.
    pub(super) fn version(&self) -> u64 {
        self.revocations.load(Relaxed) + now_seconds() / CACHE_SECONDS
    }

    /// With no lock, so that a stranger's guesses hold nobody up.
    async fn read(&self, token: &str) -> Result<Option<Authorization>> {
        let slot = self.slot(token);
        tokio::task::spawn_blocking(move || slot.read()).await?
    }

    fn slot(&self, token: &str) -> Slot {
        self.store.slot(KIND, &id_of(token))
    }
}

impl Person {
    /// Whether the sign-in still counts, with this as the provider. Another one's `sub` may be the same text.
    pub(super) fn is_of(&self, provider: Option<&String>) -> bool {
        self.provider.is_none() || self.provider.as_ref() == provider
    }
}

impl Authorization {
    /// None if the proof is not of this one.
    fn is_spent(&self, proof: &Proof) -> Option<bool> {
        match proof {
            Proof::Code { code, verifier, redirect_uri } => {
                let is_same_uri = redirect_uri.as_ref().is_none_or(|uri| *uri == self.terms.redirect_uri);
                let is_right = hash(code) == self.code && hash(verifier) == self.terms.challenge && is_same_uri;
                is_right.then_some(self.refresh.is_some())
            }
            Proof::Refresh(token) => {
                let (family, newest) = self.refresh.as_ref()?;
                (hash(family_of(token)) == *family).then(|| hash(token) != *newest)
            }
        }
    }

    fn expiry_of(&self, access_token: &str) -> Option<u64> {
        self.access.iter().find(|(known, _)| *known == hash(access_token)).map(|(_, expiry)| *expiry)
    }
}

/// It is PKCE's S256 too. The time that it takes to compare two tells nothing of a secret.
pub(crate) fn hash(secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(secret))
}

fn id_of(token: &str) -> &str {
    let rest = [CODE, ACCESS, REFRESH].into_iter().find_map(|prefix| token.strip_prefix(prefix));
    rest.and_then(|rest| rest.split('.').next()).unwrap_or_default()
}

fn family_of(token: &str) -> &str {
    token.rsplit_once('.').unwrap_or_default().0
}
