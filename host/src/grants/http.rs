//! HTTP requests to the target, with the user's credentials.

use std::borrow::Cow;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::header::{self, HeaderMap, HeaderName};
use hyper::{Method, StatusCode, Uri};
use hyper_util::client::legacy;
use mcp_bridge_common::redirect::{BODY_HEADERS, MAX_REDIRECTS, Redirect};
use reqwest::{Body, Url};

use super::client_pool::ClientPool;
use crate::channel::{ChannelHandle, EventSender};
use crate::config::target::{Login, Target};
use crate::net::client::causes;
use crate::net::headers::{HeaderFilter, add_own, append_all};
use crate::net::origin_client::{self, OriginClient, Request, RequestBody, Response};
use crate::net::tls;
use crate::oauth::{BearerToken, Challenge, RenewalError, RenewalRequest, TokenSource};
use crate::os::clock::now_ms;
use crate::telemetry::redaction;
use crate::wasm::machine::{self, Event, FailureKind, Fetch};

/// Enough for another copy's token, a refresh, a login and a wider scope.
const MAX_RENEWALS: usize = 4;
/// These may repeat a credential.
const HIDDEN_HEADERS: [HeaderName; 2] = [header::LOCATION, header::CONTENT_LOCATION];
const LOGIN_WITHHELD: &str = "the server wants a login or a key (401), but anyone may call this bridge; \
                              give it --api-key or --oauth-issuer, or confirm with --no-auth";
const SMALL_BODY: u64 = 4096;
/// Room for a core's usual headers and our own, so that the map need not grow.
const USUAL_HEADERS: usize = 12;

#[derive(Clone)]
pub(crate) struct HttpGrant(Arc<TargetClient>);

struct TargetClient {
    clients: ClientPool,
    target: Target,
    /// The target's URL, parsed once.
    uri: Uri,
    tokens: Option<Arc<TokenSource>>,
    /// Whether a redirect has led from http to https. Nothing is sent in the clear after that.
    is_upgraded: AtomicBool,
}

type FetchError = (FailureKind, String);

impl HttpGrant {
    pub(crate) fn new(target: Target) -> Result<Self> {
        let (clients, uri) = (ClientPool::new(&target)?, origin_client::uri(&target.url)?);
        let oauth = target.oauth().filter(|_| !target.has_authorization());
        let tokens = oauth.map(|options| TokenSource::new(&target, options));
        Ok(Self(Arc::new(TargetClient { clients, target, uri, tokens, is_upgraded: AtomicBool::new(false) })))
    }

    pub(super) fn fetch(&self, fetch: Fetch, filter: HeaderFilter, handle: &mut ChannelHandle) -> Result<(), String> {
        let method = Method::from_bytes(fetch.method.as_bytes()).map_err(|error| error.to_string())?;
        let mut headers = HeaderMap::with_capacity(USUAL_HEADERS);
        append_all(&mut headers, fetch.headers)?;
        let body = match fetch.body {
            Some(bytes) => RequestBody::Whole(bytes.into()),
            None => RequestBody::Stream(Some(Body::wrap(handle.output()))),
        };
        let (connection, to_core) = (self.0.clone(), handle.to_core());
        tokio::spawn(async move {
            let exchange = async {
                let response = connection.follow(Some(&to_core), method, fetch.target, headers, body).await?;
                connection.relay(response, filter, &to_core).await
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
        let response = self.0.follow(None, method, Some(url), headers, RequestBody::Whole(body)).await?;
        Ok(response.map(Body::wrap).into())
    }
}

impl TargetClient {
    /// Sends a request, and follows its redirects.
    async fn follow(
        &self,
        to_core: Option<&EventSender>,
        method: Method,
        reference: Option<String>,
        mut headers: HeaderMap,
        body: RequestBody,
    ) -> Result<Response, FetchError> {
        // TRACE would echo the credentials back to the core.
        if ![Method::POST, Method::GET, Method::DELETE, Method::PUT].contains(&method) {
            return Err(refusal(format!("the method {method} is not granted"), false));
        }
        let (target, client) = (&self.target, self.clients.take(&self.target));
        add_own(&mut headers, &target.headers);
        let mut url = match reference {
            Some(reference) => target.resolve(&target.url, &reference, "the server's endpoint").map(Cow::Owned),
            None => Ok(Cow::Borrowed(&target.url)),
        }
        .map_err(|reason| refusal(reason, false))?;
        let mut request = Request { method, uri: self.locate(&mut url, false)?, headers, body };
        let mut may_have_run = false;
        for _ in 0..=MAX_REDIRECTS {
            let mut response = self.send(&client, to_core, &mut request, may_have_run).await?;
            let location = || response.headers().get(header::LOCATION)?.to_str().ok();
            let Some((redirect, location)) =
                Redirect::of(response.status().as_u16()).and_then(|it| Some((it, location()?)))
            else {
                // The core would take a 404 or a 429 for a request that was turned away, and send it again.
                if may_have_run && !response.status().is_success() {
                    let status = response.status().as_u16();
                    return Err(refusal(format!("the server answered HTTP {status} for the outcome of a 303"), true));
                }
                HIDDEN_HEADERS.into_iter().for_each(|name| _ = response.headers_mut().remove(name));
                if !target.keeps_cookies {
                    response.headers_mut().remove(header::SET_COOKIE);
                }
                response.extensions_mut().insert(client);
                return Ok(response);
            };
            if redirect == Redirect::SeeOther && request.method != Method::GET {
                BODY_HEADERS.iter().for_each(|name| _ = request.headers.remove(*name));
                (request.method, request.body, may_have_run) = (Method::GET, RequestBody::Whole(Bytes::new()), true);
            }
            url = Cow::Owned(target.resolve(&url, location, "a redirect").map_err(|it| refusal(it, may_have_run))?);
            if !request.is_repeatable() {
                return Err(refusal("a streamed request cannot follow a redirect".into(), may_have_run));
            }
            request.uri = self.locate(&mut url, may_have_run)?;
        }
        Err(refusal("too many redirects".into(), may_have_run))
    }

    /// Where a request for `url` goes. Only the target's own URL is borrowed.
    fn locate(&self, url: &mut Cow<Url>, may_have_run: bool) -> Result<Uri, FetchError> {
        if url.scheme() != self.target.url.scheme() {
            self.is_upgraded.store(true, Ordering::Relaxed);
        } else if self.is_upgraded.load(Ordering::Relaxed) {
            _ = url.to_mut().set_scheme("https");
        }
        match url {
            Cow::Borrowed(_) => Ok(self.uri.clone()),
            Cow::Owned(url) => origin_client::uri(url).map_err(|error| self.explain(&error, may_have_run)),
        }
    }

    async fn relay(
        &self,
        mut response: Response,
        filter: HeaderFilter,
        to_core: &EventSender,
    ) -> Result<(), FetchError> {
        let (status, headers) = (response.status(), filter.list(response.headers(), &[]));
        let mut head = Some(machine::Response { channel: to_core.channel(), status: status.as_u16(), headers });
        let mut send_head = || head.take().into_iter().for_each(|head| to_core.send(Event::Response(head)));
        // A small body is right behind its head, and the core can take both in one step.
        if status != StatusCode::OK || response.size_hint().exact().is_none_or(|length| length > SMALL_BODY) {
            send_head();
        }
        while let Some(frame) = response.body_mut().frame().await {
            if let Ok(bytes) = frame.map_err(|error| self.explain(&*error, true))?.into_data() {
                send_head();
                to_core.send_bytes(Event::Data, bytes.into()).await;
            }
        }
        send_head();
        Ok(())
    }

    /// Sends a request with the OAuth token, if there is one, and again with a better one if it is refused.
    async fn send(
        &self,
        client: &OriginClient,
        to_core: Option<&EventSender>,
        request: &mut Request,
        may_have_run: bool,
    ) -> Result<Response, FetchError> {
        let explain = |error: legacy::Error| self.explain(&error, may_have_run);
        let Some((tokens, to_core)) = self.tokens.as_ref().zip(to_core) else {
            // In a session, the core tells whether it is the session that the server refuses.
            let is_in_session = request.headers.contains_key("mcp-session-id");
            let response = client.send(request, None).await.map_err(explain)?;
            let reason = match &self.target.login {
                _ if is_in_session || response.status() != StatusCode::UNAUTHORIZED => return Ok(response),
                Login::Withheld => LOGIN_WITHHELD.into(),
                Login::Secret { link } => format!("the server refuses your secret (401); enter another at {link}"),
                Login::Off | Login::OAuth(_) => return Ok(response),
            };
            return Err((FailureKind::Unauthorized, reason));
        };
        // Nobody is asked to log in only to end a session.
        let mut need =
            RenewalRequest { challenge: None, since: now_ms(), may_log_in: request.method != Method::DELETE };
        if let Some(due) = tokens.token().filter(|token| token.is_due()) {
            // If that fails, the token may still do.
            _ = Box::pin(renew(tokens, to_core, Some(due), need.clone())).await;
        }
        let mut renewals = 0;
        loop {
            let token = tokens.token();
            let response = client.send(request, token.as_ref().map(|token| &token.header)).await.map_err(explain)?;
            need.challenge = Challenge::of(&response).filter(|_| renewals < MAX_RENEWALS);
            if response.status() != StatusCode::UNAUTHORIZED {
                token.iter().for_each(|token| tokens.note_accepted(token));
            }
            if need.challenge.is_none() {
                return Ok(response);
            }
            let (kind, reason) = match Box::pin(renew(tokens, to_core, token, need.clone())).await {
                Ok(()) if request.is_repeatable() => {
                    renewals += 1;
                    continue;
                }
                // Only the core can send a stream again.
                Ok(()) => (FailureKind::Unsent, "the request was refused before the login".into()),
                Err(RenewalError::NoOAuth) => return Ok(response),
                Err(RenewalError::Transient(reason)) => (FailureKind::Unsent, reason),
                Err(RenewalError::Failed(reason)) => (FailureKind::Unauthorized, reason),
            };
            return Err((if may_have_run { FailureKind::Broken } else { kind }, reason));
        }
    }

    fn explain(&self, error: &(dyn Error + 'static), may_have_run: bool) -> FetchError {
        let is_connect = error.downcast_ref().is_some_and(legacy::Error::is_connect);
        let tls = causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
        let kind = match (is_connect && !may_have_run, tls) {
            (false, _) => FailureKind::Broken,
            (true, None) => FailureKind::Unsent,
            (true, Some(_)) => FailureKind::Refused,
        };
        let hint = tls.filter(|_| is_connect).map(|tls| format!(" ({})", tls::advice(tls))).unwrap_or_default();
        let cause = causes(error).last().map(ToString::to_string).unwrap_or_default();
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
