//! The component's requests, which reach its targets alone.

use std::sync::Arc;

use anyhow::Result;
use http_body_util::{BodyExt, Limited};
use hyper::Request;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderValue};
use mcp_bridge_gate::SERVER_HEADER;
use tracing::warn;
use wasmtime_wasi_http::{Error, WasiBody};

use crate::config::max_edited_size;
use crate::config::target::Target;
use crate::engine::response_redaction::redact_response;
use crate::grants::HttpGrant;
use crate::telemetry::redaction::redact;
use crate::wasm::HttpHooks;
use crate::wasm::machine::FailureKind;

pub(super) struct Egress {
    remotes: Vec<HttpGrant>,
    max_body: usize,
    is_foreign: bool,
}

impl Egress {
    pub(super) fn new(targets: Vec<Target>, max_message: usize, is_foreign: bool) -> Result<Self> {
        // A cookie may be a credential.
        let remote =
            |target: Target| HttpGrant::new(Target { keeps_cookies: target.keeps_cookies && !is_foreign, ..target });
        Ok(Self {
            remotes: targets.into_iter().map(remote).collect::<Result<_>>()?,
            max_body: max_edited_size(max_message),
            is_foreign,
        })
    }

    /// `authorization` is the client's, where that is to be passed on.
    pub(super) fn http_hooks(self: &Arc<Self>, authorization: Option<HeaderValue>) -> HttpHooks {
        let egress = self.clone();
        HttpHooks::new(move |request| Box::pin(egress.clone().send(request, authorization.clone())))
    }

    async fn send(
        self: Arc<Self>,
        request: Request<WasiBody>,
        authorization: Option<HeaderValue>,
    ) -> Result<reqwest::Response, Error> {
        let (mut head, body) = request.into_parts();
        let body = Limited::new(body, self.max_body).collect().await.map_err(|_| Error::HttpRequestBodySize(None))?;
        head.headers.remove(CONTENT_LENGTH);
        head.headers.extend(authorization.map(|value| (AUTHORIZATION, value)));
        let place =
            head.headers.remove(SERVER_HEADER).map_or(Some(0), |place| place.to_str().ok()?.parse::<usize>().ok());
        let remote = place.and_then(|place| self.remotes.get(place)).ok_or(Error::HttpRequestDenied)?;
        let outcome = remote.request(head.method, head.uri.to_string(), head.headers, body.to_bytes()).await;
        let outcome = if self.is_foreign { outcome.map(redact_response) } else { outcome };
        outcome.map_err(|(kind, reason)| match kind {
            FailureKind::Broken => Error::InternalError(Some(redact(&reason).into_owned())),
            // WASI's codes for these carry no text.
            _ => {
                warn!("cannot reach the server: {reason}");
                if kind == FailureKind::Unsent { Error::ConnectionRefused } else { Error::HttpRequestDenied }
            }
        })
    }
}
