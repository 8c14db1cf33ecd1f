//! A server's HTTP requests, to the hosts of --allow-net alone.
//!
//! A redirect goes back to the server, so following it is another request, judged like the first.

use std::pin::Pin;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::Request;
use hyper::body::{Body, Frame, SizeHint};
use mcp_bridge_process::Sandbox;
use reqwest::{Client, Url};
use wasmtime_wasi_http::{Error, WasiBody};

use super::denials::DenialLog;
use crate::net::{client, urls};
use crate::wasm::HttpHooks;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

struct AllowedHosts {
    sandbox: Sandbox,
    denials: DenialLog,
    /// Reading the system's roots would slow every start.
    client: LazyLock<reqwest::Result<Client>>,
    loopback_client: LazyLock<reqwest::Result<Client>>,
}

/// The client takes only a body that is `Sync`.
struct Upload(Mutex<WasiBody>);

pub(super) fn http_hooks(sandbox: Sandbox, denials: DenialLog) -> HttpHooks {
    let allowed = Arc::new(AllowedHosts {
        sandbox,
        denials,
        client: LazyLock::new(|| client(false)),
        loopback_client: LazyLock::new(|| client(true)),
    });
    HttpHooks::new(move |request| Box::pin(allowed.clone().send(request)))
}

impl AllowedHosts {
    async fn send(self: Arc<Self>, request: Request<WasiBody>) -> Result<reqwest::Response, Error> {
        let (head, body) = request.into_parts();
        // The URL that is judged is the very one that is sent.
        let url = Url::parse(&head.uri.to_string()).map_err(|_| Error::HttpRequestUriInvalid)?;
        let (host, port) = url.host_str().zip(url.port_or_known_default()).ok_or(Error::HttpRequestUriInvalid)?;
        if !self.sandbox.grants_host(host, port) {
            self.denials.note_host(host, port);
            return Err(Error::HttpRequestDenied);
        }
        let client =
            if urls::is_loopback(&url) { &self.loopback_client } else { &self.client }.as_ref().map_err(failure)?;
        let body = reqwest::Body::wrap(Upload(Mutex::new(body)));
        client.request(head.method, url).headers(head.headers).body(body).send().await.map_err(|error| failure(&error))
    }
}

fn client(is_for_loopback: bool) -> reqwest::Result<Client> {
    client::builder(is_for_loopback).no_gzip().connect_timeout(CONNECT_TIMEOUT).build()
}

fn failure(error: &reqwest::Error) -> Error {
    let cause = anyhow::Chain::new(error).last().map(ToString::to_string);
    if error.is_timeout() { Error::ConnectionTimeout } else { Error::InternalError(cause) }
}

impl Upload {
    fn body(&self) -> MutexGuard<'_, WasiBody> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        Pin::new(&mut *self.body()).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body().is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body().size_hint()
    }
}
