//! Hands an admitted request to a replica, without the caller's credentials.

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;
use hyper::{Request, Response};
use mcp_bridge_gate::{CALLER_HEADER, CREDENTIAL_HEADERS, Rules};
use wasmtime_wasi_http::Error;

use super::service::{Handler, Refusal};
use crate::engine::edge::{EdgeBody, Replica};
use crate::engine::status::Health;

pub(crate) struct EdgeHandler {
    pub(crate) replica: Replica,
    pub(crate) rules: Rules,
}

impl Handler for EdgeHandler {
    type Body = EdgeBody;

    fn health(&self, path: &str, health_paths: &[String]) -> Option<Health> {
        health_paths.iter().any(|health| health == path).then_some(Health::Good)
    }

    async fn handle(&self, mut head: Parts, body: Incoming, caller: u64) -> Result<Response<EdgeBody>, Refusal> {
        let authorization = head.headers.remove(AUTHORIZATION).filter(|_| self.rules.forwards_authorization);
        CREDENTIAL_HEADERS.iter().for_each(|name| _ = head.headers.remove(*name));
        head.headers.insert(CALLER_HEADER, caller.into());
        head.headers.append(CALLER_HEADER, self.rules.identity(caller).into());
        self.replica.run(Request::from_parts(head, body.map_err(Error::Hyper).boxed_unsync()), authorization).await
    }
}
