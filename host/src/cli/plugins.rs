//! The flags that load plugins.

use anyhow::{Context, Result};
use clap::Args;

use super::home;
use super::units::{self, Seconds};
use crate::config::document;
use crate::config::plugins::PluginFile;
use crate::wasm::WasmLimits;

const EXTENSION: &str = ".wasm";

#[derive(Args)]
pub(super) struct PluginFlags {
    /// Pass messages through a plugin; CONFIG is a JSON object, or a file with one
    #[arg(long, value_name = "FILE.wasm[=CONFIG]", hide_short_help = true)]
    plugin: Vec<String>,
    /// How much memory a plugin may use for each connection to the server
    #[arg(long, value_name = "SIZE", value_parser = units::size, default_value = "512MiB", hide_short_help = true)]
    plugin_memory: usize,
    /// How long a plugin may work on one line of traffic
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "10", hide_short_help = true)]
    plugin_timeout: Seconds,
}

impl PluginFlags {
    pub(super) fn limits(&self) -> WasmLimits {
        WasmLimits { memory: self.plugin_memory, step_time: self.plugin_timeout.0 }
    }

    pub(super) fn read(&self) -> Result<Vec<PluginFile>> {
        self.plugin.iter().map(|argument| named(argument)).collect()
    }
}

/// A folder's name may have `=` in it, and a config anything at all.
fn named(argument: &str) -> Result<PluginFile> {
    let Some(start) = argument.to_ascii_lowercase().find(&format!("{EXTENSION}=")) else {
        return Ok(PluginFile { file: home::expand(argument), config: "{}".into() });
    };
    let (file, config) = argument.split_at(start + EXTENSION.len());
    let config = &config[1..];
    let is_inline = config.trim().is_empty() || config.trim_start().starts_with(['{', '[']);
    let config =
        if is_inline { document::object_in_flag(config) } else { document::object_in_file(&home::expand(config)) };
    Ok(PluginFile { file: home::expand(file), config: config.with_context(|| format!("the config of {file}"))? })
}
