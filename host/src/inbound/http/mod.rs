//! Accepts HTTP connections, within limits on their number and their slowness.

mod certificate;
mod closing;
mod edge;
mod forward;
mod revocable;
mod routes;
mod service;
mod site;
mod timeouts;
mod workers;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use closing::{Closing, Exchanges};
pub(crate) use edge::EdgeHandler;
pub(crate) use forward::Forwarder;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
pub(crate) use routes::{Route, Routes, mount};
use service::{Handler, Service};
use site::Endpoint;
pub(crate) use site::Site;
use timeouts::TimedStream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::{debug, info, warn};
use workers::Workers;

use crate::config::listener::ListenerOptions;
use crate::net::guarded_body::GuardedBody;
use crate::net::listen;
use crate::telemetry::log;

/// Longer than the pools of clients and proxies keep a connection, so that they close it first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// For which an idle connection stays open at the stop. The shortest lets us read what has arrived already.
const SHORTEST_LINGER: Duration = Duration::from_millis(50);
const LONGEST_LINGER: Duration = Duration::from_secs(1);
/// Bounds a request head, and each read of a body.
const READ_BUFFER: usize = 256 * 1024;

pub(crate) struct HttpFront {
    /// Such as `http://127.0.0.1:8000`.
    pub(crate) origin: String,
    stop: watch::Sender<Option<Duration>>,
}

struct Acceptor<H> {
    service: Arc<Service<H>>,
    tls: Option<TlsAcceptor>,
    permits: Arc<Semaphore>,
    workers: Arc<Workers>,
    closing: Closing,
}

impl HttpFront {
    pub(crate) fn start(options: ListenerOptions, mut site: Site, handler: impl Handler) -> Result<Self> {
        let tls = options.tls.as_ref().map(|(chain, key)| certificate::acceptor(chain, key)).transpose()?;
        let listeners = listen::bind(&options.addresses, options.port)?;
        let bound = listeners.iter().map(TcpListener::local_addr).collect::<Result<Vec<_>, _>>()?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let tokens = site.start_tokens(&options, scheme, &bound)?;
        if let Some(path) = &options.port_file {
            listen::write_port_file(path, bound[0].port())?;
        }
        let origin = format!("{scheme}://{}", bound[0]);
        let endpoint = options.mounts.first().map(|_| Endpoint {
            path: options.path.clone(),
            is_at_root: options.mounts.iter().any(String::is_empty),
            needs_key: !options.is_open() && options.oauth.is_none(),
        });
        endpoint.iter().for_each(|_| info!("{}", options.describe_guard()));
        site.announce(&origin, endpoint);
        let permits = Arc::new(Semaphore::new(options.max_connections.min(Semaphore::MAX_PERMITS)));
        let workers = Arc::new(Workers::new(options.workers));
        let (stop, closing) = Closing::new();
        let acceptor = Acceptor {
            service: Arc::new(Service::new(options, tokens, site, handler)),
            tls,
            permits,
            workers,
            closing,
        };
        listeners.into_iter().for_each(|listener| _ = tokio::spawn(acceptor.clone().accept(listener)));
        Ok(Self { origin, stop })
    }

    /// On loopback, with no MCP endpoint.
    pub(crate) fn start_for_site(port: u16, site: Site) -> Result<Self> {
        let options = ListenerOptions::for_site(listen::resolve("localhost")?, port);
        Self::start(options, site, Routes::new(watch::channel(Vec::new()).1, String::new()))
    }

    /// Takes no more connections, and gives the last replies `time_limit` and a moment to leave.
    pub(crate) async fn finish(self, time_limit: Duration) {
        _ = self.stop.send(Some(time_limit.clamp(SHORTEST_LINGER, LONGEST_LINGER)));
        _ = timeout(time_limit + LONGEST_LINGER, self.stop.closed()).await;
    }
}

impl<H> Clone for Acceptor<H> {
    fn clone(&self) -> Self {
        Self {
            service: self.service.clone(),
            tls: self.tls.clone(),
            permits: self.permits.clone(),
            workers: self.workers.clone(),
            closing: self.closing.clone(),
        }
    }
}

impl<H: Handler> Acceptor<H> {
    async fn accept(self, listener: TcpListener) {
        let report = |error| warn!("cannot accept a connection: {error}");
        let mut begun = std::pin::pin!(self.closing.clone().begun());
        loop {
            tokio::select! {
                (stream, peer) = listen::accept(&listener, report) => self.spawn(stream, peer).unwrap_or_else(report),
                _ = &mut begun => break,
            }
        }
        listen::close(listener).into_iter().for_each(|(stream, peer)| self.spawn(stream, peer).unwrap_or_else(report));
    }

    fn spawn(&self, stream: TcpStream, peer: SocketAddr) -> std::io::Result<()> {
        let permit = self.permits.clone().try_acquire_owned().ok();
        let Some(workers) = self.workers.place(self.tls.is_some()) else {
            tokio::spawn(self.clone().handshake(stream, peer, permit));
            return Ok(());
        };
        // A socket wakes the runtime that it was registered with.
        let _entered = workers.enter();
        workers.spawn(self.clone().handshake(TcpStream::from_std(stream.into_std()?)?, peer, permit));
        Ok(())
    }

    async fn handshake(self, stream: TcpStream, peer: SocketAddr, permit: Option<OwnedSemaphorePermit>) {
        _ = stream.set_nodelay(true);
        // One that is over the limit gets a moment to ask, and is then told why not.
        let time_limit = if permit.is_some() { self.service.options.header_timeout } else { Duration::from_secs(1) };
        let Some(tls) = self.tls.clone() else { return self.serve(stream, peer, time_limit, permit.is_some()).await };
        let none = Exchanges::default();
        let handshake = tokio::select! {
            handshake = timeout(time_limit, tls.accept(stream)) => handshake,
            () = self.closing.outlast(&none) => return,
        };
        match handshake {
            Ok(Ok(stream)) => self.serve(stream, peer, time_limit, permit.is_some()).await,
            Ok(Err(error)) => debug!("a TLS handshake with {} failed: {error}", peer.ip()),
            Err(_) => log_drop(peer, "its TLS handshake took too long (--header-timeout)"),
        }
    }

    async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: SocketAddr,
        time_limit: Duration,
        has_permit: bool,
    ) {
        let (stream, phase) = TimedStream::new(stream, time_limit, self.service.options.stall_timeout);
        let exchanges = Exchanges::default();
        let service = service_fn(|request| async {
            let exchange = exchanges.clone();
            let mut response = self.service.handle(request, peer.ip(), &phase, has_permit, &self.closing).await;
            if self.closing.has_begun() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|body| GuardedBody(body, exchange)))
        });
        let mut connection = std::pin::pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT)
                .max_buf_size(READ_BUFFER)
                .keep_alive(has_permit)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            outcome = &mut connection => {
                let is_too_large = outcome.is_err_and(|error| error.is_parse_too_large());
                let reason = phase.broken_limit().or(is_too_large.then_some("its request's headers are over 256 KiB"));
                reason.into_iter().for_each(|reason| log_drop(peer, reason));
            }
            () = self.closing.outlast(&exchanges) => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        }
    }
}

fn log_drop(peer: SocketAddr, reason: &str) {
    log::warn_throttled(reason, || format!("closed a connection from {}: {reason}", peer.ip()));
}
