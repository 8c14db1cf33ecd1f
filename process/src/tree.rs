//! A leader and its descendants.

use std::time::Duration;

use tokio::process::Child;
use tokio::time::timeout;

use crate::{Exit, Stop, os};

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
