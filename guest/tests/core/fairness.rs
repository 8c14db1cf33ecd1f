//! What one peer does must not cost another its call or its session.

use mcp_bridge_guest::machine::FailureKind;
use serde_json::{Value, json};

use crate::support::messages::{self, call, cancellation, error, notification, request, result};
use crate::support::{Host, JSON, STDIO, seconds};

const MIB: usize = 1 << 20;

fn large_result(id: &Value, bytes: usize) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"text":"{}"}}}}"#, "x".repeat(bytes))
}

/// A session whose client has sent `count` calls, and gone.
fn vanished(host: &mut Host, count: u64) -> String {
    let session = host.open_session();
    let post = host.post(Some(&session), &(0..count).map(|id| call(id, "never")).collect());
    host.wait_for_output(post);
    host.fail(post, FailureKind::Broken);
    session
}

#[test]
fn the_calls_of_a_client_that_has_gone_end_with_its_session() {
    let (mut host, child) = Host::serve(json!({"sessionTimeout": 60}));
    vanished(&mut host, 3);
    host.read(child);
    assert!(host.wait_for_output(child) < seconds(61.0));
    assert_eq!(host.messages(child).iter().filter(|sent| sent["method"] == "notifications/cancelled").count(), 3);
}

#[test]
fn a_client_that_has_gone_gives_up_the_room_that_another_needs() {
    let (mut host, child) = Host::serve(json!({"maxInFlight": 8}));
    let (patient, bystander) = (vanished(&mut host, 1), host.open_session());
    let hog = vanished(&mut host, 7);
    host.advance(seconds(6.0));
    host.post(Some(&bystander), &call(1, "quick"));
    assert_eq!(host.messages(child).pop().unwrap()["params"]["name"], "quick");
    let statuses = [hog, patient].map(|session| host.post(Some(&session), &messages::initialized()));
    assert_eq!(statuses.map(|post| host.status(post)), [Some(404), Some(202)]);
}

#[test]
fn with_no_session_the_calls_of_a_client_that_has_gone_make_room_too() {
    let (mut host, child) = Host::serve(json!({"maxInFlight": 1, "stateless": true}));
    let post = host.post(None, &call(1, "never"));
    host.fail(post, FailureKind::Broken);
    host.post(None, &call(1, "quick"));
    assert_eq!(host.messages(child).pop().unwrap()["params"]["name"], "quick");
}

#[test]
fn an_error_with_no_id_fails_no_call() {
    let (mut host, child) = Host::serve(json!({}));
    let session = host.open_session();
    let post = host.post(Some(&session), &call(1, "slow"));
    let sent = host.only(child);
    host.say(child, error(&Value::Null, -32601));
    host.say(child, result(&sent["id"], json!({})));
    assert_eq!(host.only(post), result(&json!(1), json!({})));
}

#[test]
fn a_cancellation_tells_large_ids_apart() {
    let [open, other] = [9007199254740992_u64, 9007199254740993];
    let (mut host, child) = Host::serve(json!({}));
    let session = host.open_session();
    host.post(Some(&session), &call(open, "slow"));
    host.read(child);
    host.post(Some(&session), &cancellation(other));
    assert!(!host.has_output(child));
    host.post(Some(&session), &cancellation(open));
    assert_eq!(host.only(child)["method"], "notifications/cancelled");

    // The first waits for the handshake, and the second for room.
    let mut host = Host::new(&json!({"back": "process", "serverEra": "legacy", "maxInFlight": 2}));
    host.say(STDIO, messages::initialize(messages::LEGACY));
    for id in [open, open + 4] {
        host.say(STDIO, format!("{}\n{}", call(id, "slow"), cancellation(id + 1)));
    }
    let child = host.next_opened();
    host.say(child, messages::initialize_result(&json!(0)));
    assert_eq!(host.messages(child).iter().filter(|sent| sent["method"] == "tools/call").count(), 2);
}

#[test]
fn equal_changes_in_a_row_collapse_and_the_last_is_still_told() {
    let (mut host, child) = Host::serve(json!({}));
    let sessions = [(); 3].map(|()| host.open_session());
    let stream = host.get(&sessions[0], None);
    let changes =
        ["tools", "prompts"].map(|list| notification(&format!("notifications/{list}/list_changed"), json!({})));
    host.feed(child, format!("{}\n{}\n", changes[0], changes[1]).repeat(1000));
    assert_eq!(host.messages(stream), changes);
    host.advance(seconds(1.0));
    assert_eq!(host.messages(stream), changes);
}

#[test]
fn a_batch_of_very_many_entries_is_refused_whole() {
    let (mut host, _) = Host::serve(json!({}));
    let session = host.open_session();
    let post =
        host.request("POST", "/mcp", &[JSON, ("mcp-session-id", &session)], &format!("[{}1]", "1,".repeat(100_000)));
    assert_eq!((host.status(post), &host.only(post)["error"]["code"]), (Some(413), &json!(-31004)));
}

#[test]
fn answers_kept_for_absent_clients_are_taken_from_the_largest_holder() {
    let (mut host, child) = Host::serve(json!({"maxMemory": 16 * MIB}));
    let bystander = host.open_session();
    let (post, mut last_event) = (host.post(Some(&bystander), &call(1, "slow")), None);
    host.wait_for_output(post);
    host.read_frames(post, &mut last_event);
    host.fail(post, FailureKind::Broken);
    vanished(&mut host, 40);
    host.advance(seconds(1.0));
    for (place, sent) in host.messages(child).iter().enumerate() {
        host.say(child, large_result(&sent["id"], if place == 0 { 10_000 } else { MIB / 4 }));
    }
    let resumed = host.get(&bystander, last_event.as_deref());
    assert_eq!(host.only(resumed)["result"]["text"].as_str().map(str::len), Some(10_000));
    assert!(host.peak_bytes < 4 * MIB as i64 && host.given_bytes > 10 * MIB, "{}", host.peak_bytes);
}

#[test]
fn a_batch_whose_answers_cannot_all_be_kept_still_gets_one_for_each() {
    let (mut host, child) = Host::serve(json!({"maxMemory": 16 * MIB, "stateless": true}));
    let batch: Value = (0..12).map(|id| call(id, "large")).collect();
    let post = host.request("POST", "/mcp", &[JSON, ("accept", JSON.1)], &batch.to_string());
    for sent in host.messages(child) {
        host.say(child, large_result(&sent["id"], MIB / 4));
    }
    let answers = host.messages(post);
    let refused = answers.iter().filter(|answer| answer["error"]["code"] == -31004).count();
    assert_eq!((answers.len(), refused), (12, 5));
}

#[test]
fn the_largest_upload_makes_way_for_a_smaller_one() {
    let (mut host, child) = Host::serve(json!({"maxMemory": 16 * MIB, "stateless": true}));
    let dawdlers = [2 * MIB, MIB + MIB / 2].map(|bytes| {
        let upload = host.begin_request("POST", "/mcp", &[JSON]);
        host.feed(upload, " ".repeat(bytes));
        upload
    });
    host.post(None, &request(1, "tools/call", json!({"name": "x".repeat(MIB)})));
    assert!(host.has_output(child));
    assert_eq!(dawdlers.map(|upload| host.status(upload)), [Some(503), None]);
}

#[test]
fn one_sessions_subscriptions_leave_room_for_anothers() {
    let (mut host, _) = Host::serve(json!({"maxMemory": 4 * MIB}));
    let [hog, bystander] = [(); 2].map(|()| host.open_session());
    let subscribe = |uri: String| request(1, "resources/subscribe", json!({"uri": uri}));
    let posts = Vec::from_iter((0..100).map(|number| host.post(Some(&hog), &subscribe(format!("{number:08000}")))));
    assert_eq!(host.status(posts[99]), Some(503));
    let modest = host.post(Some(&bystander), &subscribe("file:///a".into()));
    assert_eq!(host.status(modest), None);
}
