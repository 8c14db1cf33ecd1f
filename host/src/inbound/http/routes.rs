//! Several servers behind one gate, each below a path of its own.

use std::sync::Arc;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use mcp_bridge_common::code;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::forward::{self, CoreBody, Forwarder};
use super::service::{Handler, Refusal, linger};
use crate::access::Caller;
use crate::engine::status::{Health, ServerState};

const PREFIX: &str = "/servers/";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) struct Routes {
    routes: watch::Receiver<Vec<Arc<Route>>>,
    /// It has the paths that name no server.
    pub(crate) merger: Option<Forwarder>,
    /// Each server's MCP endpoint, below its mount.
    path: String,
}

pub(crate) struct Route {
    /// None for the server that has the paths which no other has.
    pub(crate) name: Option<String>,
    pub(crate) forwarder: Forwarder,
}

/// What a server's paths begin with.
pub(crate) fn mount(name: Option<&str>) -> String {
    name.map(|name| format!("{PREFIX}{}", utf8_percent_encode(name, ESCAPED))).unwrap_or_default()
}

/// The name in a path, however it was escaped, and what follows it.
pub(super) fn split_name(path: &str) -> Option<(String, &str)> {
    let below = path.strip_prefix(PREFIX)?;
    let (name, rest) = below.split_at(below.find(['/', '?']).unwrap_or(below.len()));
    Some((percent_decode_str(name).decode_utf8().ok()?.into(), rest))
}

impl Route {
    fn admits(&self, caller: Option<&Caller>) -> bool {
        caller.zip(self.name.as_ref()).is_none_or(|(caller, name)| caller.may_reach(name))
    }
}

impl Routes {
    pub(crate) fn new(routes: watch::Receiver<Vec<Arc<Route>>>, path: String) -> Self {
        Self { routes, merger: None, path }
    }

    fn named(&self, name: Option<&str>) -> Option<Arc<Route>> {
        self.routes.borrow().iter().find(|route| route.name.as_deref() == name).cloned()
    }

    /// The server, and the target as its core knows it.
    fn resolve(&self, target: &str) -> Option<(Arc<Route>, String)> {
        match split_name(target) {
            // A core can be told all its paths but this one.
            Some((name, rest)) if rest.split('?').next() == Some("/metrics") => {
                self.named(Some(&name)).map(|server| (server, rest.into()))
            }
            Some((name, rest)) => self.named(Some(&name)).map(|server| (server, mount(Some(&name)) + rest)),
            None => self.named(None).map(|server| (server, target.into())),
        }
    }

    fn seen_by(&self, caller: Option<&Caller>) -> Vec<Arc<Route>> {
        self.routes.borrow().iter().filter(|route| route.admits(caller)).cloned().collect()
    }

    fn states(&self, caller: Option<&Caller>) -> Value {
        let describe = |Route { name, forwarder }: &Route| {
            let mut entry = json!(forwarder.status.report());
            (entry["name"], entry["path"]) = (json!(name), json!(mount(name.as_deref()) + &self.path));
            entry
        };
        json!({ "servers": Vec::from_iter(self.seen_by(caller).iter().map(|route| describe(route))) })
    }

    async fn route(
        &self,
        head: Parts,
        body: &mut Incoming,
        caller: Option<&Caller>,
    ) -> Result<Response<CoreBody>, Refusal> {
        if head.method == Method::GET && head.uri.path().trim_end_matches('/') == PREFIX.trim_end_matches('/') {
            return Ok(json_response(StatusCode::OK, &self.states(caller)));
        }
        if let Some(merger) = self.merger.as_ref().filter(|_| !head.uri.path().starts_with(PREFIX)) {
            let target = forward::target(&head).to_owned();
            return merger.forward(head, target, body, caller).await;
        }
        let Some((route, target)) = self.resolve(forward::target(&head)).filter(|(route, _)| route.admits(caller))
        else {
            let names = Vec::from_iter(self.seen_by(caller).iter().filter_map(|route| route.name.clone())).join(", ");
            let reason = format!("not found: each server is at {PREFIX}NAME{}, and the names are: {names}", self.path);
            return Ok(error_response(StatusCode::NOT_FOUND, code::INVALID_REQUEST, &reason));
        };
        let server = &route.forwarder;
        if let Some(report) =
            server.has_ended().then(|| server.status.report()).filter(|it| it.state == ServerState::Failed)
        {
            let reason = format!("this server could not be set up: {}", report.cause.unwrap_or_default());
            let mut response = error_response(StatusCode::SERVICE_UNAVAILABLE, code::OVERLOADED, &reason);
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
            return Ok(response);
        }
        server.forward(head, target, body, caller).await
    }
}

fn error_response(status: StatusCode, code: i64, message: &str) -> Response<CoreBody> {
    json_response(status, &json!({ "jsonrpc": "2.0", "error": { "code": code, "message": message } }))
}

fn json_response(status: StatusCode, body: &Value) -> Response<CoreBody> {
    let mut response = Response::new(Either::Left(body.to_string().into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

impl Handler for Routes {
    type Body = CoreBody;

    /// The whole is well while any part is, or one broken server would get the others restarted.
    fn health(&self, path: &str, health_paths: &[String]) -> Option<Health> {
        match split_name(path) {
            Some((name, rest)) => self.named(Some(&name))?.forwarder.health(rest, health_paths),
            None => self.routes.borrow().iter().filter_map(|route| route.forwarder.health(path, health_paths)).max(),
        }
    }

    async fn handle(
        &self,
        head: Parts,
        mut body: Incoming,
        caller: Option<&Caller>,
    ) -> Result<Response<CoreBody>, Refusal> {
        let outcome = self.route(head, &mut body, caller).await;
        linger(body);
        outcome
    }
}
