//! The client that carries calls to a server. It uses hyper directly, since reqwest parses the URL anew and copies the
//! headers several times for each request. It decompresses replies, and follows no redirect.

use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::{InvalidUri, Scheme};
use hyper::{Method, Uri};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::percent_decode_str;
use reqwest::{Body, Url};
use tower::Service;
use tower_http::decompression::{Decompression, DecompressionBody};

use super::client::{USER_AGENT, causes};
use super::connector::{Connector, PROBE_INTERVAL};
use super::loop_detection;
use super::tls::Trust;

/// Of a request that an HTTP/2 server says it has not looked at.
const MAX_RESENDS: usize = 2;

pub(crate) type Response = hyper::Response<DecompressionBody<Incoming>>;

pub(crate) struct OriginClient {
    client: Client<Connector, Body>,
    /// For a request that lacks them.
    defaults: HeaderMap,
    proxy_authorization: Option<HeaderValue>,
}

/// It can be sent again, unless its body is a stream.
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: RequestBody,
}

pub(crate) enum RequestBody {
    Whole(Bytes),
    /// None once it has been sent.
    Stream(Option<Body>),
}

impl OriginClient {
    /// The user information in `url` becomes the default `Authorization`.
    pub(crate) fn new(url: &Url, trust: Trust) -> Result<Self> {
        let connector = Connector::new(url, trust.client_config()?);
        let proxy_authorization = connector.proxy_authorization().cloned();
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .http2_keep_alive_interval(PROBE_INTERVAL)
            .http2_keep_alive_timeout(PROBE_INTERVAL)
            .http2_keep_alive_while_idle(true)
            .pool_timer(TokioTimer::new())
            // Node and uvicorn close an idle connection after 5 s, and a call that crosses with
            // the closing cannot be repeated. Servers with TLS wait longer, and cost more to dial.
            .pool_idle_timeout(Duration::from_secs(if url.scheme() == "https" { 30 } else { 4 }))
            .build(connector);
        let mut defaults = loop_detection::mark();
        defaults.insert(header::ACCEPT, HeaderValue::from_static("*/*"));
        defaults.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        defaults.extend(basic_authorization(url).map(|value| (header::AUTHORIZATION, value)));
        Ok(Self { client, defaults, proxy_authorization })
    }

    /// A `token` replaces the request's own `Authorization`.
    pub(crate) async fn send(
        &self,
        request: &mut Request,
        token: Option<&HeaderValue>,
    ) -> Result<Response, legacy::Error> {
        let mut resends = 0;
        loop {
            let sent = Decompression::new(&self.client).call(self.prepare(request, token));
            match sent.await {
                Err(error) if resends < MAX_RESENDS && request.is_repeatable() && was_ignored(&error) => resends += 1,
                outcome => return outcome,
            }
        }
    }

    fn prepare(&self, request: &mut Request, token: Option<&HeaderValue>) -> hyper::Request<Body> {
        let mut prepared = hyper::Request::new(match &mut request.body {
            RequestBody::Whole(bytes) => bytes.clone().into(),
            RequestBody::Stream(stream) => stream.take().unwrap_or_default(),
        });
        let mut headers = request.headers.clone();
        if let Some(token) = token {
            headers.insert(header::AUTHORIZATION, token.clone());
        }
        for (name, value) in &self.defaults {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        if let Some(value) = self.proxy_authorization.as_ref().filter(|_| request.uri.scheme() == Some(&Scheme::HTTP)) {
            headers.entry(header::PROXY_AUTHORIZATION).or_insert_with(|| value.clone());
        }
        *prepared.method_mut() = request.method.clone();
        *prepared.uri_mut() = request.uri.clone();
        *prepared.headers_mut() = headers;
        prepared
    }
}

impl Request {
    pub(crate) fn is_repeatable(&self) -> bool {
        matches!(self.body, RequestBody::Whole(_))
    }
}

/// Without the user information.
pub(crate) fn uri(url: &Url) -> Result<Uri, InvalidUri> {
    let mut url = url.clone();
    _ = (url.set_username(""), url.set_password(None));
    String::from(url).try_into()
}

fn basic_authorization(url: &Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let encoded = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// RFC 9113, 8.7: the server has not acted on a refused stream, nor on one that comes after its GOAWAY.
fn was_ignored(error: &legacy::Error) -> bool {
    causes(error).find_map(|cause| cause.downcast_ref::<h2::Error>()).is_some_and(|error| match error.reason() {
        Some(h2::Reason::NO_ERROR) => error.is_remote() && error.is_go_away(),
        Some(h2::Reason::REFUSED_STREAM) => error.is_remote() && error.is_reset(),
        _ => false,
    })
}
