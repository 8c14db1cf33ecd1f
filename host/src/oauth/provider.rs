//! An authorization server's metadata (RFC 8414, OpenID Connect Discovery), and the names that it may go by.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::net::issuer::is_same_issuer;
use crate::net::urls;

/// Stands for any tenant in the issuer of Entra ID's shared endpoints.
const ANY_TENANT: &str = "{tenantid}";

#[derive(Default)]
pub(super) struct Provider {
    pub(super) issuer: Issuer,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) device_authorization_endpoint: Option<String>,
    pub(super) registration_endpoint: Option<String>,
    pub(super) userinfo_endpoint: Option<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) grant_types_supported: Option<Vec<String>>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) takes_metadata_documents: bool,
    /// Whether the browser's answer always has `iss` (RFC 9207).
    pub(super) sends_iss: bool,
    /// Whether all this comes from metadata. If not, its exact name is unknown.
    pub(super) is_published: bool,
}

/// The part of the metadata that is still needed after the login.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Issuer {
    /// Where the metadata was found. Credentials are bound to this, since metadata can claim any name.
    #[serde(rename = "issuer")]
    pub(super) id: String,
    /// What the metadata says, where that differs.
    #[serde(rename = "issuer_alias")]
    pub(super) alias: Option<String>,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
}

impl Provider {
    /// `listed` is the issuer that was sought, and `allowed` is one that the user has named.
    pub(super) fn read(metadata: &Value, listed: &str, allowed: Option<&str>) -> Result<Self> {
        let text = |name: &str| metadata[name].as_str().filter(|text| !text.is_empty()).map(String::from);
        let named = text("issuer").unwrap_or_else(|| listed.into());
        ensure!(
            may_be_named(listed, &named) || allowed.is_some_and(|allowed| is_same_issuer(allowed, &named)),
            "the OAuth metadata of {listed:.200} names another issuer, {named:.200}; \
             if that is right, name it with --allow-issuer"
        );
        let token_endpoint = text("token_endpoint");
        let token_endpoint =
            token_endpoint.with_context(|| format!("the OAuth metadata of {listed:.200} has no token endpoint"))?;
        let (id, alias) = if is_same_issuer(&named, listed) { (named, None) } else { (listed.into(), Some(named)) };
        Ok(Self {
            issuer: Issuer { id, alias, token_endpoint, revocation_endpoint: text("revocation_endpoint") },
            authorization_endpoint: text("authorization_endpoint"),
            device_authorization_endpoint: text("device_authorization_endpoint"),
            registration_endpoint: text("registration_endpoint"),
            userinfo_endpoint: text("userinfo_endpoint"),
            scopes_supported: texts(&metadata["scopes_supported"]),
            grant_types_supported: texts(&metadata["grant_types_supported"]),
            code_challenge_methods_supported: texts(&metadata["code_challenge_methods_supported"]),
            token_endpoint_auth_methods_supported: texts(&metadata["token_endpoint_auth_methods_supported"]),
            takes_metadata_documents: metadata["client_id_metadata_document_supported"] == true,
            sends_iss: metadata["authorization_response_iss_parameter_supported"] == true,
            is_published: true,
        })
    }

    /// With the paths that 2025-03-26 gives an issuer that has no metadata.
    pub(super) fn by_default(issuer: &str) -> Result<Self> {
        let url = Url::parse(issuer)?;
        let provider = Self::at(issuer, Some(&url.join("/authorize")?), &url.join("/token")?);
        Ok(Self { registration_endpoint: Some(url.join("/register")?.into()), ..provider })
    }

    pub(super) fn at(issuer: &str, authorization: Option<&Url>, token: &Url) -> Self {
        Self {
            issuer: Issuer { id: issuer.into(), token_endpoint: token.to_string(), ..Issuer::default() },
            authorization_endpoint: authorization.map(Url::to_string),
            ..Self::default()
        }
    }

    /// Whether `iss` in the browser's answer is this issuer.
    pub(super) fn is_named(&self, iss: &str) -> bool {
        let Issuer { id, alias, .. } = &self.issuer;
        iss == id
            || alias.as_ref().is_some_and(|alias| fits(alias, iss))
            || (!self.is_published && origin(iss).is_some_and(|theirs| Some(theirs) == origin(id)))
    }
}

impl Issuer {
    /// What it calls itself.
    pub(super) fn name(&self) -> &str {
        self.alias.as_ref().filter(|alias| !alias.contains(ANY_TENANT)).unwrap_or(&self.id)
    }
}

/// Whether a list in the metadata has `item`.
pub(super) fn lists(list: &Option<Vec<String>>, item: &str) -> bool {
    list.iter().flatten().any(|listed| listed == item)
}

/// Servers write a list where one text belongs, and the reverse.
pub(super) fn texts(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) => Some(text.split_whitespace().map(Into::into).collect()),
        Value::Array(values) => Some(values.iter().filter_map(Value::as_str).map(Into::into).collect()),
        _ => None,
    }
}

/// Atlassian's tenants name their origin, and Entra ID's shared endpoints name a pattern.
fn may_be_named(listed: &str, named: &str) -> bool {
    let Some(home) = origin(listed).filter(|home| Some(home) == origin(named).as_ref()) else { return false };
    is_same_issuer(&home, named) || fits(named.trim_end_matches('/'), listed.trim_end_matches('/'))
}

fn fits(pattern: &str, issuer: &str) -> bool {
    let (pattern, issuer): (Vec<_>, Vec<_>) = (pattern.split('/').collect(), issuer.split('/').collect());
    pattern.len() == issuer.len() && pattern.iter().zip(issuer).all(|(part, other)| [other, ANY_TENANT].contains(part))
}

fn origin(url: &str) -> Option<String> {
    urls::web_url(url).map(|url| url.origin().ascii_serialization())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issuer_may_name_only_its_origin_or_a_pattern_of_itself() {
        let accepts = |named| may_be_named("https://login.example/organizations/v2.0", named);
        assert!(["https://login.example/{tenantid}/v2.0", "https://login.example/"].into_iter().all(accepts));
        for named in [
            "https://login.example/other/v2.0",
            "https://login.example/organizations",
            "https://login.example/{tenantid}",
            "https://{tenantid}/organizations/v2.0",
            "https://other.example/{tenantid}/v2.0",
            "https://login.example:8",
            "http://login.example",
        ] {
            assert!(!accepts(named), "{named}");
        }
    }
}
