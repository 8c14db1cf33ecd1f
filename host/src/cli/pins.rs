//! `pins`: the tools that `--pin-tools` withholds, and accepting their changes.

use std::path::PathBuf;

use clap::Args;

use crate::commands::pins::{Accept, PinReview};

const EXAMPLES: &str = "Examples:
  mcp-bridge-host pins pins.json
  mcp-bridge-host pins pins.json --accept send_mail";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct PinsArgs {
    /// The file that you gave to --pin-tools
    file: PathBuf,
    /// Show and accept only the changes of the server with this name
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Accept the new definition of a tool, given as TOOL or SERVER/TOOL; repeatable
    #[arg(long, value_name = "TOOL")]
    accept: Vec<String>,
    /// Accept every change
    #[arg(long, conflicts_with = "accept")]
    accept_all: bool,
}

impl PinsArgs {
    pub(crate) fn into_review(self) -> PinReview {
        let accept = if self.accept_all { Accept::All } else { Accept::Tools(self.accept) };
        PinReview { file: self.file, server: self.server, accept }
    }
}
