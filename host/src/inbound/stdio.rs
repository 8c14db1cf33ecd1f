//! A client on our own standard streams, or on those of a program that we start for it.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::Result;
use mcp_bridge_process::{Launch, Spawned, Stop, Tree};
use tokio::sync::broadcast;
use tokio::task::{JoinHandle, JoinSet};
use tracing::error;

use super::streams::{self, RestoreFlags};
use crate::channel::{EventSender, OutputReceiver};
use crate::engine::driver::Driver;
use crate::os::blocking::write_all;
use crate::wasm::machine::{Event, FailureKind};

const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct StdioFront {
    /// Each says whether all was written that had a reader.
    writers: JoinSet<bool>,
    client: Option<JoinHandle<i32>>,
    _stdin_flags: Option<RestoreFlags>,
}

impl StdioFront {
    pub(crate) fn start(
        driver: &mut Driver,
        client: Option<&Launch>,
        signals: broadcast::Receiver<Stop>,
    ) -> Result<Self> {
        let ((mut main, to_core), (mut errors, _)) = (driver.inbox.open(0), driver.inbox.open(1));
        let (output, mut writers) = (main.output(), JoinSet::new());
        writers.spawn(copy_errors(errors.output()));
        driver.channels.extend([(0, main), (1, errors)]);

        if let Some(launch) = client {
            let Spawned { stdin, stdout, tree, .. } = launch.spawn()?;
            writers.spawn(copy_output(output, stdin));
            let reader = tokio::spawn(read_input(to_core.clone(), stdout));
            return Ok(Self {
                writers,
                client: Some(tokio::spawn(watch_client(tree, reader, to_core, signals))),
                _stdin_flags: None,
            });
        }
        let ((stdin, _stdin_flags), (stdout, stdout_flags)) = (streams::stdin()?, streams::stdout()?);
        let reader = tokio::spawn(read_input(to_core.clone(), stdin));
        // After its input has ended, nothing else would tell us that the client has been killed.
        let notice_hangup = async move {
            _ = reader.await;
            streams::stdout_hangup().await;
            to_core.fail(FailureKind::Broken, "the client has gone");
        };
        writers.spawn(async move {
            let is_written = tokio::select! {
            is_written = copy_output(output, stdout) => is_written,
            () = notice_hangup => true,
            };
            drop(stdout_flags);
            streams::close_stdout();
            is_written
        });
        Ok(Self { writers, client: None, _stdin_flags })
    }

    /// Delivers the rest of the output. A wrapped client's exit code stands in for the core's,
    /// unless the core had to give up while the client was still running.
    pub(crate) async fn finish(mut self, mut code: i32) -> i32 {
        while let Some(outcome) = self.writers.join_next().await {
            if code == 0 && matches!(outcome, Ok(false)) {
                code = 1;
            }
        }
        match self.client.take() {
            Some(client) if code == 0 => client.await.unwrap_or(1),
            Some(client) => tokio::time::timeout(GRACE, client).await.ok().and_then(Result::ok).unwrap_or(code),
            None => code,
        }
    }
}

async fn read_input(to_core: EventSender, input: impl tokio::io::AsyncRead + Unpin) {
    to_core.send_all(Event::Data, input).await;
    to_core.end();
}

async fn copy_output(mut output: OutputReceiver, destination: impl tokio::io::AsyncWrite + Unpin) -> bool {
    let Err(error) = output.copy_to(destination).await else { return true };
    output.to_core().fail(FailureKind::Broken, error.to_string());
    let has_no_reader = matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset);
    if !has_no_reader {
        error!("cannot write the output: {error}");
    }
    has_no_reader
}

/// The error stream is often shared with other processes, so it is left blocking.
async fn copy_errors(mut output: OutputReceiver) -> bool {
    while let Some(bytes) = output.next().await {
        _ = tokio::task::spawn_blocking(move || write_all(&mut std::io::stderr(), &bytes)).await;
    }
    true
}

async fn watch_client(
    mut tree: Tree,
    reader: JoinHandle<()>,
    to_core: EventSender,
    mut signals: broadcast::Receiver<Stop>,
) -> i32 {
    let exit = loop {
        tokio::select! {
            exit = tree.wait() => break exit,
            Ok(stop) = signals.recv() => tree.signal(stop),
        }
    };
    _ = tokio::time::timeout(GRACE, reader).await;
    to_core.fail(FailureKind::Broken, format!("the client exited: {exit}"));
    exit.code
}
