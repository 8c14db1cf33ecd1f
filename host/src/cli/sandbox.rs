//! The flags that confine a server, and that grant it what it needs.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use mcp_bridge_process::{HostGrant, Launch, Limits, Sandbox, check_namespaces, check_supervision, sandbox_gaps};

use super::units;
use crate::config::login;
use crate::config::sandbox_rules::{Destination, destination, lies_within, under_ceiling};
use crate::config::server_list::EntrySandbox;
use crate::config::usage;
use crate::{oauth, wasm};

const WEB_PORTS: [u16; 2] = [80, 443];
/// Too little for any program, and so a size that lacks its unit.
const LEAST_MEMORY: usize = 1 << 20;

#[derive(Args)]
#[group(id = "sandbox_flags")]
pub(super) struct SandboxFlags {
    /// Confine the server's process (Linux only); a .wasm server is always confined
    #[arg(long, help_heading = "Sandbox")]
    sandbox: bool,
    /// Let a confined server read a folder or a file; repeatable
    #[arg(long, help_heading = "Sandbox", value_name = "FOLDER")]
    allow_read: Vec<PathBuf>,
    /// Let a confined server read and write a folder or a file; repeatable
    #[arg(long, help_heading = "Sandbox", value_name = "FOLDER")]
    allow_write: Vec<PathBuf>,
    /// Let a confined server reach a host, or :PORT on any host; repeatable
    #[arg(long, help_heading = "Sandbox", value_name = "HOST[:PORT]", value_parser = destination)]
    allow_net: Vec<Destination>,
    /// Let npx or uvx fetch the server's package from this host too, besides your registry; repeatable
    #[arg(long, help_heading = "Sandbox", value_name = "HOST[:PORT]", value_parser = host, hide_short_help = true)]
    allow_download: Vec<HostGrant>,
    /// Kill a confined server whose processes together use more memory than this
    #[arg(long, help_heading = "Sandbox", value_name = "SIZE", value_parser = memory, hide_short_help = true)]
    max_server_memory: Option<u64>,
    /// How many processes a confined server may have at once; threads do not count
    #[arg(long, help_heading = "Sandbox", value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1 << 22), hide_short_help = true)]
    max_server_processes: Option<u64>,
    /// How many files and sockets each process of a confined server may have open
    #[arg(long, help_heading = "Sandbox", value_name = "N", value_parser = clap::value_parser!(u64).range(4..=1 << 30), hide_short_help = true)]
    max_server_files: Option<u64>,
}

impl SandboxFlags {
    pub(super) fn is_used(&self) -> bool {
        self.sandbox || self.has_grants() || self.has_native_flags()
    }

    /// Gives `launch` its sandbox, and warns of what that cannot stop.
    /// The outer error lies in the flags. The inner one concerns this server alone.
    pub(super) fn apply(
        &self,
        launch: &mut Launch,
        entry: EntrySandbox,
        warnings: &mut Vec<String>,
    ) -> Result<Result<()>> {
        let is_asked_for = self.sandbox || entry.is_enabled;
        if !is_asked_for && !launch.is_wasm() {
            let cause = "the --allow and --max-server flags need --sandbox or a .wasm server";
            let program = launch.command.first().cloned().unwrap_or_default();
            ensure!(!self.is_used(), usage(format!("{cause}: as it is, {program:?} has all of your rights")));
            if !matches!(entry.rules, Ok(None)) {
                warnings.push(format!(
                    "{program:?} is not confined: its entry has `sandbox` rules, but no `sandboxEnabled`"
                ));
            }
            return Ok(Ok(()));
        }
        let of_flags = self.grants()?;
        let own = match entry.rules {
            Ok(rules) => rules.filter(|_| is_asked_for),
            Err(cause) if is_asked_for => return Ok(Err(anyhow!(cause))),
            Err(_) => None,
        };
        let is_of_flags = own.is_none() && (self.sandbox || launch.is_wasm());
        let mut sandbox = match own {
            Some(own) if self.has_grants() => {
                let (sandbox, cut) = under_ceiling(own, &of_flags);
                warnings.extend(cut.iter().map(|grant| {
                    format!("an entry's sandbox grants {grant}, which the --allow flags cut down or take away")
                }));
                sandbox
            }
            own => own.unwrap_or(of_flags),
        };
        (sandbox.limits, sandbox.download_hosts) = (self.limits(), on_web_ports(&self.allow_download));
        let checked = if launch.is_wasm() { self.check_wasm(&sandbox) } else { check_native(&sandbox, warnings) };
        warnings.extend(exposures(&sandbox));
        launch.sandbox = Some(sandbox);
        if is_of_flags { checked.map(Ok) } else { Ok(checked) }
    }

    fn has_grants(&self) -> bool {
        !self.allow_read.is_empty() || !self.allow_write.is_empty() || !self.allow_net.is_empty()
    }

    fn has_native_flags(&self) -> bool {
        self.limits() != Limits::default() || !self.allow_download.is_empty()
    }

    fn limits(&self) -> Limits {
        Limits {
            memory: self.max_server_memory,
            processes: self.max_server_processes,
            open_files: self.max_server_files,
        }
    }

    fn check_wasm(&self, sandbox: &Sandbox) -> Result<()> {
        let cause = if let Some(file) = sandbox.read.iter().chain(&sandbox.write).find(|path| !path.is_dir()) {
            format!("a .wasm server is granted whole folders, and {} is not a folder", file.display())
        } else if let Some(port) = sandbox.ports.first() {
            format!("--allow-net :{port} needs a host for a .wasm server, as in localhost:{port}")
        } else if !sandbox.deny_read.is_empty() || !sandbox.deny_write.is_empty() {
            "`denyRead` and `denyWrite` cannot be enforced within the folders of a .wasm server".into()
        } else if self.has_native_flags() && !self.sandbox {
            "--allow-download and the --max-server flags are for native servers; a .wasm server has --max-memory".into()
        } else {
            return Ok(());
        };
        Err(usage(cause))
    }

    fn grants(&self) -> Result<Sandbox> {
        let mut sandbox = Sandbox {
            read: existing("--allow-read", &self.allow_read)?,
            write: existing("--allow-write", &self.allow_write)?,
            ..Sandbox::default()
        };
        for destination in &self.allow_net {
            match destination {
                Destination::Port(port) => sandbox.ports.push(*port),
                Destination::Host(grant) => sandbox.hosts.extend(on_web_ports(std::slice::from_ref(grant))),
            }
        }
        Ok(sandbox)
    }
}

/// Fails if the kernel cannot enforce what is asked of it.
fn check_native(sandbox: &Sandbox, warnings: &mut Vec<String>) -> Result<()> {
    let gaps = sandbox_gaps(sandbox).context("--sandbox cannot be set up")?;
    warnings.extend(gaps.iter().map(|gap| format!("on this kernel, --sandbox cannot keep the server from {gap}")));
    if sandbox.is_supervised() {
        check_supervision().context("--allow-net HOST and the --max-server flags cannot be enforced")?;
    }
    match check_namespaces() {
        Err(error) if sandbox.deny_read.is_empty() && sandbox.deny_write.is_empty() => {
            let more = if sandbox.write.is_empty() { "" } else { ", and change their modes and times" };
            warnings.push(format!("the server can see which files exist outside its grants{more}: {error}"));
            Ok(())
        }
        outcome => outcome.context("the sandbox rules `denyRead` and `denyWrite` cannot be enforced"),
    }
}

fn on_web_ports(grants: &[HostGrant]) -> Vec<HostGrant> {
    let ports = |grant: &HostGrant| grant.port.map_or(WEB_PORTS.into(), |port| vec![port]);
    let on = |grant: &HostGrant, port| HostGrant { port: Some(port), ..grant.clone() };
    grants.iter().flat_map(|grant| ports(grant).into_iter().map(move |port| on(grant, port))).collect()
}

/// Warnings of grants that take in the bridge's own folders.
fn exposures(sandbox: &Sandbox) -> Vec<String> {
    let (tokens, cache) = (oauth::token_folder(), wasm::cache_folder());
    let logins = login::default_store().filter(|folder| folder.exists());
    let risks = [
        ("--allow-read", &sandbox.read, &logins, "the store of --login"),
        ("--allow-read", &sandbox.read, &tokens, "your OAuth tokens"),
        ("--allow-write", &sandbox.write, &tokens, "your OAuth tokens"),
        ("--allow-write", &sandbox.write, &cache, "the compile cache, whose code runs with your rights"),
    ];
    let warning = |(flag, grants, folder, what): (&str, &Vec<PathBuf>, &Option<PathBuf>, &str)| {
        let folder = std::path::absolute(folder.as_ref()?).ok()?;
        let overlaps = |grant: &&PathBuf| lies_within(&folder, grant) || lies_within(grant, &folder);
        Some(format!("{flag} {} gives the server access to {what}", grants.iter().find(overlaps)?.display()))
    };
    risks.into_iter().filter_map(warning).collect()
}

fn existing(flag: &str, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    for path in paths {
        path.metadata().map_err(|error| usage(format!("{flag} {}: {error}", path.display())))?;
    }
    Ok(paths.to_vec())
}

fn host(text: &str) -> Result<HostGrant, &'static str> {
    if let Destination::Host(grant) = destination(text)? { Ok(grant) } else { Err("expected a host before the port") }
}

fn memory(text: &str) -> Result<u64, String> {
    let size = Some(units::size(text)?).filter(|size| *size >= LEAST_MEMORY);
    size.map(|size| size as u64).ok_or_else(|| "expected at least 1MiB, with its unit, as in 512MiB".into())
}
