//! The way to an issuer's login page and back, wherever the browser returns to.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use oauth2::url::form_urlencoded;
use oauth2::{CsrfToken, PkceCodeChallenge, PkceCodeVerifier};
use reqwest::Url;

use super::discovery::Discovery;
use super::http::{OAuthHttp, describe};
use super::issuer_error::IssuerError;
use super::provider::{Provider, lists};
use super::record::PendingLogin;
use crate::config::oauth::{OAuthClient, OAuthOptions};

const GOOGLE: &str = "https://accounts.google.com";

pub(super) struct CodeRequest<'a> {
    pub(super) options: &'a OAuthOptions,
    pub(super) found: &'a Discovery,
    pub(super) page: &'a Url,
    pub(super) client: &'a OAuthClient,
    pub(super) redirect: &'a Url,
    pub(super) round: &'a PendingLogin,
}

impl<'a> CodeRequest<'a> {
    pub(super) fn parameters(&self, prompt: Option<&str>) -> BTreeMap<&'a str, String> {
        let PendingLogin { scopes, resource, state, verifier, .. } = self.round;
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(verifier.clone()));
        let mut parameters = BTreeMap::from([
            ("response_type", "code".into()),
            ("client_id", self.client.client_id.clone()),
            ("redirect_uri", self.client.as_registered(self.redirect).to_string()),
            ("state", state.clone()),
            ("code_challenge", challenge.as_str().into()),
            ("code_challenge_method", "S256".into()),
        ]);
        let is_google = self.found.provider.issuer.name().trim_end_matches('/') == GOOGLE
            || self.page.origin().ascii_serialization() == GOOGLE;
        parameters.extend((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
        parameters.extend(resource.clone().map(|resource| ("resource", resource)));
        parameters.extend(is_google.then(|| ("access_type", "offline".into())));
        parameters.extend(prompt.map(|prompt| ("prompt", prompt.into())));
        let given = &self.options.authorize_params;
        parameters.extend(given.iter().map(|(name, value)| (name.as_str(), value.clone())));
        parameters
    }

    pub(super) fn url(&self, prompt: Option<&str>) -> Url {
        let (parameters, mut url) = (self.parameters(prompt), self.page.clone());
        // Issuers refuse a parameter that comes twice.
        let is_kept = |pair: &&str| !parameters.contains_key(pair.split('=').next().unwrap_or_default());
        let kept = Vec::from_iter(self.page.query().unwrap_or_default().split('&').filter(is_kept)).join("&");
        url.set_query(Some(&form_urlencoded::Serializer::for_suffix(kept, 0).extend_pairs(parameters).finish()));
        url
    }
}

/// The page at which a login begins, if the authorization server is fit for one.
pub(super) async fn login_page(http: &OAuthHttp<'_>, found: &Discovery) -> Result<Url> {
    let endpoint = found.provider.authorization_endpoint.as_ref();
    let endpoint =
        endpoint.context("the authorization server has no login page; see --client-credentials and --device-code")?;
    // Entra ID and Cognito have PKCE, and do not say so.
    let methods = &found.provider.code_challenge_methods_supported;
    ensure!(methods.is_none() || lists(methods, "S256"), "the authorization server does not offer PKCE (S256)");
    http.check_url(&found.provider.issuer.token_endpoint).await?;
    http.check_url(endpoint).await
}

/// A state, and a PKCE verifier.
pub(super) fn secrets() -> (String, String) {
    (CsrfToken::new_random().into_secret(), PkceCodeChallenge::new_random_sha256().1.into_secret())
}

/// `answer` gives the parameters with which the browser has come back.
pub(super) fn code<'a>(
    answer: impl Fn(&str) -> Option<&'a str>,
    options: &OAuthOptions,
    provider: &Provider,
) -> Result<String> {
    // Before all else: no code or error of another issuer may be used or shown (RFC 9207).
    match answer("iss") {
        Some(issuer) => ensure!(
            provider.is_named(issuer) || options.allowed_issuer.as_deref() == Some(issuer),
            "the authorization response names another issuer, {issuer:.200}; \
             if that is right, name it with --allow-issuer"
        ),
        None => ensure!(
            !provider.sends_iss,
            "the authorization response does not name its issuer, although the issuer's metadata says that it will"
        ),
    }
    if let Some(error) = answer("error") {
        bail!(IssuerError { reason: describe(error, answer("error_description")) });
    }
    answer("code").map(Into::into).context("the authorization response has no code")
}
