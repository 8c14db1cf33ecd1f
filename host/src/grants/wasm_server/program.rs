//! The two kinds of WASI program, linked and run.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use wasmtime::component::{self, Component};
use wasmtime::{Engine, InstancePre, Linker, Module, Store};
use wasmtime_wasi::p2::bindings::CommandPre;

use super::context::ServerContext;
use super::file_hooks;
use crate::wasm::Loader;

const MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";
const ENTRY: &str = "_start";

pub(super) enum WasiProgram {
    /// It exports wasi:cli/run.
    Component(CommandPre<ServerContext>),
    /// It is for WASI preview 1.
    Module(InstancePre<ServerContext>),
}

impl WasiProgram {
    pub(super) fn load(file: &Path, loader: &Loader) -> Result<Self> {
        let wasm = loader.read(file)?;
        let is_invalid = || format!("{} is not WebAssembly that the bridge can run", file.display());
        let linked = if wasm.starts_with(MODULE_HEADER) {
            Self::link_module(&loader.compile(&wasm).with_context(is_invalid)?)
        } else {
            Self::link_component(&loader.compile(&wasm).with_context(is_invalid)?)
        };
        linked.with_context(|| {
            format!("{} is neither a wasi:cli 0.2 component nor a WASI preview 1 command", file.display())
        })
    }

    pub(super) fn engine(&self) -> &Engine {
        match self {
            Self::Component(component) => component.engine(),
            Self::Module(module) => module.module().engine(),
        }
    }

    /// Returns the exit code, unless the program traps or calls `exit`.
    pub(super) async fn run(&self, store: &mut Store<ServerContext>) -> wasmtime::Result<i32> {
        match self {
            Self::Component(component) => {
                let command = component.instantiate_async(&mut *store).await?;
                Ok(command.wasi_cli_run().call_run(store).await?.is_err().into())
            }
            Self::Module(module) => {
                let instance = module.instantiate_async(&mut *store).await?;
                instance.get_typed_func::<(), ()>(&mut *store, ENTRY)?.call_async(store, ()).await.map(|()| 0)
            }
        }
    }

    fn link_component(component: &Component) -> Result<Self> {
        let mut linker = component::Linker::new(component.engine());
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        file_hooks::hook_component(&mut linker)?;
        Ok(Self::Component(CommandPre::new(linker.instantiate_pre(component)?)?))
    }

    fn link_module(module: &Module) -> Result<Self> {
        ensure!(module.get_export(ENTRY).is_some(), "it does not export {ENTRY}");
        let mut linker = Linker::new(module.engine());
        wasmtime_wasi::p1::add_to_linker_async(&mut linker, |context: &mut ServerContext| &mut context.wasi)?;
        file_hooks::hook_module(&mut linker)?;
        Ok(Self::Module(linker.instantiate_pre(module)?))
    }
}
