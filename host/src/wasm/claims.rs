//! Asks a core which guards it enforces.

use anyhow::Result;
use wasmtime::component::Component;

use super::limits::WasmLimits;
use super::{TickGuard, limited_store, link_to_traps, stopped};

mod bindings {
    wasmtime::component::bindgen!({ path: "../wit", world: "claims" });
}

const INTERFACE: &str = "mcp-bridge:core/guards@1.0.0";

/// Their names, or none if the core lacks the interface.
pub(crate) fn claimed_guards(core: &Component, limits: WasmLimits) -> Result<Option<Vec<String>>> {
    if core.get_export_index(None, INTERFACE).is_none() {
        return Ok(None);
    }
    let (linked, mut store) = (bindings::ClaimsPre::new(link_to_traps(core)?)?, limited_store(core.engine(), limits));
    let _ticks = TickGuard::new();
    let names = linked.instantiate(&mut store).and_then(|core| core.mcp_bridge_core_guards().call_enforced(&mut store));
    names.map(Some).map_err(|error| stopped(&store, &error))
}
