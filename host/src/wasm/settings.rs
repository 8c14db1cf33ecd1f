//! The engine's settings. The build script shares them, since precompiled code loads only into an
//! engine like the one that made it.

pub(crate) fn config() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true).generate_address_map(false);
    config
}
