//! The flags that decide which tools a client may see and call.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use crate::config::files::FileGrants;
use crate::config::pins::ToolPins;
use crate::config::server_list::ToolFilter;
use crate::config::usage;

#[derive(Args, Default)]
#[command(next_help_heading = "Tool policy")]
pub(super) struct PolicyFlags {
    /// Offer only the tools that match, such as 'read_*'; repeatable
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = glob)]
    allow_tool: Vec<String>,
    /// Hide and refuse the tools that match; repeatable
    #[arg(long, alias = "ignore-tool", value_name = "GLOB", value_delimiter = ',', value_parser = glob)]
    deny_tool: Vec<String>,
    /// Store each tool's definition here, and withhold one that changes
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pin_tools: Option<PathBuf>,
}

impl PolicyFlags {
    /// Keys of the core's configuration. `settings` are the verb's own.
    pub(super) fn load(&self, settings: &[Value], files: &FileGrants, server: Option<&str>) -> Result<Value> {
        let is_filtered = |part: &Value| !part["allowTools"].is_null() || !part["denyTools"].is_null();
        let is_used = self.has_globs() || self.pin_tools.is_some() || settings.iter().any(is_filtered);
        if is_used && settings.iter().any(|part| part["transport"] == "ndjson") {
            return Err(usage("a tool policy cannot hold under --transport ndjson, whose lines are not MCP"));
        }
        let pins = self.pin_tools.as_deref().map(|file| ToolPins::new(file, server)).transpose()?;
        let mut config = self.narrowed(&ToolFilter::default());
        config["pinTools"] = json!(pins.map(|pins| files.grant_pins(pins)));
        Ok(config)
    }

    /// The keys for the tools that both the flags and an entry of a list leave on.
    pub(super) fn narrowed(&self, entry: &ToolFilter) -> Value {
        let allowed = (!self.allow_tool.is_empty()).then(|| self.allow_tool.clone());
        let ToolFilter { allowed, denied } = ToolFilter { allowed, denied: self.deny_tool.clone() }.and(entry);
        json!({ "allowTools": allowed, "denyTools": (!denied.is_empty()).then_some(denied) })
    }

    pub(super) fn has_globs(&self) -> bool {
        !self.allow_tool.is_empty() || !self.deny_tool.is_empty()
    }
}

fn glob(text: &str) -> Result<String, String> {
    mcp_bridge_common::check_tool_glob(text.trim()).map(|()| text.trim().to_owned())
}
