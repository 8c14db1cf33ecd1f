//! The loopback WebSocket, and who may attach to it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::handshake::server::{Callback, ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::StatusCode;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, accept_hdr_async_with_config};
use tracing::debug;

use super::history::History;
use super::viewer::Viewer;
use crate::net::listen;

/// No web page can have this origin.
const FRONT_END: &str = "devtools://devtools";
const MAX_CONNECTIONS: usize = 32;
const MAX_COMMAND: usize = 1 << 20;
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// How long viewers get to read the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct ViewerListener {
    listener: TcpListener,
    address: Address,
}

#[derive(Clone)]
struct Address {
    host: String,
    /// A secret, which keeps out this machine's other users too.
    path: String,
}

impl ViewerListener {
    pub(super) fn new(listener: std::net::TcpListener) -> Result<Self> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
        let path = format!("/{:032x}", u128::from_ne_bytes(secret));
        let address = Address { host: listener.local_addr()?.to_string(), path };
        listener.set_nonblocking(true)?;
        Ok(Self { listener: TcpListener::from_std(listener)?, address })
    }

    /// The browser's own front end, pointed at us. This is `inspector.html` without the screencast pane.
    pub(super) fn page(&self) -> String {
        format!("{FRONT_END}/bundled/devtools_app.html?ws={}{}&panel=network", self.address.host, self.address.path)
    }

    pub(super) async fn serve(self, site: String, history: watch::Receiver<History>, stopped: watch::Receiver<()>) {
        let (mut viewers, mut own_stop) = (JoinSet::new(), stopped.clone());
        loop {
            tokio::select! {
                (stream, _) = listen::accept(&self.listener, drop), if viewers.len() < MAX_CONNECTIONS => {
                    let handshake = self.address.clone().admit(stream);
                    let (site, history, stopped) = (site.clone(), history.clone(), stopped.clone());
                    viewers.spawn(async move { Viewer::new(handshake.await?, site, history).run(stopped).await });
                }
                Some(ended) = viewers.join_next() => {
                    if let Ok(Err(error)) = ended {
                        debug!("a DevTools connection ended: {error}");
                    }
                }
                _ = own_stop.changed() => break,
            }
        }
        _ = timeout(FLUSH_TIMEOUT, viewers.join_all()).await;
    }
}

impl Address {
    async fn admit(self, stream: TcpStream) -> Result<WebSocketStream<TcpStream>> {
        stream.set_nodelay(true)?;
        let limits = WebSocketConfig::default().max_message_size(Some(MAX_COMMAND)).max_frame_size(Some(MAX_COMMAND));
        Ok(timeout(HANDSHAKE_TIME, accept_hdr_async_with_config(stream, self, Some(limits))).await??)
    }
}

impl Callback for Address {
    fn on_request(self, request: &Request, response: Response) -> Result<Response, ErrorResponse> {
        let header = |name| request.headers().get(name);
        // A page always sends its origin, and under DNS rebinding it sends its own host as well.
        let is_no_page = header("origin").is_none_or(|origin| origin == FRONT_END)
            && header("host").is_some_and(|host| *host == self.host);
        let knows_path = bool::from(request.uri().path().as_bytes().ct_eq(self.path.as_bytes()));
        if is_no_page && knows_path {
            return Ok(response);
        }
        let mut refusal = ErrorResponse::new(None);
        *refusal.status_mut() = StatusCode::FORBIDDEN;
        Err(refusal)
    }
}
