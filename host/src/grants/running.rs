//! What a native process and a wasm server have in common.

use std::time::Duration;

use mcp_bridge_process::{Exit, Stop};

pub(super) struct Pipes<In, Out, Err> {
    pub(super) stdin: In,
    pub(super) stdout: Out,
    pub(super) stderr: Option<Err>,
}

pub(super) struct ServerExit {
    pub(super) exit: Exit,
    /// What we know of it beyond its status.
    pub(super) cause: Option<String>,
}

/// A running server. Dropping it kills the server.
pub(super) trait RunningServer: Send + 'static {
    /// Cancel-safe, and not called again once it has returned.
    fn wait(&mut self) -> impl Future<Output = ServerExit> + Send;
    fn signal(&self, stop: Stop);
    /// Gives it time to exit after the end of its input.
    fn end(&mut self, grace: Duration) -> impl Future<Output = ()> + Send;
}

impl ServerExit {
    pub(super) fn new(code: i32, cause: Option<String>) -> Self {
        Self { exit: Exit { code, signal: None }, cause }
    }
}
