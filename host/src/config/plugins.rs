//! The plugins to load.

use std::path::PathBuf;

use crate::wasm::WasmLimits;

/// A plugin as the user named it.
#[derive(Clone)]
pub(crate) struct PluginFile {
    pub(crate) file: PathBuf,
    /// A JSON object. It may hold secrets, so the core does not get it.
    pub(crate) config: String,
}

#[derive(Clone, Default)]
pub(crate) struct PluginOptions {
    pub(crate) plugins: Vec<PluginFile>,
    pub(crate) limits: WasmLimits,
    pub(crate) max_message: usize,
}

impl PluginFile {
    /// For people, clients among them, so without its folder.
    pub(crate) fn name(&self) -> String {
        self.file.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}
