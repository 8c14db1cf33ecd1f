//! What all of our HTTP clients have in common.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::{Body, Certificate, Client, ClientBuilder, Response, redirect};

use super::{loop_detection, proxy, tls};

pub(super) const USER_AGENT: &str = concat!("mcp-bridge/", env!("CARGO_PKG_VERSION"));
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// It follows no redirect.
pub(crate) fn builder(is_for_loopback: bool) -> ClientBuilder {
    tls::provider();
    let builder = Client::builder()
        .user_agent(USER_AGENT)
        .default_headers(loop_detection::mark())
        .redirect(redirect::Policy::none())
        .tls_certs_merge(tls::extra_roots().iter().flat_map(|root| Certificate::from_der(root)))
        .no_proxy();
    // A proxy's loopback is not ours, and what is sent there may be a token in the clear.
    match proxy::from_environment().filter(|_| !is_for_loopback) {
        Some(proxy) => builder.proxy(proxy),
        None => builder,
    }
}

/// Whether even a plain HTTP request may need TLS.
pub(crate) fn has_tls_proxy() -> bool {
    proxy::for_scheme("http").is_some_and(|proxy| proxy.starts_with("https:"))
}

/// From the error itself to its root.
pub(crate) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |cause| inner_cause(*cause))
}

/// An I/O error's `source` skips the error that it wraps.
fn inner_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

/// None if it is larger than `limit`.
pub(crate) async fn read_body(response: Response, limit: usize) -> reqwest::Result<Option<Bytes>> {
    match Limited::new(Body::from(response), limit).collect().await {
        Ok(body) => Ok(Some(body.to_bytes())),
        Err(error) => error.downcast().map_or(Ok(None), |error| Err(*error)),
    }
}
