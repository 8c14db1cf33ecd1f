//! `pins`: shows the tools that `--pin-tools` withholds, and accepts their changes.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::config::pins::{Pin, PinFile};
use crate::config::usage;

pub(crate) struct PinReview {
    pub(crate) file: PathBuf,
    /// With none, every server of the file.
    pub(crate) server: Option<String>,
    pub(crate) accept: Accept,
}

pub(crate) enum Accept {
    /// Each as `TOOL` or `SERVER/TOOL`.
    Tools(Vec<String>),
    All,
}

pub(crate) fn run(review: &PinReview) -> Result<()> {
    let file = &review.file;
    ensure!(file.is_file(), "there is no file {}", file.display());
    let report = PinFile::edit(file, |pins| {
        let named = if let Accept::Tools(names) = &review.accept { &names[..] } else { &[] };
        let (mut report, mut unused) = (String::new(), named.to_vec());
        if let Some(name) = review.server.as_ref().filter(|name| !pins.servers.contains_key(*name)) {
            let names = Vec::from_iter(pins.servers.keys().map(String::as_str)).join(", ");
            return Err(usage(format!("no server is named {name}; {} has: {names}", file.display())));
        }
        let is_chosen = |server: &String| review.server.as_ref().is_none_or(|name| name == server);
        for (server, tools) in pins.servers.iter_mut().filter(|(server, _)| is_chosen(server)) {
            for (tool, pin) in tools {
                let Some(changed) = pin.changed.clone() else { continue };
                let names = [tool.clone(), format!("{server}/{tool}")];
                let is_accepted = matches!(review.accept, Accept::All) || named.iter().any(|name| names.contains(name));
                unused.retain(|name| !names.contains(name));
                let [name, was, now] = [&names[1], &pin.accepted, &changed].map(|text| visible(text));
                report += &format!(
                    "{name}: {}\n  was {was}\n  now {now}\n",
                    if is_accepted { "accepted" } else { "withheld" }
                );
                if is_accepted {
                    *pin = Pin { accepted: changed, changed: None };
                }
            }
        }
        unused.first().map_or(Ok(report), |name| Err(usage(format!("{name} has no change to accept"))))
    })?;
    Ok(std::io::stdout().write_all(if report.is_empty() { "no tool has changed\n" } else { &report }.as_bytes())?)
}

/// A description can hide instructions in characters that a terminal does not show.
fn visible(text: &str) -> String {
    let show =
        |letter: char| if letter.is_ascii_graphic() { letter.to_string() } else { letter.escape_debug().to_string() };
    text.chars().map(show).collect()
}
