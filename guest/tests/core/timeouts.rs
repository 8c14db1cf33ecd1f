//! A time-out counts the server's silence, and nothing else.

use mcp_bridge_guest::machine::Event;
use serde_json::json;

use crate::support::messages::{self, call, elicitation, notification, result};
use crate::support::{Channel, EVENT_STREAM, Host, STDIO, assert_took, seconds};

fn streaming_call() -> (Host, Channel) {
    let mut host = Host::connect(json!({"timeout": 30}));
    let post = host.forward(call(1, "slow"));
    host.respond(post, 200, &[EVENT_STREAM]);
    (host, post)
}

#[track_caller]
fn assert_times_out_in_full(host: &mut Host) {
    assert_took(host.wait_for_output(STDIO), 30.0);
    assert_eq!(host.only(STDIO)["error"]["code"], -31002);
}

#[test]
fn a_silent_call_fails_once_and_is_cancelled() {
    let (mut host, post) = streaming_call();
    assert_times_out_in_full(&mut host);
    let cancellation = host.next_opened();
    assert_eq!(messages::parse(host.fetch_body(cancellation))[0]["params"]["requestId"], 1);
    host.feed(post, format!("data: {}\n\n", result(&json!(1), json!({}))));
    assert!(!host.has_output(STDIO));
}

#[test]
fn any_bytes_on_its_stream_keep_a_call_alive() {
    let (mut host, post) = streaming_call();
    for _ in 0..10 {
        host.advance(seconds(29.0));
        host.feed(post, ":");
    }
    assert_times_out_in_full(&mut host);
}

#[test]
fn the_time_that_the_client_takes_to_answer_is_not_counted() {
    let (mut host, post) = streaming_call();
    host.feed(post, format!("data: {}\n\n", elicitation(5, "Sure?")));
    host.advance(seconds(1000.0));
    assert_eq!(host.only(STDIO), elicitation(5, "Sure?"));
    host.say(STDIO, result(&json!(5), json!({})));
    assert_times_out_in_full(&mut host);
}

#[test]
fn the_time_that_the_client_does_not_read_is_not_counted() {
    let (mut host, _) = streaming_call();
    host.step(vec![Event::Congested(STDIO)]);
    host.advance(seconds(1000.0));
    host.step(vec![Event::Drained(STDIO)]);
    assert_times_out_in_full(&mut host);
}

#[test]
fn with_no_time_out_a_call_may_take_a_week() {
    let mut host = Host::connect(json!({}));
    let post = host.forward(call(1, "slow"));
    host.advance(seconds(7.0 * 86_400.0));
    assert!(!host.has_output(STDIO) && !host.wire(post).is_closed);
}

#[test]
fn progress_from_a_child_keeps_only_its_own_call_alive() {
    let (mut host, child) = Host::serve(json!({"timeout": 10, "stateless": true}));
    let [busy, silent] = ["busy", "silent"].map(|tool| host.post(None, &call(1, tool)));
    let token = host.messages(child)[0]["params"]["_meta"]["progressToken"].clone();
    host.advance(seconds(6.0));
    host.say(child, notification("notifications/progress", json!({"progressToken": token})));
    assert_took(host.wait_for_end(silent), 4.0);
    assert_took(host.wait_for_end(busy), 6.0);
}

#[test]
fn a_child_that_never_answers_the_handshake_fails_its_clients() {
    let mut host = Host::new(&json!({"front": "http", "back": "process"}));
    let post = host.post(None, &messages::initialize(messages::LEGACY));
    assert_took(host.wait_for_end(post), 120.0);
    assert_eq!(host.only(post)["error"]["code"], -31002);
    assert!(!host.is_healthy);
}

#[test]
fn draining_ends_with_an_answer_to_what_is_still_open() {
    let (mut host, child) = Host::serve(json!({"stateless": true}));
    let post = host.post(None, &call(1, "slow"));
    host.step(vec![Event::Shutdown]);
    assert_took(host.wait_for(|host| host.exit_code.is_some()), 5.0);
    assert_eq!(host.only(post)["error"]["code"], -31001);
    assert!(host.wire(child).is_closed);
}

#[test]
fn the_time_that_a_login_takes_is_not_counted() {
    let mut host = Host::connect(json!({"timeout": 30}));
    let post = host.forward(call(1, "slow"));
    host.step(vec![Event::Held(post)]);
    host.advance(seconds(1000.0));
    host.step(vec![Event::Released(post)]);
    assert_times_out_in_full(&mut host);
}

#[test]
fn a_login_neither_ends_the_handshake_nor_hurries_the_search_for_the_era() {
    let mut host = Host::new(&json!({"front": "stdio", "back": "remote", "initTimeout": 30}));
    host.say(STDIO, messages::modern(call(1, "first")));
    let probe = host.next_opened();
    host.step(vec![Event::Held(probe)]);
    host.advance(seconds(1000.0));
    assert!(host.opened.is_empty());
    host.step(vec![Event::Released(probe)]);
    assert_times_out_in_full(&mut host);
}
