//! Runs a core in wasmtime, within limits on its memory and on the time that a step may take.

mod cache;
mod claims;
mod cpu_timer;
mod http_hooks;
mod limits;
mod loader;
mod precompiled;
mod settings;
mod ticker;

use std::path::Path;

use anyhow::{Context, Result, anyhow};
pub(crate) use bindings::exports::mcp_bridge::core::machine;
pub(crate) use cache::folder as cache_folder;
pub(crate) use claims::claimed_guards;
pub(crate) use cpu_timer::CpuTimer;
pub(crate) use http_hooks::HttpHooks;
pub(crate) use limits::{MAX_HANDLES, MemoryLimiter, WasmLimits};
pub(crate) use loader::{Checksum, Loader};
use machine::{Event, Outcome};
pub(crate) use ticker::TickGuard;
use wasmtime::component::{Component, InstancePre, Linker, ResourceAny};
use wasmtime::{Engine, Store};

mod bindings {
    wasmtime::component::bindgen!({ path: "../wit", world: "core" });
}

pub(crate) static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bridge.wasm"));

/// A compiled and linked core, from which instances are cheap to make.
#[derive(Clone)]
pub(crate) struct Core {
    linked: bindings::CorePre<MemoryLimiter>,
    /// Whether it is any but the one that this binary carries.
    pub(crate) is_foreign: bool,
}

pub(crate) struct CoreInstance {
    store: Store<MemoryLimiter>,
    exports: bindings::Core,
    bridge: ResourceAny,
    epochs_per_step: u64,
}

impl Core {
    /// The embedded core, unless a file is given.
    pub(crate) fn load(loader: &Loader, file: Option<&Path>) -> Result<Self> {
        let (component, is_foreign) = component(loader, file)?;
        let linked = link_to_traps(&component).and_then(|linked| Ok(bindings::CorePre::new(linked)?));
        Ok(Self { linked: linked.with_context(|| missing_interface(file, "mcp-bridge:core/machine"))?, is_foreign })
    }

    pub(crate) fn component(&self) -> &Component {
        self.linked.instance_pre().component()
    }

    pub(crate) fn instantiate(&self, config: &str, limits: WasmLimits) -> Result<CoreInstance> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
        let (mut store, epochs_per_step) = (limited_store(self.linked.engine(), limits), limits.epochs());
        let _ticks = TickGuard::new();
        let exports = self.linked.instantiate(&mut store).map_err(|error| stopped(&store, &error))?;
        let created = exports.mcp_bridge_core_machine().bridge().call_create(&mut store, config, &seed);
        let bridge = created.map_err(|error| stopped(&store, &error))?.map_err(anyhow::Error::msg)?;
        Ok(CoreInstance { store, exports, bridge, epochs_per_step })
    }
}

impl CoreInstance {
    /// After an error the instance cannot be used again.
    pub(crate) fn step(&mut self, now: u64, events: &[Event]) -> Result<Outcome> {
        self.store.set_epoch_deadline(self.epochs_per_step);
        let outcome =
            self.exports.mcp_bridge_core_machine().bridge().call_step(&mut self.store, self.bridge, now, events);
        outcome.map_err(|error| stopped(&self.store, &error))
    }
}

/// The embedded one, unless a file is given; and whether it differs from that.
pub(crate) fn component(loader: &Loader, file: Option<&Path>) -> Result<(Component, bool)> {
    let Some(file) = file else {
        return Ok((precompiled::load(loader.engine()).or_else(|_| loader.compile(EMBEDDED))?, false));
    };
    let wasm = loader.read(file)?;
    let component =
        loader.compile(&wasm).with_context(|| format!("{} is not a WebAssembly component", file.display()))?;
    Ok((component, wasm != EMBEDDED))
}

pub(crate) fn missing_interface(file: Option<&Path>, interface: &str) -> String {
    let name = file.unwrap_or("the embedded core".as_ref()).display();
    format!("{name} is a component, but does not have the interface {interface}")
}

/// For a component that is to have no I/O.
pub(crate) fn link_to_traps<T: 'static>(component: &Component) -> Result<InstancePre<T>> {
    let mut linker = Linker::new(component.engine());
    linker.define_unknown_imports_as_traps(component)?;
    Ok(linker.instantiate_pre(component)?)
}

/// The time limit runs from now.
fn limited_store(engine: &Engine, limits: WasmLimits) -> Store<MemoryLimiter> {
    let mut store = Store::new(engine, MemoryLimiter::new(limits.memory));
    store.limiter(|limiter| limiter);
    store.set_epoch_deadline(limits.epochs());
    store.set_hostcall_fuel(limits.memory);
    store
}

fn stopped(store: &Store<MemoryLimiter>, error: &wasmtime::Error) -> anyhow::Error {
    anyhow!("the core {}", store.data().explain(error, "--max-memory", "--step-timeout"))
}
