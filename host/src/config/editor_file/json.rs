//! The edits in JSON with comments.

use anyhow::{Result, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};

use super::NewEntry;
use crate::config::document::without_lone_surrogates;

pub(super) fn add(text: &str, list: &str, name: &str, entry: &NewEntry) -> Result<String> {
    let string = |text: &str| CstInputValue::String(text.into());
    let mut fields = vec![
        ("type".into(), string("stdio")),
        ("command".into(), string(&entry.command)),
        ("args".into(), CstInputValue::Array(entry.args.iter().map(|word| string(word)).collect())),
    ];
    if !entry.env.is_empty() {
        let variables = entry.env.iter().map(|(name, value)| (name.clone(), string(value)));
        fields.push(("env".into(), CstInputValue::Object(variables.collect())));
    }
    edit(text, |root| {
        _ = root.object_value_or_set().object_value_or_set(list).append(name, CstInputValue::Object(fields))
    })
}

pub(super) fn remove(text: &str, list: &str, name: &str) -> Result<String> {
    edit(text, |root| {
        if let Some(entry) = root.object_value().and_then(|root| root.object_value(list)?.get(name)) {
            entry.remove();
        }
    })
}

/// The parser gets a mended copy, so all that lies around the change is taken from `text` itself.
fn edit(text: &str, change: impl FnOnce(&CstRootNode)) -> Result<String> {
    let before = without_lone_surrogates(text);
    let root = CstRootNode::parse(&before, &ParseOptions::default())?;
    change(&root);
    let (before, mut after) = (before.as_bytes(), root.to_string().into_bytes());
    let head = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
    let tail = before[head..].iter().rev().zip(after[head..].iter().rev()).take_while(|(old, new)| old == new).count();
    let (changed, end) = (head..text.len() - tail, after.len() - tail);
    ensure!(before[changed.clone()] == text.as_bytes()[changed], "the part to change has half of a surrogate pair");
    after[..head].copy_from_slice(&text.as_bytes()[..head]);
    after[end..].copy_from_slice(&text.as_bytes()[text.len() - tail..]);
    Ok(String::from_utf8(after)?)
}
