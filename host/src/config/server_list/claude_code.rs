//! Where Claude Code keeps a project's servers, and what the user has said of them.

use std::path::{Path, PathBuf};

use crate::config::document::{LineError, Node};

/// The servers that a project shares through its repository.
const SHARED_LIST: &str = ".mcp.json";
/// The user's own servers, for all projects and for each.
const USER_LIST: &str = ".claude.json";

/// Those that bear on one list.
pub(super) struct Settings {
    pub(super) project: PathBuf,
    /// Beside the list itself. They need not exist.
    pub(super) files: Vec<PathBuf>,
    /// Each has a list of servers that are off.
    pub(super) disabling_keys: &'static [&'static str],
}

impl Settings {
    pub(super) fn of(list: &Path, workspace: &Path) -> Self {
        let (is_shared, home) = (list.ends_with(SHARED_LIST), dirs::home_dir());
        let folder = std::path::absolute(list).ok().filter(|_| is_shared).and_then(|it| Some(it.parent()?.to_owned()));
        let project = folder.unwrap_or_else(|| workspace.into());
        let mut files = Vec::new();
        if is_shared || list.ends_with(USER_LIST) {
            // The servers of a repository are found from any folder in it, so what it denies must be too.
            for folder in [Some(&*project), repository(&project).filter(|root| *root != project)].into_iter().flatten()
            {
                files.extend(["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name)));
            }
            files.extend(home.iter().map(|home| home.join(".claude/settings.json")));
        }
        files.extend(home.filter(|_| is_shared).map(|home| home.join(USER_LIST)));
        let disabling_keys: &[&str] =
            if is_shared { &["disabledMcpServers", "disabledMcpjsonServers"] } else { &["disabledMcpServers"] };
        Self { project, files, disabling_keys }
    }
}

/// The part of `~/.claude.json` for `folder`, or else for the Git repository that it lies in.
pub(super) fn project<'a>(root: &'a Node, folder: &Path) -> Result<Option<&'a Node>, LineError> {
    let projects = root.get("projects")?.and_then(|projects| projects.fields().ok()).unwrap_or_default();
    let real = folder.canonicalize().unwrap_or_else(|_| folder.into());
    // On Windows the real path has a prefix that no key has.
    let folders = [folder, &real];
    let repositories = folders.map(repository);
    let mut places = folders.into_iter().chain(repositories.into_iter().flatten());
    Ok(places.find_map(|place| projects.iter().find(|project| project.is_object() && Path::new(&project.key) == place)))
}

fn repository(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|parent| parent.join(".git").exists())
}
