//! The loopback endpoint that the browser comes back to. It listens only during a login.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::select_all;
use http_body_util::Full;
use hyper::header::{HeaderValue, LOCATION};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use oauth2::url::form_urlencoded;
use reqwest::Url;
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::net::listen::{bind, resolve};
use crate::net::urls::literal;
use crate::telemetry::redaction;

const MAX_CONNECTIONS: usize = 64;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct CallbackListener {
    pub(super) url: Url,
    listeners: Vec<TcpListener>,
    connections: JoinSet<()>,
    requests: (mpsc::Sender<CallbackRequest>, mpsc::Receiver<CallbackRequest>),
}

/// The browser's request, which waits to hear how the login went.
pub(super) struct CallbackRequest {
    pub(super) parameters: HashMap<String, String>,
    page: oneshot::Sender<HtmlPage>,
    connection: mpsc::Sender<()>,
}

type HtmlPage = Response<Full<bytes::Bytes>>;

impl CallbackListener {
    /// With port 0, a free one is taken. Whatever host `url` names, only loopback is listened on.
    pub(super) fn listen(mut url: Url) -> Result<Self> {
        let named = literal(&url).filter(IpAddr::is_loopback);
        let addresses = named.map_or_else(|| resolve("localhost"), |address| Ok(vec![address]))?;
        let listeners = bind(&addresses, url.port().unwrap_or(80)).context("the callback port is not free")?;
        _ = url.set_port(Some(listeners[0].local_addr()?.port()));
        Ok(Self { url, listeners, connections: JoinSet::new(), requests: mpsc::channel(1) })
    }

    /// Anybody on this machine, and any web page, can call. Only a request that knows `state` ends the wait.
    pub(super) async fn wait_for(&mut self, state: &str) -> Result<CallbackRequest> {
        let is_state = |given: &String| bool::from(given.as_bytes().ct_eq(state.as_bytes()));
        loop {
            let accepted = select_all(self.listeners.iter().map(|listener| Box::pin(listener.accept())));
            tokio::select! {
                Some(request) = self.requests.1.recv() => if request.parameters.get("state").is_some_and(is_state) {
                    return Ok(request);
                },
                Some(_) = self.connections.join_next() => {}
                (accepted, ..) = accepted, if self.connections.len() < MAX_CONNECTIONS => {
                    let (stream, _) = accepted.context("cannot accept the browser's connection")?;
                    self.connections.spawn(serve_connection(stream, self.url.path().into(), self.requests.0.clone()));
                }
            }
        }
    }
}

impl CallbackRequest {
    pub(super) async fn show<T>(self, outcome: &Result<T>) {
        let page = match outcome {
            Ok(_) => page(StatusCode::OK, "You are logged in", "You can close this tab."),
            Err(error) => page(StatusCode::BAD_REQUEST, "The login failed", &redaction::redact(&format!("{error:#}"))),
        };
        self.answer(page).await;
    }

    pub(super) async fn send_to(self, url: &Url) {
        let mut page = page(StatusCode::SEE_OTHER, "Continue at this address", url.as_str());
        page.headers_mut().extend(HeaderValue::from_str(url.as_str()).ok().map(|url| (LOCATION, url)));
        self.answer(page).await;
    }

    /// Returns when the page has left, since the process may be about to end.
    async fn answer(self, page: HtmlPage) {
        _ = self.page.send(page);
        _ = tokio::time::timeout(Duration::from_secs(1), self.connection.closed()).await;
    }
}

async fn serve_connection(stream: TcpStream, path: String, requests: mpsc::Sender<CallbackRequest>) {
    let (connection, _open) = mpsc::channel(1);
    let answer = async |request: Request<_>| {
        if request.method() != Method::GET || request.uri().path() != path {
            return page(StatusCode::NOT_FOUND, "Not found", "");
        }
        let query = request.uri().query().unwrap_or_default();
        let parameters: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let (sender, result) = oneshot::channel();
        _ = requests.send(CallbackRequest { parameters, page: sender, connection: connection.clone() }).await;
        let advice = "This tab belongs to another login. Use the newest one, or the address in the bridge's log.";
        result.await.unwrap_or_else(|_| page(StatusCode::BAD_REQUEST, "This login is over", advice))
    };
    let service = service_fn(|request| async { Ok::<_, Infallible>(answer(request).await) });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).keep_alive(false);
    _ = server.serve_connection(TokioIo::new(stream), service).await;
}

fn page(status: StatusCode, title: &str, text: &str) -> HtmlPage {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let html = format!(
        "<!doctype html><html lang=en><title>mcp-bridge</title>\
         <body style='font-family: sans-serif; margin: 3em'><h1>{title}</h1><p>{text}</p>"
    );
    Response::builder()
        .status(status)
        .header("content-type", "text/html; charset=utf-8")
        .header("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'")
        .header("cache-control", "no-store")
        .header("referrer-policy", "no-referrer")
        .body(html.into())
        .expect("the headers are valid")
}
