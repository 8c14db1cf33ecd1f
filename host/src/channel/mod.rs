//! The two ends of a channel: the driver's, and that of the task that performs its I/O.
//!
//! Both are on one thread, unless several servers share a port or a worker has the connection.

mod backlog;
pub(crate) mod reply_budget;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, ready};

use backlog::Backlog;
use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc, oneshot};

use crate::wasm::machine::{Channel, Chunk, Event, Failure, FailureKind, Reply, Request};

const CONGESTED_FROM: usize = 1 << 20;
const DRAINED_FROM: usize = CONGESTED_FROM / 4;
const READ_SIZE: usize = 256 * 1024;
/// A reader that gets this much at once lets the core take it before it reads on.
const YIELD_FROM: usize = 16 * 1024;

pub(crate) enum DriverInput {
    Event(Event),
    /// With as much of its body as has arrived, so that a small one takes a single step.
    Request {
        request: Request,
        handle: ChannelHandle,
        arrived: Vec<u8>,
        is_whole: bool,
    },
    /// Answered when the driver gets to it.
    Barrier(oneshot::Sender<()>),
}

/// The way to the core.
#[derive(Clone)]
pub(crate) struct Inbox {
    sender: mpsc::UnboundedSender<DriverInput>,
    /// The core's bytes that its channels hold, but for those of HTTP clients.
    held: Arc<AtomicUsize>,
    requests: Arc<AtomicU64>,
}

pub(crate) fn inbox() -> (Inbox, mpsc::UnboundedReceiver<DriverInput>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Inbox { sender, held: Arc::default(), requests: Arc::default() }, receiver)
}

/// The driver's end. Dropping it closes the channel.
pub(crate) struct ChannelHandle {
    shared: Arc<ChannelState>,
    /// For a request, until it has been answered.
    pub(crate) reply: Option<oneshot::Sender<(Reply, Option<OutputReceiver>)>>,
    pub(crate) is_event_stream: bool,
}

/// The task's end, for events to the core.
#[derive(Clone)]
pub(crate) struct EventSender(Arc<ChannelState>);

/// The task's end, for what the core has written to a channel.
pub(crate) struct OutputReceiver {
    to_core: EventSender,
    has_ended: bool,
}

struct ChannelState {
    channel: Channel,
    inbox: Inbox,
    is_paused: AtomicBool,
    is_closed: AtomicBool,
    /// For a request: whether a core has been given it.
    was_admitted: AtomicBool,
    is_aborted: AtomicBool,
    changed: Notify,
    /// Locked until the core has been told of a change, so that it hears them in order.
    backlog: Mutex<Backlog>,
    /// Bytes that are held for as long as the channel lasts.
    kept: AtomicUsize,
    permit: OnceLock<OwnedSemaphorePermit>,
}

impl Inbox {
    /// Whether its driver has gone for good.
    pub(crate) fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub(crate) fn send(&self, input: DriverInput) {
        _ = self.sender.send(input);
    }

    /// The channel for another request.
    pub(crate) fn next_request(&self) -> Channel {
        2 * (self.requests.fetch_add(1, Relaxed) + 1)
    }

    pub(crate) fn held(&self) -> usize {
        self.held.load(Relaxed) + reply_budget::bytes()
    }

    /// Returns when the driver has taken all that was sent before.
    pub(crate) async fn caught_up(&self) {
        let (barrier, reached) = oneshot::channel();
        self.send(DriverInput::Barrier(barrier));
        _ = reached.await;
    }

    pub(crate) fn open(&self, channel: Channel) -> (ChannelHandle, EventSender) {
        let (is_paused, is_closed, was_admitted, is_aborted, changed, backlog, kept, permit) = Default::default();
        let inbox = self.clone();
        let shared = ChannelState {
            channel,
            inbox,
            is_paused,
            is_closed,
            was_admitted,
            is_aborted,
            changed,
            backlog,
            kept,
            permit,
        };
        let shared = Arc::new(shared);
        (ChannelHandle { shared: shared.clone(), reply: None, is_event_stream: false }, EventSender(shared))
    }
}

impl ChannelHandle {
    /// Makes the channel writable.
    pub(crate) fn output(&mut self) -> OutputReceiver {
        self.shared.backlog().is_writable = true;
        OutputReceiver { to_core: self.to_core(), has_ended: false }
    }

    pub(crate) fn to_core(&self) -> EventSender {
        EventSender(self.shared.clone())
    }

    /// Returns how many bytes were unsent before these.
    pub(crate) fn write(&self, bytes: Vec<u8>) -> usize {
        let mut backlog = self.shared.backlog();
        if bytes.is_empty() || !backlog.is_writable {
            return 0;
        }
        let before = backlog.unsent;
        backlog.push(bytes);
        self.shared.hold(backlog.unsent - before);
        if backlog.unsent >= CONGESTED_FROM && !std::mem::replace(&mut backlog.is_congested, true) {
            self.to_core().send(Event::Congested(self.shared.channel));
        }
        before
    }

    /// Counts bytes as held until both ends have gone.
    pub(crate) fn count_held(&self, length: usize) {
        self.shared.kept.fetch_add(length, Relaxed);
        self.shared.hold(length);
    }

    /// The permit is free again when both ends have gone.
    pub(crate) fn hold_permit(&self, permit: OwnedSemaphorePermit) {
        _ = self.shared.permit.set(permit);
    }

    pub(crate) fn finish(&mut self) {
        self.shared.backlog().finish();
    }

    pub(crate) fn note_admitted(&self) {
        self.shared.was_admitted.store(true, Relaxed);
    }

    /// Ends a reply so that its client sees that it is incomplete.
    pub(crate) fn abort(self) {
        self.shared.is_aborted.store(true, Relaxed);
    }

    pub(crate) fn set_paused(&self, is_paused: bool) {
        self.shared.is_paused.store(is_paused, Relaxed);
        self.shared.changed.notify_waiters();
    }
}

impl Drop for ChannelHandle {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Relaxed);
        self.finish();
        self.set_paused(false);
    }
}

impl ChannelState {
    fn is_request(&self) -> bool {
        self.channel != 0 && self.channel.is_multiple_of(2)
    }

    fn hold(&self, length: usize) {
        if self.is_request() { reply_budget::add(length) } else { _ = self.inbox.held.fetch_add(length, Relaxed) }
    }

    fn release(&self, length: usize) {
        if length == 0 {
            return;
        }
        if self.is_request() { reply_budget::remove(length) } else { _ = self.inbox.held.fetch_sub(length, Relaxed) }
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ChannelState {
    fn drop(&mut self) {
        let unsent = self.backlog.get_mut().unwrap_or_else(PoisonError::into_inner).unsent;
        self.release(unsent + self.kept.load(Relaxed));
    }
}

impl EventSender {
    pub(crate) fn channel(&self) -> Channel {
        self.0.channel
    }

    pub(crate) fn was_admitted(&self) -> bool {
        self.0.was_admitted.load(Relaxed)
    }

    pub(crate) fn send(&self, event: Event) {
        if !self.0.is_closed.load(Relaxed) {
            self.0.inbox.send(DriverInput::Event(event));
        }
    }

    pub(crate) fn fail(&self, kind: FailureKind, reason: impl Into<String>) {
        self.send(Event::Failed(Failure { channel: self.channel(), kind, reason: reason.into() }));
    }

    pub(crate) fn end(&self) {
        self.send(Event::End(self.channel()));
    }

    /// Hands bytes to the core, and returns when it is ready for more.
    pub(crate) async fn send_bytes(&self, as_event: fn(Chunk) -> Event, bytes: Vec<u8>) {
        let is_large = bytes.len() >= YIELD_FROM;
        self.send(as_event(Chunk { channel: self.channel(), bytes }));
        if is_large {
            tokio::task::yield_now().await;
        }
        self.until(|shared| !shared.is_paused.load(Relaxed)).await;
        if !self.0.is_request() {
            reply_budget::room().await;
        }
    }

    /// Passes on all that `input` holds. A read error counts as its end.
    pub(crate) async fn send_all(&self, as_event: fn(Chunk) -> Event, mut input: impl AsyncRead + Unpin) {
        let mut buffer = Vec::with_capacity(READ_SIZE);
        while input.read_buf(&mut buffer).await.is_ok_and(|read| read > 0) {
            // A well-filled buffer is handed over, and a small message is copied out of it.
            let bytes = if buffer.len() > READ_SIZE / 8 {
                std::mem::replace(&mut buffer, Vec::with_capacity(READ_SIZE))
            } else {
                buffer.clone()
            };
            buffer.clear();
            self.send_bytes(as_event, bytes).await;
        }
    }

    pub(crate) async fn closed(&self) {
        self.until(|shared| shared.is_closed.load(Relaxed)).await;
    }

    async fn until(&self, condition: fn(&ChannelState) -> bool) {
        while !condition(&self.0) {
            let changed = self.0.changed.notified();
            if !condition(&self.0) {
                changed.await;
            }
        }
    }
}

impl OutputReceiver {
    pub(crate) fn to_core(&self) -> &EventSender {
        &self.to_core
    }

    pub(crate) async fn next(&mut self) -> Option<Vec<u8>> {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// Returns when the core has finished writing, or on an error.
    pub(crate) async fn copy_to(&mut self, mut destination: impl AsyncWrite + Unpin) -> std::io::Result<()> {
        while let Some(bytes) = self.next().await {
            destination.write_all(&bytes).await?;
            destination.flush().await?;
        }
        Ok(())
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Vec<u8>>> {
        let shared = &self.to_core.0;
        let mut backlog = shared.backlog();
        let before = backlog.unsent;
        let Some(bytes) = ready!(backlog.poll_next(context)) else { return Poll::Ready(None) };
        shared.release(before - backlog.unsent);
        if backlog.unsent <= DRAINED_FROM && std::mem::take(&mut backlog.is_congested) {
            self.to_core.send(Event::Drained(shared.channel));
        }
        Poll::Ready(Some(bytes))
    }
}

impl Drop for OutputReceiver {
    fn drop(&mut self) {
        self.to_core.0.backlog().discard();
    }
}

impl Body for OutputReceiver {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        Poll::Ready(match ready!(self.poll_next(context)) {
            Some(bytes) if self.to_core.0.is_request() => Some(Ok(Frame::data(reply_budget::counted(bytes)))),
            Some(bytes) => Some(Ok(Frame::data(bytes.into()))),
            None if !self.to_core.0.is_aborted.load(Relaxed) => None,
            None if std::mem::replace(&mut self.has_ended, true) => Some(Err(std::io::ErrorKind::Other.into())),
            None => {
                // At an error, hyper drops what it has not flushed.
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
        })
    }
}
