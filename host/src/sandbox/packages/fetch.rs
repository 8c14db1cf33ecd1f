//! Runs a package manager's steps, each confined to the package's folder and the hosts that it needs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcp_bridge_process::{HostGrant, Launch, Sandbox, Spawned};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::sandbox::installation::Installation;
use crate::sandbox::process::ConfinedProcess;
use crate::sandbox::refusals::{self, Phase};
use crate::telemetry::redaction::redact;

const STEP_TIMEOUT: Duration = Duration::from_secs(600);
/// How much of a step's output is kept, from its end, and how much of that goes into an error.
const KEPT_BYTES: usize = 8 << 10;
const QUOTED_LINES: usize = 8;

pub(super) struct Fetch {
    pub(super) folder: PathBuf,
    /// Those of `--allow-download`.
    hosts: Vec<HostGrant>,
    search_path: Option<OsString>,
}

/// What it takes to reach the registries. A step that runs a package's code gets none that holds a credential.
#[derive(Default)]
pub(super) struct RegistryAccess {
    pub(super) hosts: Vec<HostGrant>,
    pub(super) env: Vec<(String, String)>,
    pub(super) home_files: Vec<(PathBuf, String)>,
    /// Of certificates.
    pub(super) files: Vec<PathBuf>,
}

impl Fetch {
    /// Of the server's grants and variables it takes only `PATH`.
    pub(super) fn new(folder: PathBuf, server: &Launch) -> Self {
        let hosts = server.sandbox.iter().flat_map(|sandbox| sandbox.download_hosts.clone()).collect();
        Self { folder, hosts, search_path: server.variable("PATH") }
    }

    pub(super) async fn run(
        &self,
        title: &str,
        command: Vec<OsString>,
        installation: &Installation,
        access: &RegistryAccess,
    ) -> Result<()> {
        let sandbox = Sandbox {
            read: access.files.iter().filter(|file| file.exists()).cloned().collect(),
            write: vec![self.folder.clone()],
            hosts: [&self.hosts[..], &access.hosts].concat(),
            home_files: access.home_files.clone(),
            ..Sandbox::default()
        };
        let mut env = Vec::from_iter(access.env.iter().map(|(name, value)| (name.into(), value.into())));
        env.extend(self.search_path.clone().map(|path| ("PATH".into(), path)));
        let cwd = Some(self.folder.clone());
        let mut launch = Launch { command, env, cwd, sandbox: Some(sandbox.clone()), ..Launch::default() };
        installation.apply(&mut launch);

        let (Spawned { stdin, stdout, stderr, mut tree }, _process) = ConfinedProcess::spawn(&launch, Phase::Fetching)?;
        drop(stdin);
        let running = async { tokio::join!(tree.wait(), tail(stdout), tail(stderr.expect("a confined one is piped"))) };
        let outcome = tokio::time::timeout(STEP_TIMEOUT, running).await.ok();
        let (exit, stdout, stderr) = outcome.with_context(|| format!("{title} took more than {STEP_TIMEOUT:?}"))?;
        let refused = sandbox.refusals.to_vec();
        let causes = refused.iter().map(|refusal| refusals::explain(&sandbox, Phase::Fetching, refusal));
        let causes = Vec::from_iter(causes.chain(last_lines(if stderr.is_empty() { &stdout } else { &stderr })));
        ensure!(exit.code == 0, "{title} ended with {exit}: {}", redact(&causes.join(" | ")));
        Ok(())
    }
}

async fn tail(mut output: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut kept = Vec::new();
    while output.read_buf(&mut kept).await.is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
    kept
}

fn last_lines(output: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(output);
    // npm's log has gone with the step's home.
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.contains("A complete log"));
    let lines = Vec::from_iter(lines.map(Into::into));
    lines[lines.len().saturating_sub(QUOTED_LINES)..].to_vec()
}
