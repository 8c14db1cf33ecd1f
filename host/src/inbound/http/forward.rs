//! Makes an admitted request a channel of a core, and the core's reply its response.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Frame, Incoming};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Response, StatusCode};
use mcp_bridge_gate::CREDENTIAL_HEADERS;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::warn;

use super::service::{Handler, Refusal, linger};
use crate::access::Caller;
use crate::channel::{DriverInput, EventSender, Inbox, OutputReceiver, reply_budget};
use crate::config::listener::Forwarding;
use crate::engine::limits::CORE_FAILED;
use crate::engine::status::{Health, Status};
use crate::net::guarded_body::GuardedBody;
use crate::net::headers::{HeaderFilter, append_all};
use crate::wasm::machine::{self, Event, FailureKind, Reply};

/// The core may read this far past the largest message, in search of its id.
const BODY_SLACK: usize = 64 << 20;
/// How far an upload may run ahead of a core on another thread.
const MAX_LEAD: usize = 1 << 20;

const NOT_TAKEN: Refusal = (503, "the bridge is stopping or restarting its core, and the call has not run");

pub(super) type CoreBody = Either<Full<Bytes>, GuardedBody<OutputReceiver, DisconnectGuard>>;

pub(crate) struct Forwarder {
    inbox: Inbox,
    pub(super) status: Arc<Status>,
    headers: HeaderFilter,
    max_message: usize,
    stall_timeout: Duration,
}

impl Forwarder {
    pub(crate) fn new(options: Forwarding, is_core_foreign: bool, inbox: Inbox, status: Arc<Status>) -> Self {
        let Forwarding { max_message, stall_timeout } = options;
        let headers = HeaderFilter::new(is_core_foreign, max_message);
        Self { inbox, status, headers, max_message, stall_timeout }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.inbox.is_closed()
    }

    /// `target` is the path and the query, as the core is to see them.
    pub(super) async fn forward(
        &self,
        head: Parts,
        target: String,
        body: &mut Incoming,
        caller: Option<&Caller>,
    ) -> Result<Response<CoreBody>, Refusal> {
        let channel = self.inbox.next_request();
        let (mut handle, to_core) = self.inbox.open(channel);
        let (sender, mut reply) = oneshot::channel();
        handle.reply = Some(sender);
        let (method, headers) = (head.method.as_str().into(), self.headers.list(&head.headers, &CREDENTIAL_HEADERS));
        let reply_headers = recycle(head);
        let arrived = Vec::from(body.frame().now_or_never().flatten().map(data).transpose()?.unwrap_or_default());
        let (room, is_whole) = (self.max_message.saturating_add(BODY_SLACK) - arrived.len(), body.is_end_stream());
        let request =
            machine::Request { channel, method, target, headers, caller: caller.map_or(0, |caller| caller.id) };
        self.inbox.send(DriverInput::Request { request, handle, arrived, is_whole });

        let disconnect_guard = DisconnectGuard(to_core);
        let reply = tokio::select! {
            biased;
            uploaded = self.upload(body, room, &disconnect_guard.0), if !is_whole => {
                uploaded?;
                reply.await
            }
            reply = &mut reply => reply,
        };
        let (Reply { status, headers, body, .. }, output) =
            reply.map_err(|_| if disconnect_guard.0.was_admitted() { CORE_FAILED } else { NOT_TAKEN })?;
        let mut response = Response::new(match output {
            Some(output) => Either::Right(GuardedBody(output, disconnect_guard)),
            None => Either::Left(reply_budget::counted(body.unwrap_or_default()).into()),
        });
        *response.status_mut() = StatusCode::from_u16(status).map_err(|_| CORE_FAILED)?;
        *response.headers_mut() = reply_headers;
        append_all(response.headers_mut(), headers).map_err(|reason| {
            warn!("refused an action of the core: {reason}");
            CORE_FAILED
        })?;
        Ok(response)
    }

    async fn upload(&self, body: &mut Incoming, mut room: usize, to_core: &EventSender) -> Result<(), Refusal> {
        let mut lead = 0;
        while !body.is_end_stream() {
            let frame = timeout(self.stall_timeout, body.frame())
                .await
                .map_err(|_| (408, "the request's body stalled (--stall-timeout)"))?;
            let Some(frame) = frame else { break };
            let bytes = data(frame)?;
            room = room.checked_sub(bytes.len()).ok_or((413, "the message is too large (--max-message)"))?;
            lead += bytes.len();
            to_core.send_bytes(Event::Data, bytes.into()).await;
            if lead > MAX_LEAD {
                self.inbox.caught_up().await;
                lead = 0;
            }
        }
        to_core.end();
        Ok(())
    }
}

impl Handler for Forwarder {
    type Body = CoreBody;

    fn health(&self, path: &str, health_paths: &[String]) -> Option<Health> {
        let health = || if self.has_ended() { Health::Bad } else { self.status.health() };
        health_paths.iter().any(|health| health == path).then(health)
    }

    async fn handle(
        &self,
        head: Parts,
        mut body: Incoming,
        caller: Option<&Caller>,
    ) -> Result<Response<CoreBody>, Refusal> {
        let target = target(&head).to_owned();
        let outcome = self.forward(head, target, &mut body, caller).await;
        linger(body);
        outcome
    }
}

pub(super) fn target(head: &Parts) -> &str {
    head.uri.path_and_query().map_or("/", |target| target.as_str())
}

/// The request's map, emptied for the reply. hyper can reuse its read buffer only once nothing of the head is left.
fn recycle(mut head: Parts) -> HeaderMap {
    head.headers.clear();
    head.headers
}

fn data(frame: hyper::Result<Frame<Bytes>>) -> Result<Bytes, Refusal> {
    Ok(frame.map_err(|_| (400, "the request's body is incomplete"))?.into_data().unwrap_or_default())
}

/// Tells the core that the client has gone, unless the core has finished with it.
pub(crate) struct DisconnectGuard(EventSender);

impl Drop for DisconnectGuard {
    fn drop(&mut self) {
        self.0.fail(FailureKind::Broken, "");
    }
}
