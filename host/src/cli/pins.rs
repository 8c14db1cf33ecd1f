//! `pins`: the tools that `--pin-tools` withholds, and accepting their changes.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::usage;
use crate::tool_pins;

const EXAMPLES: &str = "Examples:
  mcp-bridge-host pins pins.json
  mcp-bridge-host pins pins.json --accept send_mail";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Pins {
    /// The file of --pin-tools
    file: PathBuf,
    /// Keep to the server of this name in a list
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Accept the change of this tool, or of SERVER/TOOL; repeatable
    #[arg(long, value_name = "TOOL")]
    accept: Vec<String>,
    /// Accept every change
    #[arg(long, conflicts_with = "accept")]
    accept_all: bool,
}

impl Pins {
    pub(crate) fn run(self) -> Result<()> {
        ensure!(self.file.is_file(), "there is no file {}", self.file.display());
        let report = tool_pins::Pins::edit(&self.file, |pins| {
            let (mut report, mut unused) = (String::new(), self.accept.clone());
            if let Some(name) = self.server.as_ref().filter(|name| !pins.servers.contains_key(*name)) {
                let names = Vec::from_iter(pins.servers.keys().map(String::as_str)).join(", ");
                return Err(usage(format!("no server is named {name}; {} has: {names}", self.file.display())));
            }
            let is_chosen = |server: &String| self.server.as_ref().is_none_or(|name| name == server);
            for (server, tools) in pins.servers.iter_mut().filter(|(server, _)| is_chosen(server)) {
                for (tool, pin) in tools {
                    let Some(changed) = pin.changed.clone() else { continue };
                    let names = [tool.clone(), format!("{server}/{tool}")];
                    let is_accepted = self.accept_all || self.accept.iter().any(|name| names.contains(name));
                    unused.retain(|name| !names.contains(name));
                    let [name, was, now] = [&names[1], &pin.accepted, &changed].map(|text| visible(text));
                    report += &format!(
                        "{name}: {}\n  was {was}\n  now {now}\n",
                        if is_accepted { "accepted" } else { "withheld" }
                    );
                    if is_accepted {
                        *pin = tool_pins::Pin { accepted: changed, changed: None };
                    }
                }
            }
            unused.first().map_or(Ok(report), |name| Err(usage(format!("no change of {name} awaits acceptance"))))
        })?;
        Ok(std::io::stdout().write_all(if report.is_empty() { "no tool has changed\n" } else { &report }.as_bytes())?)
    }
}

/// A description can hide instructions in characters that a terminal does not show.
fn visible(text: &str) -> String {
    let show =
        |letter: char| if letter.is_ascii_graphic() { letter.to_string() } else { letter.escape_debug().to_string() };
    text.chars().map(show).collect()
}
