//! The flags that confine a server, and that grant it what it needs.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use mcp_bridge_process::{Launch, Sandbox};
use reqwest::Url;

use crate::config::usage;
use crate::{oauth, wasm};

const WEB_PORTS: [u16; 2] = [80, 443];

#[derive(Args)]
pub(super) struct SandboxFlags {
    /// Confine the server's process (Linux only); a .wasm server is always confined
    #[arg(long, help_heading = "Sandbox")]
    sandbox: bool,
    /// Let a confined server read a folder; repeatable
    #[arg(long, help_heading = "Sandbox", value_name = "FOLDER")]
    allow_read: Vec<PathBuf>,
    /// Let a confined server read and write in a folder; repeatable
    #[arg(long, help_heading = "Sandbox", value_name = "FOLDER")]
    allow_write: Vec<PathBuf>,
    /// Let a .wasm server reach HOST[:PORT], or a confined process reach :PORT; repeatable
    #[arg(long, help_heading = "Sandbox", value_name = "HOST[:PORT]", value_parser = destination)]
    allow_net: Vec<Destination>,
}

#[derive(Clone, Debug, PartialEq)]
enum Destination {
    Host(String, Option<u16>),
    Port(u16),
}

impl SandboxFlags {
    fn is_asked_for(&self) -> bool {
        self.sandbox || !self.allow_read.is_empty() || !self.allow_write.is_empty() || !self.allow_net.is_empty()
    }

    /// Gives `launch` its sandbox, and returns warnings of what that cannot stop.
    pub(super) fn apply(&self, launch: &mut Launch) -> Result<Vec<String>> {
        if launch.is_wasm() {
            return Ok(exposures(launch.sandbox.insert(self.for_wasm()?)));
        }
        if !self.sandbox {
            let cause = "--allow-read, --allow-write and --allow-net need --sandbox or a .wasm server";
            ensure!(!self.is_asked_for(), usage(format!("{cause}: an ordinary process has all of your rights")));
            return Ok(Vec::new());
        }
        let sandbox = launch.sandbox.insert(self.grants()?);
        if let Some((host, port)) = sandbox.hosts.last() {
            return Err(usage(format!(
                "--allow-net {host} cannot be enforced, since --sandbox filters ports and not hosts; \
                 --allow-net :{port} grants that port on every host"
            )));
        }
        let gaps = sandbox.gaps().context("--sandbox cannot be set up")?;
        let gaps = gaps.iter().map(|gap| format!("on this kernel, --sandbox cannot keep the server from {gap}"));
        Ok(gaps.chain(exposures(sandbox)).collect())
    }

    fn for_wasm(&self) -> Result<Sandbox> {
        let sandbox = self.grants()?;
        if let Some(file) = sandbox.read.iter().chain(&sandbox.write).find(|path| !path.is_dir()) {
            return Err(usage(format!(
                "a .wasm server is granted whole folders, and {} is not a folder",
                file.display()
            )));
        }
        if let Some(port) = sandbox.ports.first() {
            return Err(usage(format!("--allow-net :{port} needs a host for a .wasm server, as in localhost:{port}")));
        }
        Ok(sandbox)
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
                Destination::Host(host, Some(port)) => sandbox.hosts.push((host.clone(), *port)),
                Destination::Host(host, None) => sandbox.hosts.extend(WEB_PORTS.map(|port| (host.clone(), port))),
            }
        }
        Ok(sandbox)
    }
}

/// Warnings of grants that take in the bridge's own folders.
fn exposures(sandbox: &Sandbox) -> Vec<String> {
    let (tokens, cache) = (oauth::token_folder(), wasm::cache_folder());
    let risks = [
        ("--allow-read", &sandbox.read, &tokens, "your OAuth tokens"),
        ("--allow-write", &sandbox.write, &tokens, "your OAuth tokens"),
        ("--allow-write", &sandbox.write, &cache, "the compile cache, whose code runs with your rights"),
    ];
    let warning = |(flag, grants, folder, what): (&str, &Vec<PathBuf>, &Option<PathBuf>, &str)| {
        let folder = std::path::absolute(folder.as_ref()?).ok()?;
        let nearest = folder.ancestors().find_map(|path| path.canonicalize().ok())?;
        let overlaps = |grant: PathBuf| nearest.starts_with(&grant) || (folder.exists() && grant.starts_with(&nearest));
        let grant = grants.iter().find(|grant| grant.canonicalize().is_ok_and(overlaps))?;
        Some(format!("{flag} {} gives the server access to {what}", grant.display()))
    };
    risks.into_iter().filter_map(warning).collect()
}

fn existing(flag: &str, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    for path in paths {
        path.metadata().map_err(|error| usage(format!("{flag} {}: {error}", path.display())))?;
    }
    Ok(paths.to_vec())
}

/// The host comes out as a URL would give it: in lower case, in ASCII, and with brackets around IPv6.
fn destination(text: &str) -> Result<Destination, &'static str> {
    const FORM: &str = "expected one HOST, HOST:PORT or :PORT, as in example.com, [::1]:8080 or :443";
    let text = text.trim();
    if text.contains('*') {
        return Err("there are no wildcards; name each host");
    }
    // A URL would take a bare port number for an IPv4 address.
    if text.contains(['/', '\\', '@', '?', '#', ',', ' ']) || text.parse::<u32>().is_ok() {
        return Err(FORM);
    }
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok().filter(|&port| port != 0).ok_or(FORM)?)),
        None => (text, None),
    };
    if host.is_empty() {
        return port.map(Destination::Port).ok_or(FORM);
    }
    let url = Url::parse(&format!("http://{host}:1")).map_err(|_| FORM)?;
    Ok(Destination::Host(url.host_str().ok_or(FORM)?.to_owned(), port))
}

#[cfg(test)]
mod tests {
    use super::Destination::{Host, Port};
    use super::destination;

    #[test]
    fn a_destination_is_read_as_a_url_would_be() {
        assert_eq!(destination(" Example.COM "), Ok(Host("example.com".into(), None)));
        assert_eq!(destination("bücher.example:80"), Ok(Host("xn--bcher-kva.example".into(), Some(80))));
        assert_eq!(destination("[0::1]"), Ok(Host("[::1]".into(), None)));
        assert_eq!(destination("[::1]:8080"), Ok(Host("[::1]".into(), Some(8080))));
        assert_eq!(destination(":443"), Ok(Port(443)));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", ":", ":0", ":65536", "443", "::1", "a:1:2", "a,b", "*.a", "https://a", "a/b", "me@a", "a:"] {
            assert!(destination(text).is_err(), "{text}");
        }
    }
}
