//! One HTTP request: through the gate, to a handler, and back.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{HOST, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use mcp_bridge_gate::{self as gate, Answer, Gate, Verdict};
use tokio::time::timeout;
use tracing::debug;

use super::closing::Closing;
use super::revocable::RevocableBody;
use super::site::Site;
use super::timeouts::PhaseHandle;
use crate::access::{Caller, TokenValidator};
use crate::config::listener::ListenerOptions;
use crate::engine::status::Health;
use crate::net::loop_detection;
use crate::telemetry::{activity, log};

/// A body that was refused is read for this long, or its sender would see a reset and no reason.
const LINGER: Duration = Duration::from_secs(5);
/// How often a health check looks again at a server that is just starting.
const HEALTH_POLL: Duration = Duration::from_millis(10);

/// A status, and our own text with nothing in it that JSON would have to escape.
pub(crate) type Refusal = (u16, &'static str);

/// What stands behind the gate.
pub(crate) trait Handler: Send + Sync + 'static {
    type Body: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static;

    /// Whether it ends the streams that only listen when the bridge stops. Otherwise the listener does.
    const ENDS_ITS_STREAMS: bool = true;

    /// How it is, if `path` is one of `health_paths`, or a server's own form of one.
    fn health(&self, path: &str, health_paths: &[String]) -> Option<Health>;

    /// `head` still has the caller's credentials. There is no caller where the endpoint is open.
    fn handle(
        &self,
        head: Parts,
        body: Incoming,
        caller: Option<&Caller>,
    ) -> impl Future<Output = Result<Response<Self::Body>, Refusal>> + Send;
}

struct Admitted {
    caller: Option<Arc<Caller>>,
    /// Of its token, in seconds since the Unix epoch.
    expiry: Option<u64>,
    /// For the reply.
    headers: gate::Headers,
}

pub(super) struct Service<H> {
    pub(super) options: ListenerOptions,
    gate: Mutex<Gate>,
    tokens: Option<TokenValidator>,
    site: Site,
    handler: H,
    started: Instant,
}

impl<H: Handler> Service<H> {
    pub(super) fn new(options: ListenerOptions, tokens: Option<TokenValidator>, site: Site, handler: H) -> Self {
        Self {
            gate: Mutex::new(Gate::new(options.rules.clone())),
            options,
            tokens,
            site,
            handler,
            started: Instant::now(),
        }
    }

    pub(super) async fn handle(
        &self,
        request: hyper::Request<Incoming>,
        peer: IpAddr,
        phase: &PhaseHandle,
        has_permit: bool,
        closing: &Closing,
    ) -> Response<Either<Full<Bytes>, RevocableBody<H::Body>>> {
        phase.set_handling(true);
        let (head, body) = request.into_parts();
        let peer = self.client_address(&head).unwrap_or(peer);
        // The query may hold a session's id. A copy of the path leaves hyper free to reuse its read buffer.
        let (method, path) = (head.method.clone(), head.uri.path().to_owned());
        let began = tracing::enabled!(tracing::Level::DEBUG).then(Instant::now);
        let request = || format!("{method:.20} {path:.200} from {peer}");
        let admitted = self.authorize(&head, peer, has_permit).await;
        let caller_id = admitted.as_ref().ok().and_then(|admitted| admitted.caller.as_ref()).map(|caller| caller.id);
        let outcome = match admitted {
            Ok(Admitted { caller, .. }) if self.site.has_page(path.trim_end_matches('/')) => {
                let is_secure = self.options.is_secure_for(describe(&head, peer).host);
                Err(Box::pin(self.site.serve_page(&head, body, caller, is_secure)).await)
            }
            Ok(Admitted { caller, headers, .. })
                if self.site.metrics.is_some()
                    && path.trim_end_matches('/').ends_with("/metrics")
                    && let Some(answer) = Box::pin(self.metrics(&head, caller.as_deref())).await =>
            {
                Err(Answer { headers: [headers, answer.headers].concat(), ..answer })
            }
            Err(answer) => {
                linger(body);
                Err(answer)
            }
            Ok(Admitted { caller, expiry, mut headers }) => {
                let closing = (!H::ENDS_ITS_STREAMS).then_some(closing);
                let revocable = RevocableBody::prepare(
                    &head,
                    caller.as_deref().filter(|_| self.options.access.is_live()),
                    expiry,
                    closing,
                );
                match self.handler.handle(head, body, caller.as_deref()).await {
                    Ok(response) => Ok(with_headers(response.map(revocable).map(Either::Right), headers)),
                    Err((status, reason)) => {
                        headers.extend(matches!(status, 429 | 503).then(|| ("retry-after", "1".into())));
                        Err(Answer::refusal(status, reason, headers))
                    }
                }
            }
        };
        let response = outcome.unwrap_or_else(|answer| {
            if let Some(cause) = &answer.cause {
                log::warn_throttled(cause.reason, || format!("refused {} with {}: {cause}", request(), answer.status));
                let caller = caller_id.and_then(|id| self.site.callers.name_of(id));
                activity::refusal(
                    answer.status,
                    cause.reason,
                    serde_json::json!({ "caller": caller, "address": peer }),
                );
            }
            respond(answer)
        });
        if let Some(began) = began {
            debug!("HTTP {}: {} in {} ms", request(), response.status().as_u16(), began.elapsed().as_millis());
        }
        phase.set_handling(false);
        response
    }

    async fn authorize(&self, head: &Parts, peer: IpAddr, has_permit: bool) -> Result<Admitted, Answer> {
        let (request, path) = (describe(head, peer), head.uri.path().trim_end_matches('/'));
        let readable = |mut answer: Answer| {
            answer.headers.extend(self.gate().cors_headers(&request));
            Err(answer)
        };
        if !has_permit {
            let headers = vec![("retry-after", "1".into())];
            let refusal = Answer::refusal(503, "too many connections (--max-connections)", headers);
            return readable(refusal.with_detail(format!("expected at most {}", self.options.max_connections)));
        }
        if matches!(head.method, Method::GET | Method::HEAD)
            && let Some(health) = self.health(path).await
        {
            return readable(Answer::health(health == Health::Good));
        }
        if loop_detection::is_own(&head.headers) {
            return Err(Answer::refusal(508, "this server's URL leads back to this bridge itself", Vec::new()));
        }
        // A proxy before us may have judged the other one.
        if head.headers.get_all(HOST).iter().nth(1).is_some() {
            return Err(Answer::refusal(400, "the request has more than one Host", Vec::new()));
        }
        let is_scrape =
            || path == "/metrics" && self.site.metrics.as_ref().is_some_and(|metrics| metrics.is_opened_by(&request));
        if is_scrape() {
            return Ok(Admitted {
                caller: Some(Caller::scraper().into()),
                expiry: None,
                headers: self.gate().screen(&request)?,
            });
        }
        if self.site.has_page(path) {
            // No other site may read a page, so the headers that would let it are dropped.
            self.gate().screen(&gate::Request { origin: None, ..request })?;
            let named = if request.bearer().or(request.api_key).is_some() {
                self.identify(&request, path).await.ok()
            } else {
                None
            };
            return match named.and_then(|named| named.caller) {
                None => self.admitted(self.gate().admit(&request, 0, Vec::new(), self.now()), None),
                caller => Ok(Admitted { caller, expiry: None, headers: Vec::new() }),
            };
        }
        self.identify(&request, path).await
    }

    /// None where a server's own core is to answer.
    async fn metrics(&self, head: &Parts, caller: Option<&Caller>) -> Option<Answer> {
        let metrics = self.site.metrics.as_ref()?;
        Some(match caller.map_or(!metrics.has_keys(), |caller| caller.may_see_metrics) {
            false if caller.is_none() => {
                Answer::refusal(401, "unauthorized: send the key of --metrics-key", Vec::new())
            }
            false => Answer::refusal(403, "the metrics need a role with `metrics: true` (--access)", Vec::new()),
            true if head.uri.path() == "/metrics" && head.method == Method::GET => metrics.answer().await,
            true => return None,
        })
    }

    async fn identify(&self, request: &gate::Request<'_>, path: &str) -> Result<Admitted, Answer> {
        let request = *request;
        let keys = self.options.rules.has_named_keys.then(|| request.key_digests(&self.options.rules));
        let named = keys.into_iter().flatten().find_map(|digest| self.site.callers.key_holder(&digest)).map(|it| it.id);
        let Some(tokens) = &self.tokens else {
            return self.admitted(self.gate().judge_with(&request, named, self.now()), None);
        };

        let mut headers = self.gate().screen(&request)?;
        if let Some(body) = tokens.metadata(&request, path) {
            headers.push(("content-type", "application/json".into()));
            return Err(Answer { status: 200, headers, body, cause: None });
        }
        let key_holder = named.or_else(|| self.gate().key_holder(&request));
        let (caller, expiry) = match key_holder {
            Some(caller) => (caller, None),
            None => {
                let outcome = Box::pin(tokens.identify(&request, path, &headers, &self.site.callers)).await;
                let (caller, expiry) =
                    outcome.map_err(|refusal| self.gate().refuse_credentials(&request, refusal, self.now()))?;
                (caller, Some(expiry))
            }
        };
        self.admitted(self.gate().admit(&request, caller, headers, self.now()), expiry)
    }

    fn admitted(&self, verdict: Verdict, expiry: Option<u64>) -> Result<Admitted, Answer> {
        match verdict {
            Verdict::Answer(answer) => Err(answer),
            Verdict::Admit { caller: 0, headers } => Ok(Admitted { caller: None, expiry, headers }),
            Verdict::Admit { caller, headers } => match self.site.callers.get(caller) {
                None => Err(Answer::refusal(401, "unauthorized: the key has been revoked, or has expired", headers)),
                caller => Ok(Admitted { caller, expiry, headers }),
            },
        }
    }

    /// Each proxy adds to the end, so only the last value is not the client's own word.
    fn client_address(&self, head: &Parts) -> Option<IpAddr> {
        let values = head.headers.get_all(self.options.address_header.as_ref()?).iter().next_back()?;
        let last = str::from_utf8(values.as_bytes().rsplit(|byte| *byte == b',').next()?).ok()?.trim();
        last.parse().ok().or_else(|| last.parse().ok().map(|address: SocketAddr| address.ip()))
    }

    /// Scripts ask as soon as the port is open, and most servers answer a moment later.
    async fn health(&self, path: &str) -> Option<Health> {
        loop {
            match self.handler.health(path, &self.options.health_paths)? {
                Health::Pending => tokio::time::sleep(HEALTH_POLL).await,
                health => return Some(health),
            }
        }
    }

    fn gate(&self) -> MutexGuard<'_, Gate> {
        self.gate.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }
}

/// Disposes of a request's body, which may not have been read to its end.
pub(crate) fn linger(mut body: Incoming) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

fn describe(head: &Parts, peer: IpAddr) -> gate::Request<'_> {
    // A value that is not text matches nothing, where a missing one might pass.
    let field =
        |name| head.headers.get(name).map(|value: &HeaderValue| str::from_utf8(value.as_bytes()).unwrap_or("?"));
    let request = gate::Request::new(head.method.as_str(), field);
    gate::Request {
        host: head.uri.authority().map(|authority| authority.as_str()).or(request.host),
        // One IPv6 network has more addresses than a limit on each could stop.
        peer: match peer.to_canonical() {
            _ if peer.to_canonical().is_loopback() => u128::MAX,
            IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
            IpAddr::V6(address) => address.to_bits() | u128::from(u64::MAX),
        },
        ..request
    }
}

fn respond<B>(answer: Answer) -> Response<Either<Full<Bytes>, B>> {
    let mut response = Response::new(Either::Left(answer.body.into()));
    *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    with_headers(response, answer.headers)
}

fn with_headers<B>(mut response: Response<B>, headers: gate::Headers) -> Response<B> {
    for (name, value) in headers {
        match value.try_into() {
            Ok(value) if name == "set-cookie" => _ = response.headers_mut().append(name, value),
            Ok(value) => _ = response.headers_mut().insert(name, value),
            Err(_) => {}
        }
    }
    response
}
