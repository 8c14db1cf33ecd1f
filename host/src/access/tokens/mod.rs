//! The endpoint as an OAuth resource server: it admits the JWT access tokens of one issuer, or our own.
//!
//! A signature costs more than a call, so a good token is cached until it expires or the
//! issuer's keys change.

mod claims;
mod keys;
mod resources;
mod signatures;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
pub(super) use claims::Claims;
use jsonwebtoken::get_current_timestamp;
pub(super) use keys::KeyCache;
use mcp_bridge_gate::{Answer, Headers, Request};
pub(crate) use resources::Resources;
use resources::{METADATA_PATH, ResourceName};

use super::authorizations::Authorizations;
use super::{Callers, Subject};
use crate::config::listener::TokenPolicy;
use crate::telemetry::log;

const MAX_CACHED: usize = 4096;

/// Whom a token is for, and until when.
type Bearer = (Arc<Subject>, u64);

pub(crate) struct TokenValidator {
    policy: TokenPolicy,
    resources: Resources,
    issuer: Issuer,
    cache: Mutex<HashMap<Box<str>, VerifiedToken>>,
}

pub(super) enum Issuer {
    Foreign(KeyCache),
    /// With the provider at which people sign in now.
    Own {
        authorizations: Arc<Authorizations>,
        provider: Option<String>,
    },
}

/// What a genuine token is good for.
struct VerifiedToken {
    subject: Arc<Subject>,
    audiences: Vec<ResourceName>,
    has_scopes: bool,
    expiry: u64,
    /// Of the issuer's keys, or of our revocations.
    version: u64,
}

enum TokenError {
    NoToken,
    Invalid(&'static str),
    Scope,
    Unavailable(&'static str),
}

impl TokenValidator {
    pub(crate) fn start(policy: TokenPolicy, resources: Resources) -> Result<Self> {
        let keys = KeyCache::start(&policy, "--oauth-issuer")?;
        Ok(Self::new(policy, resources, Issuer::Foreign(keys)))
    }

    pub(super) fn new(policy: TokenPolicy, resources: Resources, issuer: Issuer) -> Self {
        Self { policy, resources, issuer, cache: Mutex::default() }
    }

    /// The protected-resource metadata of RFC 9728, if that is what is asked for.
    pub(crate) fn metadata(&self, request: &Request, path: &str) -> Option<String> {
        let path = path.strip_prefix(METADATA_PATH).filter(|path| path.is_empty() || path.starts_with('/'))?;
        let own_spelling = if let Issuer::Foreign(keys) = &self.issuer { keys.issuer() } else { None };
        let mut metadata = serde_json::json!({
            "resource": self.resources.nearest(request.host, path).text,
            "authorization_servers": [own_spelling.as_ref().unwrap_or(&self.policy.issuer)],
            "bearer_methods_supported": ["header"],
        });
        if !self.policy.scopes.is_empty() {
            metadata["scopes_supported"] = self.policy.scopes.clone().into();
        }
        matches!(request.method, "GET" | "HEAD").then(|| metadata.to_string())
    }

    /// The token's caller and its expiry, or else a refusal that has `headers` too.
    pub(crate) async fn identify(
        &self,
        request: &Request<'_>,
        path: &str,
        headers: &Headers,
        callers: &Callers,
    ) -> Result<(u64, u64), Answer> {
        let outcome = match request.bearer() {
            None => Err(TokenError::NoToken),
            Some(token) => match self.cached(token, path) {
                Some(outcome) => outcome,
                // Boxed, or every request's future would be as large as this one.
                None => Box::pin(self.verify(token, path)).await,
            },
        };
        let admit = |(subject, expiry): Bearer| {
            let caller =
                callers.admit(&subject, expiry).ok_or(TokenError::Invalid("the person's key has been revoked"))?;
            Ok((caller.id, expiry))
        };
        outcome.and_then(admit).map_err(|error| {
            let resource = self.resources.nearest(request.host, path);
            let got = request.bearer().map_or_else(|| "no token".into(), claims::describe);
            let detail = match self.issuer {
                Issuer::Foreign(_) => format!("got {got}, expected {}", self.expectation(resource)),
                Issuer::Own { .. } => format!("expected a key, or a token of --login for {}", resource.text),
            };
            self.refuse(error, resource, headers.clone()).with_detail(detail)
        })
    }

    fn expectation(&self, resource: &ResourceName) -> String {
        let TokenPolicy { issuer, audiences, scopes, .. } = &self.policy;
        let audiences = if audiences.is_empty() { resource.text.clone() } else { audiences.join(" or ") };
        let scopes = if scopes.is_empty() { String::new() } else { format!(", scope {}", scopes.join(" ")) };
        format!("iss {issuer}, aud {audiences}{scopes}")
    }

    fn cached(&self, token: &str, path: &str) -> Option<Result<Bearer, TokenError>> {
        self.cache().get(token).filter(|verified| self.is_current(verified)).map(|verified| verified.admit(path))
    }

    async fn verify(&self, token: &str, path: &str) -> Result<Bearer, TokenError> {
        let verified = match &self.issuer {
            Issuer::Foreign(keys) => self.verify_jwt(token, keys).await?,
            Issuer::Own { authorizations, provider } => self.look_up(token, authorizations, provider.as_ref()).await?,
        };
        let outcome = verified.admit(path);
        let mut cache = self.cache();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(token.into(), verified);
        outcome
    }

    async fn verify_jwt(&self, token: &str, keys: &KeyCache) -> Result<VerifiedToken, TokenError> {
        let (claims, version) = Claims::verify(token, &self.policy.issuer, keys).await?;
        let mut audiences = claims.audiences();
        audiences.extend(claims.app_without_audience().filter(|_| !self.policy.audiences.is_empty()));
        let audiences = self.resources.among(&audiences);
        let has_scope = |scope: &String| audiences.iter().any(|audience| claims.has_scope(scope, &audience.text));
        let subject =
            claims.subject(&self.policy.groups_claim).ok_or(TokenError::Invalid("the token has no subject"))?;
        let has_scopes = self.policy.scopes.iter().all(has_scope);
        Ok(VerifiedToken { subject: subject.into(), has_scopes, audiences, expiry: claims.expiry(), version })
    }

    async fn look_up(
        &self,
        token: &str,
        own: &Authorizations,
        provider: Option<&String>,
    ) -> Result<VerifiedToken, TokenError> {
        let version = own.version();
        let found = own.of_access_token(token).await.map_err(|error| {
            log::warn_throttled("store", || format!("the store of --login has failed: {error:#}"));
            TokenError::Unavailable("the store of logins cannot be read")
        })?;
        let found = found.filter(|(it, expiry)| *expiry > get_current_timestamp() && it.person.is_of(provider));
        let (found, expiry) =
            found.ok_or(TokenError::Invalid("the token is not known, has expired or has been revoked"))?;
        let audiences = self.resources.among(&[&found.terms.resource]);
        Ok(VerifiedToken { subject: found.person.subject.into(), has_scopes: true, audiences, expiry, version })
    }

    fn is_current(&self, verified: &VerifiedToken) -> bool {
        let version = match &self.issuer {
            Issuer::Foreign(keys) => keys.version(),
            Issuer::Own { authorizations, .. } => authorizations.version(),
        };
        verified.expiry > get_current_timestamp() && verified.version == version
    }

    fn refuse(&self, error: TokenError, resource: &ResourceName, mut headers: Headers) -> Answer {
        let (status, error, reason) = match error {
            TokenError::NoToken => (401, None, "unauthorized: send an OAuth access token as a Bearer token"),
            TokenError::Invalid(reason) => (401, Some("invalid_token"), reason),
            TokenError::Scope => (403, Some("insufficient_scope"), "the token lacks a scope (--oauth-scope)"),
            // A 401 would send the user through a login that cannot help.
            TokenError::Unavailable(reason) => {
                headers.push(("retry-after", "5".into()));
                return Answer::refusal(503, reason, headers);
            }
        };
        let mut challenge = String::from("Bearer ");
        if let Some(error) = error {
            challenge += &format!(r#"error="{error}", error_description="{reason}", "#);
        }
        challenge += &format!(r#"resource_metadata="{}""#, resource.metadata_url());
        if !self.policy.scopes.is_empty() {
            challenge += &format!(r#", scope="{}""#, self.policy.scopes.join(" "));
        }
        headers.push(("www-authenticate", challenge));
        Answer::refusal(status, reason, headers)
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<Box<str>, VerifiedToken>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl VerifiedToken {
    fn admit(&self, path: &str) -> Result<Bearer, TokenError> {
        if !self.audiences.iter().any(|audience| audience.covers(path)) {
            return Err(TokenError::Invalid("the token is for another audience (--oauth-audience)"));
        }
        if self.has_scopes { Ok((self.subject.clone(), self.expiry)) } else { Err(TokenError::Scope) }
    }
}
