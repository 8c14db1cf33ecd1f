//! The edits that `install` makes in an editor's file. They may change no other value, and lose no comment.

#![no_main]

extern crate self as mcp_bridge_process;

#[path = "../host/src/config/editor_file/mod.rs"]
mod editor_file;
mod host;
mod input;

use std::collections::BTreeMap;

use config::document::{self, Node, Value};
use editor_file::{Editor, EditorFile, NewEntry};
use host::*;
use jsonc_parser::tokens::Token;
use toml_parser::lexer::TokenKind;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match input::split(&String::from_utf8_lossy(bytes)) {
        ("json", [text, words]) => edit(Editor::VsCode, text, words),
        ("toml", [text, words]) => edit(Editor::Codex, text, words),
        _ => {}
    }
});

fn edit(editor: Editor, text: &str, words: &str) {
    let words = Vec::from_iter(words.split(' ').map(String::from));
    let ([name, command, args @ ..], Ok(file)) = (&words[..], EditorFile::parse(editor, text)) else { return };
    if file.command_of(name).is_some() {
        return;
    }
    // `install` gives each name once.
    let env = Vec::from_iter(BTreeMap::from_iter(input::variables(&args.join("\n"))));
    let inherited = env.iter().map(|(name, _)| name.clone()).collect();
    let entry = NewEntry { command: command.clone(), args: args.into(), env, inherited };
    let parse = |text: &str| EditorFile::parse(editor, text).unwrap_or_else(|error| panic!("{error}: {text:?}"));

    let added = match file.with(name, &entry) {
        Err(error) if ["is in braces", "surrogate"].iter().any(|cause| error.to_string().contains(cause)) => return,
        added => added.expect("it cannot be added"),
    };
    assert_eq!(parse(&added).command_of(name).as_deref(), Some(&words[1..]), "another command: {added:?}");
    let removed = parse(&added).without(name).expect("it cannot be removed");
    assert_eq!(parse(&removed).command_of(name), None, "it is still there: {removed:?}");
    for (step, edited) in [("adding", &added), ("removing", &removed)] {
        assert_eq!(others(editor, edited, name), others(editor, text, name), "{step} changed a value: {edited:?}");
        assert_eq!(comments(editor, edited), comments(editor, text), "{step} changed a comment: {edited:?}");
    }
}

/// All values but the entry `name`, and but the list if it has no other.
fn others(editor: Editor, text: &str, name: &str) -> String {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let (root, key) = match editor {
        Editor::Codex => (document::parse_toml(text), "mcp_servers"),
        _ => (document::parse_json(text), "servers"),
    };
    let mut root = root.ok().unwrap().unwrap_or(Node::new(1, Value::Object(Vec::new())));
    let Value::Object(fields) = &mut root.value else { panic!("it is no object") };
    fields.retain_mut(|field| match &mut field.value {
        Value::Object(entries) if field.key == key => {
            entries.retain(|entry| entry.key != name);
            !entries.is_empty()
        }
        Value::Null => field.key != key,
        _ => true,
    });
    sort(&mut root);
    root.to_json()
}

/// The order of keys means nothing.
fn sort(node: &mut Node) {
    if let Value::List(items) | Value::Object(items) = &mut node.value {
        items.sort_by(|one, other| one.key.cmp(&other.key));
        items.iter_mut().for_each(sort);
    }
}

fn comments(editor: Editor, text: &str) -> Vec<String> {
    let (text, mut found) = (text.strip_prefix('\u{feff}').unwrap_or(text), Vec::new());
    if editor == Editor::Codex {
        let tokens = toml_parser::Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
        found.extend(tokens.map(|token| &text[token.span().start()..token.span().end()]));
    } else {
        let mut scanner = jsonc_parser::Scanner::new(text, &Default::default());
        while let Some(token) = scanner.scan().unwrap() {
            if let Token::CommentLine(comment) | Token::CommentBlock(comment) = token {
                found.push(comment);
            }
        }
    }
    found.sort();
    found.into_iter().map(|comment| comment.trim_end().into()).collect()
}
