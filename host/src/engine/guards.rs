//! A core ignores the keys of its configuration that it does not know. So a guard that only a core can enforce
//! stops the start, unless the core says that it enforces it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_bridge_common::config::{Config, Guard};
use tracing::warn;
use wasmtime::component::Component;

use crate::wasm::{self, WasmLimits};

/// The guards that any of these asks for.
pub(crate) fn wanted(configs: &[&Config]) -> Vec<Guard> {
    Guard::ALL.into_iter().filter(|guard| configs.iter().any(|config| config.guards().contains(guard))).collect()
}

/// For a core that is not the embedded one, and came from `file`.
pub(crate) fn check(core: &Component, file: &Path, wanted: &[Guard], limits: WasmLimits) -> Result<()> {
    let file = file.display();
    if wanted.is_empty() {
        return Ok(());
    }
    let claimed = wasm::claimed_guards(core, limits).with_context(|| format!("cannot ask {file} what it enforces"))?;
    let may_start = |guard: &Guard| match &claimed {
        Some(names) => names.iter().any(|name| name == guard.name()),
        None => guard.is_released(),
    };
    let lacking = Vec::from_iter(wanted.iter().copied().filter(|guard| !may_start(guard)));
    ensure!(lacking.is_empty(), "the core {file} does not say that it enforces {}; use one that does", flags(&lacking));
    if claimed.is_none() {
        warn!(
            "the tool policy, pins and plugins are applied by the core, and this core is not the bridge's own; \
             it does not say whether it enforces {}",
            flags(wanted)
        );
    }
    Ok(())
}

fn flags(guards: &[Guard]) -> String {
    Vec::from_iter(guards.iter().map(|guard| guard.flags())).join(", ")
}
