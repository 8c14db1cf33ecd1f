//! Accepts HTTP connections, within limits on their number and their slowness.

mod attended;
mod forward;
mod guarded;
mod listen;
mod routes;
mod service;
pub(crate) mod tokens;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub(crate) use attended::Attended;
pub(crate) use forward::Forwarder;
use guarded::Guarded;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
pub(crate) use listen::{bind, resolve};
use mcp_bridge_gate::Rules;
pub(crate) use routes::{Route, Routes, mount};
use service::Service;
pub(crate) use service::{Handler, Refusal, linger};
use tokens::Tokens;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::log::{self, log};

/// Longer than the pools of clients and proxies keep a connection, so that they close it first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// Bounds a request head, and each read of a body.
const READ_BUFFER: usize = 256 * 1024;

pub(crate) struct Options {
    /// The first must bind. The others may be missing on this machine.
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) port: u16,
    pub(crate) port_file: Option<PathBuf>,
    /// The certificate chain and its key.
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    pub(crate) rules: Rules,
    pub(crate) oauth: Option<tokens::Policy>,
    /// What the paths of each server begin with.
    pub(crate) mounts: Vec<String>,
    pub(crate) health_paths: Vec<String>,
    pub(crate) max_connections: usize,
    pub(crate) max_message: usize,
    pub(crate) header_timeout: Duration,
    pub(crate) stall_timeout: Duration,
}

impl Options {
    pub(crate) fn is_open(&self) -> bool {
        self.rules.api_keys.is_empty() && self.oauth.is_none()
    }

    fn describe_guard(&self) -> String {
        let keys =
            (!self.rules.api_keys.is_empty()).then(|| format!("an API key ({} configured)", self.rules.api_keys.len()));
        let tokens = self.oauth.as_ref().map(|policy| format!("an OAuth access token from {}", policy.issuer));
        match Vec::from_iter(keys.into_iter().chain(tokens)).join(", or by ") {
            ways if ways.is_empty() => {
                "callers are not authenticated; --api-key or --oauth-issuer would require it".into()
            }
            ways => format!("callers are authenticated by {ways}"),
        }
    }
}

pub(crate) struct HttpFront {
    /// Such as `http://127.0.0.1:8000`.
    pub(crate) origin: String,
    stop: watch::Sender<()>,
}

struct Acceptor<H> {
    service: Arc<Service<H>>,
    tls: Option<TlsAcceptor>,
    room: Arc<Semaphore>,
    stop: watch::Receiver<()>,
}

impl HttpFront {
    pub(crate) fn start(options: Options, handler: impl Handler) -> Result<Self> {
        let tls = options.tls.as_ref().map(|(chain, key)| listen::tls(chain, key)).transpose()?;
        let listeners = listen::bind(&options.addresses, options.port)?;
        let bound = listeners.iter().map(TcpListener::local_addr).collect::<Result<Vec<_>, _>>()?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let tokens = options.oauth.clone().map(|policy| Tokens::start(policy, scheme, &bound, &options.mounts));
        let tokens = tokens.transpose()?;
        log!(Info, "{}", options.describe_guard());
        if let Some(path) = &options.port_file {
            listen::write_port_file(path, bound[0].port())?;
        }
        let origin = format!("{scheme}://{}", bound[0]);
        let room = Arc::new(Semaphore::new(options.max_connections.min(Semaphore::MAX_PERMITS)));
        let (stop, stopped) = watch::channel(());
        let acceptor = Acceptor { service: Arc::new(Service::new(options, tokens, handler)), tls, room, stop: stopped };
        listeners.into_iter().for_each(|listener| _ = tokio::spawn(acceptor.clone().accept(listener)));
        Ok(Self { origin, stop })
    }

    /// Takes no more requests, and gives the last replies `patience` and a moment to leave.
    pub(crate) async fn finish(self, patience: Duration) {
        _ = self.stop.send(());
        _ = timeout(patience + Duration::from_secs(1), self.stop.closed()).await;
    }
}

impl<H> Clone for Acceptor<H> {
    fn clone(&self) -> Self {
        Self { service: self.service.clone(), tls: self.tls.clone(), room: self.room.clone(), stop: self.stop.clone() }
    }
}

impl<H: Handler> Acceptor<H> {
    async fn accept(mut self, listener: TcpListener) {
        loop {
            match tokio::select! { accepted = listener.accept() => accepted, _ = self.stop.changed() => return } {
                Ok((stream, peer)) => _ = tokio::spawn(self.clone().greet(stream, peer)),
                Err(error) => {
                    log!(Warn, "cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn greet(self, stream: TcpStream, peer: SocketAddr) {
        _ = stream.set_nodelay(true);
        let place = self.room.clone().try_acquire_owned();
        // One that is over the limit gets a moment to ask, and is then told why not.
        let patience = if place.is_ok() { self.service.options.header_timeout } else { Duration::from_secs(1) };
        match self.tls.clone() {
            None => self.serve(stream, peer, patience, place.is_ok()).await,
            Some(tls) => match timeout(patience, tls.accept(stream)).await {
                Ok(Ok(stream)) => self.serve(stream, peer, patience, place.is_ok()).await,
                Ok(Err(error)) => log!(Debug, "a TLS handshake with {} failed: {error}", peer.ip()),
                Err(_) => log_drop(peer, "its TLS handshake took too long (--header-timeout)"),
            },
        }
    }

    async fn serve(
        mut self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: SocketAddr,
        patience: Duration,
        has_place: bool,
    ) {
        let (stream, phase) = Guarded::new(stream, patience, self.service.options.stall_timeout);
        let service = service_fn(|request| self.service.handle(request, peer.ip(), &phase, has_place));
        let mut connection = std::pin::pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT)
                .max_buf_size(READ_BUFFER)
                .keep_alive(has_place)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            outcome = &mut connection => {
                let is_too_large = outcome.is_err_and(|error| error.is_parse_too_large());
                let reason = phase.broken_limit().or(is_too_large.then_some("the head of its request is over 256 KiB"));
                reason.into_iter().for_each(|reason| log_drop(peer, reason));
            }
            _ = self.stop.changed() => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        }
    }
}

fn log_drop(peer: SocketAddr, reason: &str) {
    log::refusal(reason, || format!("closed a connection from {}: {reason}", peer.ip()));
}
