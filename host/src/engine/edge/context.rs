//! All that an instance has: its variables, the clock, randomness, our log and one way out.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use anyhow::Result;
use mcp_bridge_common::config::LogLevel;
use tokio::io::AsyncWrite;
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::p2::bindings::ProxyPre;
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::telemetry::{activity, log};
use crate::wasm::{HttpHooks, MAX_HANDLES, MemoryLimiter, WasmLimits};

const MAX_REPORT: usize = 4 << 20;

pub(super) struct EdgeContext {
    pub(super) limiter: MemoryLimiter,
    wasi: WasiCtx,
    table: ResourceTable,
    http: WasiHttpCtx,
    http_hooks: HttpHooks,
}

/// The component's error stream, which holds what it has written of a line.
struct LogStream(Vec<u8>, ReportSink);

/// Takes a line of the component's that is a report.
pub(super) type ReportSink = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// All of WASI is linked, since toolchains import more than they use. No folder or socket is granted.
pub(super) fn link(component: &Component) -> Result<ProxyPre<EdgeContext>> {
    let mut linker = Linker::new(component.engine());
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    Ok(ProxyPre::new(linker.instantiate_pre(component)?)?)
}

impl EdgeContext {
    pub(super) fn new(
        environment: &[(&str, String)],
        http_hooks: HttpHooks,
        reports: ReportSink,
        limits: WasmLimits,
    ) -> Self {
        let mut wasi = WasiCtx::builder();
        wasi.envs(environment)
            .stderr(LogStream(Vec::new(), reports))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Self {
            limiter: MemoryLimiter::new(limits.memory),
            wasi: wasi.build(),
            table,
            http: WasiHttpCtx::new(),
            http_hooks,
        }
    }
}

impl WasiView for EdgeContext {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for EdgeContext {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.http_hooks, table: &mut self.table, ctx: &mut self.http }
    }
}

impl IsTerminal for LogStream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for LogStream {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(Self(Vec::new(), self.1.clone()))
    }
}

impl AsyncWrite for LogStream {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut task::Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let is_report = self.0.first().or(piece.first()) == Some(&b'{') && activity::get().is_some();
            if self.0.len() < if is_report { MAX_REPORT } else { 2 * log::MAX_LINE } {
                self.0.extend(piece);
            }
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.0);
                if is_report { self.1(&line) } else { emit(String::from_utf8_lossy(&line).trim_end()) }
            }
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Our own component begins a line with its name and the level.
fn emit(line: &str) {
    let parts = line.strip_prefix("mcp-bridge: ").and_then(|rest| rest.split_once(": "));
    let (level, text) = match parts {
        Some(("error", text)) => (LogLevel::Error, text),
        Some(("warn" | "warning", text)) => (LogLevel::Warn, text),
        Some(("info" | "information", text)) => (LogLevel::Info, text),
        Some(("debug" | "trace", text)) => (LogLevel::Debug, text),
        _ => (LogLevel::Info, line),
    };
    log::emit(level, text);
}
