//! Opens connections to one origin: directly or through a proxy, and with TLS where the scheme asks for it.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hyper::Uri;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use reqwest::Url;
use rustls::ClientConfig;
use tokio::net::{TcpStream, lookup_host};
use tower::{BoxError, Service, service_fn};

use super::client::{CONNECT_TIMEOUT, USER_AGENT};
use super::tls::Trust;
use super::{proxy, urls};

/// A quiet connection is probed this often, and given up after as long again without a reply.
pub(super) const PROBE_INTERVAL: Duration = Duration::from_secs(15);

/// hyper clones it for every request.
#[derive(Clone)]
pub(super) struct Connector(Arc<Settings>);

struct Settings {
    tcp: HttpConnector,
    tls: Arc<ClientConfig>,
    http_proxy: Option<Intercept>,
    https_proxy: Option<Intercept>,
}

/// The way to an origin for somebody else's bytes: through the user's proxy, or to addresses that were checked.
pub(crate) struct Route {
    origin: Url,
    addresses: Vec<SocketAddr>,
    proxy: Option<Intercept>,
}

pub(crate) struct Stream {
    io: Box<dyn Io>,
    /// Whether the peer is a proxy that reads each request, and so needs its whole URL.
    is_forwarded: bool,
}

trait Io: Read + Write + Connection + Send + Unpin {}

impl<T: Read + Write + Connection + Send + Unpin> Io for T {}

impl Connector {
    /// For `url`, and for its https form, to which it may be redirected.
    pub(super) fn new(url: &Url, tls: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(PROBE_INTERVAL));
        tcp.set_keepalive_interval(Some(PROBE_INTERVAL / 3));
        tcp.set_keepalive_retries(Some(3));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(2 * PROBE_INTERVAL));
        let mut secure_url = url.clone();
        _ = secure_url.set_scheme("https");
        let [http_proxy, https_proxy] = [url, &secure_url].map(proxy_for);
        Self(Arc::new(Settings { tcp, tls: Arc::new(tls), http_proxy, https_proxy }))
    }

    /// What a request in plain HTTP must carry. A tunnel gets it when it is opened.
    pub(super) fn proxy_authorization(&self) -> Option<&HeaderValue> {
        self.0.http_proxy.as_ref()?.basic_auth()
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        let settings = self.0.clone();
        Box::pin(async move {
            let outcome = tokio::time::timeout(CONNECT_TIMEOUT, settings.connect(origin)).await;
            outcome.map_err(|_| "operation timed out")?
        })
    }
}

impl Settings {
    async fn connect(&self, origin: Uri) -> Result<Stream, BoxError> {
        let (tcp, is_secure) = (self.tcp.clone(), origin.scheme_str() == Some("https"));
        match if is_secure { &self.https_proxy } else { &self.http_proxy } {
            None => self.open(tcp, origin).await,
            Some(proxy) if is_socks(proxy) => {
                self.open(service_fn(|origin| through_socks(tcp.clone(), proxy.clone(), origin)), origin).await
            }
            Some(proxy) if is_secure => self.open(self.tunnel(proxy), origin).await,
            Some(proxy) => Ok(Stream { is_forwarded: true, ..self.open(tcp, proxy.uri().clone()).await? }),
        }
    }

    async fn open<T>(&self, transport: T, peer: Uri) -> Result<Stream, BoxError>
    where
        T: Service<Uri, Response: Io + 'static, Error: Into<BoxError>, Future: Send + 'static>,
    {
        let opening = HttpsConnector::from((transport, self.tls.clone())).call(peer);
        Ok(Stream { io: Box::new(opening.await?), is_forwarded: false })
    }

    fn tunnel(&self, proxy: &Intercept) -> Tunnel<HttpsConnector<HttpConnector>> {
        // CONNECT is sent in HTTP/1.1.
        let mut tls = ClientConfig::clone(&self.tls);
        tls.alpn_protocols.clear();
        let mut headers = HeaderMap::from_iter([(header::USER_AGENT, HeaderValue::from_static(USER_AGENT))]);
        headers.extend(proxy.basic_auth().map(|value| (header::PROXY_AUTHORIZATION, value.clone())));
        Tunnel::new(proxy.uri().clone(), HttpsConnector::from((self.tcp.clone(), tls))).with_headers(headers)
    }
}

impl Route {
    pub(crate) fn new(origin: &Url, addresses: Vec<SocketAddr>) -> Self {
        Self { origin: origin.clone(), addresses, proxy: proxy_for(origin) }
    }

    /// Starts no TLS with the origin.
    pub(crate) async fn open(&self) -> Result<Stream, BoxError> {
        tokio::time::timeout(CONNECT_TIMEOUT, self.connect()).await.map_err(|_| "operation timed out")?
    }

    /// What a request in plain HTTP must carry.
    pub(crate) fn proxy_authorization(&self) -> Option<HeaderValue> {
        self.proxy.as_ref().filter(|proxy| !is_socks(proxy))?.basic_auth().cloned()
    }

    async fn connect(&self) -> Result<Stream, BoxError> {
        let io: Box<dyn Io> = match &self.proxy {
            None if self.addresses.is_empty() => return Err("the name is not known".into()),
            None => {
                let stream = TcpStream::connect(&self.addresses[..]).await?;
                stream.set_nodelay(true)?;
                Box::new(TokioIo::new(stream))
            }
            Some(proxy) => {
                let trust = Trust { roots: Vec::new(), has_system_roots: proxy.uri().scheme_str() == Some("https") };
                let mut tls = trust.client_config()?;
                tls.alpn_protocols.clear();
                let Connector(settings) = Connector::new(&self.origin, tls);
                let origin: Uri = self.origin.as_str().parse()?;
                match self.origin.scheme() {
                    "http" => return settings.connect(origin).await,
                    _ if is_socks(proxy) => Box::new(through_socks(settings.tcp.clone(), proxy.clone(), origin).await?),
                    _ => Box::new(settings.tunnel(proxy).call(origin).await?),
                }
            }
        };
        Ok(Stream { io, is_forwarded: false })
    }
}

impl Stream {
    pub(crate) fn is_forwarded(&self) -> bool {
        self.is_forwarded
    }
}

/// A proxy's loopback is not ours, and what is sent there may be a token in the clear.
fn proxy_for(url: &Url) -> Option<Intercept> {
    if urls::is_loopback(url) { None } else { proxy::intercept(url) }
}

fn is_socks(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}

async fn through_socks(tcp: HttpConnector, proxy: Intercept, mut origin: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    let (address, scheme) = (proxy.uri().clone(), proxy.uri().scheme_str().unwrap_or_default());
    // With socks4a and socks5h, the proxy looks the name up.
    if matches!(scheme, "socks4" | "socks5") {
        let port = origin.port_u16().unwrap_or(if origin.scheme_str() == Some("https") { 443 } else { 80 });
        let name = format!("{}:{port}", origin.host().unwrap_or_default());
        if let Some(resolved) = lookup_host(name).await?.next() {
            origin = format!("http://{resolved}").parse()?;
        }
    }
    Ok(match proxy.raw_auth() {
        _ if scheme.starts_with("socks4") => SocksV4::new(address, tcp).call(origin).await?,
        Some((user, password)) => {
            SocksV5::new(address, tcp).with_auth(user.into(), password.into()).call(origin).await?
        }
        None => SocksV5::new(address, tcp).call(origin).await?,
    })
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.io.connected().proxy(self.is_forwarded)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.io).poll_read(context, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.io).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.io).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.io).poll_shutdown(context)
    }
}
