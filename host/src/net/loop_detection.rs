//! Notices a request that this very bridge has sent, as when a listed URL leads back here through a tunnel.

use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};

const HEADER: HeaderName = HeaderName::from_static("mcp-bridge-instance");

static INSTANCE: OnceLock<HeaderValue> = OnceLock::new();

/// For a bridge that listens. Call it before any HTTP client is made.
pub(crate) fn mark_requests() -> Result<()> {
    let number = getrandom::u64().map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
    INSTANCE.get_or_init(|| number.into());
    Ok(())
}

pub(crate) fn mark() -> HeaderMap {
    INSTANCE.get().map(|value| (HEADER, value.clone())).into_iter().collect()
}

pub(crate) fn is_own(headers: &HeaderMap) -> bool {
    headers.get(HEADER).is_some_and(|value| Some(value) == INSTANCE.get())
}
