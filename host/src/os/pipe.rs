//! Pipes, tuned for many small messages and a few very large ones.

use std::io::{ErrorKind, Result};
use std::os::fd::{AsFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe::Receiver;

/// Reads a pipe or a stream socket that is non-blocking already.
pub(crate) struct Reader(Receiver);

impl Reader {
    pub(crate) fn new(fd: OwnedFd) -> Result<Self> {
        widen(&fd);
        Receiver::from_owned_fd_unchecked(fd).map(Self)
    }
}

impl AsyncRead for Reader {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<Result<()>> {
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        // A short read has emptied the pipe, and tokio would make another call to find that out.
        if buffer.remaining() > 0 {
            _ = self.0.try_io(|| Err::<(), _>(ErrorKind::WouldBlock.into()));
        }
        Poll::Ready(Ok(()))
    }
}

/// At its usual 64 KiB, a pipe makes the two processes take turns too often.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(crate) fn widen(pipe: impl AsFd) {
    // SAFETY: the descriptor is open, and the call takes no pointer. On a socket it only fails.
    unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&pipe.as_fd()), libc::F_SETPIPE_SZ, 256 * 1024) };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn widen(_: impl AsFd) {}
