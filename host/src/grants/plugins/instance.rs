//! Runs a plugin in wasmtime. A hook that runs for long takes turns with the rest of the bridge.

use std::sync::Arc;

use anyhow::Result;
pub(super) use bindings::exports::mcp_bridge::plugin::hooks::Verdict;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::Component;
use wasmtime::{Store, UpdateDeadline};

use crate::wasm::{self, MemoryLimiter, TickGuard, WasmLimits};

mod bindings {
    wasmtime::component::bindgen!({ path: "../wit/plugin", world: "plugin", exports: { default: async } });
}

/// Of one plugin. Each has several memory mappings, and Linux gives a process about 65,000.
const MAX_INSTANCES: usize = 2048;

#[derive(Clone, Copy)]
pub(super) enum Hook {
    BeforeStdin,
    AfterStdout,
    AfterStderr,
}

pub(super) struct Plugin {
    linked: bindings::PluginPre<PluginState>,
    config: String,
    limits: WasmLimits,
    permits: Arc<Semaphore>,
    pub(super) max_line: usize,
}

pub(super) struct PluginInstance {
    store: Store<PluginState>,
    exports: bindings::Plugin,
    epochs_per_call: u64,
}

struct PluginState {
    limiter: MemoryLimiter,
    epochs_left: u64,
    _permit: OwnedSemaphorePermit,
}

impl Plugin {
    pub(super) fn link(component: &Component, config: String, limits: WasmLimits, max_line: usize) -> Result<Self> {
        let linked = bindings::PluginPre::new(wasm::link_to_traps(component)?)?;
        Ok(Self { linked, config, limits, permits: Arc::new(Semaphore::new(MAX_INSTANCES)), max_line })
    }

    /// The error is worded to follow the plugin's name, as is that of a call.
    pub(super) async fn instantiate(&self) -> Result<PluginInstance, String> {
        let permit = self.permits.clone().try_acquire_owned();
        let _permit = permit.map_err(|_| format!("already serves {MAX_INSTANCES} connections"))?;
        let epochs_per_call = self.limits.epochs();
        let state =
            PluginState { limiter: MemoryLimiter::new(self.limits.memory), epochs_left: epochs_per_call, _permit };
        let mut store = Store::new(self.linked.engine(), state);
        store.limiter(|state| &mut state.limiter);
        store.set_hostcall_fuel(self.limits.memory);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().epochs_left = store.data().epochs_left.saturating_sub(1);
            Ok(match store.data().epochs_left {
                0 => UpdateDeadline::Interrupt,
                _ => UpdateDeadline::YieldCustom(1, Box::pin(yield_to_others())),
            })
        });
        let _ticks = TickGuard::new();
        let exports = self.linked.instantiate_async(&mut store).await.map_err(|error| explain(&store, &error))?;
        let configured = exports.mcp_bridge_plugin_hooks().call_configure(&mut store, &self.config).await;
        configured.map_err(|error| explain(&store, &error))?.map_err(|error| format!("refuses its config: {error}"))?;
        Ok(PluginInstance { store, exports, epochs_per_call })
    }
}

impl PluginInstance {
    /// After an error the instance cannot be used again.
    pub(super) async fn call(&mut self, hook: Hook, line: &str) -> Result<Verdict, String> {
        let (store, hooks) = (&mut self.store, self.exports.mcp_bridge_plugin_hooks());
        store.data_mut().epochs_left = self.epochs_per_call;
        store.set_epoch_deadline(1);
        let _ticks = TickGuard::new();
        let verdict = match hook {
            Hook::BeforeStdin => hooks.call_before_stdin(store, line).await,
            Hook::AfterStdout => hooks.call_after_stdout(store, line).await,
            Hook::AfterStderr => hooks.call_after_stderr(store, line).await,
        };
        verdict.map_err(|error| explain(&self.store, &error))
    }
}

/// Long enough for another client's call to go all the way through.
async fn yield_to_others() {
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
}

fn explain(store: &Store<PluginState>, error: &wasmtime::Error) -> String {
    store.data().limiter.explain(error, "--plugin-memory", "--plugin-timeout")
}
