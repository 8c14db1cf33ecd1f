//! What people write, and headers: config files, env files, command lines, templates, units and origins.

#![no_main]

// The host's files name their neighbours through `crate::config`.
mod config {
    pub(crate) use super::{document, source};
}
// `variables` needs only its reader of env files.
extern crate self as mcp_bridge_process;

#[path = "../host/src/config/document/mod.rs"]
mod document;
#[path = "../host/src/config/server_list/editor.rs"]
mod editor;
#[path = "../process/src/env_file.rs"]
mod env_file;
#[path = "../guest/src/json/mod.rs"]
mod json;
#[path = "../host/src/config/source.rs"]
mod source;
#[path = "../guest/src/intercept/template.rs"]
mod template;
#[path = "../host/src/config/server_list/variables.rs"]
mod variables;
#[path = "../process/src/words.rs"]
mod words;
#[path = "../host/src/oauth/www_authenticate.rs"]
mod www_authenticate;

use std::path::PathBuf;
use std::sync::LazyLock;

use document::{Node, Value};
use editor::Editor;
use env_file::read_env_file;
use serde::de::IgnoredAny;

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((parser, bytes)) = input.split_first() else { return };
    match parser % 8 {
        0 => config_file("file.json", bytes),
        1 => config_file("file.yaml", bytes),
        2 => _ = read_env_file(&saved(".env", bytes)),
        3 => mock_output(&String::from_utf8_lossy(bytes)),
        4 => config_file("file.toml", bytes),
        _ => short_text(&String::from_utf8_lossy(bytes)),
    }
});

fn saved(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    // Some file systems flush a file that is rewritten in place.
    _ = std::fs::remove_file(&path);
    std::fs::write(&path, bytes).unwrap();
    path
}

fn config_file(name: &str, bytes: &[u8]) {
    let source = source::Source::trusted(&saved(name, bytes));
    if let Ok(text) = document::read(&source, &mut Vec::new(), |root, _| Ok(root.to_json())) {
        serde_json::from_str::<IgnoredAny>(&text).expect("the core would get invalid JSON");
    }
}

/// What is put into a template of JSON leaves it JSON.
fn mock_output(text: &str) {
    let (template, body) = text.split_once('\n').unwrap_or((text, "{}"));
    let Ok(body) = json::Document::parse(body.into(), 16) else { return };
    for keeps_types in [false, true] {
        let filled = template::fill(template, Some(body.root()), keeps_types);
        assert!(!filled.contains('\n'));
        if template.starts_with('{') && serde_json::from_str::<IgnoredAny>(template).is_ok() {
            serde_json::from_str::<IgnoredAny>(&filled).expect("a value broke out of its place");
        }
    }
}

fn short_text(text: &str) {
    _ = (www_authenticate::parameters(text), words::split_command(text), mcp_bridge_common::check_tool_glob(text));
    _ = (mcp_bridge_common::units::duration(text), mcp_bridge_common::units::size(text));
    if let Some(origin) = mcp_bridge_gate::normalize_origin(text) {
        assert_eq!(mcp_bridge_gate::normalize_origin(&origin), Some(origin));
    }
    let defined = [("A".to_owned(), "${A}".to_owned())];
    let (node, folder) = (Node::new(1, Value::Null), FOLDER.path());
    // A reference to a file could name any on this machine.
    for editor in [Editor::Other, Editor::Gemini, Editor::Opencode].into_iter().filter(|_| !text.contains("file:")) {
        _ = variables::Variables::new(editor, folder, folder, &defined, &node).word(&node, text);
    }
}
