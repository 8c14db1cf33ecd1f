//! What all of our HTTP clients have in common.

mod proxy;

use reqwest::{Client, ClientBuilder, redirect};

/// It follows no redirect.
pub(crate) fn builder(is_for_loopback: bool) -> ClientBuilder {
    crate::tls::provider();
    let builder = Client::builder()
        .user_agent(concat!("mcp-bridge/", env!("CARGO_PKG_VERSION")))
        .default_headers(crate::loops::mark())
        .redirect(redirect::Policy::none())
        .tls_certs_merge(crate::tls::extra_roots().iter().cloned())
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
