//! The edits in TOML, with the keys that Codex has. They add or cut whole lines, so no other byte changes.

use std::ops::Range;

use anyhow::{Result, ensure};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::NewEntry;
use crate::config::document;

type Field<'a> = (&'a Spanned<DeString<'a>>, &'a Spanned<DeValue<'a>>);

pub(super) fn add(text: &str, list: &str, name: &str, entry: &NewEntry) -> Result<String> {
    servers(text, &DeTable::parse(text)?.into_inner(), list)?;
    let array = |words: &[String]| Vec::from_iter(words.iter().map(|word| quote(word))).join(", ");
    let mut lines = vec![format!("[{list}.{}]", key(name)), format!("command = {}", quote(&entry.command))];
    lines.push(format!("args = [{}]", array(&entry.args)));
    if !entry.env.is_empty() {
        let variables = entry.env.iter().map(|(name, value)| format!("{} = {}", key(name), quote(value)));
        lines.push(format!("env = {{ {} }}", Vec::from_iter(variables).join(", ")));
    }
    if !entry.inherited.is_empty() {
        lines.push(format!("env_vars = [{}]", array(&entry.inherited)));
    }
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = end.repeat(usize::from(!text.is_empty()) + usize::from(!text.is_empty() && !text.ends_with('\n')));
    Ok(format!("{text}{gap}{}{end}", lines.join(end)))
}

pub(super) fn remove(text: &str, list: &str, name: &str) -> Result<String> {
    let (root, mut cuts) = (DeTable::parse(text)?.into_inner(), Vec::new());
    if let Some(entry) = servers(text, &root, list)?.and_then(|servers| servers.get_key_value(name)) {
        lines_of(text, entry, &mut cuts);
    }
    cuts.sort_by_key(|cut| cut.start);
    let (mut kept, mut place) = (String::new(), 0);
    for cut in cuts {
        kept += &text[place..cut.start.max(place)];
        // A table takes the blank line above it along.
        if let Some(above) = kept.strip_suffix("\r\n").or(kept.strip_suffix('\n')).filter(|above| above.ends_with('\n'))
        {
            kept.truncate(above.len());
        }
        place = place.max(cut.end);
    }
    Ok(kept + &text[place..])
}

fn servers<'a>(text: &str, root: &'a DeTable<'a>, list: &str) -> Result<Option<&'a DeTable<'a>>> {
    let Some(servers) = root.get(list) else { return Ok(None) };
    ensure!(!is_inline(text, servers), "`{list}` is in braces; write each server as a table, [{list}.NAME]");
    Ok(servers.get_ref().as_table())
}

/// A table's lines need not stand together.
fn lines_of(text: &str, (key, value): Field, lines: &mut Vec<Range<usize>>) {
    let table = value.get_ref().as_table().filter(|_| !is_inline(text, value));
    let last = if table.is_some() { key.span().end } else { value.span().end };
    let start = text[..key.span().start].rfind('\n').map_or(0, |end| end + 1);
    lines.push(start..text[last..].find('\n').map_or(text.len(), |end| last + end + 1));
    table.into_iter().flatten().for_each(|field| lines_of(text, field, lines));
}

fn is_inline(text: &str, value: &Spanned<DeValue>) -> bool {
    text[value.span().start..].starts_with('{')
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_bare { name.into() } else { quote(name) }
}

/// A string of JSON is one of TOML too, unless it holds DEL.
fn quote(text: &str) -> String {
    document::quote(text).replace('\u{7f}', r"\u007f")
}
