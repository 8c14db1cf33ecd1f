//! A leader and its descendants.

use std::time::Duration;

use tokio::process::Child;
use tokio::time::timeout;

use crate::{Exit, os};

/// A request to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// SIGINT, or Ctrl-C on Windows.
    Interrupt,
    /// SIGTERM, or Ctrl-Break and system shutdown on Windows.
    Terminate,
    /// SIGHUP, or the closing of the console on Windows.
    Hangup,
    /// No request to stop, but one of the signals that [`Signals::catch_others`](crate::Signals::catch_others) adds.
    Other(i32),
}

impl Stop {
    /// Of a process that it killed, as a shell reports it.
    pub fn exit_code(self) -> i32 {
        match self {
            Self::Hangup => 129,
            Self::Interrupt => 130,
            Self::Terminate => 143,
            Self::Other(number) => 128 + number,
        }
    }
}

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(crate::exit::signal_name(self.exit_code() - 128).unwrap_or("a signal"))
    }
}

/// A leader and its descendants. Dropping it kills them all.
#[derive(Debug)]
pub struct Tree {
    child: Child,
    guard: os::TreeGuard,
    exit: Option<Exit>,
}

impl Tree {
    pub(crate) fn new(child: Child, guard: os::TreeGuard) -> Self {
        Self { child, guard, exit: None }
    }

    /// Waits until the leader has exited and the rest of the tree is ended, so that its pipes close.
    /// Cancel-safe, and repeats its answer.
    pub async fn wait(&mut self) -> Exit {
        match self.exit {
            Some(exit) => exit,
            None => *self.exit.insert(self.guard.wait(&mut self.child).await.into()),
        }
    }

    /// Passes a signal on, unless the terminal has already sent it to the child too.
    pub fn signal(&self, stop: Stop) {
        if self.exit.is_none() {
            self.guard.signal(stop);
        }
    }

    /// Ends the tree once the caller has closed its stdin: waits up to `grace`, asks it to
    /// terminate, waits up to `grace` again, then kills it.
    pub async fn end(&mut self, grace: Duration) -> Exit {
        if let Ok(exit) = timeout(grace, self.wait()).await {
            return exit;
        }
        self.signal(Stop::Terminate);
        if let Ok(exit) = timeout(grace, self.wait()).await {
            return exit;
        }
        self.guard.kill();
        self.wait().await
    }
}
