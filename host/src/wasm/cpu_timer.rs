//! A time limit for wasm that may wait for as long as it likes, but not compute.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wasmtime::{Store, UpdateDeadline};

use super::TickGuard;
use super::limits::WasmLimits;

/// Counts the engine's ticks since an instance last waited for anything.
pub(crate) struct CpuTimer(Arc<AtomicU64>);

impl CpuTimer {
    /// The store's code is interrupted when it has computed for too long, or is no longer wanted.
    pub(crate) fn set<T>(
        store: &mut Store<T>,
        limits: WasmLimits,
        is_wanted: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        let cpu_timer = Self(Arc::default());
        let ticks = cpu_timer.0.clone();
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |_| {
            let may_go_on = ticks.fetch_add(1, Relaxed) < limits.epochs() && is_wanted();
            Ok(if may_go_on { UpdateDeadline::Continue(1) } else { UpdateDeadline::Interrupt })
        });
        cpu_timer
    }

    /// The instance has waited whenever `run` is polled again.
    pub(crate) async fn watch<T>(&self, run: impl Future<Output = T>) -> T {
        let mut run = pin!(run);
        poll_fn(|context| {
            self.0.store(0, Relaxed);
            let _ticks = TickGuard::new();
            run.as_mut().poll(context)
        })
        .await
    }
}
