//! What a token says, and whether its issuer really said it.

use anyhow::{Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation, get_current_timestamp};
use serde_json::{Map, Value};

use super::TokenError;
use super::keys::{KeyCache, KeySnapshot};
use crate::access::Subject;
use crate::net::issuer::is_same_issuer;

const ISSUER_FLAG: &str = " (--oauth-issuer)";
const MAX_TOKEN: usize = 16 * 1024;
/// An issuer whose clock is ahead of ours would otherwise give out tokens that do not work yet.
const CLOCK_SKEW: f64 = 60.0;

pub(crate) struct Claims(pub(crate) Map<String, Value>);

impl Claims {
    /// The claims, and the version of the keys that vouch for them.
    pub(super) async fn verify(token: &str, issuer: &str, keys: &KeyCache) -> Result<(Self, u64), TokenError> {
        Self::verify_with(token, keys, |claims| claims.check(issuer).and_then(|()| claims.check_access())).await
    }

    /// By OpenID Connect Core, 3.1.3.7.
    pub(crate) async fn verify_id_token(
        token: &str,
        issuer: &str,
        client: &str,
        nonce: &str,
        keys: &KeyCache,
    ) -> Result<Self> {
        let check = |claims: &Self| {
            claims.check(issuer)?;
            let is_ours =
                claims.audiences().contains(&client) && claims.text("azp").is_none_or(|party| party == client);
            first_fault([
                (!is_ours, "the token is for another client"),
                (claims.text("nonce") != Some(nonce), "the token is of another sign-in"),
                (claims.text("sub").is_none(), "the token has no subject"),
            ])
        };
        match Self::verify_with(token, keys, check).await {
            Ok((claims, _)) => Ok(claims),
            Err(TokenError::Invalid(reason)) => {
                bail!("the provider's ID token is refused: {}", reason.trim_end_matches(ISSUER_FLAG))
            }
            Err(_) => bail!("the provider's keys cannot be fetched"),
        }
    }

    async fn verify_with(
        token: &str,
        keys: &KeyCache,
        check: impl Fn(&Self) -> Result<(), TokenError>,
    ) -> Result<(Self, u64), TokenError> {
        if token.len() > MAX_TOKEN {
            return Err(TokenError::Invalid("the token is longer than 16 KiB"));
        }
        let parts = jsonwebtoken::dangerous::insecure_decode(token).ok();
        let parts = parts.filter(|parts| parts.header.alg.family() != AlgorithmFamily::Hmac);
        let parts = parts.ok_or(TokenError::Invalid("the token is not a JWT with a public-key signature"))?;
        // What is wrong whoever signed it is refused first, with no wait for keys.
        let claims = Self(parts.claims);
        check(&claims)?;

        let header = &parts.header;
        let mut snapshot = keys.current();
        if !is_signed(token, header, &snapshot)? {
            if !snapshot.has(header) {
                let no_keys = TokenError::Unavailable("the keys of the token's issuer cannot be fetched");
                snapshot = keys.fresh(|snapshot| snapshot.has(header)).await.ok_or(no_keys)?;
            }
            if !is_signed(token, header, &snapshot)? {
                return Err(TokenError::Invalid("the token was not signed with a key of the issuer"));
            }
        }
        Ok((claims, snapshot.version))
    }

    /// In seconds since the Unix epoch.
    pub(super) fn expiry(&self) -> u64 {
        self.time("exp").unwrap_or_default() as u64
    }

    pub(super) fn audiences(&self) -> Vec<&str> {
        self.texts("aud").collect()
    }

    /// Cognito's access tokens have no `aud`, and name the app that they are for in `client_id`.
    pub(super) fn app_without_audience(&self) -> Option<&str> {
        let is_access = self.text("token_use") == Some("access");
        self.text("client_id").filter(|_| is_access && !self.0.contains_key("aud"))
    }

    /// Entra ID's clients ask for `api://APP/notes`, and a token for APP then says `notes`.
    pub(super) fn has_scope(&self, scope: &str, audience: &str) -> bool {
        let app = audience.strip_prefix("api://").unwrap_or(audience);
        let short = scope.strip_prefix("api://").and_then(|rest| rest.strip_prefix(app)?.strip_prefix('/'));
        self.grants(scope) || short.is_some_and(|short| self.grants(short))
    }

    fn grants(&self, scope: &str) -> bool {
        self.texts("scope").chain(self.texts("scp")).flat_map(str::split_whitespace).any(|granted| granted == scope)
    }

    pub(crate) fn has(&self, claim: &str) -> bool {
        find(&self.0, claim).is_some()
    }

    /// A client that acts for itself may have no `sub`.
    pub(crate) fn subject(&self, groups_claim: &str) -> Option<Subject> {
        let claim = |name| Some((name, self.0.get(name)?.as_str().filter(|value| !value.is_empty())?));
        let named = if self.0.contains_key("sub") { claim("sub") } else { claim("client_id") };
        let issued = self.time("iat").map_or(self.expiry(), |time| time as u64);
        Some(Subject::new(named?, texts(find(&self.0, groups_claim)).map(Into::into).collect(), issued))
    }

    fn check(&self, issuer: &str) -> Result<(), TokenError> {
        let now = get_current_timestamp();
        let is_ours = self.text("iss").is_some_and(|iss| is_same_issuer(iss, issuer));
        let has_begun =
            !self.0.contains_key("nbf") || self.time("nbf").is_some_and(|start| start <= now as f64 + CLOCK_SKEW);
        first_fault([
            (!is_ours, "the token is from another issuer (--oauth-issuer)"),
            (self.time("exp").is_none(), "the token has no expiry"),
            (self.expiry() <= now, "the token has expired"),
            (!has_begun, "the token is not valid yet"),
        ])
    }

    fn check_access(&self) -> Result<(), TokenError> {
        let is_id_token =
            self.0.contains_key("at_hash") || self.0.contains_key("c_hash") || self.text("token_use") == Some("id");
        first_fault([
            (self.0.contains_key("cnf"), "the token is bound to a key, and only bearer tokens are accepted"),
            (is_id_token, "the token is an ID token"),
        ])
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    fn time(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.as_f64()
    }

    fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        texts(self.0.get(name))
    }
}

fn first_fault<const N: usize>(faults: [(bool, &'static str); N]) -> Result<(), TokenError> {
    faults.into_iter().find(|(is_so, _)| *is_so).map_or(Ok(()), |(_, reason)| Err(TokenError::Invalid(reason)))
}

/// Of a claim that is one text, or a list of them.
fn texts(claim: Option<&Value>) -> impl Iterator<Item = &str> {
    let values = match claim {
        Some(Value::Array(values)) => values.as_slice(),
        value => value.map(std::slice::from_ref).unwrap_or_default(),
    };
    values.iter().filter_map(Value::as_str)
}

/// Dots lead into objects. Auth0's claims are named by URLs, which have dots of their own.
fn find<'a>(claims: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    let within = |(dot, _): (usize, _)| find(claims.get(&path[..dot])?.as_object()?, &path[dot + 1..]);
    claims.get(path).or_else(|| path.match_indices('.').find_map(within))
}

fn is_signed(token: &str, header: &Header, keys: &KeySnapshot) -> Result<bool, TokenError> {
    let mut signature_alone = Validation::new(header.alg);
    signature_alone.required_spec_claims.clear();
    (signature_alone.validate_exp, signature_alone.validate_aud) = (false, false);
    for key in keys.candidates(header) {
        match jsonwebtoken::decode::<serde::de::IgnoredAny>(token, &key, &signature_alone) {
            Ok(_) => return Ok(true),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature) => {}
            Err(_) => return Err(TokenError::Invalid("the token is malformed")),
        }
    }
    Ok(false)
}

/// For the log: those of a token's claims that decide whether it is admitted, with nothing that could be used again.
pub(super) fn describe(token: &str) -> String {
    let payload = token.split('.').nth(1).filter(|_| token.len() <= MAX_TOKEN);
    let payload = payload.and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
    let Some(claims) = payload.and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok()) else {
        return "a token that is not a JWT".into();
    };
    let names = ["iss", "aud", "client_id", "scope", "scp", "exp", "nbf"].into_iter();
    let shown = names.filter_map(|name| Some(format!("{name} {:.200}", claims.get(name)?.to_string())));
    format!("a token with {}", Vec::from_iter(shown).join(", "))
}
