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

fn named(argument: &str) -> Result<PluginFile> {
    let (file, config) = split(argument);
    let config = match config.unwrap_or("{}") {
        config if is_inline(config) => document::object_in_flag(config),
        path => document::object_in_file(&home::expand(path)),
    };
    Ok(PluginFile { file: home::expand(file), config: config.with_context(|| format!("the config of {file}"))? })
}

/// The file and the config. A folder's name may have `=` in it, and a config anything at all.
pub(super) fn split(argument: &str) -> (&str, Option<&str>) {
    let end = argument.to_ascii_lowercase().find(&format!("{EXTENSION}=")).map(|start| start + EXTENSION.len());
    end.map_or((argument, None), |end| (&argument[..end], Some(&argument[end + 1..])))
}

pub(super) fn is_inline(config: &str) -> bool {
    config.trim().is_empty() || config.trim_start().starts_with(['{', '['])
}
