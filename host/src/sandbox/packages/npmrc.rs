//! The user's settings for npm, as far as they concern registries and what may be installed from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mcp_bridge_process::Launch;
use regex_lite::{Captures, Regex};

use super::registry::Registry;
use crate::config::sandbox_rules::may_write;
use crate::config::source::Source;
use crate::telemetry::redaction::add_secret;

const DEFAULT_REGISTRY: &str = "https://registry.npmjs.org/";
const MAX_FILE: usize = 1 << 20;
/// Besides these, `@SCOPE:registry` and the keys of one registry, which begin with `//`.
const KEYS: &str = "registry ca ca[] cafile strict-ssl ignore-scripts before min-release-age legacy-peer-deps \
    replace-registry-host fetch-retries fetch-timeout";

/// In order; a later one beats an earlier one.
pub(super) struct Npmrc(Vec<(String, String)>);

impl Npmrc {
    /// `prefix` is that of Node's installation, and `registry` the command line's.
    pub(super) fn read(prefix: &Path, registry: Option<&str>, launch: &Launch) -> Result<Self> {
        let names = std::env::vars_os().chain(launch.env.iter().cloned());
        let of_environment: BTreeMap<String, String> = names
            .filter_map(|(name, value)| Some((key_of_variable(name.to_str()?)?, value.into_string().ok()?)))
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let file = |key: &str, usual: Option<PathBuf>| of_environment.get(key).map(PathBuf::from).or(usual);
        let cwd = std::path::absolute(launch.cwd.as_deref().unwrap_or(".".as_ref()))?;
        let is_project = |folder: &&Path| folder.join("package.json").exists() || folder.join("node_modules").exists();
        let files = [
            file("globalconfig", Some(prefix.join("etc/npmrc"))),
            file("userconfig", dirs::home_dir().map(|home| home.join(".npmrc"))),
            Some(cwd.ancestors().find(is_project).unwrap_or(&cwd).join(".npmrc")),
        ];
        let mut settings = Vec::new();
        for file in files.into_iter().flatten().filter(|file| file.is_file()) {
            let bytes = Source::trusted(&file).read(MAX_FILE)?;
            let own = parse(&encoding_rs::UTF_8.decode(&bytes).0, launch)?;
            ensure!(
                !may_write(launch, &file) || !own.iter().any(|(key, _)| is_kept(key)),
                "the server may write to {}, and could so choose its own registry; move those settings to a file outside its grants",
                file.display()
            );
            settings.extend(own);
        }
        settings.extend(of_environment);
        settings.extend(registry.map(|url| ("registry".into(), url.into())));
        settings.retain(|(key, value)| is_kept(key) && !value.contains(['\r', '\n']));
        settings.iter().filter(|(key, _)| key.contains(":_")).for_each(|(_, secret)| add_secret(secret));
        Ok(Self(settings))
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    /// The usual one, and those of scopes.
    pub(super) fn registries(&self) -> Vec<Registry> {
        let of_scopes = self.0.iter().filter(|(key, _)| key.starts_with('@')).filter_map(|(key, _)| self.get(key));
        let urls = [self.get("registry").unwrap_or(DEFAULT_REGISTRY)].into_iter().chain(of_scopes);
        urls.filter_map(Registry::at).map(|it| Registry { authorization: self.authorization(&it), ..it }).collect()
    }

    pub(super) fn has_credentials(&self) -> bool {
        self.0.iter().any(|(key, _)| key.starts_with("//")) || self.registries().iter().any(Registry::has_credentials)
    }

    /// Certificates, and the keys that go with them.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.0
            .iter()
            .filter(|(key, _)| key.ends_with("file"))
            .map(|(_, path)| PathBuf::from(path))
            .filter(|it| it.is_file())
            .collect()
    }

    pub(super) fn to_text(&self) -> String {
        self.0.iter().map(|(key, value)| format!("{key}={}\n", serde_json::Value::from(value.as_str()))).collect()
    }

    /// A credential holds for the paths below its own.
    fn authorization(&self, registry: &Registry) -> Option<String> {
        let url = registry.url.as_str().split_once(':')?.1;
        self.0.iter().rev().find_map(|(key, value)| {
            let (place, kind) = key.rsplit_once(':')?;
            let scheme = [("_authToken", "Bearer"), ("_auth", "Basic")].into_iter().find(|(it, _)| *it == kind)?.1;
            // A variable that is not set can leave it with no host.
            let place = Some(place.trim_end_matches('/')).filter(|place| !place.is_empty())?;
            url.starts_with(&format!("{place}/")).then(|| format!("{scheme} {value}"))
        })
    }
}

fn is_kept(key: &str) -> bool {
    let is_of_scope = key.starts_with('@') && key.ends_with(":registry");
    let is_known = is_of_scope || key.starts_with("//") || KEYS.split_whitespace().any(|kept| kept == key);
    is_known && !key.contains(['\r', '\n'])
}

fn key_of_variable(name: &str) -> Option<String> {
    let (prefix, key) = name.split_at_checked("npm_config_".len())?;
    let key = if key.starts_with("//") { key.into() } else { key.to_lowercase().replace('_', "-") };
    prefix.eq_ignore_ascii_case("npm_config_").then_some(key)
}

fn parse(text: &str, launch: &Launch) -> Result<Vec<(String, String)>> {
    let reference = Regex::new(r"\$\{([^${}?]+)\??\}")?;
    let value_of = |found: &Captures| launch.variable(&found[1]).unwrap_or_default().to_string_lossy().into_owned();
    let word = |written: &str| reference.replace_all(&unquoted(written.trim()), value_of).into_owned();
    let pairs = text.lines().filter_map(|line| line.split_once('=')).map(|(key, value)| (word(key), word(value)));
    let at_home = |value: String| match value.strip_prefix("~/").zip(dirs::home_dir()) {
        Some((rest, home)) => home.join(rest).to_string_lossy().into_owned(),
        None => value,
    };
    Ok(pairs.map(|(key, value)| (key, at_home(value))).collect())
}

/// Outside quotes, `;` and `#` begin a comment.
fn unquoted(written: &str) -> String {
    let in_single_quotes = || Some(written.strip_prefix('\'')?.strip_suffix('\'')?.to_owned());
    let bare = || written.split([';', '#']).next().unwrap_or_default().trim().to_owned();
    serde_json::from_str(written).ok().or_else(in_single_quotes).unwrap_or_else(bare)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_to_the_host_that_its_key_names() {
        let sent = |key: &str| Npmrc(vec![(key.into(), "a".into())]).registries().remove(0).authorization;
        assert_eq!(sent("//registry.npmjs.org/:_authToken").as_deref(), Some("Bearer a"));
        assert_eq!(sent("///:_authToken"), None);
    }

    #[test]
    fn a_key_cannot_bring_a_line_of_its_own() {
        assert!(is_kept("//a") && !is_kept("//a\nscript-shell"));
    }
}
