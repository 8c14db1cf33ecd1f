//! What a merger makes of its members' names, URIs and tools. Each must lead back to the member that has it.

#![no_main]

#[path = "../guest/src/heap.rs"]
mod heap;
mod input;
#[path = "../guest/src/json/mod.rs"]
mod json;
#[path = "../guest/src/map.rs"]
mod map;
#[path = "../guest/src/merge/names.rs"]
mod names;
#[path = "../guest/src/merge/search/mod.rs"]
mod search;
#[path = "../guest/src/merge/uris.rs"]
mod uris;
#[path = "../guest/src/wire/mod.rs"]
mod wire;

use mcp_bridge_common::config::{Member, Merge};
use mcp_bridge_guest::machine;
use names::Names;
use search::SearchCall;
use serde::de::IgnoredAny;
use serde_json::Value;
use uris::Uris;
use wire::{Message, Method};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match input::split(&String::from_utf8_lossy(bytes)) {
        ("name", [servers, own]) => name(input::lines(servers), own),
        ("uri", [servers, own]) => uri(input::lines(servers), own),
        ("answer", [server, answer]) => rewrite(server, answer),
        ("search", [call, tools]) => search(call, tools),
        _ => {}
    }
});

fn member(name: &str, prefix: &str) -> Member {
    Member { name: name.into(), prefix: prefix.into(), grant: 0, connect: None }
}

fn message(text: &str) -> Option<Message> {
    wire::Frame::parse(Ok(text.into()), 16).entries.pop()?.ok()
}

fn name([server, prefix]: [&str; 2], own: &str) {
    for limit in [Merge::SHORTEST_NAME_LIMIT, Merge::default().max_name_length] {
        let names = Names::new(&member(server, prefix), limit);
        let shown = names.shown(own);
        assert!(shown.len() <= limit && shown.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_'), "{shown}");
        assert!(shown.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)), "{shown}");
        assert!(names.fit(&shown).is_some(), "{shown} leads to no member");
        assert!(names::may_be_hashed(&shown) || names.own(&shown) == Some(own), "{shown} leads to another tool");
    }
}

fn uri([server, other]: [&str; 2], own: &str) {
    let uris = Uris::new(&member(server, "prefix"));
    let shown = uris.shown(own);
    assert_eq!(uris.own(&shown).as_deref(), Some(own));
    assert_eq!(Uris::new(&member(other, "prefix")).own(&shown).is_some(), other == server);
}

/// Nothing changes but texts, and each of those can be undone.
fn rewrite(server: &str, answer: &str) {
    let (uris, Some(answer)) = (Uris::new(&member(server, "prefix")), message(answer)) else { return };
    for method in [Method::CallTool, Method::GetTask, Method::ReadResource, Method::GetPrompt, Method::ResourceUpdated]
    {
        let mut shown = answer.clone();
        uris.rewrite(&mut shown, method);
        serde_json::from_str::<IgnoredAny>(shown.text()).unwrap();
        if let Ok(own) = serde_json::from_str(answer.text()) {
            assert!(leads_back(&uris, &serde_json::from_str(shown.text()).unwrap(), &own), "{}", shown.text());
        }
    }
}

fn leads_back(uris: &Uris, shown: &Value, own: &Value) -> bool {
    let both = |(shown, own)| leads_back(uris, shown, own);
    match (shown, own) {
        (Value::String(shown), Value::String(own)) => shown == own || uris.own(shown).as_ref() == Some(own),
        (Value::Array(shown), Value::Array(own)) => shown.len() == own.len() && shown.iter().zip(own).all(both),
        (Value::Object(shown), Value::Object(own)) => {
            shown.keys().eq(own.keys()) && shown.values().zip(own.values()).all(both)
        }
        _ => shown == own,
    }
}

fn search(call: &str, tools: &str) {
    let Some(mut call) = message(call) else { return };
    let tools = Vec::from_iter(tools.lines().filter_map(|tool| json::Document::parse(tool.into(), 16).ok()));
    let tools = Vec::from_iter(tools.iter().map(|tool| tool.root().text()));
    let inner = call.string(&["params", "arguments", "name"]).map(String::from);
    let is_wrapped = call.subject().as_deref() == Some("call_tool");
    match search::take(&mut call) {
        Ok(SearchCall::Search) => {
            let result = json::Document::parse(search::result(&call, &tools).into(), 32).expect("it is no JSON");
            let found = Vec::from_iter(result.get(&["structuredContent", "tools"]).unwrap().items());
            assert!(found.len() <= tools.len().min(50) && found.iter().all(|tool| tools.contains(&tool.text())));
        }
        Ok(SearchCall::Call) if is_wrapped => {
            assert_eq!(message(call.text()).unwrap().subject().map(String::from), inner)
        }
        _ => {}
    }
}
