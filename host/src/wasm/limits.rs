//! What somebody else's wasm may use up, and what to say when it has stopped.

use std::time::Duration;

use wasmtime::{ResourceLimiter, Trap};

/// The engine's clock ticks this often while wasm runs, so a time limit is kept to within twice this.
pub(crate) const EPOCH: Duration = Duration::from_millis(250);

/// Of WASI's. Each may hold one of the bridge's descriptors, or a buffer that --max-memory does not count.
pub(crate) const MAX_HANDLES: usize = 1024;
/// Each memory reserves gigabytes of address space, however small it is.
const MAX_MEMORIES: usize = 16;
const MAX_TABLES: usize = 64;
const MAX_INSTANCES: usize = 256;

#[derive(Clone, Copy, Default)]
pub(crate) struct WasmLimits {
    pub(crate) memory: usize,
    pub(crate) step_time: Duration,
}

/// One limit for all the memories and tables of a store.
pub(crate) struct MemoryLimiter {
    left: usize,
    was_exceeded: bool,
}

impl WasmLimits {
    /// One more than fit in the time, since the first tick may come at once.
    pub(crate) fn epochs(self) -> u64 {
        self.step_time.div_duration_f64(EPOCH).ceil() as u64 + 1
    }
}

impl MemoryLimiter {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { left: bytes, was_exceeded: false }
    }

    pub(crate) fn was_exceeded(&self) -> bool {
        self.was_exceeded
    }

    /// Why a call failed, to follow the name of what was called. The flags set its limits.
    pub(crate) fn explain(&self, error: &wasmtime::Error, memory_flag: &str, time_flag: &str) -> String {
        let cause = error.root_cause().to_string();
        let import = cause.strip_prefix("unknown import: ").and_then(|rest| rest.split(' ').next());
        match (error.downcast_ref(), import) {
            (Some(Trap::Interrupt), _) => format!("ran for too long ({time_flag})"),
            (_, Some(import)) => format!("called {import}, and is granted no import"),
            _ if self.was_exceeded => format!("ran out of memory ({memory_flag})"),
            // Wasmtime's error for this has no public type.
            _ if cause.contains("fuel") => format!("returned more at once than it may hold ({memory_flag})"),
            _ => format!("trapped: {cause}"),
        }
    }

    fn take(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> bool {
        if maximum.is_some_and(|maximum| desired > maximum) {
            self.was_exceeded = true;
            return false;
        }
        let left = self.left.checked_sub(desired.saturating_sub(current).saturating_mul(unit));
        self.left = left.unwrap_or(self.left);
        self.was_exceeded |= left.is_none();
        left.is_some()
    }
}

impl ResourceLimiter for MemoryLimiter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.take(current, desired, maximum, 1))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.take(current, desired, maximum, size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
