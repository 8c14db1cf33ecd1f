//! Grants as users write them, in flags and in a list of servers.

use std::path::{Path, PathBuf};

use mcp_bridge_process::{HostGrant, Launch, Sandbox};
use reqwest::Url;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Destination {
    Host(HostGrant),
    /// On any host.
    Port(u16),
}

/// The host comes out as a URL would give it: in lower case, in ASCII, and with brackets around IPv6.
pub(crate) fn destination(text: &str) -> Result<Destination, &'static str> {
    const FORM: &str = "expected one HOST, HOST:PORT or :PORT, as in example.com, *.example.com, [::1]:8080 or :443";
    let (wildcard, text) = text.trim().strip_prefix("*.").map_or(("", text.trim()), |domain| ("*.", domain));
    if text.contains('*') {
        return Err("a wildcard stands only before a domain, as in *.example.com");
    }
    // A URL would take a bare port number for an IPv4 address.
    if text.contains(['/', '\\', '@', '?', '#', ',', ' ']) || text.parse::<u32>().is_ok() {
        return Err(FORM);
    }
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok().filter(|&port| port != 0).ok_or(FORM)?)),
        None => (text, None),
    };
    if host.is_empty() && wildcard.is_empty() {
        return port.map(Destination::Port).ok_or(FORM);
    }
    let url = Url::parse(&format!("http://{host}:1")).map_err(|_| FORM)?;
    let host = if wildcard.is_empty() { url.host_str() } else { url.domain().filter(|it| !it.starts_with('.')) };
    // The URL has decoded it, and `%2A` must not become a wildcard.
    let host = host.filter(|host| !host.contains(['*', ','])).ok_or(FORM)?;
    Ok(Destination::Host(HostGrant { pattern: format!("{wildcard}{host}"), port }))
}

/// What both allow, and the grants of `own` that this cuts down.
pub(crate) fn under_ceiling(own: Sandbox, ceiling: &Sandbox) -> (Sandbox, Vec<String>) {
    let readable = [&ceiling.read[..], &ceiling.write].concat();
    let mut cut = Vec::new();
    let mut write = common_paths(&own.write, &ceiling.write, &mut cut);
    let mut read = common_paths(&own.read, &readable, &mut cut);
    // What may not be written may still be read.
    read.extend(common_paths(&own.write, &ceiling.read, &mut Vec::new()).into_iter().filter(|it| !write.contains(it)));
    // A grant that was narrowed may now lie within an exception.
    let is_among = |paths: &[PathBuf], grant: &PathBuf| paths.iter().any(|path| lies_within(grant, path));
    read.extend(write.extract_if(.., |grant| is_among(&own.deny_write, grant)));
    [&mut read, &mut write].into_iter().for_each(|grants| grants.retain(|grant| !is_among(&own.deny_read, grant)));

    let mut hosts = Vec::new();
    for grant in &own.hosts {
        let on_port = |port: &u16| HostGrant { pattern: grant.pattern.clone(), port: Some(*port) };
        let limits = ceiling.hosts.iter().cloned().chain(ceiling.ports.iter().map(on_port));
        let common = Vec::from_iter(limits.filter_map(|limit| grant.intersection(&limit)));
        cut.extend(common.iter().all(|kept| kept.pattern != grant.pattern).then(|| grant.to_string()));
        hosts.extend(common);
    }
    let (ports, refused): (Vec<u16>, Vec<u16>) = own.ports.iter().partition(|port| ceiling.ports.contains(port));
    cut.extend(refused.iter().map(|port| format!(":{port}")));
    (Sandbox { read, write, hosts, ports, ..own }, cut)
}

/// Where two paths are nested, they have the inner one in common.
fn common_paths(own: &[PathBuf], ceiling: &[PathBuf], cut: &mut Vec<String>) -> Vec<PathBuf> {
    let mut common = Vec::new();
    for path in own {
        if ceiling.iter().any(|limit| lies_within(path, limit)) {
            common.push(path.clone());
        } else {
            cut.push(format!("{path:?}"));
            common.extend(ceiling.iter().filter(|limit| lies_within(limit, path)).cloned());
        }
    }
    common
}

/// Whether a confined command could change this file, or put another in its place.
pub(crate) fn may_write(launch: &Launch, file: &Path) -> bool {
    let Some(sandbox) = &launch.sandbox else { return false };
    let is_open = |place: &Path| sandbox.write.iter().any(|grant| lies_within(place, grant));
    let is_excepted = sandbox.deny_write.iter().chain(&sandbox.deny_read).any(|path| lies_within(file, path));
    // A link on the way can be replaced too.
    !is_excepted && std::path::absolute(file).is_ok_and(|file| file.ancestors().any(is_open))
}

/// Whether a confined server could read anything in `folder`.
pub(crate) fn may_read_in(launch: &Launch, folder: &Path) -> bool {
    let (Some(sandbox), Ok(folder)) = (&launch.sandbox, std::path::absolute(folder)) else { return false };
    let overlaps = |grant: &PathBuf| lies_within(&folder, grant) || lies_within(grant, &folder);
    !sandbox.deny_read.iter().any(|path| lies_within(&folder, path))
        && sandbox.read.iter().chain(&sandbox.write).any(overlaps)
}

/// Wherever links lead. The inner path need not exist yet.
pub(crate) fn lies_within(inner: &Path, outer: &Path) -> bool {
    let nearest = inner.ancestors().find_map(|path| path.canonicalize().ok());
    nearest.zip(outer.canonicalize().ok()).is_some_and(|(inner, outer)| inner.starts_with(outer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_is_read_as_a_url_would_be() {
        let host = |pattern: &str, port| Ok(Destination::Host(HostGrant { pattern: pattern.into(), port }));
        assert_eq!(destination(" Example.COM "), host("example.com", None));
        assert_eq!(destination("*.Bücher.example:80"), host("*.xn--bcher-kva.example", Some(80)));
        assert_eq!(destination("[0::1]"), host("[::1]", None));
        assert_eq!(destination("[::1]:8080"), host("[::1]", Some(8080)));
        assert_eq!(destination(":443"), Ok(Destination::Port(443)));
    }

    #[test]
    fn anything_else_is_refused() {
        let wildcards = ["*", "*.", "*..", "*a.b", "a.*.b", "*.:443", "*.10.0.0.1", "%2A", "\u{ff0a}a.b"];
        let others = ["", ":", ":0", ":65536", "443", "::1", "a:1:2", "a,b", "https://a", "a/b", "me@a", "a:"];
        for text in wildcards.into_iter().chain(others) {
            assert!(destination(text).is_err(), "{text}");
        }
    }
}
