//! The edits in TOML, with the keys that Codex has.

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use super::NewEntry;

pub(super) fn add(text: &str, list: &str, name: &str, entry: &NewEntry) -> Result<String> {
    let mut fields = Table::new();
    fields["command"] = value(&entry.command);
    fields["args"] = value(Array::from_iter(&entry.args));
    if !entry.env.is_empty() {
        fields["env"] = value(InlineTable::from_iter(entry.env.iter().map(|(name, value)| (name, value))));
    }
    if !entry.inherited.is_empty() {
        fields["env_vars"] = value(Array::from_iter(&entry.inherited));
    }
    let mut document: DocumentMut = text.parse()?;
    // Comments at the end stay with what they follow, and so above our table.
    let end = document.trailing().as_str().unwrap_or_default().to_owned();
    let mut headless = Table::new();
    headless.set_implicit(true);
    let servers = document.entry(list).or_insert(Item::Table(headless));
    let is_inline = servers.is_inline_table();
    fields.set_position(Some(isize::MAX));
    fields.decor_mut().set_prefix(format!("{end}{}", if text.trim().is_empty() { "" } else { "\n" }));
    servers.as_table_like_mut().context("the list is not a table")?.insert(name, Item::Table(fields));
    if !is_inline {
        document.set_trailing("");
    }
    Ok(with_line_ends_of(text, &document))
}

pub(super) fn remove(text: &str, list: &str, name: &str) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let entry = document.get_mut(list).and_then(|servers| servers.as_table_like_mut()?.remove(name));
    // The library counts the comments above a table as that table's.
    let above = entry.as_ref().and_then(|entry| entry.as_table()?.decor().prefix()?.as_str()).unwrap_or_default();
    if !above.trim().is_empty() {
        document.set_trailing(format!("{}\n{}", above.trim_end(), document.trailing().as_str().unwrap_or_default()));
    }
    Ok(with_line_ends_of(text, &document))
}

/// The library writes LF alone.
fn with_line_ends_of(text: &str, document: &DocumentMut) -> String {
    let written = document.to_string();
    if text.contains("\r\n") { written.replace("\r\n", "\n").replace('\n', "\r\n") } else { written }
}
