//! Our own standard streams. On Unix, pipes and sockets are polled like any other connection, which
//! saves two thread hops a message. Files, terminals and Windows get tokio's blocking threads.

pub(crate) use os::stdin_is_pipe;
pub(super) use os::{RestoreFlags, close_stdout, stdin, stdout, stdout_hangup};
use tokio::io::{AsyncRead, AsyncWrite};

pub(super) type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

#[cfg(unix)]
mod os {
    use std::io::Result;
    use std::os::fd::{BorrowedFd, OwnedFd};

    use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
    use tokio::io::Interest;
    use tokio::net::unix::pipe;

    use super::{Reader, Writer};

    /// Gives a stream its flags back when dropped, since other processes may share it.
    pub(crate) struct RestoreFlags(OwnedFd, OFlags);

    impl Drop for RestoreFlags {
        fn drop(&mut self) {
            _ = fcntl_setfl(&self.0, self.1);
        }
    }

    pub(crate) fn stdin_is_pipe() -> bool {
        is_pipe(rustix::stdio::stdin())
    }

    pub(crate) fn stdin() -> Result<(Reader, Option<RestoreFlags>)> {
        Ok(match unblock(rustix::stdio::stdin())? {
            Some((fd, blocking)) => (Box::new(crate::os::pipe::Reader::new(fd)?), Some(blocking)),
            None => (Box::new(tokio::io::stdin()), None),
        })
    }

    pub(crate) fn stdout() -> Result<(Writer, Option<RestoreFlags>)> {
        crate::os::pipe::widen(rustix::stdio::stdout());
        Ok(match unblock(rustix::stdio::stdout())? {
            Some((fd, blocking)) => (Box::new(pipe::Sender::from_owned_fd_unchecked(fd)?), Some(blocking)),
            None => (Box::new(tokio::io::stdout()), None),
        })
    }

    /// Returns when nobody is left to read the output.
    pub(crate) async fn stdout_hangup() {
        if let Ok(stdout) = rustix::stdio::stdout().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd_unchecked)
        {
            while let Ok(state) = stdout.ready(Interest::WRITABLE).await {
                if state.is_write_closed() {
                    return;
                }
                // Sleeps until the state changes again.
                _ = stdout.try_io(|| Err::<(), _>(std::io::ErrorKind::WouldBlock.into()));
            }
        }
        std::future::pending().await
    }

    /// Lets the reader see the end of the output while we still run.
    pub(crate) fn close_stdout() {
        _ = std::fs::File::options().write(true).open("/dev/null").map(rustix::stdio::dup2_stdout);
    }

    fn is_pipe(fd: BorrowedFd) -> bool {
        fstat(fd).is_ok_and(|stat| matches!(FileType::from_raw_mode(stat.st_mode), FileType::Fifo | FileType::Socket))
    }

    fn unblock(fd: BorrowedFd) -> Result<Option<(OwnedFd, RestoreFlags)>> {
        if !is_pipe(fd) {
            return Ok(None);
        }
        let blocking = RestoreFlags(fd.try_clone_to_owned()?, fcntl_getfl(fd)?);
        fcntl_setfl(fd, blocking.1 | OFlags::NONBLOCK)?;
        Ok(Some((fd.try_clone_to_owned()?, blocking)))
    }
}

#[cfg(windows)]
mod os {
    use std::io::{IsTerminal, Result};

    use super::{Reader, Writer};

    pub(crate) struct RestoreFlags;

    pub(crate) fn stdin_is_pipe() -> bool {
        !std::io::stdin().is_terminal()
    }

    pub(crate) fn stdin() -> Result<(Reader, Option<RestoreFlags>)> {
        Ok((Box::new(tokio::io::stdin()), None))
    }

    pub(crate) fn stdout() -> Result<(Writer, Option<RestoreFlags>)> {
        Ok((Box::new(tokio::io::stdout()), None))
    }

    /// Only a write can tell.
    pub(crate) async fn stdout_hangup() {
        std::future::pending().await
    }

    /// The reader sees the end when we exit.
    pub(crate) fn close_stdout() {}
}
