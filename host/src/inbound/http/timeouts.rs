//! A connection that fails when its peer is too slow to send a request's head, or to read a reply.
//!
//! hyper's own header time-out also counts the idle time between requests, so it cannot be short.

use std::io::{Error, ErrorKind, IoSlice, Result};
use std::pin::Pin;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::channel::reply_budget;

const READING_HEAD: u8 = 0;
const HANDLING: u8 = 1;
const IDLE: u8 = 2;

#[derive(Clone, Default)]
pub(super) struct PhaseHandle(Arc<PhaseState>);

#[derive(Default)]
struct PhaseState {
    phase: AtomicU8,
    broken_limit: OnceLock<&'static str>,
}

impl PhaseHandle {
    pub(super) fn set_handling(&self, is_handling: bool) {
        self.0.phase.store(if is_handling { HANDLING } else { IDLE }, Relaxed);
    }

    /// Why we failed the connection, if we did.
    pub(super) fn broken_limit(&self) -> Option<&'static str> {
        self.0.broken_limit.get().copied()
    }

    fn fail<T>(&self, reason: &'static str) -> Poll<Result<T>> {
        self.0.broken_limit.get_or_init(|| reason);
        Poll::Ready(Err(Error::from(ErrorKind::TimedOut)))
    }
}

pub(super) struct TimedStream<S> {
    stream: S,
    phase: PhaseHandle,
    head: LazyTimer,
    write: LazyTimer,
    /// The same, for when too much is unread.
    short_write: LazyTimer,
}

struct LazyTimer {
    limit: Duration,
    /// Made only once we have to wait, which a quick peer never makes us do.
    timer: Option<Pin<Box<Sleep>>>,
}

impl LazyTimer {
    fn has_expired(&mut self, context: &mut Context<'_>) -> bool {
        self.timer.get_or_insert_with(|| Box::pin(sleep(self.limit))).as_mut().poll(context).is_ready()
    }
}

impl<S> TimedStream<S> {
    pub(super) fn new(stream: S, header_timeout: Duration, stall_timeout: Duration) -> (Self, PhaseHandle) {
        let [head, write, short_write] =
            [header_timeout, stall_timeout, reply_budget::STALL].map(|limit| LazyTimer { limit, timer: None });
        let phase = PhaseHandle::default();
        (Self { stream, phase: phase.clone(), head, write, short_write }, phase)
    }

    fn guard_write<T>(&mut self, context: &mut Context<'_>, attempt: Poll<Result<T>>) -> Poll<Result<T>> {
        if attempt.is_pending() {
            return self.await_reader(context);
        }
        (self.write.timer, self.short_write.timer) = (None, None);
        attempt
    }

    fn await_reader<T>(&mut self, context: &mut Context<'_>) -> Poll<Result<T>> {
        if self.write.has_expired(context) {
            return self.phase.fail("it does not read its reply (--stall-timeout)");
        }
        let is_stalled = self.short_write.has_expired(context);
        if (is_stalled && reply_budget::is_exceeded()) || reply_budget::is_overdue() {
            return self.phase.fail("it is slow to read its reply, and too much is unread (--max-memory)");
        }
        if is_stalled {
            self.short_write.timer = None;
            self.short_write.has_expired(context);
        }
        Poll::Pending
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for TimedStream<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<Result<()>> {
        let attempt = Pin::new(&mut self.stream).poll_read(context, buffer);
        match (self.phase.0.phase.load(Relaxed), attempt.is_ready()) {
            (READING_HEAD, false) if self.head.has_expired(context) => {
                return self.phase.fail("its request's headers took too long (--header-timeout)");
            }
            (READING_HEAD, _) => {}
            (phase, is_ready) => {
                self.head.timer = None;
                if phase == IDLE && is_ready {
                    self.phase.0.phase.store(READING_HEAD, Relaxed);
                }
            }
        }
        attempt
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for TimedStream<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        let attempt = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.guard_write(context, attempt)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let attempt = Pin::new(&mut self.stream).poll_flush(context);
        if attempt.is_pending() { self.await_reader(context) } else { attempt }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let attempt = Pin::new(&mut self.stream).poll_shutdown(context);
        self.guard_write(context, attempt)
    }
}
