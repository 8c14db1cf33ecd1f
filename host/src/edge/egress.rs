//! The component's requests, which reach the target alone.

use std::sync::Arc;

use anyhow::Result;
use http_body_util::{BodyExt, Limited};
use hyper::Request;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderValue};
use wasmtime_wasi_http::{Error, WasiBody};

use crate::backs::{Remote, Target};
use crate::log::{log, redacted};
use crate::restraints::{with_additions, without_echoes};
use crate::runtime::Outbound;
use crate::runtime::machine::FailureKind;

pub(super) struct Egress {
    remote: Remote,
    max_body: usize,
    is_foreign: bool,
}

impl Egress {
    pub(super) fn new(target: Target, max_message: usize, is_foreign: bool) -> Result<Self> {
        // A cookie may be a credential.
        let target = Target { keeps_cookies: target.keeps_cookies && !is_foreign, ..target };
        Ok(Self { remote: Remote::new(target)?, max_body: with_additions(max_message), is_foreign })
    }

    /// `authorization` is the client's, where that is to be passed on.
    pub(super) fn outbound(self: &Arc<Self>, authorization: Option<HeaderValue>) -> Outbound {
        let egress = self.clone();
        Outbound::new(move |request| Box::pin(egress.clone().send(request, authorization.clone())))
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
        let outcome = self.remote.ask(head.method, head.uri.to_string(), head.headers, body.to_bytes()).await;
        let outcome = if self.is_foreign { outcome.map(without_echoes) } else { outcome };
        outcome.map_err(|(kind, reason)| match kind {
            FailureKind::Broken => Error::InternalError(Some(redacted(&reason).into_owned())),
            // WASI's codes for these carry no text.
            _ => {
                log!(Warn, "cannot reach the server: {reason}");
                if kind == FailureKind::Unsent { Error::ConnectionRefused } else { Error::HttpRequestDenied }
            }
        })
    }
}
