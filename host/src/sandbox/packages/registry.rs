//! Which hosts a registry's files come from. The proxy does not open TLS, so the registry is asked beforehand.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hyper::header;
use mcp_bridge_process::HostGrant;
use regex_lite::Regex;
use reqwest::{Certificate, Response, Url};
use serde_json::Value;
use tracing::debug;

use crate::net::{client, tls, urls};

/// The public registries, which need not be asked.
const KNOWN: [(&str, &str); 2] = [("registry.npmjs.org", "registry.npmjs.org"), ("pypi.org", "files.pythonhosted.org")];
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_PAGE: usize = 32 << 20;
const MAX_REDIRECTS: usize = 5;
/// The newest files are listed last.
const MAX_LINKS: usize = 16;

pub(super) struct Registry {
    /// It ends in a slash, and may hold a user and a password.
    pub(super) url: Url,
    pub(super) authorization: Option<String>,
}

struct Survey<'a> {
    registry: &'a Registry,
    roots: &'a [Certificate],
    hosts: &'a mut Vec<HostGrant>,
}

impl Registry {
    pub(super) fn at(url: &str) -> Option<Self> {
        let mut url = urls::web_url(url.trim())?;
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Some(Self { url, authorization: None })
    }

    pub(super) fn has_credentials(&self) -> bool {
        let url = &self.url;
        self.authorization.is_some() || !url.username().is_empty() || url.password().is_some() || url.query().is_some()
    }
}

/// `page` is the path, within a registry, of the package's list of files. `specs` may name hosts of their own.
pub(super) async fn hosts(
    registries: &[Registry],
    page: &str,
    specs: &[String],
    ca_files: &[PathBuf],
) -> Vec<HostGrant> {
    let named = specs.iter().filter_map(|spec| urls::web_url(&spec[spec.find("https://").or(spec.find("http://"))?..]));
    let mut hosts = Vec::from_iter(named.filter_map(|url| host_of(&url)));
    for registry in registries {
        hosts.extend(host_of(&registry.url));
        if let Some((_, files)) = KNOWN.iter().find(|(known, _)| registry.url.host_str() == Some(known)) {
            hosts.push(HostGrant { pattern: (*files).into(), port: Some(443) });
            continue;
        }
        let roots = ca_files.iter().flat_map(|file| tls::read_roots(file)).flatten();
        let roots = &Vec::from_iter(roots.flat_map(|root| Certificate::from_der(&root)));
        // The package manager will say what is wrong, if anything is.
        if let Err(error) = (Survey { registry, roots, hosts: &mut hosts }).run(page).await {
            debug!("{} does not say where its files are: {error:#}", urls::bare(&registry.url));
        }
    }
    hosts
}

impl Survey<'_> {
    async fn run(&mut self, page: &str) -> Result<()> {
        let response = self.get(self.registry.url.join(page)?).await?;
        let base = response.url().clone();
        let body = client::read_body(response, MAX_PAGE).await?.context("the list is too long")?;
        let links = Vec::from_iter(files_in(&body)?.iter().filter_map(|link| base.join(link).ok()));
        self.hosts.extend(links.iter().rev().take(MAX_LINKS).filter_map(host_of));
        // It may be redirected to a store of files.
        self.get(links.last().context("no file is listed")?.clone()).await.map(drop)
    }

    /// Notes each host on the way.
    async fn get(&mut self, mut url: Url) -> Result<Response> {
        let Registry { url: home, authorization } = self.registry;
        for _ in 0..=MAX_REDIRECTS {
            self.hosts.extend(host_of(&url));
            let is_home = url.origin() == home.origin();
            if is_home {
                _ = (url.set_username(home.username()), url.set_password(home.password()));
            }
            let builder = client::builder(urls::is_loopback(&url)).tls_certs_merge(self.roots.iter().cloned());
            let mut request = builder.timeout(TIMEOUT).build()?.get(url.clone());
            if let Some(value) = authorization.as_ref().filter(|_| is_home) {
                request = request.header(header::AUTHORIZATION, value);
            }
            let response = request.send().await.map_err(reqwest::Error::without_url)?;
            match response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection()) {
                Some(location) => url = url.join(location.to_str()?)?,
                None => return Ok(response),
            }
        }
        bail!("too many redirects")
    }
}

/// npm's page is JSON, in which a package's own text stands too. Python's is HTML.
fn files_in(page: &[u8]) -> Result<Vec<String>> {
    if let Ok(page) = serde_json::from_slice::<Value>(page) {
        let versions = page["versions"].as_object().into_iter().flatten();
        return Ok(versions.filter_map(|(_, version)| Some(version["dist"]["tarball"].as_str()?.into())).collect());
    }
    let link = Regex::new(r#"href\s*=\s*["']([^"']+)["']"#)?;
    Ok(link.captures_iter(&String::from_utf8_lossy(page)).map(|link| link[1].to_owned()).collect())
}

fn host_of(url: &Url) -> Option<HostGrant> {
    let pattern = url.host_str().filter(|host| !host.contains('*'))?.into();
    Some(HostGrant { pattern, port: Some(url.port_or_known_default()?) })
}
