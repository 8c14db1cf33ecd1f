//! The flags that decide which tools a client may see and call.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use mcp_bridge_common::config::{ToolPolicy, Transport};
use mcp_bridge_common::glob::Glob;
use mcp_bridge_common::rights::name_glob;

use crate::config::files::FileGrants;
use crate::config::pins::ToolPins;
use crate::config::server_list::ToolFilter;
use crate::config::usage;

#[derive(Args, Default)]
#[command(next_help_heading = "Tool policy")]
pub(super) struct PolicyFlags {
    /// Offer only the tools whose names match, such as 'read_*' or 'SERVER/read_*'; repeatable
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
        rules: ToolPolicy,
        transport: Transport,
        files: &FileGrants,
        server: Option<&str>,
    ) -> Result<ToolPolicy> {
        if transport == Transport::Ndjson && (rules.has_rules() || self.pin_tools.is_some()) {
            return Err(usage("a tool policy cannot be enforced under --transport ndjson, whose lines are not MCP"));
        }
        let pins = self.pin_tools.as_deref().map(|file| ToolPins::new(file, server)).transpose()?;
        Ok(ToolPolicy { pin_tools: pins.map(|pins| files.grant_pins(pins)), ..rules })
    }

    /// For the tools that both the flags and an entry of a list leave on.
    pub(super) fn rules(&self, entry: &ToolFilter, server: Option<&str>) -> ToolPolicy {
        let at_server = |globs: &[String], new: fn(&str) -> Glob| {
            let names = globs.iter().filter(|glob| glob.contains('/')).filter_map(|glob| name_glob(glob, server?, new));
            Vec::from_iter(names.map(|glob| glob.text).filter(|text| !text.is_empty()).chain(globs.iter().cloned()))
        };
        let allowed = (!self.allow_tool.is_empty()).then(|| at_server(&self.allow_tool, Glob::allowing));
        let ToolFilter { allowed, denied } =
            ToolFilter { allowed, denied: at_server(&self.deny_tool, Glob::denying) }.and(entry);
        ToolPolicy { allow_tools: allowed, deny_tools: denied, pin_tools: None }
    }

    /// A warning for each `SERVER/NAME` that is about none of these.
    pub(super) fn unmatched_servers(&self, servers: &[&str]) -> Vec<String> {
        let is_unmatched = |glob: &&String| {
            glob.contains('/') && servers.iter().all(|it| name_glob(glob, it, Glob::denying).is_none())
        };
        let globs = self.allow_tool.iter().chain(&self.deny_tool).filter(is_unmatched);
        globs
            .map(|glob| format!("the tool glob {glob} matches no server; the list has: {}", servers.join(", ")))
            .collect()
    }

    pub(super) fn has_globs(&self) -> bool {
        !self.allow_tool.is_empty() || !self.deny_tool.is_empty()
    }
}

fn glob(text: &str) -> Result<String, String> {
    mcp_bridge_common::check_tool_glob(text.trim()).map(|()| text.trim().to_owned())
}
