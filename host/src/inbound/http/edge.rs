//! Hands an admitted request to a replica, without the caller's credentials.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;
use hyper::{Method, Request, Response};
use mcp_bridge_gate::{CALLER_HEADER, CREDENTIAL_HEADERS, Rules};
use wasmtime_wasi_http::Error;

use super::revocable::is_listening;
use super::service::{Handler, Refusal};
use crate::access::{Caller, Lasting};
use crate::engine::edge::{EdgeBody, Replica};
use crate::engine::status::Health;
use crate::net::guarded_body::GuardedBody;
use crate::os::clock::now_ms;
use crate::telemetry::activity;

pub(crate) struct EdgeHandler {
    pub(crate) replica: Replica,
    pub(crate) rules: Rules,
}

impl Handler for EdgeHandler {
    type Body = GuardedBody<EdgeBody, Option<InFlight>>;

    const ENDS_ITS_STREAMS: bool = false;

    fn health(&self, path: &str, health_paths: &[String]) -> Option<Health> {
        health_paths.iter().any(|health| health == path).then_some(Health::Good)
    }

    async fn handle(
        &self,
        mut head: Parts,
        body: Incoming,
        caller: Option<&Caller>,
    ) -> Result<Response<Self::Body>, Refusal> {
        let is_call = head.method == Method::POST && !is_listening(&head);
        if is_call && activity::outage().is_some_and(|outage| outage.borrow().is_some()) {
            return Err((503, "calls are refused while the audit cannot be written; the log has the cause (--audit)"));
        }
        let in_flight = caller.filter(|_| is_call).map(InFlight::admit).transpose()?;
        let authorization = head.headers.remove(AUTHORIZATION).filter(|_| self.rules.forwards_authorization);
        CREDENTIAL_HEADERS.iter().for_each(|name| _ = head.headers.remove(*name));
        let id = caller.map_or(0, |caller| caller.id);
        head.headers.insert(CALLER_HEADER, id.into());
        head.headers.append(CALLER_HEADER, self.rules.identity(id).into());
        let request = Request::from_parts(head, body.map_err(Error::Hyper).boxed_unsync());
        Ok(self.replica.run(request, authorization, caller).await?.map(|body| GuardedBody(body, in_flight)))
    }
}

/// No replica lives long enough to keep a role's limits, and we do not read what a POST holds. So each counts as a call.
pub(crate) struct InFlight(Arc<Lasting>);

impl InFlight {
    fn admit(Caller { rights, lasting, .. }: &Caller) -> Result<Self, Refusal> {
        let (before, counted) = (lasting.in_flight.fetch_add(1, Relaxed), Self(lasting.clone()));
        let Some(rights) = rights else { return Ok(counted) };
        if rights.in_flight.is_some_and(|limit| before >= limit) {
            return Err((429, "your role allows no more calls in flight (--access)"));
        }
        let mut buckets = lasting.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = buckets.take(&rights.rates, Duration::from_millis(now_ms()));
        taken.map(|()| counted).map_err(|_| (429, "your role allows no more calls for now (--access)"))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}
