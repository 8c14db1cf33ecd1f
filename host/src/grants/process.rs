//! Child processes, and wasm servers that behave like them, as channels.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use mcp_bridge_process::{Launch, Sandbox, Spawned, Stop, Tree};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::running::{Pipes, RunningServer, ServerExit};
use super::wasm_server::WasmServer;
use crate::channel::{ChannelHandle, EventSender, OutputReceiver};
use crate::sandbox::{self, ConfinedCommand, ConfinedProcess};
use crate::wasm::machine::{Event, FailureKind, Termination};
use crate::wasm::{Loader, WasmLimits};

/// How long a process gets to exit after it has lost its input, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) struct ProcessGrant {
    server: ServerProgram,
    /// With it, a process is the user's own program, and may close its input and carry on.
    passed_signals: Option<broadcast::Sender<Stop>>,
    running: JoinSet<()>,
}

enum ServerProgram {
    Native(Launch),
    Confined(ConfinedCommand),
    Wasm(Arc<WasmServer>),
}

struct NativeProcess {
    tree: Tree,
    confined: Option<ConfinedProcess>,
}

impl ProcessGrant {
    pub(crate) fn new(
        launch: Launch,
        passed_signals: Option<broadcast::Sender<Stop>>,
        limits: WasmLimits,
        loader: &Loader,
    ) -> Result<Self> {
        if let Some(sandbox) = &launch.sandbox {
            info!("the server is confined, with {}", grants(sandbox));
        }
        let server = if launch.is_wasm() {
            ServerProgram::Wasm(WasmServer::load(launch, limits, loader)?)
        } else if launch.sandbox.is_some() {
            ServerProgram::Confined(ConfinedCommand::new(launch)?)
        } else {
            ServerProgram::Native(launch)
        };
        Ok(Self { server, passed_signals, running: JoinSet::new() })
    }

    pub(super) fn spawn(&mut self, handle: &mut ChannelHandle) -> Result<(), String> {
        while self.running.try_join_next().is_some() {}
        self.start(handle).map_err(|error| format!("the server cannot be started: {error}"))
    }

    pub(super) async fn wait_for_all(&mut self) {
        while self.running.join_next().await.is_some() {}
    }

    fn start(&mut self, handle: &mut ChannelHandle) -> io::Result<()> {
        let signals = self.passed_signals.as_ref().map(broadcast::Sender::subscribe);
        match &self.server {
            ServerProgram::Native(launch) => {
                let (pipes, process) = NativeProcess::new(launch.spawn()?, None)?;
                self.running.spawn(supervise(pipes, process, handle.to_core(), handle.output(), signals));
            }
            ServerProgram::Confined(command) => {
                self.running.spawn(run_confined(command.clone(), handle.to_core(), handle.output(), signals));
            }
            ServerProgram::Wasm(server) => {
                let (pipes, instance) = server.spawn()?;
                self.running.spawn(supervise(pipes, instance, handle.to_core(), handle.output(), signals));
            }
        }
        Ok(())
    }
}

impl NativeProcess {
    fn new(
        Spawned { stdin, stdout, stderr, tree }: Spawned,
        confined: Option<ConfinedProcess>,
    ) -> io::Result<(Pipes<ChildStdin, impl AsyncRead + Unpin + Send, ChildStderr>, Self)> {
        #[cfg(unix)]
        crate::os::pipe::widen(&stdin);
        Ok((Pipes { stdin, stdout: tuned(stdout)?, stderr }, Self { tree, confined }))
    }
}

impl RunningServer for NativeProcess {
    async fn wait(&mut self) -> ServerExit {
        let exit = self.tree.wait().await;
        ServerExit { exit, cause: self.confined.as_ref().and_then(|confined| confined.cause(exit)) }
    }

    fn signal(&self, stop: Stop) {
        self.tree.signal(stop);
    }

    async fn end(&mut self, grace: Duration) {
        self.tree.end(grace).await;
    }
}

fn grants(sandbox: &Sandbox) -> String {
    let list = |items: Vec<String>| if items.is_empty() { "nothing".into() } else { items.join(", ") };
    let [read, write] =
        [&sandbox.read, &sandbox.write].map(|paths| list(paths.iter().map(|path| format!("{path:?}")).collect()));
    let hosts = sandbox.hosts.iter().map(ToString::to_string);
    let net = list(hosts.chain(sandbox.ports.iter().map(|port| format!(":{port}"))).collect());
    let paths = sandbox.deny_read.iter().chain(&sandbox.deny_write).map(|path| format!("{path:?}"));
    let exceptions = Vec::from_iter(paths.chain(sandbox.denied_hosts.iter().cloned()));
    let exceptions = if exceptions.is_empty() { String::new() } else { format!("; except {}", list(exceptions)) };
    format!("--allow-read {read}; --allow-write {write}; --allow-net {net}{exceptions}")
}

/// The core's first messages wait in `input` while a package is fetched.
async fn run_confined(
    command: ConfinedCommand,
    to_core: EventSender,
    input: OutputReceiver,
    mut signals: Option<broadcast::Receiver<Stop>>,
) {
    let starting = async {
        let (spawned, confined) = sandbox::spawn(&command.prepare().await?)?;
        anyhow::Ok(NativeProcess::new(spawned, Some(confined))?)
    };
    let (code, reason) = tokio::select! {
        started = starting => match started {
            Ok((pipes, process)) => return supervise(pipes, process, to_core, input, signals).await,
            Err(error) => (1, format!("{error:#}")),
        },
        Some(stop) = async { signals.as_mut()?.recv().await.ok() } => (stop.exit_code(), stop.to_string()),
        () = to_core.closed() => return,
    };
    if signals.is_some() {
        warn!("the server was not started: {reason}");
    }
    to_core.send(Event::Exited(Termination { channel: to_core.channel(), code, reason }));
}

async fn supervise<In, Out, Err>(
    Pipes { stdin, stdout, stderr }: Pipes<In, Out, Err>,
    mut server: impl RunningServer,
    to_core: EventSender,
    mut input: OutputReceiver,
    mut signals: Option<broadcast::Receiver<Stop>>,
) where
    In: AsyncWrite + Unpin + Send + 'static,
    Out: AsyncRead + Unpin + Send + 'static,
    Err: AsyncRead + Unpin + Send + 'static,
{
    // Tasks of their own, so that a message wakes only the one that it concerns.
    let (mut writer, mut readers) = (JoinSet::new(), JoinSet::new());
    let is_transparent = signals.is_some();
    writer.spawn(async move {
        if input.copy_to(stdin).await.is_err() && !is_transparent {
            // Usually it is exiting, and its status says more.
            tokio::time::sleep(GRACE).await;
            input.to_core().fail(FailureKind::Broken, "the server closed its input");
        }
        while input.next().await.is_some() {}
    });
    let (out, err) = (to_core.clone(), to_core.clone());
    readers.spawn(async move {
        out.send_all(Event::Data, stdout).await;
        out.end();
    });
    readers.spawn(async move {
        if let Some(stderr) = stderr {
            err.send_all(Event::Diagnostics, stderr).await;
        }
    });

    let ServerExit { exit, cause } = loop {
        tokio::select! {
            exit_report = server.wait() => break exit_report,
            Some(stop) = async { signals.as_mut()?.recv().await.ok() } => server.signal(stop),
            () = to_core.closed() => {
                server.end(GRACE).await;
                return;
            }
        }
    };
    writer.abort_all();
    tokio::select! {
        _ = readers.join_all() => {}
        () = to_core.closed() => return,
    }
    let reason = cause.as_ref().map_or_else(|| exit.to_string(), |cause| format!("{exit}; {cause}"));
    // There the core passes on the code alone.
    if is_transparent && cause.is_some() {
        warn!("the server exited: {reason}");
    }
    to_core.send(Event::Exited(Termination { channel: to_core.channel(), code: exit.code, reason }));
}

#[cfg(unix)]
fn tuned(stdout: ChildStdout) -> io::Result<crate::os::pipe::Reader> {
    crate::os::pipe::Reader::new(std::os::fd::AsFd::as_fd(&stdout).try_clone_to_owned()?)
}

#[cfg(windows)]
fn tuned(stdout: ChildStdout) -> io::Result<ChildStdout> {
    Ok(stdout)
}
