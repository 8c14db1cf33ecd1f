//! All that one instance has: its streams, its grants and its limits.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use anyhow::Result;
use mcp_bridge_process::{Launch, Sandbox};
use tokio::io::DuplexStream;
use wasmtime::component::ResourceTableError;
use wasmtime_wasi::cli::{AsyncStdinStream, AsyncStdoutStream, StdoutStream};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::OutputStream;
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::denials::DenialLog;
use super::{PIPE, TRAPPED, http};
use crate::grants::running::ServerExit;
use crate::wasm::{HttpHooks, MAX_HANDLES, MemoryLimiter, WasmLimits};

pub(super) struct Streams {
    pub(super) input: DuplexStream,
    pub(super) output: DuplexStream,
    pub(super) errors: DuplexStream,
}

pub(super) struct ServerContext {
    /// It serves components too.
    pub(super) wasi: WasiP1Ctx,
    pub(super) denials: DenialLog,
    http: WasiHttpCtx,
    http_hooks: HttpHooks,
    pub(super) limiter: MemoryLimiter,
    outputs: [Box<dyn OutputStream>; 2],
}

impl ServerContext {
    /// Call it on the instance's own runtime, which then carries the streams.
    pub(super) fn new(launch: &Launch, limits: WasmLimits, streams: Streams) -> Result<Self> {
        let sandbox = launch.sandbox.clone().unwrap_or_default();
        let [stdout, stderr] = [streams.output, streams.errors].map(|pipe| AsyncStdoutStream::new(PIPE, pipe));
        let outputs = [stdout.p2_stream(), stderr.p2_stream()];
        let mut wasi = WasiCtxBuilder::new();
        wasi.stdin(AsyncStdinStream::new(streams.input)).stdout(stdout).stderr(stderr);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        wasi.arg(Path::new(&launch.command[0]).file_name().unwrap_or_default().to_string_lossy());
        for argument in &launch.command[1..] {
            wasi.arg(argument.to_string_lossy());
        }
        for (name, value) in launch.env.iter().cloned().collect::<BTreeMap<_, _>>() {
            wasi.env(name.to_string_lossy(), value.to_string_lossy());
        }
        if let Some(cwd) = &launch.cwd {
            wasi.initial_cwd(guest_path(&path::absolute(cwd)?));
        }
        open_folders(&mut wasi, &sandbox)?;
        let mut wasi = wasi.build_p1();
        wasi.ctx().table.set_max_capacity(MAX_HANDLES);
        let denials = DenialLog::default();
        let http_hooks = http::http_hooks(sandbox, denials.clone());
        Ok(Self {
            wasi,
            denials,
            http: WasiHttpCtx::new(),
            http_hooks,
            limiter: MemoryLimiter::new(limits.memory),
            outputs,
        })
    }

    /// Delivers what was written last.
    pub(super) async fn flush(&mut self) {
        for output in &mut self.outputs {
            if output.flush().is_ok() {
                output.ready().await;
            }
        }
    }

    pub(super) fn exit_report(&self, outcome: wasmtime::Result<i32>) -> ServerExit {
        let exit = outcome.or_else(|error| error.downcast().map(|I32Exit(code)| code));
        let cause = match &exit {
            Ok(0) => None,
            Ok(_) => self.limiter.was_exceeded().then(|| "ran out of memory (--max-memory)".into()),
            Err(error) if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
                Some(format!("held more than {MAX_HANDLES} files, streams and requests open"))
            }
            Err(error) => Some(self.limiter.explain(error, "--max-memory", "--step-timeout")),
        };
        ServerExit::new(exit.unwrap_or(TRAPPED), cause.map(|cause| format!("it {cause}")))
    }
}

impl WasiView for ServerContext {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

impl WasiHttpView for ServerContext {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.http_hooks, table: self.wasi.ctx().table, ctx: &mut self.http }
    }
}

/// A folder goes by its absolute path, and also by the relative one that the user typed.
fn open_folders(wasi: &mut WasiCtxBuilder, sandbox: &Sandbox) -> Result<()> {
    let writable = sandbox.write.iter().map(|folder| folder.canonicalize()).collect::<Result<Vec<_>, _>>()?;
    for folder in sandbox.read.iter().chain(&sandbox.write) {
        let real = folder.canonicalize()?;
        // A program uses the nearest folder, so a read-only one would hide a writable one around it.
        let is_writable = writable.iter().any(|outer| real.starts_with(outer));
        let access = if is_writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
        let mut names = vec![path::absolute(folder)?, folder.clone()];
        if cfg!(unix) && !names.contains(&real) {
            names.push(real.clone());
        }
        names.dedup();
        for name in names {
            wasi.preopened_dir(&real, guest_path(&name), access)?;
        }
    }
    Ok(())
}

/// With forward slashes, and none at the end.
fn guest_path(path: &Path) -> String {
    let tidy: PathBuf =
        path.strip_prefix(".").ok().filter(|rest| *rest != Path::new("")).unwrap_or(path).components().collect();
    tidy.to_string_lossy().replace(path::MAIN_SEPARATOR, "/")
}
