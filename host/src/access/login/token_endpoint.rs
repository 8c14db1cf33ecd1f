//! The endpoints at which a client gets tokens, and revokes them (RFC 7009).

use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode;
use serde_json::{Value, json};
use tracing::{error, warn};

use super::LoginServer;
use crate::access::authorizations::{Authorization, Exchange, Proof, hash};
use crate::telemetry::activity;

pub(crate) struct OAuthError {
    pub(crate) code: &'static str,
    pub(crate) reason: String,
}

impl OAuthError {
    pub(super) fn new(code: &'static str, reason: impl Display) -> Self {
        Self { code, reason: format!("{reason:#}") }
    }

    pub(crate) fn status(&self) -> u16 {
        match self.code {
            "invalid_client" => 401,
            "temporarily_unavailable" => 503,
            _ => 400,
        }
    }
}

/// The cause is for the log alone.
impl From<anyhow::Error> for OAuthError {
    fn from(error: anyhow::Error) -> Self {
        error!("the store of --login has failed: {error:#}");
        Self::new("temporarily_unavailable", "the store of logins has failed")
    }
}

impl LoginServer {
    /// `field` gives a parameter, and `header` is the request's `Authorization`.
    pub(crate) async fn issue<'a>(
        &self,
        field: impl Fn(&str) -> Option<&'a str>,
        header: Option<&str>,
    ) -> Result<Value, OAuthError> {
        let (client, needed) = (self.client(&field, header)?, |name| needed(&field, name).map(String::from));
        let proof = match needed("grant_type")?.as_str() {
            "authorization_code" => Proof::Code {
                code: needed("code")?,
                verifier: needed("code_verifier")?,
                redirect_uri: field("redirect_uri").map(Into::into),
            },
            "refresh_token" => Proof::Refresh(needed("refresh_token")?),
            _ => return Err(OAuthError::new("unsupported_grant_type", "use authorization_code or refresh_token")),
        };
        let foreign = || OAuthError::new("invalid_target", "resource is not an endpoint of this bridge");
        let resource = field("resource").map(|text| self.resources.own(text).ok_or_else(foreign)).transpose()?;
        let (callers, provider) = (self.callers.clone(), self.provider.as_ref().map(|it| it.options.issuer.clone()));
        let check = move |Authorization { person, terms, .. }: &Authorization| match person.provider {
            _ if terms.client != client => Some("it is another client's"),
            _ if resource.is_some_and(|resource| resource != terms.resource) => Some("it is for another resource"),
            None if callers.get(person.subject.id).is_none() => Some("the person's key has been revoked"),
            _ if !person.is_of(provider.as_ref()) => Some("the person signed in at another provider"),
            _ => None,
        };
        match self.authorizations.exchange(proof, check).await? {
            Exchange::Issued { access, refresh, seconds } => Ok(json!({
                "access_token": access, "token_type": "Bearer", "expires_in": seconds, "refresh_token": refresh
            })),
            Exchange::Refused(reason) => Err(OAuthError::new("invalid_grant", reason)),
            Exchange::Reused(ended) => {
                let (caller, client) = (&ended.person.subject.name, &ended.terms.client_name);
                warn!("a code or refresh token of {caller} was used twice, so the login of {client:?} has ended");
                activity::event("token_reused", json!({ "caller": caller, "client": client }));
                Err(OAuthError::new("invalid_grant", "it has been used before, so this login has ended"))
            }
        }
    }

    pub(crate) async fn revoke<'a>(
        &self,
        field: impl Fn(&str) -> Option<&'a str>,
        header: Option<&str>,
    ) -> Result<Value, OAuthError> {
        let (client, token) = (self.client(&field, header)?, needed(&field, "token")?);
        if let Some(Authorization { person, terms, .. }) = self.authorizations.revoke(token, client).await? {
            activity::event("logout", json!({ "caller": person.subject.name, "client": terms.client_name }));
        }
        Ok(json!({}))
    }

    /// The hash of its id, if it is who it says.
    fn client<'a>(&self, field: &impl Fn(&str) -> Option<&'a str>, header: Option<&str>) -> Result<String, OAuthError> {
        let basic = header.and_then(basic_credentials);
        let (id, secret) = match &basic {
            Some([id, secret]) => (&**id, Some(&**secret)),
            None => (field("client_id").unwrap_or_default(), field("client_secret")),
        };
        let refuse = |error| OAuthError::new("invalid_client", format!("the client is refused: {error}"));
        self.clients.authenticate(id, secret).map(|()| hash(id)).map_err(refuse)
    }
}

fn needed<'a>(field: &impl Fn(&str) -> Option<&'a str>, name: &str) -> Result<&'a str, OAuthError> {
    field(name).ok_or_else(|| OAuthError::new("invalid_request", format!("the form needs one {name}")))
}

fn basic_credentials(header: &str) -> Option<[String; 2]> {
    let (_, text) = header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let bytes = BASE64_STANDARD.decode(text.trim()).ok()?;
    // Our secrets have no colon, but an id that is a URL has, and not every client escapes it.
    let colon = bytes.iter().rposition(|byte| *byte == b':')?;
    Some([&bytes[..colon], &bytes[colon + 1..]].map(|part| percent_decode(part).decode_utf8_lossy().into()))
}
