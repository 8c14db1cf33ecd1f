//! The tool policy and the pins hide tools and refuse calls, and fail closed.

use mcp_bridge_guest::machine::FailureKind;
use serde_json::{Value, json};

use super::{GRANT, assert_fails, relay};
use crate::support::messages::{call, notification, result, tool_names, tools};
use crate::support::plugin::Verdict;
use crate::support::{Channel, Host, STDIO, assert_took};

fn list(names: &[&str]) -> Value {
    result(&json!(1), tools(names))
}

fn pinning() -> (Host, Channel) {
    relay(json!({"pinTools": GRANT}))
}

#[test]
fn a_tool_must_be_allowed_and_not_denied() {
    let (mut host, child) = relay(json!({"allowTools": ["read_*"], "denyTools": ["*_secret"]}));
    let names = ["read_file", "read_secret", "write_file"];
    host.say(child, list(&names));
    assert_eq!(tool_names(&host.only(STDIO)), ["read_file"]);
    (1..).zip(names).for_each(|(id, name)| host.say(STDIO, call(id, name)));
    assert_eq!(host.only(child), call(1, "read_file"));
    let [denied, unlisted] = host.messages(STDIO).try_into().unwrap();
    assert_fails(&denied, 2, "read_secret");
    assert_fails(&unlisted, 3, "write_file");
}

#[test]
fn a_call_that_names_two_tools_is_refused() {
    let (mut host, child) = relay(json!({"denyTools": ["denied"]}));
    host.say(STDIO, r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"denied","name":"other"}}"#);
    assert_fails(&host.only(STDIO), 1, "with certainty");
    assert!(!host.has_output(child));
}

#[test]
fn no_plugin_turns_a_call_into_a_denied_one() {
    let (mut host, child) =
        relay(json!({"denyTools": ["denied"], "interceptors": [{"kind": "plugin", "grant": GRANT}]}));
    host.say(STDIO, call(1, "allowed"));
    let plugin = host.channel_of(GRANT);
    host.feed(plugin, Verdict::Replace.frame(&call(1, "denied").to_string()));
    host.feed(plugin, Verdict::Pass.frame(""));
    assert_fails(&host.only(STDIO), 1, "denied");
    assert!(!host.has_output(child));
}

#[test]
fn no_mock_answers_for_a_denied_tool() {
    let (mut host, _) = relay(json!({"denyTools": ["denied"], "interceptors": [{"kind": "mocks", "grant": GRANT}]}));
    let mock = json!({"tool": "denied", "stdout": {"json": result(&json!(1), json!({}))}});
    host.say(host.channel_of(GRANT), json!({"mocks": [mock]}));
    host.say(STDIO, call(1, "denied"));
    assert_fails(&host.only(STDIO), 1, "denied");
}

#[test]
fn calls_wait_until_the_host_has_said_what_is_withheld() {
    let (mut host, child) = pinning();
    host.say(STDIO, call(1, "changed"));
    host.say(STDIO, call(2, "same"));
    assert!(!host.has_output(child) && !host.has_output(STDIO));
    host.say(host.channel_of(GRANT), json!({"withheld": ["changed"]}));
    assert_fails(&host.only(STDIO), 1, "--pin-tools");
    assert_eq!(host.only(child), call(2, "same"));
}

#[test]
fn a_list_waits_for_its_own_comparison_and_other_lines_only_briefly() {
    let (mut host, child) = pinning();
    let log = notification("notifications/message", json!({"level": "info"}));
    host.say(child, list(&["same", "changed"]));
    host.say(child, &log);
    let pins = host.channel_of(GRANT);
    host.say(pins, json!({"withheld": []}));
    assert_took(host.wait_for_output(STDIO), 0.25);
    assert_eq!(host.only(STDIO), log);
    host.say(pins, json!({"withheld": ["changed"], "isAnswer": true}));
    assert_eq!(tool_names(&host.only(STDIO)), ["same"]);
}

#[test]
fn the_host_gets_each_definition_in_one_spelling_and_is_told_of_further_pages() {
    let (mut host, child) = pinning();
    let entries = json!([["a", r#"{"name":"a","title":"A"}"#]]);
    for (page, expected) in [
        (r#"{"tools":[{ "title": "\u0041", "name": "a" }],"nextCursor":"2"}"#, json!({"partOfList": entries})),
        (r#"{"tools":[{"name":"a","title":"A"}]}"#, entries.clone()),
    ] {
        host.say(child, format!(r#"{{"jsonrpc":"2.0","id":1,"result":{page}}}"#));
        let pins = host.channel_of(GRANT);
        assert_eq!(host.read(pins), format!("{expected}\n"));
        host.say(pins, json!({"withheld": [], "isAnswer": true}));
    }
}

#[test]
fn nothing_passes_unchecked_when_the_pins_fail() {
    let (mut host, child) = pinning();
    host.say(child, list(&["same"]));
    host.say(STDIO, call(2, "same"));
    host.fail(host.channel_of(GRANT), FailureKind::Broken);
    let [list, call] = host.messages(STDIO).try_into().unwrap();
    assert_fails(&list, 1, "cannot be checked");
    assert_fails(&call, 2, "cannot be checked");
    assert!(!host.has_output(child));
}
