//! Fetches client ID metadata documents. Anybody can name one, so nothing about it is trusted.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::net::address_scope::{self, AddressScope};
use crate::net::client;
use crate::net::urls::{is_loopback, is_secure};

const MAX_URL: usize = 512;
const MAX_SIZE: usize = 16 * 1024;
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_AT_ONCE: usize = 32;

pub(super) struct Documents {
    allows_private: bool,
    /// For strangers, and for clients that somebody has logged in with.
    permits: [Semaphore; 2],
}

impl Documents {
    pub(super) fn new(allows_private: bool) -> Self {
        Self { allows_private, permits: [MAX_AT_ONCE; 2].map(Semaphore::new) }
    }

    /// `url` is `id`, parsed.
    pub(super) async fn fetch(&self, id: &str, url: &Url, is_known: bool) -> Result<Value> {
        let is_plain = url.as_str() == id && url.fragment().is_none() && !url.authority().contains('@');
        ensure!(
            is_plain && is_secure(url) && url.path() != "/" && id.len() <= MAX_URL,
            "its URL must be https, with a path, and with no fragment, user name or dot segment"
        );
        let _permit =
            self.permits[usize::from(is_known)].try_acquire().context("too many are being fetched; try again")?;
        tokio::time::timeout(TIMEOUT, self.get(url)).await.map_err(|_| anyhow!("it has not come within {TIMEOUT:?}"))?
    }

    async fn get(&self, url: &Url) -> Result<Value> {
        let addresses = address_scope::addresses(url).await;
        let may_reach = |address: &IpAddr| match AddressScope::of(*address) {
            AddressScope::Public => true,
            // The rest of this scope is the link, where clouds keep a machine's own credentials.
            AddressScope::Machine => self.allows_private && address.to_canonical().is_loopback(),
            AddressScope::Private => self.allows_private,
        };
        ensure!(
            !addresses.is_empty() && addresses.iter().all(may_reach),
            "its host has no public address (--login-allow-private-clients)"
        );
        // Asked again, a name server might give other addresses.
        let addresses = Vec::from_iter(addresses.into_iter().map(|address| SocketAddr::new(address, 0)));
        let builder = client::builder(is_loopback(url)).resolve_to_addrs(url.domain().unwrap_or_default(), &addresses);
        let request = tokio::task::spawn_blocking(|| builder.build()).await??.get(url.clone());
        let reply =
            request.header("accept", "application/json").send().await.map_err(|_| anyhow!("it cannot be reached"))?;
        ensure!(reply.status() == 200, "its URL answers {}", reply.status());
        let body =
            client::read_body(reply, MAX_SIZE).await?.with_context(|| format!("it has over {MAX_SIZE} bytes"))?;
        serde_json::from_str(&encoding_rs::UTF_8.decode(&body).0).map_err(|_| anyhow!("it is not JSON"))
    }
}
