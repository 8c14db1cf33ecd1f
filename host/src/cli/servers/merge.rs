//! The flags for living with many servers.

use anyhow::{Context, Result, ensure};
use clap::Args;
use mcp_bridge_common::config::{Lazy, Merge};
use sha2::{Digest, Sha256};

use crate::cli::units::{self, Seconds};
use crate::config::grant_numbers::CATALOG;
use crate::config::plan::{BackPlan, ServerPlan};
use crate::config::usage;
use crate::wasm;

#[derive(Args)]
#[command(next_help_heading = "Many servers")]
pub(in crate::cli) struct MergeFlags {
    /// Offer all servers of --servers as one, with tools named SERVER__TOOL
    #[arg(long)]
    pub(in crate::cli) merge: bool,
    /// Offer search_tools and call_tool in the place of all the merged tools
    #[arg(long, requires = "merge", hide_short_help = true)]
    search: bool,
    /// Cut the name of a merged tool or prompt to this many characters [default: 46]
    #[arg(long, requires = "merge", value_name = "N", value_parser = clap::value_parser!(u8).range(Merge::SHORTEST_NAME_LIMIT as i64..=128), hide_short_help = true)]
    max_name_length: Option<u8>,
    /// Apply edits to the file of --servers while the bridge runs
    #[arg(long, requires = "servers", conflicts_with = "server", hide_short_help = true)]
    pub(in crate::cli) watch: bool,
    /// Start a server at its first call, and stop it when it has been idle; lists come from a stored catalog
    #[arg(long, hide_short_help = true)]
    lazy: bool,
    /// How long a server may be idle under --lazy
    #[arg(long, requires = "lazy", value_name = "TIME", value_parser = units::period, default_value = "600", hide_short_help = true)]
    lazy_timeout: Seconds,
}

impl MergeFlags {
    /// With no members yet.
    pub(in crate::cli) fn config(&self) -> Merge {
        let defaults = Merge::default();
        Merge {
            search: self.search,
            max_name_length: self.max_name_length.map_or(defaults.max_name_length, Into::into),
            ..defaults
        }
    }

    /// For a verb that has one server.
    pub(in crate::cli) fn expect_no_set(&self) -> Result<()> {
        ensure!(!self.merge, usage("--merge takes all servers of a list: give --servers FILE, and no --server"));
        ensure!(!self.watch, usage("--watch is for a whole list: under connect, add --merge"));
        Ok(())
    }

    /// A server at a URL has nothing to start.
    pub(in crate::cli) fn make_lazy(&self, plan: &mut ServerPlan) -> Result<()> {
        let (true, BackPlan::Process(launch)) = (self.lazy, &plan.back) else { return Ok(()) };
        let cwd = std::path::absolute(launch.cwd.as_deref().unwrap_or(".".as_ref()))?;
        let entry = format!("{:?}", (&launch.command, &launch.env, cwd, plan.config.server.era));
        let folder = wasm::cache_folder().context("--lazy has no folder for its catalogs; set MCP_BRIDGE_CACHE_DIR")?;
        plan.catalog = Some(folder.join(format!("catalogs/{:.32x}.json", Sha256::digest(entry))));
        plan.config.server.lazy = Some(Lazy { catalog: CATALOG, idle_timeout: self.lazy_timeout.0 });
        Ok(())
    }
}
