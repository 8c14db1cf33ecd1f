//! What a confined tree may use.

use std::ffi::OsStr;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;

use super::events::Refusals;

/// Where a tree finds the proxy. Nothing listens there: the supervisor answers each `connect` to it.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61128);

/// What a confined tree may reach, beyond the system's folders and a temporary home of its own.
/// It is not `Debug`, because `home_files` holds secrets.
#[derive(Clone, Default)]
pub struct Sandbox {
    /// Files and folders to read and run.
    pub read: Vec<PathBuf>,
    /// Files and folders to change as well.
    pub write: Vec<PathBuf>,
    /// Like `read`, for the program and what it needs in order to start.
    pub installed: Vec<PathBuf>,
    /// Parts of the granted folders that cannot be opened.
    pub deny_read: Vec<PathBuf>,
    /// Parts of `write` that cannot be changed.
    pub deny_write: Vec<PathBuf>,
    /// TCP ports to connect to, on any host. With any, names can be looked up.
    pub ports: Vec<u16>,
    /// The kernel cannot tell hosts apart, so these are left to the proxy.
    pub hosts: Vec<HostGrant>,
    /// Patterns that beat `hosts`.
    pub denied_hosts: Vec<String>,
    /// For fetching the server's package, and not for the server.
    pub download_hosts: Vec<HostGrant>,
    pub limits: Limits,
    /// What its home holds at the start: relative paths, each with its text.
    pub home_files: Vec<(PathBuf, String)>,
    /// Whether to learn of each path and address that is refused. That slows the tree down.
    pub is_traced: bool,
    pub refusals: Refusals,
    /// Whether the grants come from a list of servers, and not from flags.
    pub is_of_entry: bool,
}

/// Displays as `--allow-net` takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostGrant {
    /// A host as a URL spells it, or `*.` and a domain for the names below that.
    pub pattern: String,
    /// None for every port.
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// In bytes, over the whole tree.
    pub memory: Option<u64>,
    /// Threads do not count.
    pub processes: Option<u64>,
    /// In each process.
    pub open_files: Option<u64>,
}

impl Sandbox {
    pub fn grants_host(&self, host: &str, port: u16) -> bool {
        self.hosts.iter().any(|grant| grant.covers(host, port)) && !self.denies_host(host)
    }

    pub fn denies_host(&self, host: &str) -> bool {
        self.denied_hosts.iter().any(|pattern| host_matches(pattern, host))
    }

    /// A traced tree gets one so that the hosts that it wants are known, unless it can reach them directly.
    pub fn has_proxy(&self) -> bool {
        !self.hosts.is_empty() || (self.is_traced && self.ports.is_empty())
    }

    pub fn is_supervised(&self) -> bool {
        !self.hosts.is_empty() || self.is_traced || self.limits != Limits::default()
    }
}

impl HostGrant {
    pub fn covers(&self, host: &str, port: u16) -> bool {
        host_matches(&self.pattern, host) && self.port.is_none_or(|granted| granted == port)
    }

    /// What both allow.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let narrower = [(self, other), (other, self)]
            .into_iter()
            .find_map(|(one, two)| host_matches(&two.pattern, &one.pattern).then_some(one))?;
        let agree = self.port.zip(other.port).is_none_or(|(one, two)| one == two);
        agree.then(|| Self { pattern: narrower.pattern.clone(), port: self.port.or(other.port) })
    }
}

impl fmt::Display for HostGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pattern)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// A final dot makes no other name.
pub fn host_matches(pattern: &str, host: &str) -> bool {
    let (pattern, host) = (pattern.trim_end_matches('.'), host.trim_end_matches('.'));
    pattern.strip_prefix('*').map_or(pattern == host, |suffix| host.ends_with(suffix))
}

/// Whether a confined tree inherits a variable.
pub(crate) fn is_harmless(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| matches!(name, "PATH" | "LANG" | "LANGUAGE" | "TZ") || name.starts_with("LC_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(text: &str) -> HostGrant {
        let (pattern, port) = text.split_once(':').unwrap_or((text, ""));
        HostGrant { pattern: pattern.into(), port: port.parse().ok() }
    }

    #[test]
    fn a_wildcard_takes_the_names_below_its_domain_and_no_others() {
        assert!(["a.corp.test", "a.b.corp.test", "a.corp.test."].iter().all(|host| host_matches("*.corp.test", host)));
        assert!(!["corp.test", "mycorp.test", "a.corp.test.org"].iter().any(|host| host_matches("*.corp.test", host)));
        assert!(!host_matches("corp.test", "a.corp.test"));
    }

    #[test]
    fn an_intersection_is_no_wider_than_either_grant() {
        for (one, other, both) in [
            ("*.a.test", "b.a.test:443", Some("b.a.test:443")),
            ("*.b.a.test", "*.a.test:80", Some("*.b.a.test:80")),
            ("a.test:80", "a.test:443", None),
            ("*.a.test", "a.test", None),
        ] {
            assert_eq!(grant(one).intersection(&grant(other)), both.map(grant));
            assert_eq!(grant(other).intersection(&grant(one)), both.map(grant));
        }
    }
}
