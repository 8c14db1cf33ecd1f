//! What a user has switched off outside a server's entry: elsewhere in its file, or in the editor's other files.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, anyhow};

use super::claude_code;
use super::editor::{self, Editor};
use super::tools::ToolFilter;
use crate::config::document::{self, LineError, Node};
use crate::config::source::Source;

/// A glob of tools, and whether they are on.
type Rule = (String, bool);

#[derive(Default)]
pub(super) struct Switches {
    /// Each server's name, with what has switched it off.
    off: HashMap<String, String>,
    /// If there are any, no other server is on.
    only: Vec<String>,
    is_geminis: bool,
    /// Claude Code's, such as `mcp__git__push`.
    denials: Vec<Rule>,
}

impl Switches {
    /// A file that cannot be read is an error, since it may switch something off.
    pub(super) fn read(list: &Source, root: &Node, workspace: &Path) -> Result<Self> {
        let mut switches = Self { is_geminis: editor::is_geminis(list.path()), ..Self::default() };
        let claude = claude_code::Settings::of(list.path(), workspace);
        let own = switches.note_gemini(list, root).and_then(|()| switches.note_claude(list, root, &claude));
        own.map_err(|error| anyhow!(error.describe(list)))?;
        for file in &claude.files {
            read_if_present(file, |source, root| switches.note_claude(source, root, &claude))?;
        }
        if let Some(home) = dirs::home_dir().filter(|_| switches.is_geminis) {
            read_if_present(&home.join(".gemini/settings.json"), |source, root| switches.note_gemini(source, root))?;
            read_if_present(&home.join(".gemini/mcp-server-enablement.json"), |source, root| {
                switches.note_enablement(source, root)
            })?;
        }
        Ok(switches)
    }

    pub(super) fn why_off(&self, server: &str) -> Option<String> {
        let name = self.key(server);
        let is_left_out = !self.only.is_empty() && !self.only.contains(&name);
        self.off.get(&name).cloned().or_else(|| is_left_out.then(|| "`mcp.allowed` does not name it".into()))
    }

    /// `settings` is the object around the entry's list.
    pub(super) fn tools(&self, entry: &Node, editor: Editor, settings: &Node) -> Result<ToolFilter, LineError> {
        // As it stands in the names that these editors give its tools.
        let name = entry.key.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
        let filter = match editor {
            Editor::Zed => zed_profile(settings, &entry.key)?.checked(),
            Editor::Opencode => {
                let [tools, permitted] =
                    opencode_rules(settings)?.map(|rules| ToolFilter::of_rules(&rules, &name, "_"));
                tools.and_then(|tools| Ok(tools.and(&permitted?)))
            }
            _ => ToolFilter::of_rules(&self.denials, &format!("mcp__{name}"), "__"),
        };
        filter.map_err(|cause| entry.error(cause))
    }

    /// Gemini ignores the case of a name.
    fn key(&self, server: &str) -> String {
        if self.is_geminis { server.trim().to_lowercase() } else { server.into() }
    }

    fn note_list(&mut self, source: &Source, list: Option<&Node>) -> Result<(), LineError> {
        let Some(list) = list else { return Ok(()) };
        for name in list.names()? {
            self.off.insert(self.key(&name), format!("`{}` in {source} names it", list.key));
        }
        Ok(())
    }

    fn note_gemini(&mut self, source: &Source, root: &Node) -> Result<(), LineError> {
        // To opencode these would be servers.
        let list = |key| Ok(root.find(&["mcp", key])?.filter(|list| !list.is_object()));
        let only = list("allowed")?.map(Node::names).transpose()?.unwrap_or_default();
        // The list's own file is read first, and wins.
        if self.only.is_empty() {
            self.only = only.iter().map(|name| self.key(name)).collect();
        }
        self.note_list(source, list("excluded")?)
    }

    fn note_enablement(&mut self, source: &Source, root: &Node) -> Result<(), LineError> {
        for server in root.fields()? {
            if server.read("enabled", Node::flag)? == Some(false) {
                self.off.insert(self.key(&server.key), format!("{source} says so"));
            }
        }
        Ok(())
    }

    fn note_claude(&mut self, source: &Source, root: &Node, claude: &claude_code::Settings) -> Result<(), LineError> {
        for section in claude_code::project(root, &claude.project)?.into_iter().chain([root]) {
            for key in claude.disabling_keys {
                self.note_list(source, section.get(key)?)?;
            }
        }
        let permissions = root.get("permissions")?.filter(|permissions| permissions.is_object());
        let denied = permissions.map_or(Ok(None), |permissions| permissions.read("deny", Node::names))?;
        // A rule with brackets is about some arguments of a tool, and not the tool.
        let of_servers = denied.into_iter().flatten().filter(|rule| rule.starts_with("mcp__") && !rule.contains('('));
        self.denials.extend(of_servers.map(|rule| (rule, false)));
        Ok(())
    }
}

fn read_if_present(file: &Path, note: impl FnOnce(&Source, &Node) -> Result<(), LineError>) -> Result<()> {
    if !file.metadata().is_ok_and(|file| file.len() > 0) {
        return Ok(());
    }
    let source = Source::trusted(file);
    document::read(&source, &mut Vec::new(), |root, _| note(&source, root))
}

/// Those of `tools`, and of `permission`.
fn opencode_rules(settings: &Node) -> Result<[Vec<Rule>; 2], LineError> {
    let tools = settings.read("tools", Node::fields)?.unwrap_or_default().iter();
    let tools = tools.map(|tool| Ok((tool.key.clone(), tool.flag()?))).collect::<Result<_, _>>()?;
    let is_on = |rule: &Node| {
        let action = rule.get("*").ok().flatten().unwrap_or(rule);
        !action.text().is_ok_and(|action| action.trim().eq_ignore_ascii_case("deny"))
    };
    let permissions = match settings.get("permission")? {
        Some(all) if !all.is_object() => vec![("*".into(), is_on(all))],
        Some(rules) => rules.fields()?.iter().map(|rule| (rule.key.clone(), is_on(rule))).collect(),
        None => Vec::new(),
    };
    Ok([tools, permissions])
}

/// What the agent's default profile leaves on.
fn zed_profile(settings: &Node, server: &str) -> Result<ToolFilter, LineError> {
    let name = settings.find(&["agent", "default_profile"])?.map_or(Ok("write"), Node::text)?;
    let Some(profile) = settings.find(&["agent", "profiles", name])? else { return Ok(ToolFilter::default()) };
    let (mut on, mut off) = (Vec::new(), Vec::new());
    for tool in profile.find(&["context_servers", server, "tools"])?.map_or(Ok(&[][..]), Node::fields)? {
        if tool.flag()? { &mut on } else { &mut off }.push(tool.key.clone());
    }
    let are_others_on = profile.read("enable_all_context_servers", Node::flag)?.unwrap_or(name == "write");
    Ok(ToolFilter { allowed: (!are_others_on).then_some(on), denied: off })
}
