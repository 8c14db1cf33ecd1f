//! Adds an entry to the text of an editor's list of servers, or removes one, and keeps all the rest as it is.

mod editors;
mod json;
mod toml;

use anyhow::{Result, anyhow};
pub(crate) use editors::Editor;

use super::document::{self, LineError, Node, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A server that is a command.
#[derive(Default)]
pub(crate) struct NewEntry {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    /// Variables of the editor's own that the command needs. Codex passes on only those that are listed.
    pub(crate) inherited: Vec<String>,
}

pub(crate) struct EditorFile {
    editor: Editor,
    mark: &'static str,
    text: String,
    list: Option<Node>,
}

impl EditorFile {
    /// Refuses a file in which the editor would not find what we add.
    pub(crate) fn parse(editor: Editor, text: &str) -> Result<Self> {
        let (mark, text) = text.strip_prefix(BYTE_ORDER_MARK).map_or(("", text), |rest| (BYTE_ORDER_MARK, rest));
        let root = if editor == Editor::Codex { document::parse_toml(text) } else { document::parse_json(text) };
        let list = root.and_then(|root| root.map_or(Ok(None), |root| list_in(&root, editor.list_key())));
        Ok(Self { editor, mark, text: text.into(), list: list.map_err(|error| anyhow!("{error}"))? })
    }

    pub(crate) fn entry(&self, name: &str) -> Option<&Node> {
        self.list.as_ref()?.fields().ok()?.iter().find(|entry| entry.key == name)
    }

    /// The command and arguments of the entry with this name, if there is one.
    pub(crate) fn command_of(&self, name: &str) -> Option<Vec<String>> {
        let entry = self.entry(name)?;
        let [command, args] = ["command", "args"].map(|key| entry.get(key).ok().flatten());
        let words = command.into_iter().chain(args.and_then(|args| args.items().ok()).unwrap_or_default());
        Some(words.map(|word| word.text().unwrap_or_default().to_owned()).collect())
    }

    /// Whether it has comments, trailing commas or a byte order mark that its editor may refuse.
    pub(crate) fn is_too_loose(&self) -> bool {
        let is_plain = self.mark.is_empty() && serde_json::from_str::<serde::de::IgnoredAny>(&self.text).is_ok();
        matches!(self.editor, Editor::ClaudeDesktop | Editor::ClaudeCode) && !is_plain && !self.text.trim().is_empty()
    }

    pub(crate) fn with(&self, name: &str, entry: &NewEntry) -> Result<String> {
        let edit = if self.editor == Editor::Codex { toml::add } else { json::add };
        Ok(self.mark.to_owned() + &edit(&self.text, self.editor.list_key(), name, entry)?)
    }

    pub(crate) fn without(&self, name: &str) -> Result<String> {
        let edit = if self.editor == Editor::Codex { toml::remove } else { json::remove };
        Ok(self.mark.to_owned() + &edit(&self.text, self.editor.list_key(), name)?)
    }
}

fn list_in(root: &Node, key: &str) -> Result<Option<Node>, LineError> {
    // This finds a key that stands twice.
    root.get(key)?;
    let Some(list) = root.fields()?.iter().find(|field| field.key.eq_ignore_ascii_case(key)) else { return Ok(None) };
    match list.value {
        _ if list.key != key => Err(list.error(format!("the editor knows `{key}`, but not `{}`", list.key))),
        Value::Object(_) => Ok(Some(list.clone())),
        Value::Null => Ok(None),
        // A value may be a secret.
        _ => Err(list.error(format!("`{key}` must be an object"))),
    }
}
