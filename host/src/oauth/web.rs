//! A caller's own login at a server, made in a browser that comes back to one of our pages.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use oauth2::PkceCodeVerifier;
use reqwest::Url;
use subtle::ConstantTimeEq;
use tracing::warn;

use super::challenge::Challenge;
use super::code_flow::{CodeRequest, code, login_page, secrets};
use super::discovery::Discovery;
use super::http::{GET_TIMEOUT, OAuthHttp};
use super::login::LoginAttempt;
use super::record::{PendingLogin, Record};
use super::renewal::Account;
use super::store::digest;
use super::{logout, registration, scopes};
use crate::net::urls::bare;
use crate::os::clock::now_ms;

impl Account {
    /// The page to send the browser to.
    pub(crate) async fn begin_in_web(&self, redirect: &Url) -> Result<Url> {
        let (challenge, http, found) = self.find_issuer().await?;
        let (page, scopes) =
            (login_page(&http, &found).await?, scopes::wanted(&self.options, &challenge, &found, None));
        let (_lock, record) = (self.lock(&self.store, false).await?, self.store.load());
        let client = self.attempt(&http, &found, &record).client(Some(redirect), &scopes).await?;
        // OpenID Connect gives a refresh token only on a consent.
        let prompt = scopes.iter().any(|scope| scope == scopes::OFFLINE).then_some("consent");
        let (state, verifier) = secrets();
        let round = PendingLogin {
            purpose: digest(&found.provider.issuer),
            started_at: now_ms(),
            redirect_uri: redirect.to_string(),
            registration: Some(client.clone()).filter(|_| self.options.client.is_none()),
            scopes,
            resource: found.resource.clone(),
            state,
            verifier,
        };
        let request = CodeRequest {
            options: &self.options,
            found: &found,
            page: &page,
            client: &client,
            redirect,
            round: &round,
        };
        let url = request.url(prompt);
        self.store.try_save(&Record { pending: Some(round), ..record }).map(|()| url)
    }

    /// `answer` gives the parameters with which the browser has come back.
    pub(crate) async fn finish_in_web<'a>(&self, answer: impl Fn(&str) -> Option<&'a str>) -> Result<()> {
        let (_lock, mut record) = (self.lock(&self.store, false).await?, self.store.load());
        let is_answered = |round: &mut PendingLogin| {
            answer("state").is_some_and(|state| state.as_bytes().ct_eq(round.state.as_bytes()).into())
                && u128::from(now_ms().saturating_sub(round.started_at)) < self.options.timeout.as_millis()
        };
        let round = record.pending.take_if(is_answered).context("you have not begun this login, or it has expired")?;
        self.store.try_save(&record)?;
        let (_, http, found) = self.find_issuer().await?;
        ensure!(round.purpose == digest(&found.provider.issuer), "the server has changed its issuer meanwhile");
        let code = code(answer, &self.options, &found.provider)?;
        let client = round.registration.or_else(|| registration::given_client(&self.options, &found.provider));
        let (client, attempt) = (client.context("the client has changed")?, self.attempt(&http, &found, &record));
        let token_client = attempt.token_client(&client, round.resource.as_deref());
        let redirect = Url::parse(&round.redirect_uri)?;
        let tokens = token_client.redeem(code, PkceCodeVerifier::new(round.verifier), &redirect).await?;
        let login = Some(attempt.login(&token_client, round.scopes, tokens));
        self.store.try_save(&Record { server: bare(&self.target.url), login, ..Record::default() })
    }

    /// Deletes the tokens, and revokes them if it can.
    pub(crate) async fn forget(&self) -> Result<()> {
        let (_lock, record) = (self.lock(&self.store, false).await?, self.store.load());
        self.store.try_save(&Record::default())?;
        if let Err(error) = logout::revoke(self, record.login).await {
            warn!("the tokens are deleted, but could not be revoked: {error:#}");
        }
        Ok(())
    }

    /// A ping with no token draws the server's challenge.
    async fn find_issuer(&self) -> Result<(Challenge, OAuthHttp<'_>, Discovery)> {
        let url = &self.target.url;
        let ping = self.target.client(url)?.build()?.post(url.clone()).headers(self.target.headers.clone());
        let ping =
            ping.header("content-type", "application/json").header("accept", "application/json, text/event-stream");
        let reply = ping.body(r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#).timeout(GET_TIMEOUT).send().await;
        let reply = reply.map_err(reqwest::Error::without_url).context("the server cannot be reached")?;
        let challenge = Challenge::of(&hyper::Response::from(reply)).unwrap_or_default();
        let (http, found) = self.discover(&challenge).await?.context("the server has no OAuth login")?;
        Ok((challenge, http, found))
    }

    fn attempt<'a>(&'a self, http: &'a OAuthHttp<'a>, found: &'a Discovery, record: &'a Record) -> LoginAttempt<'a> {
        LoginAttempt { options: &self.options, store: &self.store, http, found, record, began: Instant::now() }
    }
}
