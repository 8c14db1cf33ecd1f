//! A shared child's server requests wait for their owner, and for their answer, only so long.

use mcp_bridge_guest::machine::FailureKind;
use serde_json::{Value, json};

use crate::support::messages::{call, cancellation, elicitation, modern, result};
use crate::support::{Channel, Host, assert_took, seconds};

/// Two sessions have calls open when a server request comes.
struct Ambiguity {
    host: Host,
    child: Channel,
    first_session: String,
    posts: [Channel; 2],
    sent: Vec<Value>,
}

fn ambiguity() -> Ambiguity {
    let (mut host, child) = Host::serve(json!({}));
    let sessions = [(); 2].map(|()| host.open_session());
    let posts = sessions.each_ref().map(|session| host.post(Some(session), &call(1, "tool")));
    host.advance(seconds(1.0));
    let sent = host.messages(child);
    host.say(child, elicitation(7, "Sure?"));
    assert_eq!(posts.map(|post| host.messages(post).len()), [0, 0]);
    let [first_session, _] = sessions;
    Ambiguity { host, child, first_session, posts, sent }
}

/// A modern call that waits on a server request, and the retry that would answer it.
fn parked_call() -> (Host, Channel, Value) {
    let (mut host, child) = Host::serve(json!({}));
    let mut retry = modern(call(1, "ask"));
    let post = host.post(None, &retry);
    let listing = host.only(child);
    host.say(child, result(&listing["id"], json!({"tools": []})));
    let setting = host.only(child);
    host.say(child, result(&setting["id"], json!({})));
    host.read(child);
    host.say(child, elicitation(7, "Sure?"));
    retry["params"]["requestState"] = host.only(post)["result"]["requestState"].take();
    retry["params"]["inputResponses"] = json!({"input-1": {"action": "accept"}});
    (host, child, retry)
}

#[test]
fn an_ambiguous_server_request_fails_and_names_the_remedy() {
    let Ambiguity { mut host, child, posts, .. } = ambiguity();
    assert_took(host.wait_for_output(child), 10.0);
    assert!(host.only(child)["error"]["message"].as_str().unwrap().contains("--isolate session"));
    assert_eq!(posts.map(|post| host.messages(post).len()), [0, 0]);
}

#[test]
fn an_ambiguous_server_request_goes_to_the_call_that_is_left() {
    let Ambiguity { mut host, child, posts, sent, .. } = ambiguity();
    host.say(child, result(&sent[0]["id"], json!({})));
    assert_eq!(host.only(posts[1])["params"]["message"], "Sure?");
}

#[test]
fn a_cancelled_call_stays_a_candidate_for_the_grace() {
    let Ambiguity { mut host, first_session, posts, .. } = ambiguity();
    host.post(Some(&first_session), &cancellation(1));
    host.advance(seconds(4.9));
    assert!(host.messages(posts[1]).is_empty());
    host.advance(seconds(0.2));
    assert_eq!(host.only(posts[1])["params"]["message"], "Sure?");
}

#[test]
fn a_turn_and_an_answer_are_awaited_only_so_long() {
    let (mut host, child) = Host::serve(json!({}));
    let [first, second] = [(); 2].map(|()| host.open_session());
    let asked = host.post(Some(&first), &call(1, "ask"));
    host.read(child);
    host.say(child, elicitation(7, "Sure?"));
    let waiting = host.post(Some(&second), &call(1, "ask"));
    assert_took(host.wait_for_end(waiting), 60.0);
    assert_eq!(host.only(waiting)["error"]["code"], -31005);

    host.wait_for_output(child);
    assert_took(host.now, 600.0);
    assert_eq!(host.only(child)["error"]["code"], -31007);
    let [shown, withdrawal] = host.messages(asked).try_into().unwrap();
    assert_eq!(withdrawal["params"]["requestId"], shown["id"]);
}

#[test]
fn a_parked_call_goes_on_once_and_is_not_run_again() {
    let (mut host, child, retry) = parked_call();
    host.advance(seconds(599.0));
    let [_, again] = [(); 2].map(|()| host.post(None, &retry));
    assert_eq!(host.only(child), result(&json!(7), json!({"action": "accept"})));
    assert_eq!(host.only(again)["error"]["code"], -32602);
}

#[test]
fn a_parked_call_expires_and_is_cancelled_at_the_server() {
    let (mut host, child, retry) = parked_call();
    assert_took(host.wait_for_output(child), 600.0);
    let [refusal, cancellation] = host.messages(child).try_into().unwrap();
    assert_eq!(refusal["error"]["code"], -31007);
    assert_eq!(cancellation["method"], "notifications/cancelled");
    let late = host.post(None, &retry);
    assert_eq!(host.only(late)["error"]["code"], -32602);
}

#[test]
fn only_its_own_caller_resumes_a_parked_call() {
    let (mut host, child, retry) = parked_call();
    host.caller = 1;
    let foreign = host.post(None, &retry);
    assert_eq!(host.only(foreign)["error"]["code"], -32602);
    assert!(!host.has_output(child));
    host.caller = 0;
    host.post(None, &retry);
    assert_eq!(host.only(child), result(&json!(7), json!({"action": "accept"})));
}

#[test]
fn a_server_request_is_refused_when_its_clients_last_stream_ends() {
    let (mut host, child) = Host::serve(json!({}));
    let session = host.open_session();
    let [other, dropped] = [1, 2].map(|id| {
        host.advance(seconds(1.0));
        host.post(Some(&session), &call(id, "tool"))
    });
    host.advance(seconds(1.0));
    let sent = host.messages(child);
    host.say(child, elicitation(7, "Sure?"));
    host.fail(dropped, FailureKind::Broken);
    host.advance(seconds(20.0));
    host.say(child, result(&sent[0]["id"], json!({})));
    assert!(host.wire(other).is_finished && host.messages(child).is_empty());
    assert_took(host.wait_for(|host| !host.wire(child).unread.is_empty()), 10.0);
    assert_eq!(host.only(child)["id"], 7);
}
