//! The engine's settings. The build script shares them, since precompiled code loads only into an
//! engine like the one that made it.

pub(crate) fn config(is_for_windows: bool) -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true).generate_address_map(false);
    // Only Windows and native debuggers use it, and LLVM's unwinder takes quadratic time to forget it.
    config.native_unwind_info(is_for_windows);
    config
}
