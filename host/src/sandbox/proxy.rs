//! The HTTP proxy that is a confined process's way out, to the hosts that it was granted. TLS is not opened.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, client, server};
use hyper_util::rt::TokioIo;
use mcp_bridge_process::{Refusal, Sandbox};
use reqwest::Url;
use tokio::net::TcpStream;
use tower::BoxError;
use tracing::warn;

use super::refusals::{self, Phase};
use super::request_target;
use crate::net::address_scope::{self, AddressScope};
use crate::net::connector::{Route, Stream};
use crate::net::{client as http_client, urls};

type Reply = Response<Either<Incoming, Full<Bytes>>>;
/// The process's side, once the reply to its `CONNECT` is written, and the host's.
type Tunnel = (OnUpgrade, Stream);

pub(super) struct Proxy {
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) phase: Phase,
}

impl Proxy {
    pub(super) async fn serve(self, stream: std::net::TcpStream) -> Result<(), BoxError> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let tunnel = Mutex::new(None);
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.answer(request, &tunnel).await) });
        let stream = TokioIo::new(TcpStream::from_std(stream)?);
        server::conn::http1::Builder::new().serve_connection(stream, service).with_upgrades().await?;
        if let Some((near, far)) = tunnel.into_inner().unwrap_or_else(PoisonError::into_inner) {
            tokio::io::copy_bidirectional(&mut TokioIo::new(near.await?), &mut TokioIo::new(far)).await?;
        }
        Ok(())
    }

    async fn answer(&self, request: Request<Incoming>, tunnel: &Mutex<Option<Tunnel>>) -> Reply {
        let Some(origin) = request_target::origin(request.method(), request.uri()) else {
            return text(StatusCode::BAD_REQUEST, "expected CONNECT HOST:PORT, or a request for an http:// URL".into());
        };
        let route = match self.route(&origin).await {
            Ok(route) => route,
            Err(refusal) => {
                refusals::record(&self.sandbox, self.phase, &refusal).iter().for_each(|line| warn!("{line}"));
                return text(StatusCode::FORBIDDEN, refusals::explain(&self.sandbox, self.phase, &refusal));
            }
        };
        let passing = async {
            let far = route.open().await?;
            if request.method() != Method::CONNECT {
                return forward(request, &origin, &route, far).await;
            }
            *tunnel.lock().unwrap_or_else(PoisonError::into_inner) = Some((hyper::upgrade::on(request), far));
            Ok(Response::new(Either::Right(Full::default())))
        };
        passing.await.unwrap_or_else(|error: BoxError| {
            let cause = http_client::causes(&*error).last().map(ToString::to_string).unwrap_or_default();
            text(StatusCode::BAD_GATEWAY, format!("cannot reach {}: {cause}", origin.authority()))
        })
    }

    /// A name is looked up only once it is known to be granted, since a look-up can carry data out.
    async fn route(&self, origin: &Url) -> Result<Route, Refusal> {
        let (host, port) = (origin.host_str().unwrap_or_default(), origin.port_or_known_default().unwrap_or_default());
        let is_port_granted = self.sandbox.ports.contains(&port);
        if self.sandbox.denies_host(host) {
            return Err(Refusal::DeniedHost(host.into()));
        }
        if !is_port_granted && !self.sandbox.grants_host(host, port) {
            return Err(Refusal::Host(host.into(), port));
        }
        let found = address_scope::addresses(origin).await.into_iter().map(|address| SocketAddr::new(address, port));
        let may_be_anywhere = is_port_granted || self.phase == Phase::Fetching || urls::literal(origin).is_some();
        let (allowed, refused): (Vec<_>, Vec<_>) = found.partition(|address| may_be_anywhere || self.allows(*address));
        match refused.first() {
            Some(address) if allowed.is_empty() => Err(Refusal::PrivateAddress(host.into(), *address)),
            _ => Ok(Route::new(origin, allowed)),
        }
    }

    fn allows(&self, address: SocketAddr) -> bool {
        let literal = if address.is_ipv4() { address.ip().to_string() } else { format!("[{}]", address.ip()) };
        let grants = |host: &str| self.sandbox.grants_host(host, address.port());
        let is_local = address.ip().is_loopback() && grants("localhost");
        AddressScope::of(address.ip()) == AddressScope::Public || is_local || grants(&literal)
    }
}

async fn forward(mut request: Request<Incoming>, origin: &Url, route: &Route, far: Stream) -> Result<Reply, BoxError> {
    // Both from the origin that was judged, since one address may serve many hosts.
    *request.uri_mut() = request_target::onward(request.uri(), origin, far.is_forwarded())?;
    let headers = request.headers_mut();
    headers.insert(header::HOST, HeaderValue::from_str(origin.authority())?);
    headers.remove("proxy-connection");
    headers.remove(header::PROXY_AUTHORIZATION);
    headers.extend(route.proxy_authorization().map(|value| (header::PROXY_AUTHORIZATION, value)));
    let (mut sender, connection) = client::conn::http1::handshake(far).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Either::Left))
}

fn text(status: StatusCode, message: String) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(format!("mcp-bridge: {message}\n"))));
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    reply
}
