//! The requests that get and revoke tokens.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use oauth2::basic::BasicClient;
use oauth2::{
    AccessToken, AuthType, AuthorizationCode, ClientId, ClientSecret, DeviceAuthorizationUrl, EndpointNotSet,
    EndpointSet, PkceCodeVerifier, RefreshToken, RequestTokenError, RevocationUrl, Scope,
    StandardDeviceAuthorizationResponse, StandardRevocableToken, TokenUrl,
};
use reqwest::{StatusCode, Url};
use serde_json::Value;
use tracing::warn;

use super::http::OAuthHttp;
use super::issuer_error::IssuerError;
use super::provider::{Issuer, texts};
use super::record::Tokens;
use super::registration;
use super::token_endpoint::TokenEndpoint;
use crate::config::oauth::OAuthClient;
use crate::os::clock::now_ms;
use crate::telemetry::redaction;

/// For a server that names no pause between polls of the device flow.
const SHORTEST_POLL: Duration = Duration::from_millis(500);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

pub(super) struct TokenClient<'a> {
    pub(super) http: &'a OAuthHttp<'a>,
    pub(super) issuer: &'a Issuer,
    pub(super) client: &'a OAuthClient,
    pub(super) resource: Option<&'a str>,
    pub(super) uses_id_token: bool,
}

type Library = BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

impl TokenClient<'_> {
    pub(super) async fn redeem(&self, code: String, verifier: PkceCodeVerifier, redirect: &Url) -> Result<Tokens> {
        let library = self.library()?.set_redirect_uri(self.client.as_registered(redirect));
        let request = library.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier);
        let endpoint = self.endpoint(&self.issuer.token_endpoint);
        self.tokens(endpoint.reply(request.request_async(&endpoint).await)?)
    }

    /// Entra ID needs the scopes. Others refuse any, and are asked again without.
    pub(super) async fn refresh(&self, token: &str, scopes: &[String]) -> Result<Tokens> {
        let (library, token) = (self.library()?, RefreshToken::new(token.into()));
        let ask = async |scopes: &[String]| {
            let request = library.exchange_refresh_token(&token).add_scopes(scopes.iter().cloned().map(Scope::new));
            let endpoint = self.endpoint(&self.issuer.token_endpoint);
            self.tokens(endpoint.reply(request.request_async(&endpoint).await)?)
        };
        let may_be_about_scope = |refusal: &IssuerError| refusal.is_about_scope() || !refusal.is_about_grant();
        let mut tokens = match ask(scopes).await {
            Err(error) if !scopes.is_empty() && error.downcast_ref().is_some_and(may_be_about_scope) => {
                ask(&[]).await?
            }
            outcome => outcome?,
        };
        // A server that does not rotate them sends none.
        tokens.refresh_token.get_or_insert_with(|| token.secret().clone());
        Ok(tokens)
    }

    pub(super) async fn for_client(&self, scopes: &[String]) -> Result<Tokens> {
        let library = self.library()?;
        let request = library.exchange_client_credentials().add_scopes(scopes.iter().cloned().map(Scope::new));
        let endpoint = self.endpoint(&self.issuer.token_endpoint);
        self.tokens(endpoint.reply(request.request_async(&endpoint).await)?)
    }

    /// Waits for as long as the code is good.
    pub(super) async fn for_device(&self, url: &str, scopes: &[String], prompt: impl Fn(String)) -> Result<Tokens> {
        let library = self.library()?.set_device_authorization_url(DeviceAuthorizationUrl::new(url.into())?);
        let request = library.exchange_device_code().add_scopes(scopes.iter().cloned().map(Scope::new));
        let endpoint = self.endpoint(url);
        let offer: StandardDeviceAuthorizationResponse = endpoint.explain(request.request_async(&endpoint).await)?;
        redaction::add_secret(offer.device_code().secret());
        let page = self.http.check_url(offer.verification_uri()).await?;
        self.http.check_url(&self.issuer.token_endpoint).await?;
        prompt(format!("open {page} on any device, and enter the code {:.64}", offer.user_code().secret()));
        let request = library.exchange_device_access_token(&offer);
        // After an outage the library's own cap, 10 s, would shorten a longer interval.
        let request = request.set_max_backoff_interval(offer.interval().max(LONGEST_BACK_OFF));
        let endpoint = self.endpoint(&self.issuer.token_endpoint);
        let pause = |interval: Duration| tokio::time::sleep(interval.max(SHORTEST_POLL));
        match request.request_async(&endpoint, pause, None).await {
            Err(RequestTokenError::ServerResponse(error)) if error.error().as_ref() == "expired_token" => {
                Err(anyhow!("the code expired before it was entered"))
            }
            outcome => self.tokens(endpoint.reply(outcome)?),
        }
    }

    /// Revoking a refresh token also ends the access tokens that came with it, where the server can.
    pub(super) async fn revoke(&self, tokens: &Tokens) -> Result<()> {
        let Some(url) = &self.issuer.revocation_endpoint else { return Ok(()) };
        // The library insists on https even for loopback. It is `TokenEndpoint` that says where a request goes.
        let library = self.library()?.set_revocation_url(RevocationUrl::new(url.replacen("http:", "https:", 1))?);
        let token = match tokens.refresh_token.clone() {
            Some(token) => StandardRevocableToken::RefreshToken(RefreshToken::new(token)),
            None => StandardRevocableToken::AccessToken(AccessToken::new(tokens.access_token.clone())),
        };
        let endpoint = self.endpoint(url);
        let outcome = library.revoke_token(token)?.request_async(&endpoint).await;
        if outcome.is_err() && endpoint.status() == StatusCode::NO_CONTENT { Ok(()) } else { endpoint.explain(outcome) }
    }

    fn library(&self) -> Result<Library> {
        let OAuthClient { client_id, client_secret, token_endpoint_auth_method: method, key, .. } = self.client;
        let url = TokenUrl::new(self.issuer.token_endpoint.clone()).context("the token endpoint is not a URL")?;
        let library = BasicClient::new(ClientId::new(client_id.clone())).set_token_uri(url);
        let Some(secret) = client_secret.clone().filter(|_| key.is_none()) else { return Ok(library) };
        Ok(match method.as_deref() {
            Some(registration::NONE) => library,
            Some(registration::POST) => {
                library.set_client_secret(ClientSecret::new(secret)).set_auth_type(AuthType::RequestBody)
            }
            _ => library.set_client_secret(ClientSecret::new(secret)),
        })
    }

    fn endpoint<'a>(&'a self, url: &'a str) -> TokenEndpoint<'a> {
        TokenEndpoint::new(self.http, self.issuer, self.client, self.resource, url)
    }

    fn tokens(&self, reply: Value) -> Result<Tokens> {
        let text = |name: &str| reply[name].as_str().filter(|text| !text.is_empty()).map(String::from);
        let (now, id_token) = (now_ms(), text("id_token").filter(|_| self.uses_id_token));
        if self.uses_id_token && id_token.is_none() {
            warn!("the issuer gave no ID token, so the access token is sent; --use-id-token needs the scope openid");
        }
        let lifetime = reply["expires_in"].as_u64().filter(|seconds| *seconds > 0);
        let own_expiry = id_token.as_deref().and_then(expiry_of).filter(|expiry| *expiry > now);
        let tokens = Tokens {
            access_token: text("access_token").unwrap_or_default(),
            refresh_token: text("refresh_token"),
            id_token,
            scopes: texts(&reply["scope"]).filter(|scopes| !scopes.is_empty()),
            logged_in_at: now,
            issued_at: now,
            expires_at: own_expiry.or(lifetime.map(|seconds| now + seconds * 1000)),
        };
        tokens.add_secrets();
        let is_bound = text("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
        ensure!(!is_bound, "the token is bound to a DPoP key, which is not supported");
        ensure!(tokens.header().is_some(), "the access token cannot be sent in a header");
        Ok(tokens)
    }
}

/// In milliseconds. It only times a refresh, so the signature does not matter.
fn expiry_of(jwt: &str) -> Option<u64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    Some((serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? * 1000.0) as u64)
}
