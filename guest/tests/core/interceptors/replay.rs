//! A recording answers in the server's place.

use serde_json::{Value, json};

use super::{GRANT, assert_fails};
use crate::support::messages::{call, elicitation, notification, recorded, result};
use crate::support::{Host, STDIO};

fn replaying() -> Host {
    Host::new(&json!({"back": "none", "transparent": true, "interceptors": [{"kind": "replay", "grant": GRANT}]}))
}

/// Each request is followed by what the server sent for it.
fn load(host: &mut Host, exchanges: &[&[Value]]) {
    let file = host.channel_of(GRANT);
    for exchange in exchanges {
        host.feed(file, recorded("to-server", &exchange[0]));
        exchange[1..].iter().for_each(|message| host.feed(file, recorded("from-server", message)));
    }
    host.end(file);
}

fn answer(id: u64, text: &str) -> Value {
    result(&json!(id), json!({"text": text}))
}

fn progress(token: u64) -> Value {
    notification("notifications/progress", json!({"progressToken": token, "progress": 1}))
}

#[test]
fn a_call_waits_for_the_recording_and_gets_its_own_id_and_progress_token() {
    let mut host = replaying();
    host.say(STDIO, call(9, "tool"));
    load(&mut host, &[&[call(1, "other"), answer(1, "other")], &[call(2, "tool"), progress(2), answer(2, "done")]]);
    assert_eq!(host.messages(STDIO), [progress(9), answer(9, "done")]);
}

#[test]
fn equal_calls_get_their_answers_in_order_and_then_the_last_again() {
    let mut host = replaying();
    load(&mut host, &[&[call(1, "tool"), answer(1, "first")], &[call(2, "tool"), answer(2, "second")]]);
    (7..10).for_each(|id| host.say(STDIO, call(id, "tool")));
    assert_eq!(host.messages(STDIO), [answer(7, "first"), answer(8, "second"), answer(9, "second")]);
}

#[test]
fn an_answer_that_followed_a_server_request_waits_for_the_client() {
    let mut host = replaying();
    load(&mut host, &[&[call(1, "ask"), elicitation(5, "Sure?"), answer(1, "done")]]);
    host.say(STDIO, call(9, "ask"));
    let request = host.only(STDIO);
    assert_eq!(request["params"]["message"], "Sure?");
    host.say(STDIO, result(&request["id"], json!({"action": "accept"})));
    assert_eq!(host.only(STDIO), answer(9, "done"));
}

#[test]
fn a_call_with_no_recorded_answer_fails() {
    let mut host = replaying();
    load(&mut host, &[&[call(1, "unanswered"), progress(1)]]);
    for tool in ["unanswered", "unknown"] {
        host.say(STDIO, call(9, tool));
        assert_fails(&host.only(STDIO), 9, "the recording has no answer");
    }
}
