//! References in an entry's values, such as `${NAME}`, in each editor's own syntax.

use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use mcp_bridge_process::read_env_file;

use super::editor::Editor;
use crate::config::document::{LineError, Node};
use crate::config::source::Source;

const INPUT_PREFIX: &str = "MCP_BRIDGE_INPUT_";
const MAX_FILE: usize = 1 << 20;

pub(super) struct Variables<'a> {
    pub(super) editor: Editor,
    /// The list's own.
    folder: &'a Path,
    pub(super) workspace: &'a Path,
    /// The entry's. A later one beats an earlier one, and all beat those of the flags.
    pub(super) own: Vec<(String, String)>,
    /// These beat the environment.
    of_flags: &'a [(String, String)],
    /// The object around the entry's list.
    pub(super) settings: &'a Node,
}

impl<'a> Variables<'a> {
    pub(super) fn new(
        editor: Editor,
        file: &'a Path,
        workspace: &'a Path,
        of_flags: &'a [(String, String)],
        settings: &'a Node,
    ) -> Self {
        Self { editor, folder: file.parent().unwrap_or(file), workspace, own: Vec::new(), of_flags, settings }
    }

    pub(super) fn value(&self, node: &Node) -> Result<String, LineError> {
        self.expand(node.text()?, false).map_err(|why| node.error(why))
    }

    /// `written` is all or part of `node`. A leading `~` counts too, since no shell will see it.
    pub(super) fn word(&self, node: &Node, written: &str) -> Result<String, LineError> {
        let expanded = split_home(written).and_then(|(home, rest)| Ok(home + &self.expand(rest, true)?));
        expanded.map_err(|why| node.error(why))
    }

    pub(super) fn path(&self, node: &Node) -> Result<PathBuf, LineError> {
        Ok(self.workspace.join(self.word(node, node.text()?)?))
    }

    pub(super) fn get(&self, name: &str) -> Option<String> {
        let defined = self.of_flags.iter().chain(&self.own).rfind(|(defined, _)| defined == name);
        defined.map(|(_, value)| value.clone()).or_else(|| std::env::var(name).ok())
    }

    /// A value that was put in is not looked at again.
    fn expand(&self, mut rest: &str, is_word: bool) -> Result<String, String> {
        let mut expanded = String::new();
        // No brace closes in the tail, so none is searched for there, time after time.
        let tail = rest.rsplit('}').next().unwrap_or_default().len();
        while let Some(start) = rest.find(['$', '{']) {
            expanded += &rest[..start];
            rest = &rest[start..];
            let braced = |opening: &str| rest.strip_prefix(opening).filter(|_| rest.len() > tail)?.split_once('}');
            let found = match self.editor {
                Editor::Zed | Editor::Codex => None,
                Editor::Opencode => match (braced("{env:"), braced("{file:")) {
                    (Some((name, after)), _) => Some((self.variable(name, None)?, after)),
                    (_, Some((path, after))) => Some((self.file(path)?, after)),
                    _ => None,
                },
                _ => match (braced("$${"), braced("${")) {
                    (Some((text, after)), _) => Some((format!("${{{text}}}"), after)),
                    (_, Some((text, after))) => Some((self.resolve(text)?.unwrap_or(format!("${{{text}}}")), after)),
                    _ if self.editor == Editor::Gemini => {
                        self.bare(rest, !is_word && (expanded.is_empty() || expanded.ends_with([' ', '=', '/'])))?
                    }
                    _ => None,
                },
            };
            let (value, after) = found.unwrap_or_else(|| (rest[..1].into(), &rest[1..]));
            expanded += &value;
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// Gemini's `$NAME` at the start of `text`, and what follows it. One that is not set may be a shell's, or a
    /// part of a password, and so stays as it is unless it clearly `stands_alone`.
    fn bare<'t>(&self, text: &'t str, stands_alone: bool) -> Result<Option<(String, &'t str)>, String> {
        let Some(text) = text.strip_prefix('$') else { return Ok(None) };
        let (name, after) = text.split_at(text.find(|letter| !is_name_letter(letter)).unwrap_or(text.len()));
        if !is_name(name) {
            return Ok(None);
        }
        let value = match stands_alone && name == name.to_ascii_uppercase() {
            true => Some(self.variable(name, None)?),
            false => self.look_up(name)?,
        };
        Ok(value.map(|value| (value, after)))
    }

    /// None for what is no reference of an editor's, such as a shell's `${file%.txt}`.
    fn resolve(&self, reference: &str) -> Result<Option<String>, String> {
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
        let variable = |name| self.variable(name, default);
        let text = |path: &Path| path.to_string_lossy().into_owned();
        Ok(Some(match (name, name.split_once(':')) {
            ("workspaceFolder" | "workspaceRoot" | "cwd", _) => text(self.workspace),
            ("workspaceFolderBasename", _) => text(self.workspace.file_name().unwrap_or_default().as_ref()),
            ("userHome", _) => home()?,
            ("pathSeparator" | "/", _) => MAIN_SEPARATOR_STR.into(),
            (_, Some(("env", name))) => variable(name)?,
            (_, Some(("file", path))) if !is_substring(path) => self.file(path)?,
            (_, Some(("input", id))) => self.input(id)?,
            (_, Some(("command" | "config" | "workspaceFolder", _))) => {
                return Err(format!("${{{name}}} has a meaning only inside the editor"));
            }
            _ if is_name(name) => variable(name)?,
            _ => return Ok(None),
        }))
    }

    fn variable(&self, name: &str, default: Option<&str>) -> Result<String, String> {
        let value = self.look_up(name)?.filter(|value| !value.is_empty() || default.is_none());
        value.or(default.map(Into::into)).ok_or_else(|| format!("the variable {name} is not set"))
    }

    /// Gemini also reads the nearest `.env` file, which the environment beats.
    fn look_up(&self, name: &str) -> Result<Option<String>, String> {
        let value = self.get(name);
        if value.is_some() || self.editor != Editor::Gemini {
            return Ok(value);
        }
        let folders = self.workspace.ancestors().map(Path::to_owned).chain(dirs::home_dir());
        let mut files = folders.flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")]);
        let Some(file) = files.find(|file| file.is_file()) else { return Ok(None) };
        let variables = read_env_file(&file).map_err(|error| error.to_string())?;
        Ok(variables.into_iter().rfind(|(defined, _)| defined == name).map(|(_, value)| value))
    }

    /// Its text, without the white space around it.
    fn file(&self, path: &str) -> Result<String, String> {
        let (home, rest) = split_home(path.trim())?;
        let source = Source::trusted(&self.folder.join(home + rest));
        let bytes = source.read(MAX_FILE).map_err(|error| format!("{error:#}"))?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.trim().into()),
            _ => Err(format!("{source} is not valid text; save the file as UTF-8")),
        }
    }

    /// Nobody is there to be asked.
    fn input(&self, id: &str) -> Result<String, String> {
        let name =
            INPUT_PREFIX.to_owned() + &id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let field = |input: &'a Node, key| input.read(key, Node::text).ok().flatten();
        let mut inputs = self.settings.read("inputs", Node::items).ok().flatten().into_iter().flatten();
        let default = inputs.find(|input| field(input, "id") == Some(id)).and_then(|input| field(input, "default"));
        let value = self.get(&name).or(default.map(Into::into));
        value.ok_or_else(|| format!("the input {id} has no value: set the variable {name}"))
    }
}

fn home() -> Result<String, String> {
    Ok(dirs::home_dir().ok_or("there is no home folder")?.to_string_lossy().into_owned())
}

/// What a leading `~` stands for, if there is one, and the rest.
fn split_home(path: &str) -> Result<(String, &str), String> {
    match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(std::path::is_separator)) {
        Some(rest) => Ok((home()?, rest)),
        None => Ok((String::new(), path)),
    }
}

/// As in a shell's `${file:0:3}`.
fn is_substring(text: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_digit() || ": -".contains(letter))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| !letter.is_ascii_digit()) && text.chars().all(is_name_letter)
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}
