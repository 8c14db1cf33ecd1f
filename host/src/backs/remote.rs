//! HTTP requests to the target, with the user's credentials.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use bytes::Bytes;
use hyper::header::{self, HeaderMap};
use reqwest::{Body, Client, Method, Request, StatusCode};

use super::Target;
use super::lanes::Lanes;
use crate::auth::{self, Challenge, Need, Session, Setback, Token};
use crate::channel::{Output, Port, Slot};
use crate::headers::{add_own, header_list, header_map};
use crate::runtime::machine::{Event, FailureKind, Fetch, Response};

const MAX_REDIRECTS: usize = 10;
/// Enough for another copy's token, a refresh, a login and a wider scope.
const MAX_RENEWALS: usize = 4;
/// These may repeat a credential.
const HIDDEN_HEADERS: [&str; 2] = ["location", "content-location"];
const LOGIN_WITHHELD: &str = "the server wants a login or a key (401), but anyone may call this bridge; \
                              give it --api-key or --oauth-issuer, or confirm with --no-auth";
const SMALL_BODY: u64 = 4096;

#[derive(Clone)]
pub(crate) struct Remote(Arc<Connection>);

struct Connection {
    lanes: Lanes,
    target: Target,
    session: Option<Arc<Session>>,
    /// Whether a redirect has led from http to https. Nothing is sent in the clear after that.
    is_upgraded: AtomicBool,
}

type Failure = (FailureKind, String);

impl Remote {
    pub(crate) fn new(target: Target) -> Result<Self> {
        let lanes = Lanes::new(&target)?;
        let oauth = target.oauth.as_ref().filter(|_| !target.has_authorization());
        let session = oauth.map(|options| Session::new(&target, options));
        Ok(Self(Arc::new(Connection { lanes, target, session, is_upgraded: AtomicBool::new(false) })))
    }

    pub(super) fn fetch(&self, fetch: Fetch, slot: &mut Slot) -> Result<(), String> {
        let method = Method::from_bytes(fetch.method.as_bytes()).map_err(|error| error.to_string())?;
        let headers = header_map(fetch.headers)?;
        let body = fetch.body.map(Bytes::from).ok_or_else(|| slot.output());
        let (connection, port) = (self.0.clone(), slot.port());
        tokio::spawn(async move {
            let exchange = async {
                let response = connection.follow(Some(&port), method, fetch.target, headers, body).await?;
                connection.relay(response, &port).await
            };
            tokio::select! {
                biased;
                () = port.closed() => {}
                outcome = exchange => match outcome {
                    Ok(()) => port.end(),
                    Err((kind, reason)) => port.fail(kind, crate::log::redacted(&reason)),
                },
            }
        });
        Ok(())
    }

    /// The same for a caller that has no channel.
    pub(crate) async fn ask(
        &self,
        method: Method,
        url: String,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<reqwest::Response, Failure> {
        self.0.follow(None, method, Some(url), headers, Ok(body)).await
    }
}

impl Connection {
    /// Sends a request, and follows its redirects. `body` is whole, or else a stream.
    async fn follow(
        &self,
        port: Option<&Port>,
        mut method: Method,
        reference: Option<String>,
        mut headers: HeaderMap,
        body: Result<Bytes, Output>,
    ) -> Result<reqwest::Response, Failure> {
        // TRACE would echo the credentials back to the core.
        if ![Method::POST, Method::GET, Method::DELETE, Method::PUT].contains(&method) {
            return Err(refusal(format!("the method {method} is not granted"), false));
        }
        let (target, client) = (&self.target, self.lanes.take(&self.target));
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
            let mut response = self.send(&client, port, request, may_have_run).await?;
            let location = response.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                HIDDEN_HEADERS.iter().for_each(|name| _ = response.headers_mut().remove(*name));
                if !target.keeps_cookies {
                    response.headers_mut().remove(header::SET_COOKIE);
                }
                response.extensions_mut().insert(client);
                return Ok(response);
            };
            // 303 says that the request has run, and where its outcome is.
            if response.status() == StatusCode::SEE_OTHER {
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

    async fn relay(&self, mut response: reqwest::Response, port: &Port) -> Result<(), Failure> {
        let headers = header_list(response.headers(), &[]);
        let head = Event::Response(Response { channel: port.channel(), status: response.status().as_u16(), headers });
        // A small body is right behind its head, and the core can take both in one step.
        if response.status() == StatusCode::OK && response.content_length().is_some_and(|length| length <= SMALL_BODY) {
            let body = response.bytes().await.map_err(|error| self.explain(error, true))?;
            port.send(head);
            port.pass(Event::Data, body.into()).await;
            return Ok(());
        }
        port.send(head);
        while let Some(bytes) = response.chunk().await.map_err(|error| self.explain(error, true))? {
            port.pass(Event::Data, bytes.into()).await;
        }
        Ok(())
    }

    /// Sends a request with the OAuth token, if there is one, and again with a better one if it is refused.
    async fn send(
        &self,
        client: &Client,
        port: Option<&Port>,
        mut request: Request,
        may_have_run: bool,
    ) -> Result<reqwest::Response, Failure> {
        let explain = |error| self.explain(error, may_have_run);
        let Some((session, port)) = self.session.as_ref().zip(port) else {
            // In a session, the core tells whether it is the session that the server refuses.
            let is_login_withheld = self.target.is_login_withheld && !request.headers().contains_key("mcp-session-id");
            let response = client.execute(request).await.map_err(explain)?;
            if is_login_withheld && response.status() == StatusCode::UNAUTHORIZED {
                return Err((FailureKind::Unauthorized, LOGIN_WITHHELD.into()));
            }
            return Ok(response);
        };
        // Nobody is asked to log in only to end a session.
        let mut need = Need { challenge: None, since: auth::now(), may_log_in: request.method() != Method::DELETE };
        if let Some(due) = session.token().filter(|token| token.is_due()) {
            // If that fails, the token may still do.
            _ = renew(session, port, Some(due), need.clone()).await;
        }
        let mut renewals = 0;
        loop {
            let (token, spare) = (session.token(), request.try_clone());
            if let Some(token) = &token {
                request.headers_mut().insert(header::AUTHORIZATION, token.header.clone());
            }
            let response = client.execute(request).await.map_err(explain)?;
            need.challenge = Challenge::of(&response).filter(|_| renewals < MAX_RENEWALS);
            if response.status() != StatusCode::UNAUTHORIZED {
                token.iter().for_each(|token| session.note_accepted(token));
            }
            if need.challenge.is_none() {
                return Ok(response);
            }
            let (kind, reason) = match (renew(session, port, token, need.clone()).await, spare) {
                (Ok(()), Some(spare)) => {
                    (request, renewals) = (spare, renewals + 1);
                    continue;
                }
                // Only the core can send a stream again.
                (Ok(()), None) => (FailureKind::Unsent, "the request was refused before the login".into()),
                (Err(Setback::NoOAuth), _) => return Ok(response),
                (Err(Setback::Passing(reason)), _) => (FailureKind::Unsent, reason),
                (Err(Setback::Failed(reason)), _) => (FailureKind::Unauthorized, reason),
            };
            return Err((if may_have_run { FailureKind::Broken } else { kind }, reason));
        }
    }

    fn explain(&self, error: reqwest::Error, may_have_run: bool) -> Failure {
        let error = error.without_url();
        let tls = causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
        let kind = match (error.is_connect() && !may_have_run, tls) {
            (false, _) => FailureKind::Broken,
            (true, None) => FailureKind::Unsent,
            (true, Some(_)) => FailureKind::Refused,
        };
        let hint =
            tls.filter(|_| error.is_connect()).map(|tls| format!(" ({})", crate::tls::advice(tls))).unwrap_or_default();
        let cause = causes(&error).last().map(ToString::to_string).unwrap_or_default();
        (kind, format!("{}: {cause}{hint}", self.target.url.origin().ascii_serialization()))
    }
}

async fn renew(session: &Arc<Session>, port: &Port, old: Option<Arc<Token>>, need: Need) -> Result<(), Setback> {
    port.send(Event::Held(port.channel()));
    let outcome = session.renew(old, need).await;
    port.send(Event::Released(port.channel()));
    outcome
}

fn refusal(reason: String, may_have_run: bool) -> Failure {
    (if may_have_run { FailureKind::Broken } else { FailureKind::Refused }, reason)
}

/// From the error itself to its root.
pub(crate) fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &(dyn Error + 'static)), |cause| inner_cause(*cause))
}

/// An I/O error's `source` skips the error that it wraps.
fn inner_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}
