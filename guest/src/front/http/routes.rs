//! What a request's method and path ask for.

use super::refusal::Refusal;
use super::settings::Settings;
use crate::front::shutting_down;
use crate::machine::Request;
use crate::wire::header;

pub(super) enum Route {
    Post(Endpoint),
    Get,
    Delete,
    /// The stream of the HTTP+SSE transport.
    OpenSse,
    Metrics,
}

pub(super) enum Endpoint {
    Streamable,
    /// With the session that the URL names.
    Sse(Option<String>),
}

pub(super) fn find(settings: &Settings, request: &Request, is_draining: bool) -> Result<Route, Refusal> {
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let is = |route: &str| path == route || path.strip_suffix('/') == Some(route);
    let (http, has_sessions, serves_sse) = (&settings.http, !settings.http.stateless, settings.serves_sse);
    match request.method.as_str() {
        "POST" if is(&http.path) => Ok(Route::Post(Endpoint::Streamable)),
        "POST" if serves_sse && is(&http.message_path) => {
            let id =
                query.split('&').find_map(|pair| pair.strip_prefix("sessionId=").or(pair.strip_prefix("session_id=")));
            Ok(Route::Post(Endpoint::Sse(id.map(Into::into))))
        }
        "GET" | "HEAD" if http.metrics && is("/metrics") => Ok(Route::Metrics),
        "GET" if is_draining => Err(Refusal::new(503, shutting_down())),
        "GET" if has_sessions && is(&http.path) => Ok(Route::Get),
        "GET" if serves_sse && is(&http.sse_path) => Ok(Route::OpenSse),
        "DELETE" if has_sessions && is(&http.path) => Ok(Route::Delete),
        _ if is(&http.path) => Err(Refusal::method(if has_sessions { "GET, POST, DELETE" } else { "POST" })),
        _ if serves_sse && is(&http.sse_path) => Err(Refusal::method("GET")),
        _ if serves_sse && is(&http.message_path) => Err(Refusal::method("POST")),
        _ if http.stateless && is(&http.sse_path) => {
            Err(Refusal::invalid(404, "the HTTP+SSE transport needs sessions, and --stateless has none"))
        }
        _ => Err(Refusal::invalid(404, &format!("not found: the MCP endpoint is {}", http.path))),
    }
}

/// Where a client of the HTTP+SSE transport is to POST, but for its session.
pub(super) fn sse_endpoint(settings: &Settings, request: &Request) -> String {
    let base = settings.http.base_url.as_deref().or_else(|| forwarded_prefix(request));
    format!("{}{}", base.unwrap_or_default(), settings.http.message_path)
}

/// The path that a proxy has stripped. Only a plain one counts, so that it cannot name another origin.
fn forwarded_prefix(request: &Request) -> Option<&str> {
    let prefix = header(&request.headers, "x-forwarded-prefix")?.split(',').next()?.trim().trim_end_matches('/');
    let is_plain = prefix.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\?#".contains(&byte));
    (is_plain && prefix.starts_with('/') && !prefix.starts_with("//")).then_some(prefix)
}
