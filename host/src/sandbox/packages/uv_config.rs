//! The user's settings for uv, as far as they concern indexes and what may be installed from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mcp_bridge_process::Launch;

use super::fetch::RegistryAccess;
use super::registry::Registry;
use crate::config::source::Source;
use crate::telemetry::redaction::add_secret;

const DEFAULT_INDEX: &str = "https://pypi.org/simple/";
const MAX_FILE: usize = 1 << 20;
/// Besides those that begin with `UV_INDEX`.
const VARIABLES: &str = "UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_EXCLUDE_NEWER UV_PRERELEASE UV_RESOLUTION UV_NO_BUILD \
    UV_NATIVE_TLS UV_SYSTEM_CERTS UV_INSECURE_HOST UV_HTTP_TIMEOUT UV_HTTP_RETRIES SSL_CERT_FILE SSL_CERT_DIR SSL_CLIENT_CERT";

pub(super) struct UvConfig {
    pub(super) indexes: Vec<Registry>,
    variables: BTreeMap<String, String>,
    /// The text of `uv.toml`.
    file: String,
    /// The lines of `.netrc` for the indexes.
    logins: String,
}

/// `[NAME=]URL`.
pub(super) struct IndexSetting {
    pub(super) text: String,
    /// Whether it takes PyPI's place.
    pub(super) is_default: bool,
}

impl UvConfig {
    pub(super) fn read(mut settings: Vec<IndexSetting>, launch: &Launch) -> Result<Self> {
        let is_kept = |name: &str| name.starts_with("UV_INDEX") || VARIABLES.split_whitespace().any(|it| it == name);
        // These name what the fetch may read, so they are the bridge's own.
        let of_server = launch.env.iter().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"SSL_"));
        let all = std::env::vars_os().chain(of_server.cloned());
        let all = all.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let variables = BTreeMap::from_iter(all.filter(|(name, value)| is_kept(name) && !value.is_empty()));
        let lists =
            [("UV_DEFAULT_INDEX", true), ("UV_INDEX_URL", true), ("UV_INDEX", false), ("UV_EXTRA_INDEX_URL", false)];
        for (name, is_default) in lists {
            let listed = variables.get(name).into_iter().flat_map(|list| list.split_whitespace());
            settings.extend(listed.map(|text| IndexSetting { text: text.into(), is_default }));
        }
        let named = |variable| launch.variable(variable).map(PathBuf::from);
        let file = text_of(named("UV_CONFIG_FILE").or_else(|| Some(dirs::config_dir()?.join("uv/uv.toml"))))?;
        // uv reads the system's file by itself.
        for text in [&file, &text_of(Some("/etc/uv/uv.toml".into()))?] {
            settings.extend(indexes_in(&text.parse().context("uv.toml is not valid TOML")?));
        }
        if !settings.iter().any(|setting| setting.is_default) {
            settings.push(IndexSetting { text: DEFAULT_INDEX.into(), is_default: true });
        }
        let netrc = text_of(named("NETRC").or_else(|| Some(dirs::home_dir()?.join(".netrc"))))?;
        let mut config = Self { indexes: Vec::new(), variables, file, logins: String::new() };
        settings.iter().for_each(|setting| config.add_index(&setting.text, &netrc));
        Ok(config)
    }

    pub(super) fn has_credentials(&self) -> bool {
        let is_secret = |name: &String| ["_PASSWORD", "_USERNAME", "_CLIENT_CERT"].iter().any(|it| name.ends_with(it));
        self.indexes.iter().any(Registry::has_credentials) || self.variables.keys().any(is_secret)
    }

    /// With no hosts yet.
    pub(super) fn access(&self) -> RegistryAccess {
        let of_tls = self.variables.iter().filter(|(name, _)| name.starts_with("SSL_"));
        RegistryAccess {
            hosts: Vec::new(),
            env: self.variables.clone().into_iter().collect(),
            home_files: vec![(".config/uv/uv.toml".into(), self.file.clone()), (".netrc".into(), self.logins.clone())],
            files: of_tls.flat_map(|(_, paths)| std::env::split_paths(paths)).collect(),
        }
    }

    fn add_index(&mut self, text: &str, netrc: &str) {
        let (name, url) = text.split_once('=').filter(|(name, _)| !name.contains(':')).unwrap_or(("", text));
        let Some(mut index) = Registry::at(url) else { return };
        let host = index.url.host_str().unwrap_or_default();
        let name = name.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let variable = |part| self.variables.get(&format!("UV_INDEX_{name}_{part}")).map(String::as_str);
        let stored = login_in(netrc, host);
        if let Some((user, password)) = stored {
            self.logins += &format!("machine {host} login {user} password {password}\n");
        }
        let given = variable("PASSWORD").map(|password| (variable("USERNAME").unwrap_or_default(), password));
        if let Some((user, password)) = given.or(stored) {
            add_secret(password);
            index.authorization = Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
        }
        index.url.password().into_iter().for_each(add_secret);
        self.indexes.push(index);
    }
}

/// Empty if there is no such file.
fn text_of(file: Option<PathBuf>) -> Result<String> {
    let Some(file) = file.filter(|file| Path::is_file(file)) else { return Ok(String::new()) };
    Ok(encoding_rs::UTF_8.decode(&Source::trusted(&file).read(MAX_FILE)?).0.into_owned())
}

fn indexes_in(table: &toml::Table) -> Vec<IndexSetting> {
    let list = |key| table.get(key).and_then(toml::Value::as_array).into_iter().flatten();
    let plain = |url: &toml::Value, is_default| Some(IndexSetting { text: url.as_str()?.into(), is_default });
    let named = |index: &toml::Value| {
        let text = |key| index.get(key).and_then(toml::Value::as_str);
        let is_default = index.get("default").and_then(toml::Value::as_bool) == Some(true);
        Some(IndexSetting { text: format!("{}={}", text("name").unwrap_or_default(), text("url")?), is_default })
    };
    let mut found = Vec::from_iter(list("index").filter_map(named));
    found.extend(table.get("index-url").and_then(|url| plain(url, true)));
    found.extend(list("extra-index-url").filter_map(|url| plain(url, false)));
    found.extend(table.get("pip").and_then(toml::Value::as_table).into_iter().flat_map(indexes_in));
    found
}

/// The user and the password for one host.
fn login_in<'a>(netrc: &'a str, host: &str) -> Option<(&'a str, &'a str)> {
    let words = Vec::from_iter(netrc.split_whitespace());
    let start = words.windows(2).position(|pair| pair[0] == "machine" && pair[1].eq_ignore_ascii_case(host))?;
    let pairs = words[start + 2..].chunks_exact(2).take_while(|pair| !matches!(pair[0], "machine" | "default"));
    let value = |key| pairs.clone().find(|pair| pair[0] == key).map(|pair| pair[1]);
    value("login").zip(value("password"))
}
