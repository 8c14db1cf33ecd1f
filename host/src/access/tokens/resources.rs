//! The names under which tokens are issued for us. They come from the flags and never from a
//! request, whose `Host` could name another service of the same issuer.

use std::net::SocketAddr;

use reqwest::Url;

use crate::config::listener::TokenPolicy;
use crate::net::urls::web_url;

pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

#[derive(Clone)]
pub(crate) struct Resources {
    /// What a token's `aud` may be.
    accepted: Vec<ResourceName>,
    /// What clients are told to ask for. Each is a URL, and there is at least one.
    published: Vec<ResourceName>,
}

#[derive(Clone)]
pub(super) struct ResourceName {
    pub(super) text: String,
    url: Option<Url>,
    /// The start of the paths that it stands for, where it names one server of several.
    mount: Option<String>,
}

impl Resources {
    /// `mounts` are the prefixes of the servers, such as `/servers/git`, or the empty one.
    pub(crate) fn new(policy: &TokenPolicy, scheme: &str, bound: &[SocketAddr], mounts: &[String]) -> Self {
        let origins: Vec<String> = if policy.public_hosts.is_empty() {
            let addresses = bound.iter().map(|address| format!("{scheme}://{address}"));
            std::iter::once(format!("{scheme}://localhost:{}", bound[0].port())).chain(addresses).collect()
        } else {
            policy.public_hosts.iter().map(|host| format!("https://{host}")).collect()
        };
        let endpoints =
            mounts.iter().flat_map(|mount| policy.endpoints.iter().map(move |path| format!("{mount}{path}")));
        let paths: Vec<String> = endpoints.chain([String::new()]).collect();
        let urls = origins.iter().flat_map(|origin| paths.iter().map(move |path| format!("{origin}{path}")));
        let own: Vec<ResourceName> = urls.map(|url| ResourceName::new(url, mounts)).collect();

        let given: Vec<ResourceName> =
            policy.audiences.iter().map(|audience| ResourceName::new(audience.clone(), mounts)).collect();
        let given_urls: Vec<ResourceName> = given.iter().filter(|name| name.url.is_some()).cloned().collect();
        Self {
            published: if given_urls.is_empty() { own.clone() } else { given_urls },
            accepted: if given.is_empty() { own } else { given },
        }
    }

    /// That of the first published name.
    pub(crate) fn origin(&self) -> String {
        self.published[0].origin()
    }

    /// As we spell it, if it is one of our names.
    pub(crate) fn own(&self, name: &str) -> Option<String> {
        self.among(&[name]).pop().map(|name| name.text)
    }

    /// Those of our names that are among a token's audiences.
    pub(super) fn among(&self, audiences: &[&str]) -> Vec<ResourceName> {
        let offered: Vec<ResourceName> =
            audiences.iter().map(|audience| ResourceName::new((*audience).to_owned(), &[])).collect();
        let is_offered = |name: &&ResourceName| offered.iter().any(|offered| offered.canonical() == name.canonical());
        self.accepted.iter().filter(is_offered).cloned().collect()
    }

    /// The published name that is nearest to what a client asked for.
    pub(super) fn nearest(&self, host: Option<&str>, path: &str) -> &ResourceName {
        let distance = |name: &&ResourceName| {
            let is_same_host = name.url.as_ref().zip(host).is_some_and(|(url, host)| url.authority() == host);
            (!name.covers(path), !is_same_host, name.path() != path)
        };
        self.published.iter().min_by_key(distance).unwrap_or(&self.published[0])
    }
}

impl ResourceName {
    fn new(text: String, mounts: &[String]) -> Self {
        let url = web_url(&text);
        let path = url.as_ref().map(|url| format!("{}/", url.path())).unwrap_or_default();
        let mount = mounts.iter().find(|mount| !mount.is_empty() && path.contains(&format!("{mount}/"))).cloned();
        Self { text, url, mount }
    }

    pub(super) fn covers(&self, path: &str) -> bool {
        let is_below = |mount: &String| path.strip_prefix(mount).is_some_and(|rest| rest.starts_with('/'));
        self.mount.as_ref().is_none_or(is_below)
    }

    pub(super) fn metadata_url(&self) -> String {
        format!("{}{METADATA_PATH}{}", self.origin(), self.path())
    }

    fn origin(&self) -> String {
        self.url.as_ref().map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }

    fn path(&self) -> &str {
        self.url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    /// Clients differ in the case of the host, the default port and the last slash.
    fn canonical(&self) -> &str {
        self.url.as_ref().map_or(&self.text, |url| url.as_str().trim_end_matches('/'))
    }
}
