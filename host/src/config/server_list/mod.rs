//! The files in which editors list their MCP servers.
//!
//! Such a file holds secrets, so no message repeats a value from it.

mod claude_code;
mod credentials;
mod editor;
mod entry;
mod login;
mod nesting;
mod sandbox;
mod server;
mod switches;
mod tools;
mod variables;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use editor::Editor;
pub(crate) use nesting::{is_bridge, was_started_by};
pub(crate) use server::{Endpoint, EntrySandbox, EntryState, EntryTransport, ListedServer, Program};
use sha2::{Digest, Sha256};
use switches::Switches;
pub(crate) use tools::ToolFilter;
use variables::Variables;

use super::document::{self, LineError, Node};
use super::source::Source;

/// The keys that lead to a list, and whose it is. The third and fourth are VS Code's settings, and a workspace's.
const PLACES: [(&[&str], Editor); 6] = [
    (&["mcpServers"], Editor::Other),
    (&["servers"], Editor::VsCode),
    (&["mcp", "servers"], Editor::VsCode),
    (&["settings", "mcp", "servers"], Editor::VsCode),
    (&["context_servers"], Editor::Zed),
    (&["mcp_servers"], Editor::Codex),
];
/// Each that is served costs a thread and an instance of the core.
pub(crate) const MAX_SERVERS: usize = 256;
/// A file in one of these belongs to the project around it.
const EDITOR_FOLDERS: [&str; 5] = [".vscode", ".cursor", ".gemini", ".zed", ".codex"];

pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) state: EntryState,
    pub(crate) warnings: Vec<String>,
    /// Equal for entries that mean the same, with the same values for their variables.
    pub(crate) fingerprint: String,
}

/// What the command line adds to a file.
#[derive(Default)]
pub(crate) struct ListContext {
    pub(crate) workspace: Option<PathBuf>,
    /// For references. A later one beats an earlier one, and all beat the environment.
    pub(crate) variables: Vec<(String, String)>,
}

struct RawEntry<'a> {
    node: &'a Node,
    editor: Editor,
    /// The object around the list, which has the settings for all of its servers.
    settings: &'a Node,
}

/// A mistake within an entry fails that entry alone.
pub(crate) fn read(path: &Path, context: &ListContext) -> Result<Vec<Entry>> {
    let source = Source::trusted(path);
    let (root, file) = (document::load(&source)?, std::path::absolute(path)?);
    let workspace = match &context.workspace {
        Some(folder) => std::path::absolute(folder)?,
        None => project_of(&file).map_or_else(std::env::current_dir, Ok)?,
    };
    let describe = |error: LineError| error.describe(&source);
    let listed = list(&root, &workspace).map_err(|error| anyhow!(describe(error)))?;
    let switches = Switches::read(&source, &root, &workspace)?;

    let mut entries = Vec::new();
    for (place, &RawEntry { node, editor, settings }) in listed.iter().enumerate() {
        let mut duplicates = listed.iter().enumerate().filter(|(other, it)| *other != place && it.node.key == node.key);
        let (editor, mut notes) = (editor.or_gemini(&file), Vec::new());
        let state = match (duplicates.next(), switches.why_off(&node.key)) {
            (Some((other, _)), _) if other < place => continue,
            (_, Some(cause)) => Ok(EntryState::Off(cause)),
            (Some((_, again)), _) => Err(again.node.error(format!("this name is on line {} already", node.line))),
            (None, None) => switches.tools(node, editor, settings).and_then(|tools| {
                let variables = Variables::new(editor, &file, &workspace, &context.variables, settings);
                entry::read(node, variables, &tools, &mut notes)
            }),
        };
        let state = state.unwrap_or_else(|error| EntryState::Wrong(describe(error)));
        entries.push(Entry {
            name: node.key.clone(),
            fingerprint: fingerprint(node, settings, &state),
            state: nesting::check(state, &file, &node.key),
            warnings: notes.into_iter().map(describe).collect(),
        });
    }
    Ok(entries)
}

fn fingerprint(entry: &Node, settings: &Node, state: &EntryState) -> String {
    // The order of keys means nothing.
    let sorted = |node: &Node| serde_json::from_str::<serde_json::Value>(&node.to_json()).ok();
    let written = (sorted(entry), settings.get("sandbox").ok().flatten().map(sorted));
    let resolved = match state {
        EntryState::On(server) => match &server.transport {
            EntryTransport::Program(it) => format!("{:?}", (&server.tools, &it.command, &it.env, &it.cwd)),
            EntryTransport::Endpoint(it) => format!("{:?}", (&server.tools, &it.url, &it.headers)),
        },
        _ => String::new(),
    };
    format!("{:x}", Sha256::digest(format!("{written:?} {resolved}")))
}

/// Whether a document that was given as something else is such a file.
pub(crate) fn is_list(root: &Node) -> bool {
    let mut keys = PLACES.iter().map(|(keys, _)| *keys).chain([&["mcp"][..], &["projects"]]);
    keys.any(|keys| root.find(keys).is_ok_and(|found| found.is_some_and(Node::is_object)))
}

fn list<'a>(root: &'a Node, workspace: &Path) -> Result<Vec<RawEntry<'a>>, LineError> {
    let mut listed = Vec::new();
    for (keys, editor) in PLACES {
        let Some((list, settings)) = root.find(keys)?.zip(root.find(&keys[..keys.len() - 1])?) else { continue };
        listed.extend(list.fields()?.iter().map(|node| RawEntry { node, editor, settings }));
    }
    if let Some(settings) = claude_code::project(root, workspace)? {
        let local = settings.read("mcpServers", Node::fields)?.unwrap_or_default();
        listed.retain(|user| local.iter().take(MAX_SERVERS).all(|node| node.key != user.node.key));
        listed.extend(local.iter().map(|node| RawEntry { node, editor: Editor::Other, settings }));
    }
    // Other editors keep settings of theirs under this key.
    if listed.is_empty() && root.find(&["mcp", "servers"])?.is_none() {
        let nodes = root.read("mcp", Node::fields)?.unwrap_or_default().iter().filter(|node| node.is_object());
        listed.extend(nodes.map(|node| RawEntry { node, editor: Editor::Opencode, settings: root }));
    }
    match listed.len() {
        0 if root.get("plugins")?.is_some_and(|plugins| plugins.items().is_ok()) => {
            Err(root.error("there is no server here; give a Dev Proxy config with --config-file"))
        }
        0 if root.get("projects")?.is_some() && root.get("mcp_servers")?.is_none() => Err(root.error(format!(
            "there is no server here for all projects, or for {}; start in the project's folder",
            workspace.display()
        ))),
        0 => Err(root.error(
            "there is no server here: expected some in `mcpServers` or `servers`, \
             or in `context_servers`, `mcp` or `mcp_servers`",
        )),
        1..=MAX_SERVERS => Ok(listed),
        _ => Err(root.error(format!("there are more than {MAX_SERVERS} servers"))),
    }
}

/// `~/.cursor/mcp.json` is for every project, and so for the one that we were started in.
fn project_of(file: &Path) -> Option<PathBuf> {
    let folder = file.parent()?;
    let project = folder.parent().filter(|_| EDITOR_FOLDERS.iter().any(|name| folder.ends_with(name)))?;
    (Some(project) != dirs::home_dir().as_deref()).then(|| project.into())
}
