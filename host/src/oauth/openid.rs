//! The code flow at the OpenID Connect provider where people sign in. What its ID token says is for others to check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use oauth2::PkceCodeVerifier;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::Mutex;

use super::code_flow::{CodeRequest, code, login_page, secrets};
use super::discovery::{Discovery, find_provider};
use super::http::{GET_TIMEOUT, MAX_BODY, OAuthHttp};
use super::record::PendingLogin;
use super::registration::given_client;
use super::token_client::TokenClient;
use crate::config::login::ProviderOptions;
use crate::config::oauth::{OAuthClient, OAuthOptions};
use crate::config::target::Target;
use crate::net::address_scope::AddressScope;
use crate::net::client::read_body;
use crate::net::issuer::metadata_urls;
use crate::os::random;

const METADATA_LIFETIME: Duration = Duration::from_secs(300);

pub(crate) struct OpenIdClient {
    issuer: String,
    target: Target,
    options: OAuthOptions,
    scopes: Vec<String>,
    redirect: Url,
    /// Anybody can begin a sign-in, so the metadata is not fetched for each.
    known: Mutex<Option<(Instant, Arc<Discovery>)>>,
}

/// The secrets of one sign-in.
#[derive(Deserialize, Serialize)]
pub(crate) struct OpenIdRound {
    pub(crate) state: String,
    pub(crate) nonce: String,
    verifier: String,
}

pub(crate) struct OpenIdTokens {
    pub(crate) id_token: String,
    access_token: String,
    userinfo_endpoint: Option<String>,
}

impl OpenIdClient {
    pub(crate) fn new(provider: &ProviderOptions, redirect: Url) -> Result<Self> {
        let more = provider.scope.split_whitespace().filter(|scope| *scope != "openid");
        Ok(Self {
            issuer: provider.issuer.clone(),
            target: Target::new(provider.issuer.parse()?),
            options: OAuthOptions { client: Some(provider.client.clone()), ..OAuthOptions::default() },
            scopes: ["openid"].into_iter().chain(more).map(Into::into).collect(),
            redirect,
            known: Mutex::default(),
        })
    }

    /// With the page to send the browser to.
    pub(crate) async fn begin(&self) -> Result<(OpenIdRound, Url)> {
        let ((found, client), (state, verifier)) = (self.discover().await?, secrets());
        let page = login_page(&self.http(), &found).await?;
        let round = PendingLogin { scopes: self.scopes.clone(), state, verifier, ..PendingLogin::default() };
        let Self { options, redirect, .. } = self;
        let request = CodeRequest { options, found: &found, page: &page, client: &client, redirect, round: &round };
        let (mut url, nonce) = (request.url(None), random::secret());
        url.query_pairs_mut().append_pair("nonce", &nonce);
        Ok((OpenIdRound { state: round.state, nonce, verifier: round.verifier }, url))
    }

    /// `answer` gives the parameters with which the browser has come back.
    pub(crate) async fn finish<'a>(
        &self,
        round: &OpenIdRound,
        answer: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<OpenIdTokens> {
        let ((found, client), http) = (self.discover().await?, &self.http());
        let provider = &found.provider;
        let (code, verifier) = (code(answer, &self.options, provider)?, PkceCodeVerifier::new(round.verifier.clone()));
        let client =
            TokenClient { http, issuer: &provider.issuer, client: &client, resource: None, uses_id_token: true };
        let tokens = client.redeem(code, verifier, &self.redirect).await?;
        Ok(OpenIdTokens {
            id_token: tokens.id_token.context("the provider gave no ID token")?,
            access_token: tokens.access_token,
            userinfo_endpoint: provider.userinfo_endpoint.clone(),
        })
    }

    /// Empty if the provider has no such endpoint.
    pub(crate) async fn user_info(&self, tokens: &OpenIdTokens) -> Result<Map<String, Value>> {
        let Some(url) = &tokens.userinfo_endpoint else { return Ok(Map::new()) };
        let url = self.http().check_url(url).await?;
        let request = self.target.client(&url)?.build()?.get(url).bearer_auth(&tokens.access_token);
        let reply = request.timeout(GET_TIMEOUT).send().await?;
        ensure!(reply.status().is_success(), "it answers {}", reply.status());
        Ok(serde_json::from_slice(&read_body(reply, MAX_BODY).await?.context("its answer is too large")?)?)
    }

    async fn discover(&self) -> Result<(Arc<Discovery>, OAuthClient)> {
        let known = self.known.lock().await.clone().filter(|(since, _)| since.elapsed() < METADATA_LIFETIME);
        let found = match known {
            Some((_, found)) => found,
            None => {
                // The metadata of RFC 8414 may lack what only OpenID Connect has.
                let urls = metadata_urls(&self.target.url).into_iter().rev().collect();
                let provider = find_provider(&self.http(), &self.options, &self.issuer, urls).await?;
                let provider = provider.with_context(|| format!("{} publishes no metadata", self.issuer))?;
                let found = Arc::new(Discovery { provider, ..Discovery::default() });
                self.known.lock().await.insert((Instant::now(), found)).1.clone()
            }
        };
        let client = given_client(&self.options, &found.provider).expect("the options have one");
        Ok((found, client))
    }

    /// The operator has named it, so it may be anywhere.
    fn http(&self) -> OAuthHttp<'_> {
        OAuthHttp { target: &self.target, address_scope: AddressScope::Machine, allows_http: false }
    }
}
