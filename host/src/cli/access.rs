//! `access`: what the file of `--access` comes to.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::commands::access::{self, Question};

const EXAMPLES: &str = "Examples:
  mcp-bridge-host access check ada git/git_push --access access.yaml
  mcp-bridge-host access check sub:1234 git/git_log --group engineering --access access.yaml";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct AccessArgs {
    #[command(subcommand)]
    action: Action,
    /// The file of roles
    #[arg(long, value_name = "FILE", global = true, default_value = "access.yaml")]
    access: PathBuf,
}

#[derive(Subcommand)]
enum Action {
    /// Say whether a caller may use a tool, and which line decides; exit with 1 if not
    Check {
        /// A key's name, or sub:VALUE for a token's subject
        caller: String,
        /// The server's name in its list, and its own name for the tool, prompt or resource
        #[arg(value_name = "SERVER/TOOL")]
        target: String,
        /// A group in the caller's token; repeatable
        #[arg(long, value_name = "NAME")]
        group: Vec<String>,
        /// Also check that the caller has a good key in this file
        #[arg(long, value_name = "FILE")]
        keys: Option<PathBuf>,
        /// Also warn of patterns that match no server of this list
        #[arg(long, value_name = "FILE")]
        servers: Option<PathBuf>,
    },
    /// Print keys and roles as the value of MCP_BRIDGE_CALLERS, for an edge on another runtime
    Export {
        /// The file of keys
        #[arg(long, value_name = "FILE", default_value = "keys.json")]
        keys: PathBuf,
    },
}

impl AccessArgs {
    pub(crate) fn run(self) -> Result<i32> {
        match self.action {
            Action::Check { caller, target, group, keys, servers } => {
                access::check(&self.access, &Question { caller, target, groups: group, keys, servers })
            }
            Action::Export { keys } => access::export(&self.access, &keys).map(|()| 0),
        }
    }
}
