//! Mocks answer in the server's place, from a list that the host sends.

use mcp_bridge_guest::machine::FailureKind;
use serde_json::{Value, json};

use super::{GRANT, assert_fails, relay_through};
use crate::support::messages::{call, result};
use crate::support::{Channel, Host, STDIO};

fn mock(tool: &str, text: &str) -> Value {
    json!({"tool": tool, "stdout": {"json": result(&json!("@stdin.body.id"), json!({"text": text}))}})
}

fn load(host: &mut Host, mocks: &[Value]) {
    host.say(host.channel_of(GRANT), json!({"mocks": mocks}));
}

fn mocking() -> (Host, Channel) {
    relay_through(json!({"kind": "mocks", "grant": GRANT}))
}

#[test]
fn calls_wait_for_the_list_and_only_the_unmatched_reach_the_server() {
    let (mut host, child) = mocking();
    host.say(STDIO, call(1, "mocked"));
    host.say(STDIO, call(2, "real"));
    assert!(!host.has_output(child) && !host.has_output(STDIO));
    load(&mut host, &[mock("mocked", "made up")]);
    assert_eq!(host.only(STDIO), result(&json!(1), json!({"text": "made up"})));
    assert_eq!(host.only(child), call(2, "real"));
}

#[test]
fn a_new_list_takes_the_place_of_the_old() {
    let (mut host, _) = mocking();
    for text in ["old", "new"] {
        load(&mut host, &[mock("mocked", text)]);
        host.say(STDIO, call(1, "mocked"));
        assert_eq!(host.only(STDIO)["result"]["text"], text);
    }
}

#[test]
fn unmocked_calls_can_be_blocked() {
    let (mut host, child) = relay_through(json!({"kind": "mocks", "grant": GRANT, "blockUnmocked": true}));
    load(&mut host, &[]);
    host.say(STDIO, call(1, "real"));
    assert_fails(&host.only(STDIO), 1, "no mock matches");
    assert!(!host.has_output(child));
}

#[test]
fn a_mocks_file_holds_up_later_calls_and_fails_its_own_if_it_cannot_be_read() {
    let (mut host, child) = mocking();
    load(&mut host, &[json!({"tool": "mocked", "stdout": {"grant": 2}})]);
    [call(1, "mocked"), call(2, "mocked"), call(3, "real")].iter().for_each(|call| host.say(STDIO, call));
    let file = host.channel_of(2);
    host.feed(file, r#"{"jsonrpc":"2.0","id":@stdin.body.id,"result":{}}"#);
    host.end(file);
    assert_eq!(host.only(STDIO), result(&json!(1), json!({})));
    assert!(!host.has_output(child));
    host.fail(host.channel_of(2), FailureKind::Refused);
    assert_fails(&host.only(STDIO), 2, "the mock cannot answer");
    assert_eq!(host.only(child), call(3, "real"));
}

#[test]
fn behind_an_http_front_a_mock_with_a_fixed_id_answers_each_session_under_its_own() {
    let interceptors = json!([{"kind": "mocks", "grant": GRANT}]);
    let options = json!({"front": "http", "back": "process", "serverEra": "legacy", "interceptors": interceptors});
    let mut host = Host::new(&options);
    load(&mut host, &[json!({"tool": "mocked", "stdout": {"json": result(&json!("fixed"), json!({}))}})]);
    let child = host.next_opened();
    host.handshake(child);
    for id in [5, 6] {
        let session = host.open_session();
        let post = host.post(Some(&session), &call(id, "mocked"));
        assert_eq!(host.only(post), result(&json!(id), json!({})));
    }
}
