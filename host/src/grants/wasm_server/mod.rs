//! A WASI program as the server. To the core it is a process like any other.
//!
//! Each instance has a thread and a runtime of its own, so a busy one stalls nobody.

mod context;
mod denials;
mod file_hooks;
mod http;
mod program;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context::{ServerContext, Streams};
use mcp_bridge_process::{Launch, Stop};
use program::WasiProgram;
use tokio::io::{DuplexStream, duplex};
use tokio::sync::{oneshot, watch};
use wasmtime::Store;

use super::running::{Pipes, RunningServer, ServerExit};
use crate::os::runtime::block_on;
use crate::wasm::{CpuTimer, Loader, WasmLimits};

/// As much as a pipe to a process holds.
const PIPE: usize = 256 * 1024;
/// As a shell reports SIGABRT and SIGKILL.
const TRAPPED: i32 = 134;
const KILLED: i32 = 137;

/// Compiled and linked, so that an instance is cheap.
pub(super) struct WasmServer {
    program: WasiProgram,
    launch: Launch,
    limits: WasmLimits,
}

/// Dropping it stops the instance.
pub(super) struct ServerInstance {
    /// The exit code with which to stop.
    stop: watch::Sender<Option<i32>>,
    ended: oneshot::Receiver<ServerExit>,
}

impl WasmServer {
    pub(super) fn load(launch: Launch, limits: WasmLimits, loader: &Loader) -> Result<Arc<Self>> {
        let file = launch.cwd.clone().unwrap_or_default().join(&launch.command[0]);
        Ok(Arc::new(Self { program: WasiProgram::load(&file, loader)?, launch, limits }))
    }

    pub(super) fn spawn(
        self: &Arc<Self>,
    ) -> io::Result<(Pipes<DuplexStream, DuplexStream, DuplexStream>, ServerInstance)> {
        let [(stdin, input), (stdout, output), (stderr, errors)] = [(); 3].map(|()| duplex(PIPE));
        let (stop, stopped) = watch::channel(None);
        let (report, ended) = oneshot::channel();
        let server = self.clone();
        std::thread::Builder::new().name("wasm-server".into()).spawn(move || {
            let exit_report = block_on(server.run(Streams { input, output, errors }, stopped)).flatten();
            _ = report.send(exit_report.unwrap_or_else(|error| ServerExit::new(1, Some(format!("{error:#}")))));
        })?;
        Ok((Pipes { stdin, stdout, stderr: Some(stderr) }, ServerInstance { stop, ended }))
    }

    async fn run(&self, streams: Streams, mut stopped: watch::Receiver<Option<i32>>) -> Result<ServerExit> {
        let mut store = Store::new(self.program.engine(), ServerContext::new(&self.launch, self.limits, streams)?);
        store.limiter(|context| &mut context.limiter);
        let stop_request = stopped.clone();
        let cpu_timer = CpuTimer::set(&mut store, self.limits, move || matches!(stop_request.has_changed(), Ok(false)));
        let work = async {
            let outcome = cpu_timer.watch(self.program.run(&mut store)).await;
            store.data_mut().flush().await;
            store.data().exit_report(outcome)
        };
        let exit_report = tokio::select! {
            exit_report = work => Some(exit_report),
            _ = stopped.changed() => None,
        };
        Ok(match (*stopped.borrow(), exit_report) {
            (None, Some(exit_report)) => exit_report,
            (code, _) => ServerExit::new(code.unwrap_or(KILLED), None),
        })
    }
}

impl RunningServer for ServerInstance {
    async fn wait(&mut self) -> ServerExit {
        (&mut self.ended).await.unwrap_or_else(|_| ServerExit::new(TRAPPED, Some("its thread failed".into())))
    }

    /// WASI has no signals, so one that asks to stop has its default effect.
    fn signal(&self, stop: Stop) {
        if !matches!(stop, Stop::Other(_)) {
            self.stop.send_replace(Some(stop.exit_code()));
        }
    }

    async fn end(&mut self, grace: Duration) {
        _ = tokio::time::timeout(grace, &mut self.ended).await;
    }
}
