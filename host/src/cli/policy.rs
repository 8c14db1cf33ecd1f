//! The flags that decide which tools a client may see and call.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use mcp_bridge_common::config::{ToolPolicy, Transport};

use crate::config::files::FileGrants;
use crate::config::pins::ToolPins;
use crate::config::server_list::ToolFilter;
use crate::config::usage;

#[derive(Args, Default)]
#[command(next_help_heading = "Tool policy")]
pub(super) struct PolicyFlags {
    /// Offer only the tools whose names match, such as 'read_*'; repeatable
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = glob)]
    allow_tool: Vec<String>,
    /// Hide the tools whose names match, and refuse calls to them; repeatable
    #[arg(long, alias = "ignore-tool", value_name = "GLOB", value_delimiter = ',', value_parser = glob)]
    deny_tool: Vec<String>,
    /// Store each tool's definition in this file, and withhold a tool whose definition changes
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pin_tools: Option<PathBuf>,
}

impl PolicyFlags {
    /// Grants the file of pins, if there is one.
    pub(super) fn load(
        &self,
        entry: &ToolFilter,
        transport: Transport,
        files: &FileGrants,
        server: Option<&str>,
    ) -> Result<ToolPolicy> {
        let rules = self.rules(entry);
        if transport == Transport::Ndjson && (rules.has_rules() || self.pin_tools.is_some()) {
            return Err(usage("a tool policy cannot be enforced under --transport ndjson, whose lines are not MCP"));
        }
        let pins = self.pin_tools.as_deref().map(|file| ToolPins::new(file, server)).transpose()?;
        Ok(ToolPolicy { pin_tools: pins.map(|pins| files.grant_pins(pins)), ..rules })
    }

    /// For the tools that both the flags and an entry of a list leave on.
    pub(super) fn rules(&self, entry: &ToolFilter) -> ToolPolicy {
        let allowed = (!self.allow_tool.is_empty()).then(|| self.allow_tool.clone());
        let ToolFilter { allowed, denied } = ToolFilter { allowed, denied: self.deny_tool.clone() }.and(entry);
        ToolPolicy { allow_tools: allowed, deny_tools: denied, pin_tools: None }
    }

    pub(super) fn has_globs(&self) -> bool {
        !self.allow_tool.is_empty() || !self.deny_tool.is_empty()
    }
}

fn glob(text: &str) -> Result<String, String> {
    mcp_bridge_common::check_tool_glob(text.trim()).map(|()| text.trim().to_owned())
}
