//! `devproxyrc`: the plugins to run, in order, each with its section.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::config::document::{self, LineError, Node, Value};
use crate::config::observers::BrowserChoice;
use crate::config::plugins::PluginFile;
use crate::config::server_list;
use crate::config::source::Source;

const FOLDERS: [&str; 2] = ["", ".devproxy"];
const NAMES: [&str; 4] = ["devproxyrc.jsonc", "devproxyrc.json", "devproxyrc.yaml", "devproxyrc.yml"];
const BROWSERS: [&str; 4] = ["Edge", "Chrome", "EdgeDev", "EdgeBeta"];

#[derive(Default)]
pub(crate) struct DevProxyConfig {
    pub(crate) plugins: Vec<PluginEntry>,
    /// With it, DevTools is on.
    pub(crate) browser: Option<BrowserChoice>,
}

pub(crate) enum PluginEntry {
    Latency { min: Duration, max: Duration },
    Mocks { file: Source, block_unmocked: bool },
    Wasm(PluginFile),
}

impl PluginEntry {
    pub(crate) fn is_mocks(&self) -> bool {
        matches!(self, Self::Mocks { .. })
    }

    pub(crate) fn as_wasm(&self) -> Option<&PluginFile> {
        if let Self::Wasm(plugin) = self { Some(plugin) } else { None }
    }
}

impl DevProxyConfig {
    /// Looks in the working directory.
    pub(crate) fn find() -> Result<Option<Source>> {
        let mut places = FOLDERS.into_iter().flat_map(|folder| NAMES.map(|name| (Path::new(folder), name)));
        let place = places.find(|(folder, name)| folder.join(name).is_file());
        place.map(|(folder, name)| Source::found(folder, name)).transpose()
    }

    pub(crate) fn read(source: &Source, warnings: &mut Vec<String>) -> Result<Self> {
        document::read(source, warnings, |root, warnings| {
            let mut config = Self::default();
            let Some(entries) = root.read("plugins", Node::items)? else {
                warnings.push(root.error(match server_list::is_list(root) {
                    true => "this is an editor's list of servers, not a Dev Proxy config: give it with --servers",
                    false => "the config has no `plugins`, so it changes nothing",
                }));
                return Ok(config);
            };
            for entry in entries {
                if entry.read("enabled", Node::flag)? != Some(false) {
                    config.add(entry, root, source, warnings)?;
                }
            }
            Ok(config)
        })
    }

    fn add(
        &mut self,
        entry: &Node,
        root: &Node,
        source: &Source,
        warnings: &mut Vec<LineError>,
    ) -> Result<(), LineError> {
        if let Some(path) = entry.get("pluginPath")?
            && path.text()?.trim().to_ascii_lowercase().ends_with(".wasm")
        {
            self.plugins.push(wasm(path, entry, root, source)?);
            return Ok(());
        }
        let name = entry.read("name", Node::text)?.ok_or_else(|| entry.error("this plugin has no `name`"))?;
        match name.to_ascii_lowercase().as_str() {
            "latencyplugin" => self.plugins.push(latency(&section(entry, root, warnings)?)?),
            "mockstdioresponseplugin" => self.plugins.push(mocks(&section(entry, root, warnings)?, source)?),
            "devtoolsplugin" => self.browser = Some(browser(&section(entry, root, warnings)?, source)?),
            _ => warnings.push(entry.error(format!("the plugin {name} is unknown, and is skipped"))),
        }
        Ok(())
    }
}

/// Empty where there is none.
fn section(entry: &Node, root: &Node, warnings: &mut Vec<LineError>) -> Result<Node, LineError> {
    if let Some(name) = entry.get("configSection")? {
        match root.get(name.text()?)? {
            Some(section) => return Ok(section.clone()),
            None => warnings.push(name.error(format!("there is no section `{}`, so the defaults apply", name.text()?))),
        }
    }
    Ok(Node::new(entry.line, Value::Object(Vec::new())))
}

fn latency(section: &Node) -> Result<PluginEntry, LineError> {
    let min = section.read("minMs", |node| node.count(0))?.unwrap_or(0);
    let max = section.read("maxMs", |node| node.count(0))?.unwrap_or(5000);
    if min > max {
        return Err(section.error(format!("`minMs`, {min}, is more than `maxMs`, {max}")));
    }
    Ok(PluginEntry::Latency { min: Duration::from_millis(min.into()), max: Duration::from_millis(max.into()) })
}

fn mocks(section: &Node, source: &Source) -> Result<PluginEntry, LineError> {
    let named = section.get("mocksFile")?;
    let file = source.refer(named.map_or(Ok("stdio-mocks.json"), Node::text)?);
    Ok(PluginEntry::Mocks {
        file: file.map_err(|error| named.unwrap_or(section).error(error))?,
        block_unmocked: section.read("blockUnmockedRequests", Node::flag)?.unwrap_or(false),
    })
}

fn wasm(path: &Node, entry: &Node, root: &Node, source: &Source) -> Result<PluginEntry, LineError> {
    if !source.is_trusted() {
        return Err(
            path.error("a wasm plugin would see and change the traffic; if you trust the config, name it with -c")
        );
    }
    let file = source.refer(path.text()?.trim()).map_err(|error| path.error(error))?.path().into();
    // A plugin may be a guard, which must not run on its defaults because of a misspelt name.
    let section = entry.read("configSection", |name| {
        root.get(name.text()?)?.ok_or(name.error(format!("there is no section `{}`", name.text()?)))
    })?;
    Ok(PluginEntry::Wasm(PluginFile { file, config: section.map_or(Ok("{}".into()), Node::to_json_object)? }))
}

fn browser(section: &Node, source: &Source) -> Result<BrowserChoice, LineError> {
    let name = section.read("preferredBrowser", |node| {
        let text = node.text()?;
        let name = BROWSERS.into_iter().find(|name| name.eq_ignore_ascii_case(text));
        name.map(String::from).ok_or_else(|| node.must_be(&format!("one of {}", BROWSERS.join(", "))))
    })?;
    let path = section.read("preferredBrowserPath", |node| match node.text()? {
        "" => Ok(None),
        path if source.is_trusted() => Ok(Some(path.into())),
        _ => Err(node.error("`preferredBrowserPath` would run a program; if you trust the config, name it with -c")),
    })?;
    Ok(BrowserChoice { name, path: path.flatten() })
}
