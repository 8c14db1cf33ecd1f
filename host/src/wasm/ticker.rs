//! Advances the epoch, by which wasm's time limits are kept. Its thread sleeps while no wasm runs.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};

use wasmtime::Engine;

use super::limits::EPOCH;

static ENGINES: Mutex<Vec<Engine>> = Mutex::new(Vec::new());
static THREAD: OnceLock<Thread> = OnceLock::new();
static GUARDS: AtomicUsize = AtomicUsize::new(0);
/// Whether the thread will tick once more without being woken.
static IS_TICK_DUE: AtomicBool = AtomicBool::new(false);

/// Hold one during every call into wasm. Without it, no time limit is kept.
pub(crate) struct TickGuard(());

pub(super) fn register(engine: &Engine) {
    ENGINES.lock().unwrap_or_else(PoisonError::into_inner).push(engine.clone());
}

impl TickGuard {
    pub(crate) fn new() -> Self {
        // The thread clears the flag before it counts the guards, so one of us sees the other.
        GUARDS.fetch_add(1, SeqCst);
        if !IS_TICK_DUE.load(SeqCst) {
            IS_TICK_DUE.store(true, SeqCst);
            THREAD.get_or_init(|| thread::spawn(tick).thread().clone()).unpark();
        }
        Self(())
    }
}

impl Drop for TickGuard {
    fn drop(&mut self) {
        GUARDS.fetch_sub(1, SeqCst);
    }
}

fn tick() {
    loop {
        while !IS_TICK_DUE.load(SeqCst) && GUARDS.load(SeqCst) == 0 {
            thread::park();
        }
        IS_TICK_DUE.store(true, SeqCst);
        thread::sleep(EPOCH);
        ENGINES.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(Engine::increment_epoch);
        IS_TICK_DUE.store(false, SeqCst);
    }
}
