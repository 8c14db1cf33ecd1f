//! How long sessions and their streams last.

use mcp_bridge_guest::machine::{Event, FailureKind};
use serde_json::json;

use crate::support::messages::{self, call, request, result};
use crate::support::{Host, JSON, assert_took, seconds};

fn is_alive(host: &mut Host, session: &str) -> bool {
    let post = host.post(Some(session), &messages::initialized());
    host.status(post) != Some(404)
}

#[test]
fn a_session_expires_only_after_a_whole_idle_time() {
    let (mut host, _) = Host::serve(json!({}));
    let session = host.open_session();
    for _ in 0..3 {
        host.advance(seconds(1799.0));
        assert!(is_alive(&mut host, &session));
    }
    host.advance(seconds(1801.0));
    assert!(!is_alive(&mut host, &session));
}

#[test]
fn a_session_with_a_call_or_a_stream_is_not_idle() {
    let (mut host, _) = Host::serve(json!({"sessionTimeout": 60}));
    let [calling, listening] = [(); 2].map(|()| host.open_session());
    host.post(Some(&calling), &call(1, "slow"));
    host.get(&listening, None);
    host.advance(seconds(1000.0));
    assert!(is_alive(&mut host, &calling) && is_alive(&mut host, &listening));
}

#[test]
fn a_subscription_ends_with_its_last_session() {
    let (mut host, child) = Host::serve(json!({}));
    let subscribe = request(1, "resources/subscribe", json!({"uri": "file:///a"}));
    let [first, second] = [(); 2].map(|()| host.open_session());
    host.post(Some(&first), &subscribe);
    let sent = host.only(child);
    host.say(child, result(&sent["id"], json!({})));
    host.advance(seconds(1000.0));
    host.post(Some(&second), &subscribe);
    assert_took(host.wait_for_output(child), 1800.0);
    assert_eq!(host.only(child)["method"], "resources/unsubscribe");
}

#[test]
fn an_isolated_session_that_is_left_during_a_server_request_gives_up_its_child() {
    let mut host = Host::new(&json!({"front": "http", "back": "process", "isolate": "session"}));
    let opening = host.post(None, &messages::initialize(messages::LEGACY));
    let child = host.next_opened();
    host.say(child, messages::initialize_result(&json!(0)));
    let session = host.reply_header(opening, "mcp-session-id").unwrap().to_owned();
    let post = host.post(Some(&session), &call(1, "ask"));
    host.say(child, messages::elicitation(5, "Sure?"));
    host.fail(post, FailureKind::Broken);
    host.read(child);
    assert_took(host.wait_for_output(child), 10.0);
    host.say(child, messages::error(&json!(1), -32603));
    assert_took(host.wait_for(|host| host.wire(child).is_closed), 1800.0);
}

#[test]
fn quiet_streams_get_keep_alives() {
    let (mut host, _) = Host::serve(json!({}));
    let session = host.open_session();
    let streams =
        [host.get(&session, None), host.post(Some(&session), &call(1, "slow")), host.request("GET", "/sse", &[], "")];
    host.advance(seconds(1.0));
    streams.iter().for_each(|stream| drop(host.read(*stream)));
    host.advance(seconds(60.0));
    for stream in streams {
        assert_eq!(host.read(stream), ": keep-alive\n\n".repeat(4));
    }
}

#[test]
fn a_missed_answer_can_be_fetched_for_five_minutes_and_only_by_its_session() {
    let (mut host, child) = Host::serve(json!({}));
    let [session, other] = [(); 2].map(|()| host.open_session());
    let post = host.post(Some(&session), &call(1, "slow"));
    let mut last_event = None;
    host.wait_for_output(post);
    host.read_frames(post, &mut last_event);
    host.fail(post, FailureKind::Broken);
    let sent = host.only(child);
    host.say(child, result(&sent["id"], json!({})));

    host.advance(seconds(299.0));
    let [foreign, own] = [&other, &session].map(|session| host.get(session, last_event.as_deref()));
    assert_eq!(host.status(foreign), Some(400));
    assert_eq!(host.only(own), result(&json!(1), json!({})));
    host.advance(seconds(2.0));
    let late = host.get(&session, last_event.as_deref());
    assert_eq!(host.status(late), Some(400));
}

#[test]
fn a_silent_remote_server_cannot_keep_the_connections_of_an_ended_session() {
    let mut host = Host::new(&json!({"front": "http", "back": "remote", "serverEra": "legacy"}));
    let opening = host.post(None, &messages::initialize(messages::LEGACY));
    let greeting = host.next_opened();
    host.reply(greeting, 200, &[JSON, ("mcp-session-id", "remote")], messages::initialize_result(&json!(0)));
    let session = host.reply_header(opening, "mcp-session-id").unwrap().to_owned();
    host.post(Some(&session), &messages::notification("notifications/roots/list_changed", json!({})));
    let notice = host.next_opened();

    host.request("DELETE", "/mcp", &[("mcp-session-id", &session)], "");
    assert_took(host.wait_for(|host| host.wire(notice).is_closed), 30.0);
    let delete = host.next_opened();
    assert_eq!(host.fetch(delete).method, "DELETE");
    assert_took(host.wait_for(|host| host.wire(delete).is_closed), 30.0);
}

#[test]
fn a_request_in_the_very_step_that_stops_the_bridge_gets_503() {
    let (mut host, _) = Host::serve(json!({}));
    let (late, event) = host.new_request("POST", "/mcp", &[JSON]);
    host.step(vec![Event::Shutdown, event]);
    assert_eq!((host.status(late), host.exit_code), (Some(503), Some(0)));
}
