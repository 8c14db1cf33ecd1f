//! The endpoint as an OAuth resource server: it admits the JWT access tokens of one issuer.
//!
//! A signature costs more than a call, so a good token is cached until it expires or the
//! issuer's keys change.

mod claims;
mod keys;
mod resources;
mod signatures;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use claims::Claims;
use jsonwebtoken::get_current_timestamp;
use keys::KeyCache;
use mcp_bridge_gate::{Answer, Headers, Request};
use resources::{METADATA_PATH, ResourceName, Resources};

use super::Subject;
use crate::config::listener::TokenPolicy;

const MAX_CACHED: usize = 4096;

/// Whom a token is for, and until when.
type Bearer = (Arc<Subject>, u64);

pub(crate) struct TokenValidator {
    policy: TokenPolicy,
    resources: Resources,
    keys: KeyCache,
    cache: Mutex<HashMap<Box<str>, VerifiedToken>>,
}

/// What a genuine token is good for.
struct VerifiedToken {
    subject: Arc<Subject>,
    audiences: Vec<ResourceName>,
    has_scopes: bool,
    expiry: u64,
    keys_version: u64,
}

enum TokenError {
    NoToken,
    Invalid(&'static str),
    Scope,
    NoKeys,
}

impl TokenValidator {
    pub(crate) fn start(policy: TokenPolicy, scheme: &str, bound: &[SocketAddr], mounts: &[String]) -> Result<Self> {
        signatures::install();
        let (resources, keys) = (Resources::new(&policy, scheme, bound, mounts), KeyCache::start(&policy)?);
        Ok(Self { policy, resources, keys, cache: Mutex::default() })
    }

    /// The protected-resource metadata of RFC 9728, if that is what is asked for.
    pub(crate) fn metadata(&self, request: &Request, path: &str) -> Option<String> {
        let path = path.strip_prefix(METADATA_PATH).filter(|path| path.is_empty() || path.starts_with('/'))?;
        let mut metadata = serde_json::json!({
            "resource": self.resources.nearest(request.host, path).text,
            "authorization_servers": [self.keys.issuer().as_ref().unwrap_or(&self.policy.issuer)],
            "bearer_methods_supported": ["header"],
        });
        if !self.policy.scopes.is_empty() {
            metadata["scopes_supported"] = self.policy.scopes.clone().into();
        }
        matches!(request.method, "GET" | "HEAD").then(|| metadata.to_string())
    }

    /// The token's subject and its expiry, or else a refusal that has `headers` too.
    pub(crate) async fn identify(
        &self,
        request: &Request<'_>,
        path: &str,
        headers: &Headers,
    ) -> Result<Bearer, Answer> {
        let outcome = match request.bearer() {
            None => Err(TokenError::NoToken),
            Some(token) => match self.cached(token, path) {
                Some(outcome) => outcome,
                // Boxed, or every request's future would be as large as this one.
                None => Box::pin(self.verify(token, path)).await,
            },
        };
        outcome.map_err(|error| {
            let resource = self.resources.nearest(request.host, path);
            let got = request.bearer().map_or_else(|| "no token".into(), claims::describe);
            let detail = format!("got {got}, expected {}", self.expectation(resource));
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
        let (claims, keys_version) = Claims::verify(token, &self.policy.issuer, &self.keys).await?;
        let mut audiences = claims.audiences();
        audiences.extend(claims.app_without_audience().filter(|_| !self.policy.audiences.is_empty()));
        let audiences = self.resources.among(&audiences);
        let has_scope = |scope: &String| audiences.iter().any(|audience| claims.has_scope(scope, &audience.text));
        let verified = VerifiedToken {
            subject: claims
                .subject(&self.policy.groups_claim)
                .ok_or(TokenError::Invalid("the token has no subject"))?
                .into(),
            has_scopes: self.policy.scopes.iter().all(has_scope),
            audiences,
            expiry: claims.expiry(),
            keys_version,
        };
        let outcome = verified.admit(path);
        let mut cache = self.cache();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(token.into(), verified);
        outcome
    }

    fn is_current(&self, verified: &VerifiedToken) -> bool {
        verified.expiry > get_current_timestamp() && verified.keys_version == self.keys.version()
    }

    fn refuse(&self, error: TokenError, resource: &ResourceName, mut headers: Headers) -> Answer {
        let (status, error, reason) = match error {
            TokenError::NoToken => (401, None, "unauthorized: send an OAuth access token as a Bearer token"),
            TokenError::Invalid(reason) => (401, Some("invalid_token"), reason),
            TokenError::Scope => (403, Some("insufficient_scope"), "the token lacks a scope (--oauth-scope)"),
            // A 401 would send the user through a login that cannot help.
            TokenError::NoKeys => {
                headers.push(("retry-after", "5".into()));
                return Answer::refusal(503, "the keys of the token's issuer cannot be fetched", headers);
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
