//! What `connect` tries again, when, and what it never does.

use std::collections::BTreeSet;
use std::time::Duration;

use mcp_bridge_guest::machine::FailureKind::{Broken, Refused, Unauthorized, Unsent};
use serde_json::{Value, json};

use crate::support::messages::{self, call, elicitation, request, result};
use crate::support::{Channel, EVENT_STREAM, Host, JSON, STDIO, assert_took, header, seconds};

/// The waits between the tries of a call to a server that is down.
fn waits(seed: u8) -> Vec<Duration> {
    let mut host = Host::seeded(&json!({"retryFor": 20}), seed);
    let mut waits = Vec::new();
    host.say(STDIO, call(1, "echo"));
    while let Some(post) = host.opened.pop_front() {
        host.fail(post, Unsent);
        waits.push(host.wait_for(|host| !host.opened.is_empty() || host.has_output(STDIO)));
    }
    assert_eq!(host.only(STDIO)["error"]["code"], -31000);
    waits
}

fn time_to_next_try(host: &mut Host) -> Duration {
    host.wait_for(|host| !host.opened.is_empty())
}

/// In a session whose GET has been sent, and awaits its reply.
fn listening(options: Value) -> (Host, Channel) {
    let mut host = Host::new(&options);
    let post = host.forward(messages::initialize(messages::LEGACY));
    host.reply(post, 200, &[JSON, ("mcp-session-id", "first")], messages::initialize_result(&json!(0)));
    let post = host.forward(messages::initialized());
    host.reply(post, 202, &[], "");
    host.read(STDIO);
    let get = host.next_opened();
    (host, get)
}

#[test]
fn back_off_doubles_up_to_a_bound_and_stops_on_time() {
    for waits in (0..20).map(waits) {
        assert_took(waits.iter().sum(), 20.0);
        // The last wait is cut short, and the last failure is reported at once.
        for (failures, wait) in (0..).zip(&waits[..waits.len() - 2]) {
            let full = (0.1 * 2f64.powi(failures)).min(2.0);
            assert!((seconds(full / 2.0)..=seconds(full)).contains(wait), "{waits:?}");
        }
    }
}

#[test]
fn bridges_do_not_come_back_together() {
    assert!((0..20).map(|seed| waits(seed)[5]).collect::<BTreeSet<_>>().len() > 15);
}

#[test]
fn retry_after_is_obeyed_as_seconds_or_as_a_date() {
    for value in ["30", "Sun, 09 Sep 2001 01:47:10 GMT"] {
        let mut host = Host::connect(json!({}));
        let post = host.forward(call(1, "echo"));
        host.reply(post, 429, &[("retry-after", value)], "");
        assert_took(time_to_next_try(&mut host), 30.0);
    }
}

#[test]
fn a_retry_after_that_is_too_far_off_is_an_error_at_once() {
    for value in ["3600", "18446744073709551615"] {
        let mut host = Host::connect(json!({}));
        let post = host.forward(call(1, "echo"));
        host.reply(post, 429, &[("retry-after", value)], "");
        assert_eq!(host.only(STDIO)["error"]["code"], -31005);
    }
}

#[test]
fn a_call_that_may_have_run_is_not_repeated_but_a_list_is() {
    type Mishap = fn(&mut Host, Channel);
    let mishaps: [(Mishap, i64); 2] =
        [(|host, post| host.fail(post, Broken), -31001), (|host, post| host.reply(post, 502, &[], "<html>"), -31003)];
    for (mishap, code) in mishaps {
        let mut host = Host::connect(json!({}));
        let post = host.forward(call(1, "echo"));
        mishap(&mut host, post);
        assert_eq!(host.only(STDIO)["error"]["code"], code);
        host.advance(seconds(600.0));
        assert!(host.opened.is_empty());

        let first = host.forward(request(2, "tools/list", json!({})));
        mishap(&mut host, first);
        let second = host.next_opened();
        assert_eq!(host.fetch_body(second), host.fetch_body(first));
    }
}

#[test]
fn what_cannot_succeed_is_not_tried_again() {
    let mut host = Host::connect(json!({}));
    let post = host.forward(request(1, "ping", json!({})));
    host.fail(post, Refused);
    assert_eq!(host.only(STDIO)["error"]["code"], -31000);
}

#[test]
fn a_broken_stream_resumes_from_its_last_whole_event_when_the_server_said() {
    let mut host = Host::connect(json!({}));
    let post = host.forward(call(1, "echo"));
    host.respond(post, 200, &[EVENT_STREAM]);
    host.feed(post, "retry: 7000\nid: whole\ndata:\n\nid: cut\ndata: {");
    host.fail(post, Broken);
    assert_took(time_to_next_try(&mut host), 7.0);
    let get = host.next_opened();
    assert_eq!(header(&host.fetch(get).headers, "last-event-id"), Some("whole"));
    host.reply(get, 404, &[], "");
    assert_eq!(host.only(STDIO)["error"]["code"], -31001);
}

#[test]
fn an_answer_to_a_server_request_is_sent_until_it_arrives() {
    let mut host = Host::connect(json!({}));
    let post = host.forward(call(1, "ask"));
    host.respond(post, 200, &[EVENT_STREAM]);
    host.feed(post, format!("data: {}\n\n", elicitation(5, "Sure?")));
    let first = host.forward(result(&json!(5), json!({})));
    host.fail(first, Broken);
    let second = host.next_opened();
    assert_eq!(host.fetch_body(second), host.fetch_body(first));
}

#[test]
fn a_call_in_a_forgotten_session_waits_for_a_new_one_and_old_server_requests_are_void() {
    let mut host = Host::connect(json!({}));
    let asking = host.forward(call(1, "ask"));
    host.respond(asking, 200, &[EVENT_STREAM]);
    host.feed(asking, format!("data: {}\n\n", elicitation(5, "Sure?")));
    host.read(STDIO);
    let post = host.forward(call(2, "echo"));
    host.reply(post, 404, &[], "");
    assert_eq!(host.only(STDIO)["params"]["requestId"], 5);

    let greeting = host.next_opened();
    let initialize = messages::parse(host.fetch_body(greeting)).remove(0);
    assert_eq!(initialize["method"], "initialize");
    host.reply(greeting, 200, &[JSON, ("mcp-session-id", "second")], messages::initialize_result(&initialize["id"]));
    host.refuse_own_stream();
    let again = host.next_opened();
    assert_eq!(host.fetch_body(again), host.fetch_body(post));
    assert_eq!(header(&host.fetch(again).headers, "mcp-session-id"), Some("second"));
    host.say(STDIO, result(&json!(5), json!({})));
    assert!(host.opened.is_empty() && !host.has_output(STDIO));
}

#[test]
fn retry_after_holds_for_the_get_stream() {
    for (status, value, wait) in [(429, "30", 30.0), (503, "120", 120.0), (429, "18446744073709551615", 3600.0)] {
        let (mut host, get) = listening(json!({}));
        host.reply(get, status, &[("retry-after", value)], "");
        assert_took(time_to_next_try(&mut host), wait);
    }
}

#[test]
fn a_get_stream_that_lacked_a_login_is_tried_once_more_after_a_call_succeeds() {
    let (mut host, mut get) = listening(json!({}));
    for (id, is_tried) in [(1, true), (2, false)] {
        host.fail(get, Unauthorized);
        host.advance(seconds(600.0));
        let post = host.forward(call(id, "echo"));
        host.reply(post, 200, &[JSON], result(&json!(id), json!({})));
        assert_eq!(host.opened.len(), usize::from(is_tried));
        get = host.opened.pop_front().unwrap_or(get);
    }
}

#[test]
fn a_call_that_got_202_outlasts_a_break_only_if_the_stream_resumes() {
    for (event, resumes) in [("id: 1\ndata:\n\n", true), ("", false)] {
        let (mut host, get) = listening(json!({}));
        host.respond(get, 200, &[EVENT_STREAM]);
        let post = host.forward(call(1, "echo"));
        host.reply(post, 202, &[], "");
        host.feed(get, event);
        host.fail(get, Broken);
        let again = host.next_opened();
        host.respond(again, 200, &[EVENT_STREAM]);
        host.advance(seconds(600.0));
        host.feed(again, format!("data: {}\n\n", result(&json!(1), json!({}))));
        assert_eq!(host.only(STDIO)["error"]["code"].as_i64(), (!resumes).then_some(-31001));
        assert!(host.opened.is_empty());
    }
}

#[test]
fn pings_keep_their_interval_and_an_unanswered_one_is_given_up() {
    let mut host = Host::connect(json!({"pingInterval": 30}));
    assert_took(time_to_next_try(&mut host), 30.0);
    let first = host.next_opened();
    assert_took(time_to_next_try(&mut host), 30.0);
    assert!(host.wire(first).is_closed && !host.has_output(STDIO));
    host.shut_down();
}

#[test]
fn an_endpoint_may_be_late_where_no_other_transport_is_left() {
    let mut host = Host::new(&json!({"transport": "sse-only"}));
    let get = host.forward(messages::initialize(messages::LEGACY));
    host.respond(get, 200, &[EVENT_STREAM]);
    host.advance(seconds(10.0));
    host.feed(get, "event: endpoint\ndata: /say\n\n");
    let post = host.next_opened();
    assert_eq!(host.fetch(post).target.as_deref(), Some("/say"));
}

#[test]
fn a_call_sent_with_no_handshake_goes_again_however_late_its_refusal_comes() {
    let refusal = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No valid session ID"}});
    let mut host = Host::new(&json!({"serverEra": "legacy"}));
    let [first, second] = [1, 2].map(|id| host.forward(call(id, "echo")));
    host.reply(first, 400, &[JSON], &refusal);
    let opener = host.next_opened();
    let id = &messages::parse(host.fetch_body(opener))[0]["id"];
    host.reply(opener, 200, &[JSON, ("mcp-session-id", "first")], messages::initialize_result(id));
    host.refuse_own_stream();
    host.reply(second, 400, &[JSON], &refusal);
    for id in [1, 2] {
        let post = host.next_opened();
        assert_eq!(header(&host.fetch(post).headers, "mcp-session-id"), Some("first"));
        let sent = &messages::parse(host.fetch_body(post))[0];
        host.reply(post, 200, &[JSON], result(&sent["id"], json!({})));
        assert_eq!(host.only(STDIO), result(&json!(id), json!({})));
    }
}
