//! A client sends all that it can over one HTTP/2 connection, and waits without end at the server's
//! limit on streams. So many open exchanges are spread over several clients.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use crate::config::target::Target;
use crate::net::origin_client::OriginClient;

/// RFC 9113 asks servers to allow 100.
const EXCHANGES_PER_CLIENT: usize = 90;

pub(super) struct ClientPool(Mutex<Vec<Arc<OriginClient>>>);

impl ClientPool {
    pub(super) fn new(target: &Target) -> Result<Self> {
        Ok(Self(Mutex::new(vec![build(target)?])))
    }

    /// Keep it for as long as the exchange lasts.
    pub(super) fn take(&self, target: &Target) -> Arc<OriginClient> {
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Only TLS leads to HTTP/2, and a URL with no port may be redirected to it.
        let is_plain = target.url.scheme() == "http" && target.url.port().is_some();
        let has_room = |client: &&Arc<OriginClient>| is_plain || Arc::strong_count(client) <= EXCHANGES_PER_CLIENT;
        if let Some(client) = clients.iter().find(has_room) {
            return client.clone();
        }
        clients.extend(build(target));
        clients[clients.len() - 1].clone()
    }
}

fn build(target: &Target) -> Result<Arc<OriginClient>> {
    Ok(Arc::new(OriginClient::new(&target.url, target.trust(&target.url)?)?))
}
