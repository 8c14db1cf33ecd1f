//! Unix: each leader is the child of a watchdog, which is this same executable.
//!
//! ```text
//! bridge ── socket ── watchdog ── leader ── descendants
//! ```
//!
//! The bridge writes signal numbers to the socket, a byte each. The socket's end, which the kernel
//! also brings about when the bridge is killed, means "kill the tree". The watchdog writes two
//! native-endian `i32`s: the leader's id at the start, and its wait status once the tree is gone.

mod fork;
mod signals;
mod watchdog;

use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::Stop;
use crate::sandbox::Confinement;
pub use signals::{Signals, reap_orphans, survive_file_size_limit};
pub use watchdog::take_over_if_helper;

/// Our end of the socket to a watchdog.
#[derive(Debug)]
pub(crate) struct TreeGuard {
    socket: tokio::net::UnixStream,
    report: Vec<u8>,
    shares_terminal: bool,
}

/// The returned child is the watchdog, but its pipes are the leader's.
pub(crate) fn spawn(
    mut command: Command,
    foreground: bool,
    confinement: Option<Confinement>,
) -> io::Result<(Child, TreeGuard)> {
    // With no terminal to share, a process group of its own is the better hold on a tree.
    let shares_terminal = foreground && std::fs::File::open("/dev/tty").is_ok();
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let socket = tokio::net::UnixStream::from_std(ours)?;
    fork::under_watchdog(&mut command, theirs.into(), shares_terminal, confinement)?;
    Ok((command.spawn()?, TreeGuard { socket, report: Vec::new(), shares_terminal }))
}

impl TreeGuard {
    pub(crate) async fn wait(&mut self, watchdog: &mut Child) -> ExitStatus {
        while self.socket.read_buf(&mut self.report).await.is_ok_and(|read| read > 0) {}
        let mut numbers = self.report.as_chunks().0.iter().copied().map(i32::from_ne_bytes);
        let leader = numbers.next().and_then(Pid::from_raw);
        let status = numbers.next().unwrap_or_else(|| {
            // Somebody killed the watchdog; the leader's group is all that we can still reach.
            leader.map(|leader| kill_process_group(leader, Signal::KILL));
            libc::SIGKILL
        });
        // Fails if `reap_orphans` came first, which is why the status comes through the socket.
        _ = watchdog.wait().await;
        ExitStatus::from_raw(status)
    }

    pub(crate) fn signal(&self, stop: Stop) {
        match stop {
            Stop::Interrupt if self.shares_terminal && signals::interrupt_was_typed() => {}
            Stop::Interrupt => self.send(libc::SIGINT),
            Stop::Terminate => self.send(libc::SIGTERM),
            Stop::Hangup => self.send(libc::SIGHUP),
            Stop::Other(number) => self.send(number),
        }
    }

    pub(crate) fn kill(&self) {
        self.send(libc::SIGKILL);
    }

    /// Writes directly, since tokio refuses until it has polled the socket once.
    /// An error means that the tree is gone already.
    fn send(&self, signal: i32) {
        _ = rustix::io::write(&self.socket, &[signal as u8]);
    }
}
