//! A child that crashes is started again, with a new handshake.

use mcp_bridge_guest::machine::FailureKind;
use serde_json::json;

use crate::support::messages::{call, error, initialize_result, request, result};
use crate::support::{Host, assert_took, seconds};

#[test]
fn a_child_that_cannot_start_is_tried_ever_more_slowly_up_to_a_bound() {
    let (mut host, mut child) = Host::serve(json!({}));
    let waits = [(); 20].map(|()| {
        host.fail(child, FailureKind::Unsent);
        let since = host.now;
        child = host.next_opened();
        host.now - since
    });
    assert!(waits[0] <= seconds(0.1), "{waits:?}");
    assert!(waits[7..].iter().all(|wait| (seconds(5.0)..=seconds(10.0)).contains(wait)), "{waits:?}");
    assert!(!host.is_healthy);
    host.handshake(child);
    assert!(host.is_healthy);
}

#[test]
fn a_subscription_that_is_lost_while_it_is_restored_is_made_again() {
    let (mut host, child) = Host::serve(json!({}));
    let session = host.open_session();
    host.post(Some(&session), &request(1, "resources/subscribe", json!({"uri": "file:///a"})));
    let first = host.only(child);
    host.say(child, result(&first["id"], json!({})));
    host.crash(child);
    let child = host.next_opened();
    let initialize = host.only(child);
    host.say(child, initialize_result(&initialize["id"]));
    let second = host.messages(child).pop().unwrap();
    host.say(child, format!(r#"{{"id":{},"result":garbled}}"#, second["id"]));
    assert_took(host.wait_for_output(child), 5.0);
    assert_eq!(host.only(child)["params"], first["params"]);
}

#[test]
fn a_subscription_is_restored_even_if_a_repeat_of_it_failed() {
    let (mut host, child) = Host::serve(json!({}));
    let session = host.open_session();
    for id in [1, 2] {
        host.post(Some(&session), &request(id, "resources/subscribe", json!({"uri": "file:///a"})));
    }
    let [first, repeat] = host.messages(child).try_into().unwrap();
    host.say(child, error(&repeat["id"], -32603));
    host.say(child, result(&first["id"], json!({})));
    host.crash(child);
    let child = host.next_opened();
    let initialize = host.only(child);
    host.say(child, initialize_result(&initialize["id"]));
    assert_eq!(host.messages(child).pop().unwrap()["params"], first["params"]);
}

#[test]
fn a_crashed_childs_last_line_starts_no_child_without_a_handshake() {
    let (mut host, child) = Host::serve(json!({}));
    let session = host.open_session();
    host.post(Some(&session), &request(1, "logging/setLevel", json!({"level": "info"})));
    let setting = host.only(child);
    // The call waits for the setting, whose answer lacks its newline and so comes with the exit.
    let post = host.post(Some(&session), &call(2, "echo"));
    host.feed(child, result(&setting["id"], json!({})).to_string());
    host.crash(child);
    assert_eq!(host.only(post)["error"]["code"], -31001);
    let child = host.next_opened();
    assert_eq!(host.only(child)["method"], "initialize");
}

#[test]
fn a_crashed_childs_last_line_starts_no_child_behind_an_interceptor_either() {
    let (mut host, child) = Host::serve(json!({"denyTools": ["other"]}));
    let session = host.open_session();
    host.post(Some(&session), &request(1, "logging/setLevel", json!({"level": "info"})));
    let setting = host.only(child);
    let post = host.post(Some(&session), &call(2, "echo"));
    host.feed(child, result(&setting["id"], json!({})).to_string());
    host.crash(child);
    assert_eq!(host.only(post)["error"]["code"], -31001);
    let child = host.next_opened();
    assert_eq!(host.only(child)["method"], "initialize");
}
