//! The endpoint as an OAuth resource server: it admits the JWT access tokens of one issuer.
//!
//! A signature costs more than a call, so a good token is remembered until it expires or the
//! issuer's keys change.

mod claims;
mod keys;
mod resources;
mod signatures;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use claims::Claims;
use jsonwebtoken::get_current_timestamp;
use keys::Keys;
use mcp_bridge_gate::{Answer, Headers, Request};
use reqwest::Url;
use resources::{METADATA_PATH, Name, Resources};
use sha2::{Digest, Sha256};

const MAX_REMEMBERED: usize = 4096;
/// Keeps the numbers of subjects apart from those of API keys.
const SUBJECT: u64 = 1 << 63;

#[derive(Clone)]
pub(crate) struct Policy {
    pub(crate) issuer: String,
    /// With none, the endpoint's own URLs.
    pub(crate) audiences: Vec<String>,
    /// A token needs them all. None has a character that a header would have to escape.
    pub(crate) scopes: Vec<String>,
    /// With none, the issuer's metadata says where the keys are.
    pub(crate) jwks_url: Option<Url>,
    pub(crate) key_refresh: Duration,
    pub(crate) public_hosts: Vec<String>,
    /// The paths that a client may be given for a server.
    pub(crate) endpoints: Vec<String>,
}

pub(super) struct Tokens {
    policy: Policy,
    resources: Resources,
    keys: Keys,
    remembered: Mutex<HashMap<Box<str>, Pass>>,
}

/// What a genuine token is good for.
struct Pass {
    caller: u64,
    audiences: Vec<Name>,
    has_scopes: bool,
    expiry: u64,
    keys_version: u64,
}

enum Denial {
    NoToken,
    Invalid(&'static str),
    Scope,
    NoKeys,
}

impl Tokens {
    pub(super) fn start(policy: Policy, scheme: &str, bound: &[SocketAddr], mounts: &[String]) -> Result<Self> {
        signatures::install();
        let (resources, keys) = (Resources::new(&policy, scheme, bound, mounts), Keys::start(&policy)?);
        Ok(Self { policy, resources, keys, remembered: Mutex::default() })
    }

    /// The protected-resource metadata of RFC 9728, if that is what is asked for.
    pub(super) fn metadata(&self, request: &Request, path: &str) -> Option<String> {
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

    /// The number of the token's subject, or else a refusal that has `headers` too.
    pub(super) async fn identify(&self, request: &Request<'_>, path: &str, headers: &Headers) -> Result<u64, Answer> {
        let outcome = match request.bearer() {
            None => Err(Denial::NoToken),
            Some(token) => match self.recall(token, path) {
                Some(outcome) => outcome,
                // Boxed, or every request's future would be as large as this one.
                None => Box::pin(self.examine(token, path)).await,
            },
        };
        outcome.map_err(|denial| {
            let resource = self.resources.nearest(request.host, path);
            let got = request.bearer().map_or_else(|| "no token".into(), claims::describe);
            let detail = format!("got {got}, expected {}", self.expectation(resource));
            self.refuse(denial, resource, headers.clone()).with_detail(detail)
        })
    }

    fn expectation(&self, resource: &Name) -> String {
        let Policy { issuer, audiences, scopes, .. } = &self.policy;
        let audiences = if audiences.is_empty() { resource.text.clone() } else { audiences.join(" or ") };
        let scopes = if scopes.is_empty() { String::new() } else { format!(", scope {}", scopes.join(" ")) };
        format!("iss {issuer}, aud {audiences}{scopes}")
    }

    fn recall(&self, token: &str, path: &str) -> Option<Result<u64, Denial>> {
        self.remembered().get(token).filter(|pass| self.holds(pass)).map(|pass| pass.admit(path))
    }

    async fn examine(&self, token: &str, path: &str) -> Result<u64, Denial> {
        let (claims, keys_version) = Claims::verify(token, &self.policy.issuer, &self.keys).await?;
        let mut audiences = claims.audiences();
        audiences.extend(claims.app_without_audience().filter(|_| !self.policy.audiences.is_empty()));
        let audiences = self.resources.among(&audiences);
        let has_scope = |scope: &String| audiences.iter().any(|audience| claims.has_scope(scope, &audience.text));
        let pass = Pass {
            caller: number_of(claims.subject().ok_or(Denial::Invalid("the token has no subject"))?),
            has_scopes: self.policy.scopes.iter().all(has_scope),
            audiences,
            expiry: claims.expiry(),
            keys_version,
        };
        let outcome = pass.admit(path);
        let mut remembered = self.remembered();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(token.into(), pass);
        outcome
    }

    fn holds(&self, pass: &Pass) -> bool {
        pass.expiry > get_current_timestamp() && pass.keys_version == self.keys.version()
    }

    fn refuse(&self, denial: Denial, resource: &Name, mut headers: Headers) -> Answer {
        let (status, error, reason) = match denial {
            Denial::NoToken => (401, None, "unauthorized: send an OAuth access token as a Bearer token"),
            Denial::Invalid(reason) => (401, Some("invalid_token"), reason),
            Denial::Scope => (403, Some("insufficient_scope"), "the token lacks a scope (--oauth-scope)"),
            // A 401 would send the user through a login that cannot help.
            Denial::NoKeys => {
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

    fn remembered(&self) -> MutexGuard<'_, HashMap<Box<str>, Pass>> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pass {
    fn admit(&self, path: &str) -> Result<u64, Denial> {
        if !self.audiences.iter().any(|audience| audience.covers(path)) {
            return Err(Denial::Invalid("the token is for another audience (--oauth-audience)"));
        }
        if self.has_scopes { Ok(self.caller) } else { Err(Denial::Scope) }
    }
}

/// The same at every replica, since a sealed session is bound to it.
fn number_of((claim, value): (&str, &str)) -> u64 {
    let digest = Sha256::new().chain_update(claim).chain_update("=").chain_update(value).finalize();
    digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte)) | SUBJECT
}
