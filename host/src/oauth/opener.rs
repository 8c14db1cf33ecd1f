//! Starts the user's browser.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use reqwest::Url;
use tracing::warn;

const OPENER: &[&str] = if cfg!(windows) {
    &["rundll32", "url.dll,FileProtocolHandler"]
} else if cfg!(target_os = "macos") {
    &["open"]
} else {
    &["xdg-open"]
};

/// The browser is the user's, and outlives us.
pub(super) fn open(url: &Url) -> Result<()> {
    let mut words = match std::env::var("BROWSER").unwrap_or_default().trim() {
        "none" => return Ok(()),
        "" => OPENER.iter().map(|word| (*word).to_owned()).collect(),
        path if std::path::Path::new(path).is_file() => vec![path.to_owned()],
        line => mcp_bridge_process::split_command(line).context("BROWSER is invalid")?,
    };
    if !words.iter().any(|word| word.contains("%s")) {
        words.push("%s".into());
    }
    let program = words.remove(0);
    let mut command = Command::new(&program);
    command.args(words.iter().map(|word| word.replace("%s", url.as_str())));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut child = command.spawn().with_context(|| program.clone())?;
    std::thread::spawn(move || {
        if let Some(status) = child.wait().ok().filter(|status| !status.success()) {
            warn!("{program} ended with {status}; open that address yourself, or see --device-code");
        }
    });
    Ok(())
}
