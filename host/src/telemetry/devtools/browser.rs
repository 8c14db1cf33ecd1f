//! A browser with a scratch profile, for as long as we run.
//!
//! Browsers ignore a `devtools://` address on their command line, so the window is opened by remote
//! control. That goes over a pipe, which nobody else can reach. On Windows, where we cannot hand
//! over the pipe's descriptors, it goes over a loopback port of the browser's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::{SinkExt, StreamExt};
use mcp_bridge_process::{Launch, Spawned};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{ChildStderr, ChildStdin};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::http::Uri;
use tracing::debug;

use crate::os::private;

const HAS_PIPE: bool = cfg!(unix);
/// The browser reads commands from descriptor 3, and answers on 4.
const WITH_PIPE: [&str; 4] = ["/bin/sh", "-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"];
const FLAGS: [&str; 10] = [
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    // No prompt for the user's keys.
    "--password-store=basic",
    "--use-mock-keychain",
    // Edge would otherwise replace the process that we watch.
    "--edge-skip-compat-layer-relaunch",
];
/// How long the browser gets to exit after it has lost its pipe, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(500);

/// Returns when the browser has ended, which it does at the stop if not before.
pub(super) async fn show(program: PathBuf, page: &str, mut stopped: watch::Receiver<()>) -> Result<()> {
    let scratch = tempfile::TempDir::with_prefix("mcp-bridge-devtools-").context("cannot create a profile")?;
    let profile = scratch.path().join("profile");
    private::create_folder(&profile)?;
    let Spawned { stdin, stdout: _answers, stderr, mut tree } = launch(&program, &profile)?.spawn()?;
    let command = json!({ "id": 1, "method": "Target.createTarget", "params": { "url": page, "newWindow": true } });
    let control = async {
        // Most failures here mean that it is exiting, and its status says more.
        if let Err(error) = control(stdin, stderr, command.to_string()).await {
            debug!("lost the connection to the browser: {error}");
        }
        std::future::pending().await
    };
    tokio::select! {
        exit = tree.wait() => if exit.code != 0 {
            bail!("{} ended with {exit}; is there a display? (--log-level debug shows its output)", program.display());
        },
        _ = stopped.changed() => {}
        () = control => {}
    }
    tree.end(GRACE).await;
    Ok(())
}

fn launch(program: &Path, profile: &Path) -> Result<Launch> {
    let mut launch = Launch { command: vec![program.into()], ..Launch::default() };
    launch.check()?;
    let mut profile_flag = OsString::from("--user-data-dir=");
    profile_flag.push(profile);
    launch.command.push(profile_flag);
    launch.command.extend(FLAGS.map(OsString::from));
    // Chromium refuses to run as root in its sandbox.
    #[cfg(unix)]
    launch.command.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
    if HAS_PIPE {
        launch.command.splice(..0, WITH_PIPE.map(OsString::from));
    }
    launch.command.push(if HAS_PIPE { "--remote-debugging-pipe" } else { "--remote-debugging-port=0" }.into());
    Ok(launch)
}

/// Gives the browser its command, and logs what it says. It exits once `pipe` is dropped.
async fn control(mut pipe: ChildStdin, stderr: Option<ChildStderr>, command: String) -> Result<()> {
    if HAS_PIPE {
        pipe.write_all(format!("{command}\0").as_bytes()).await?;
    }
    let mut lines = BufReader::new(stderr.context("it has no error stream")?).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        match line.trim().strip_prefix("DevTools listening on ") {
            Some(address) if !HAS_PIPE => send_over_port(address.parse()?, &command).await?,
            _ => debug!("browser: {line}"),
        }
    }
    // A wrapper script may have sent the error stream elsewhere.
    std::future::pending().await
}

async fn send_over_port(address: Uri, command: &str) -> Result<()> {
    let stream = TcpStream::connect(address.authority().context("its address has no host")?.as_str()).await?;
    let (mut socket, _) = tokio_tungstenite::client_async(address, stream).await?;
    socket.send(Message::text(command)).await?;
    socket.next().await.transpose()?;
    Ok(())
}
