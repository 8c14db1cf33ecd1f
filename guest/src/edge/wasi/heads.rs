//! The heads of requests and replies, between WASI's form and the core's.

use mcp_bridge_common::url::split_origin;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, IncomingRequest, Method, OutgoingRequest, OutgoingResponse,
    RequestOptions, ResponseOutparam, Scheme,
};

use super::bodies::Sink;
use crate::edge::CLIENT;

use crate::io::Headers;
use crate::machine::{FailureKind, Fetch, Reply, Request};

const SECOND: u64 = 1_000_000_000;
const CONNECT_TIMEOUT: u64 = 10 * SECOND;
/// A runtime's own limit would cut a slow tool off. The core times calls itself, if it is asked to.
const NO_TIMEOUT: u64 = 365 * 24 * 3600 * SECOND;

type Failure = (FailureKind, String);

pub(super) fn request(request: &IncomingRequest) -> Request {
    let method = match request.method() {
        Method::Get => "GET",
        Method::Head => "HEAD",
        Method::Post => "POST",
        Method::Delete => "DELETE",
        Method::Options => "OPTIONS",
        _ => "OTHER",
    };
    let mut headers = list(&request.headers());
    headers.extend(request.authority().map(|authority| ("host".to_owned(), authority)));
    let target = request.path_with_query().unwrap_or_default();
    Request { channel: CLIENT, method: method.to_owned(), target, headers, caller: 0 }
}

pub(super) fn reply(outlet: ResponseOutparam, Reply { status, mut headers, body, .. }: Reply) -> Option<Sink> {
    headers.extend(body.as_deref().filter(|_| status != 204).map(length));
    let response = OutgoingResponse::new(fields(headers)?);
    response.set_status_code(status).ok()?;
    let sink = Sink::new(response.body().ok()?, body);
    ResponseOutparam::set(outlet, Ok(response));
    sink
}

pub(super) fn send(fetch: Fetch) -> Result<(FutureIncomingResponse, Option<Sink>), Failure> {
    let refusal = "the runtime takes no such URL or header (TARGET_URL, MCP_BRIDGE_HEADER)";
    let (request, sink) = outgoing(fetch).ok_or_else(|| (FailureKind::Refused, refusal.to_owned()))?;
    let options = RequestOptions::new();
    _ = options.set_connect_timeout(Some(CONNECT_TIMEOUT));
    _ = options.set_first_byte_timeout(Some(NO_TIMEOUT));
    _ = options.set_between_bytes_timeout(Some(NO_TIMEOUT));
    Ok((outgoing_handler::handle(request, Some(options)).map_err(explain)?, sink))
}

pub(super) fn list(fields: &Fields) -> Headers {
    let entries = fields.entries().into_iter();
    entries.map(|(name, value)| (name.to_ascii_lowercase(), String::from_utf8_lossy(&value).into_owned())).collect()
}

pub(super) fn explain(error: ErrorCode) -> Failure {
    use FailureKind::{Broken, Refused, Unsent};

    let (kind, reason) = match &error {
        ErrorCode::DnsTimeout | ErrorCode::DnsError(_) | ErrorCode::DestinationNotFound => {
            (Unsent, "its name was not found")
        }
        ErrorCode::ConnectionRefused
        | ErrorCode::ConnectionTimeout
        | ErrorCode::ConnectionLimitReached
        | ErrorCode::DestinationUnavailable
        | ErrorCode::DestinationIpUnroutable => (Unsent, "no connection could be made"),
        ErrorCode::TlsCertificateError | ErrorCode::TlsProtocolError | ErrorCode::TlsAlertReceived(_) => {
            (Refused, "TLS failed, or the certificate is not trusted")
        }
        ErrorCode::HttpRequestDenied | ErrorCode::DestinationIpProhibited => {
            (Refused, "the runtime denied the request")
        }
        ErrorCode::InternalError(Some(reason)) => (Broken, reason.as_str()),
        _ => (Broken, "the connection failed"),
    };
    (kind, reason.to_owned())
}

fn outgoing(Fetch { method, target, mut headers, body, .. }: Fetch) -> Option<(OutgoingRequest, Option<Sink>)> {
    let (origin, rest) = split_origin(target.as_deref()?)?;
    let (scheme, authority) = origin.split_once("://")?;
    let body = body.filter(|body| !body.is_empty());
    headers.extend(body.as_deref().map(length));
    let request = OutgoingRequest::new(fields(headers)?);
    let method = match method.as_str() {
        "GET" => Method::Get,
        "POST" => Method::Post,
        "DELETE" => Method::Delete,
        _ => Method::Other(method),
    };
    request.set_method(&method).ok()?;
    request.set_scheme(Some(if scheme == "http" { &Scheme::Http } else { &Scheme::Https })).ok()?;
    request.set_authority(Some(authority)).ok()?;
    request.set_path_with_query(Some(rest)).ok()?;
    let sink = body.and_then(|body| Sink::new(request.body().ok()?, Some(body)));
    Some((request, sink))
}

fn fields(headers: Headers) -> Option<Fields> {
    Fields::from_list(&headers.into_iter().map(|(name, value)| (name, value.into_bytes())).collect::<Vec<_>>()).ok()
}

fn length(body: &[u8]) -> (String, String) {
    ("content-length".to_owned(), body.len().to_string())
}
