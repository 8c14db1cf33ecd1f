//! The edits in JSON with comments.

use anyhow::Result;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};

use super::NewEntry;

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
    let root = CstRootNode::parse(text, &ParseOptions::default())?;
    root.object_value_or_set().object_value_or_set(list).append(name, CstInputValue::Object(fields));
    Ok(root.to_string())
}

pub(super) fn remove(text: &str, list: &str, name: &str) -> Result<String> {
    let root = CstRootNode::parse(text, &ParseOptions::default())?;
    if let Some(entry) = root.object_value().and_then(|root| root.object_value(list)?.get(name)) {
        entry.remove();
    }
    Ok(root.to_string())
}
