//! HTTP requests to the target, with the user's credentials.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use bytes::Bytes;
use hyper::header::{self, HeaderMap};
use mcp_bridge_common::redirect::{BODY_HEADERS, MAX_REDIRECTS, Redirect};
use reqwest::{Body, Client, Method, Request, StatusCode};

use super::client_pool::ClientPool;
use crate::channel::{ChannelHandle, EventSender, OutputReceiver};
use crate::config::target::{Login, Target};
use crate::net::client::causes;
use crate::net::headers::{add_own, header_list, header_map};
use crate::net::tls;
use crate::oauth::{BearerToken, Challenge, RenewalError, RenewalRequest, TokenSource};
use crate::os::clock::now_ms;
use crate::telemetry::redaction;
use crate::wasm::machine::{Event, FailureKind, Fetch, Response};

/// Enough for another copy's token, a refresh, a login and a wider scope.
const MAX_RENEWALS: usize = 4;
/// These may repeat a credential.
const HIDDEN_HEADERS: [&str; 2] = ["location", "content-location"];
const LOGIN_WITHHELD: &str = "the server wants a login or a key (401), but anyone may call this bridge; \
                              give it --api-key or --oauth-issuer, or confirm with --no-auth";
const SMALL_BODY: u64 = 4096;

#[derive(Clone)]
pub(crate) struct HttpGrant(Arc<TargetClient>);

struct TargetClient {
    clients: ClientPool,
    target: Target,
    tokens: Option<Arc<TokenSource>>,
    /// Whether a redirect has led from http to https. Nothing is sent in the clear after that.
    is_upgraded: AtomicBool,
}

type FetchError = (FailureKind, String);

impl HttpGrant {
    pub(crate) fn new(target: Target) -> Result<Self> {
        let clients = ClientPool::new(&target)?;
        let oauth = target.oauth().filter(|_| !target.has_authorization());
        let tokens = oauth.map(|options| TokenSource::new(&target, options));
        Ok(Self(Arc::new(TargetClient { clients, target, tokens, is_upgraded: AtomicBool::new(false) })))
    }

    pub(super) fn fetch(&self, fetch: Fetch, handle: &mut ChannelHandle) -> Result<(), String> {
        let method = Method::from_bytes(fetch.method.as_bytes()).map_err(|error| error.to_string())?;
        let headers = header_map(fetch.headers)?;
        let body = fetch.body.map(Bytes::from).ok_or_else(|| handle.output());
        let (connection, to_core) = (self.0.clone(), handle.to_core());
        tokio::spawn(async move {
            let exchange = async {
                let response = connection.follow(Some(&to_core), method, fetch.target, headers, body).await?;
                connection.relay(response, &to_core).await
            };
            tokio::select! {
                biased;
                () = to_core.closed() => {}
                outcome = exchange => match outcome {
                    Ok(()) => to_core.end(),
                    Err((kind, reason)) => to_core.fail(kind, redaction::redact(&reason)),
                },
            }
        });
        Ok(())
    }

    /// The same for a caller that has no channel.
    pub(crate) async fn request(
        &self,
        method: Method,
        url: String,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<reqwest::Response, FetchError> {
        self.0.follow(None, method, Some(url), headers, Ok(body)).await
    }
}

impl TargetClient {
    /// Sends a request, and follows its redirects. `body` is whole, or else a stream.
    async fn follow(
        &self,
        to_core: Option<&EventSender>,
        mut method: Method,
        reference: Option<String>,
        mut headers: HeaderMap,
        body: Result<Bytes, OutputReceiver>,
    ) -> Result<reqwest::Response, FetchError> {
        // TRACE would echo the credentials back to the core.
        if ![Method::POST, Method::GET, Method::DELETE, Method::PUT].contains(&method) {
            return Err(refusal(format!("the method {method} is not granted"), false));
        }
        let (target, client) = (&self.target, self.clients.take(&self.target));
        add_own(&mut headers, &target.headers);
        let resolve = |reference: String| target.resolve(&target.url, &reference, "the server's endpoint");
        let mut url =
            reference.map_or_else(|| Ok(target.url.clone()), resolve).map_err(|reason| refusal(reason, false))?;
        let mut repeatable = body.as_ref().ok().cloned();
        let mut next_body = Some(body.map_or_else(Body::wrap, Body::from));
        let mut may_have_run = false;
        for _ in 0..=MAX_REDIRECTS {
            let Some(body) = next_body.take() else { break };
            if url.scheme() != target.url.scheme() {
                self.is_upgraded.store(true, Ordering::Relaxed);
            } else if self.is_upgraded.load(Ordering::Relaxed) {
                _ = url.set_scheme("https");
            }
            let request = client.request(method.clone(), url).headers(headers.clone()).body(body).build();
            let request = request.map_err(|error| self.explain(error, may_have_run))?;
            let mut response = self.send(&client, to_core, request, may_have_run).await?;
            let location = response.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
            let Some((redirect, location)) = Redirect::of(response.status().as_u16()).zip(location) else {
                HIDDEN_HEADERS.iter().for_each(|name| _ = response.headers_mut().remove(*name));
                if !target.keeps_cookies {
                    response.headers_mut().remove(header::SET_COOKIE);
                }
                response.extensions_mut().insert(client);
                return Ok(response);
            };
            if redirect == Redirect::SeeOther {
                BODY_HEADERS.iter().for_each(|name| _ = headers.remove(*name));
                (method, repeatable, may_have_run) = (Method::GET, Some(Bytes::new()), true);
            }
            url = target
                .resolve(response.url(), location, "a redirect")
                .map_err(|reason| refusal(reason, may_have_run))?;
            next_body = repeatable.clone().map(Body::from);
        }
        let reason =
            if repeatable.is_some() { "too many redirects" } else { "a streamed request cannot follow a redirect" };
        Err(refusal(reason.to_owned(), may_have_run))
    }

    async fn relay(&self, mut response: reqwest::Response, to_core: &EventSender) -> Result<(), FetchError> {
        let headers = header_list(response.headers(), &[]);
        let head =
            Event::Response(Response { channel: to_core.channel(), status: response.status().as_u16(), headers });
        // A small body is right behind its head, and the core can take both in one step.
        if response.status() == StatusCode::OK && response.content_length().is_some_and(|length| length <= SMALL_BODY) {
            let body = response.bytes().await.map_err(|error| self.explain(error, true))?;
            to_core.send(head);
            to_core.send_bytes(Event::Data, body.into()).await;
            return Ok(());
        }
        to_core.send(head);
        while let Some(bytes) = response.chunk().await.map_err(|error| self.explain(error, true))? {
            to_core.send_bytes(Event::Data, bytes.into()).await;
        }
        Ok(())
    }

    /// Sends a request with the OAuth token, if there is one, and again with a better one if it is refused.
    async fn send(
        &self,
        client: &Client,
        to_core: Option<&EventSender>,
        mut request: Request,
        may_have_run: bool,
    ) -> Result<reqwest::Response, FetchError> {
        let explain = |error| self.explain(error, may_have_run);
        let Some((tokens, to_core)) = self.tokens.as_ref().zip(to_core) else {
            // In a session, the core tells whether it is the session that the server refuses.
            let is_login_withheld =
                matches!(self.target.login, Login::Withheld) && !request.headers().contains_key("mcp-session-id");
            let response = client.execute(request).await.map_err(explain)?;
            if is_login_withheld && response.status() == StatusCode::UNAUTHORIZED {
                return Err((FailureKind::Unauthorized, LOGIN_WITHHELD.into()));
            }
            return Ok(response);
        };
        // Nobody is asked to log in only to end a session.
        let mut need =
            RenewalRequest { challenge: None, since: now_ms(), may_log_in: request.method() != Method::DELETE };
        if let Some(due) = tokens.token().filter(|token| token.is_due()) {
            // If that fails, the token may still do.
            _ = renew(tokens, to_core, Some(due), need.clone()).await;
        }
        let mut renewals = 0;
        loop {
            let (token, spare) = (tokens.token(), request.try_clone());
            if let Some(token) = &token {
                request.headers_mut().insert(header::AUTHORIZATION, token.header.clone());
            }
            let response = client.execute(request).await.map_err(explain)?;
            need.challenge = Challenge::of(&response).filter(|_| renewals < MAX_RENEWALS);
            if response.status() != StatusCode::UNAUTHORIZED {
                token.iter().for_each(|token| tokens.note_accepted(token));
            }
            if need.challenge.is_none() {
                return Ok(response);
            }
            let (kind, reason) = match (renew(tokens, to_core, token, need.clone()).await, spare) {
                (Ok(()), Some(spare)) => {
                    (request, renewals) = (spare, renewals + 1);
                    continue;
                }
                // Only the core can send a stream again.
                (Ok(()), None) => (FailureKind::Unsent, "the request was refused before the login".into()),
                (Err(RenewalError::NoOAuth), _) => return Ok(response),
                (Err(RenewalError::Transient(reason)), _) => (FailureKind::Unsent, reason),
                (Err(RenewalError::Failed(reason)), _) => (FailureKind::Unauthorized, reason),
            };
            return Err((if may_have_run { FailureKind::Broken } else { kind }, reason));
        }
    }

    fn explain(&self, error: reqwest::Error, may_have_run: bool) -> FetchError {
        let error = error.without_url();
        let tls = causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
        let kind = match (error.is_connect() && !may_have_run, tls) {
            (false, _) => FailureKind::Broken,
            (true, None) => FailureKind::Unsent,
            (true, Some(_)) => FailureKind::Refused,
        };
        let hint = tls.filter(|_| error.is_connect()).map(|tls| format!(" ({})", tls::advice(tls))).unwrap_or_default();
        let cause = causes(&error).last().map(ToString::to_string).unwrap_or_default();
        (kind, format!("{}: {cause}{hint}", self.target.url.origin().ascii_serialization()))
    }
}

async fn renew(
    tokens: &Arc<TokenSource>,
    to_core: &EventSender,
    old: Option<Arc<BearerToken>>,
    need: RenewalRequest,
) -> Result<(), RenewalError> {
    to_core.send(Event::Held(to_core.channel()));
    let outcome = tokens.renew(old, need).await;
    to_core.send(Event::Released(to_core.channel()));
    outcome
}

fn refusal(reason: String, may_have_run: bool) -> FetchError {
    (if may_have_run { FailureKind::Broken } else { FailureKind::Refused }, reason)
}
