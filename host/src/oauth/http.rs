//! Requests to URLs that a server supplied, and so cannot be trusted.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use mcp_bridge_common::redirect::Redirect;
use oauth2::url::form_urlencoded;
use reqwest::{StatusCode, Url};
use serde_json::Value;
use tracing::debug;

use crate::config::target::Target;
use crate::net::address_scope::{self, AddressScope};
use crate::net::client::read_body;
use crate::net::urls::{bare, is_secure};

pub(super) const HTTP_ADVICE: &str = "; on a network that you trust, add --allow-http";
const JSON: HeaderValue = HeaderValue::from_static("application/json");
pub(super) const MAX_BODY: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;
pub(super) const GET_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer, since giving up on a refresh may lose the token that it rotated.
const POST_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct OAuthHttp<'a> {
    pub(super) target: &'a Target,
    /// How near to us a URL may lead.
    pub(super) address_scope: AddressScope,
    pub(super) allows_http: bool,
}

pub(super) struct HttpReply {
    pub(super) status: StatusCode,
    body: Bytes,
    headers: HeaderMap,
    url: Url,
}

/// A failure that may be over in a moment, and says nothing about our credentials.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(super) struct TransientError(pub(super) TransientKind, pub(super) String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TransientKind {
    Unreachable,
    /// The peer, or a gateway before it, says to come back later.
    Busy,
    /// The peer fails on this request, and may always.
    Broken,
}

impl TransientError {
    pub(super) fn kind_of(error: &anyhow::Error) -> Option<TransientKind> {
        error.downcast_ref::<Self>().map(|transient_error| transient_error.0)
    }
}

impl OAuthHttp<'_> {
    /// The URL, if it may be fetched or opened.
    pub(super) async fn check_url(&self, url: &str) -> Result<Url> {
        Ok(self.locate(url).await?.0)
    }

    /// None if there is no JSON object at the URL.
    pub(super) async fn document(&self, url: &str) -> Result<Option<Value>> {
        let mut url = url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.send(&url, HeaderMap::from_iter([(ACCEPT, JSON)]), None).await?;
            match reply.location() {
                // Some sites send every unknown path to a page elsewhere.
                Some(next) if Redirect::of(reply.status.as_u16()).is_some() && self.allows(&next) => url = next.into(),
                _ if reply.is_busy() => return Err(reply.transient_error()),
                _ => return Ok(reply.json().filter(|json| reply.status.is_success() && json.is_object())),
            }
        }
        Ok(None)
    }

    /// Follows a redirect only within the origin, since the body holds credentials.
    pub(super) async fn post(&self, url: &str, headers: HeaderMap, body: Vec<u8>) -> Result<HttpReply> {
        let mut reply = self.send(url, headers.clone(), Some(body.clone())).await?;
        for _ in 0..MAX_REDIRECTS {
            let next = reply.location().filter(|next| next.origin() == reply.url.origin());
            let Some(next) = next.filter(|_| matches!(reply.status.as_u16(), 307 | 308)) else { break };
            reply = self.send(next.as_str(), headers.clone(), Some(body.clone())).await?;
        }
        if reply.status.is_server_error() || reply.is_busy() {
            return Err(reply.transient_error());
        }
        Ok(reply)
    }

    pub(super) async fn post_json(&self, url: &str, body: &Value) -> Result<HttpReply> {
        self.post(url, HeaderMap::from_iter([(CONTENT_TYPE, JSON), (ACCEPT, JSON)]), body.to_string().into()).await
    }

    pub(super) fn allows(&self, url: &Url) -> bool {
        is_secure(url) || (self.allows_http && url.scheme() == "http")
    }

    /// With the addresses that were judged, unless it is the server's own origin.
    async fn locate(&self, text: &str) -> Result<(Url, Option<Vec<SocketAddr>>)> {
        let url = Url::parse(text).with_context(|| format!("{text:.200} is not a URL"))?;
        let advice = if url.scheme() == "http" { HTTP_ADVICE } else { "" };
        ensure!(self.allows(&url), "{text:.200} is neither https nor loopback{advice}");
        if url.origin() == self.target.url.origin() {
            return Ok((url, None));
        }
        let addresses = address_scope::addresses(&url).await;
        let nearest = addresses.iter().copied().map(AddressScope::of).min().unwrap_or(AddressScope::Public);
        let is_downgrade = url.scheme() == "http" && self.address_scope != AddressScope::Machine && !self.allows_http;
        ensure!(
            nearest >= self.address_scope && !is_downgrade,
            "a remote server may not send the bridge to {}, which is a local address{}",
            url.origin().ascii_serialization(),
            if nearest == AddressScope::Private { "; if you trust it, add --allow-private-issuer" } else { "" },
        );
        Ok((url, Some(addresses.into_iter().map(|address| SocketAddr::new(address, 0)).collect())))
    }

    async fn send(&self, url: &str, mut headers: HeaderMap, body: Option<Vec<u8>>) -> Result<HttpReply> {
        let (url, addresses) = self.locate(url).await?;
        let mut client = self.target.client(&url)?;
        match addresses {
            // Asked again, a name server might give other addresses.
            Some(addresses) => client = client.resolve_to_addrs(url.domain().unwrap_or_default(), &addresses),
            // A gateway before the server may want the user's headers for every path.
            None => {
                let own = std::mem::replace(&mut headers, self.target.headers.clone());
                headers.extend(own);
            }
        }
        let request = match body {
            Some(body) => client.build()?.post(url.clone()).body(body).timeout(POST_TIMEOUT),
            None => client.build()?.get(url.clone()).timeout(GET_TIMEOUT),
        };
        let unreachable = |error: reqwest::Error| {
            let reason = format!("{}: {}", bare(&url), anyhow!(error.without_url()).root_cause());
            anyhow!(TransientError(TransientKind::Unreachable, reason))
        };
        let response = request.headers(headers).send().await.map_err(unreachable)?;
        debug!("HTTP request for OAuth to {}: {}", bare(&url), response.status().as_u16());
        let (status, headers) = (response.status(), response.headers().clone());
        let body = read_body(response, MAX_BODY).await.map_err(unreachable)?;
        let body = body.with_context(|| format!("the reply from {} is larger than {MAX_BODY} bytes", bare(&url)))?;
        Ok(HttpReply { status, headers, body, url })
    }
}

impl HttpReply {
    /// GitHub, for one, may answer with a form, which is read as an object of texts.
    pub(super) fn json(&self) -> Option<Value> {
        let text = encoding_rs::UTF_8.decode(&self.body).0;
        serde_json::from_str(&text).ok().or_else(|| {
            let form: Value = form_urlencoded::parse(text.trim().as_bytes()).collect();
            ["access_token", "device_code", "error"].iter().any(|name| form.get(name).is_some()).then_some(form)
        })
    }

    /// The OAuth error in it, or else its status.
    pub(super) fn reason(&self) -> String {
        let json = self.json().unwrap_or_default();
        match json["error"].as_str() {
            Some(error) => describe(error, json["error_description"].as_str()),
            None => format!("HTTP {}", self.status.as_u16()),
        }
    }

    fn location(&self) -> Option<Url> {
        self.url.join(self.headers.get(LOCATION)?.to_str().ok()?).ok()
    }

    fn is_busy(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 502..=504 | 520..=530)
    }

    pub(super) fn transient_error(&self) -> anyhow::Error {
        let is_busy = self.is_busy() || self.json().is_some_and(|json| json["error"] == "temporarily_unavailable");
        let kind = if is_busy { TransientKind::Busy } else { TransientKind::Broken };
        anyhow!(TransientError(kind, format!("{} answered {}", bare(&self.url), self.reason())))
    }
}

pub(super) fn describe(error: &str, description: Option<&str>) -> String {
    description.map_or_else(|| format!("{error:.100}"), |description| format!("{error:.100} ({description:.300})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_remote_server_cannot_send_us_to_this_machine() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let url = Url::parse("https://mcp.example/mcp").unwrap();
        let target = Target::new(url);
        let mut http = OAuthHttp { target: &target, address_scope: AddressScope::Machine, allows_http: false };
        for start in ["http://127.0.0.1", "https://127.0.0.1", "https://localhost", "https://[::ffff:7f00:1]"] {
            let url = format!("{start}:{port}/");
            http.address_scope = AddressScope::Machine;
            http.check_url(&url).await.unwrap();
            for address_scope in [AddressScope::Private, AddressScope::Public] {
                http.address_scope = address_scope;
                for error in [http.document(&url).await.err(), http.post_json(&url, &Value::Null).await.err()] {
                    assert!(error.unwrap().to_string().contains("which is a local address"), "{url}");
                }
            }
        }
        assert!(listener.accept().is_err());
    }
}
