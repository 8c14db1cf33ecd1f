//! Rules of MCP, SSE and HTTP that the official conformance suite does not reach.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::messages::*;
use crate::support::{Channel, EVENT_STREAM, Host, JSON, STDIO, header};

const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

/// The last request that the core has sent, after any of its own.
fn last(host: &mut Host, channel: Channel) -> Value {
    host.wait_for_output(channel);
    host.messages(channel).pop().unwrap()
}

/// A request that the bridge passes on without asking the server for its tools or a log level.
fn prompt(id: u64) -> Value {
    let meta = json!({VERSION: MODERN, CAPABILITIES: {"elicitation": {}}});
    request(id, "prompts/get", json!({"name": "a", "_meta": meta}))
}

#[test]
fn resuming_a_finished_stream_says_not_to_come_back() {
    let (mut host, child) = Host::serve(json!({}));
    let (session, mut place) = (host.open_session(), None);
    let post = host.post(Some(&session), &call(1, "a"));
    host.advance(Duration::from_secs(1));
    host.read_frames(post, &mut place);
    let (asked, before) = (host.only(child), place.clone());
    host.say(child, error(&asked["id"], -32603));
    host.read_frames(post, &mut place);
    let statuses = [before, place].map(|place| {
        let get = host.get(&session, place.as_deref());
        host.status(get)
    });
    assert_eq!(statuses, [Some(200), Some(204)]);
}

#[test]
fn a_gateways_error_does_not_lose_the_place_in_the_servers_stream() {
    let mut host = Host::new(&json!({}));
    let post = host.forward(initialize(LEGACY));
    host.reply(post, 200, &[JSON, ("mcp-session-id", "first")], initialize_result(&json!(0)));
    let post = host.forward(initialized());
    host.reply(post, 202, &[], "");
    let stream = host.next_opened();
    host.reply(stream, 200, &[EVENT_STREAM], "id: g1\ndata: \n\n");
    let places = [502, 429, 400, 405].map(|status| {
        let get = host.next_opened();
        let place = header(&host.fetch(get).headers, "last-event-id").map(String::from);
        host.reply(get, status, &[], "");
        place.unwrap_or_default()
    });
    assert_eq!(places, ["g1", "g1", "g1", ""]);
}

#[test]
fn progress_rises_across_the_rounds_of_one_call() {
    let mut host = Host::new(&json!({"back": "process", "serverEra": "modern"}));
    let child = host.forward(initialize(LEGACY));
    let probe = last(&mut host, child);
    host.say(child, result(&probe["id"], json!({"supportedVersions": [MODERN], "capabilities": {}})));
    host.say(STDIO, call(1, "a"));
    for steps in [2, 3] {
        let asked = last(&mut host, child);
        for progress in 1..=steps {
            let params = json!({"progressToken": asked["params"]["_meta"]["progressToken"], "progress": progress});
            host.say(child, notification("notifications/progress", params));
        }
        host.say(child, result(&asked["id"], json!({"resultType": "input_required", "requestState": "s"})));
    }
    let heard = host.messages(STDIO);
    assert_eq!(Vec::from_iter(heard.iter().filter_map(|one| one["params"]["progress"].as_u64())), [1, 2, 3]);
}

#[test]
fn a_retry_hears_logs_by_its_own_level() {
    let (mut host, child) = Host::serve(json!({}));
    let first = host.post(None, &prompt(1));
    let asked = host.only(child);
    host.say(child, elicitation(7, "Sure?"));
    let mut retry = modern(prompt(2));
    retry["params"]["requestState"] = last(&mut host, first)["result"]["requestState"].clone();
    retry["params"]["inputResponses"] = json!({"input-1": {"action": "accept"}});
    let second = host.post(None, &retry);
    host.say(child, notification("notifications/message", json!({"level": "error", "data": "a"})));
    host.say(child, result(&asked["id"], json!({})));
    let heard = host.messages(second);
    assert_eq!((&heard[0]["method"], &heard[1]["id"]), (&json!("notifications/message"), &json!(2)));
}

#[test]
fn a_legacy_servers_own_code_does_not_pass_for_a_modern_one() {
    let (mut host, child) = Host::serve(json!({}));
    let post = host.post(None, &prompt(1));
    let asked = host.only(child);
    host.say(child, error(&asked["id"], -32020));
    let expected = json!({"code": -32603, "message": "no", "data": {"code": -32020, "message": "no"}});
    assert_eq!((host.status(post), &host.only(post)["error"]), (Some(200), &expected));
}

#[test]
fn a_later_part_of_a_capability_reaches_the_server() {
    let mut host = Host::new(&json!({"back": "process", "serverEra": "legacy"}));
    let child = host.forward(prompt(1));
    let greeting = host.only(child);
    host.say(child, initialize_result(&greeting["id"]));
    for asked in host.messages(child).iter().filter(|one| one.get("id").is_some()) {
        host.say(child, result(&asked["id"], json!({})));
    }
    let mut wider = prompt(2);
    wider["params"]["_meta"][CAPABILITIES] = json!({"elicitation": {"url": {}}});
    let child = host.forward(wider);
    let greeting = host.only(child);
    assert_eq!(greeting["params"]["capabilities"], json!({"elicitation": {"form": {}, "url": {}}}));
    host.say(child, initialize_result(&greeting["id"]));
    assert_eq!(last(&mut host, child)["method"], "prompts/get");
}

#[test]
fn the_most_exact_range_of_accept_decides() {
    let (mut host, _) = Host::serve(json!({}));
    let session = host.open_session();
    let statuses = ["*/*, text/event-stream;q=0", "text/*; Q=0.0", "*/*;q=0, text/event-stream;q=0.5"].map(|accept| {
        let get = host.request("GET", "/mcp", &[("mcp-session-id", &session), ("accept", accept)], "");
        host.status(get).unwrap()
    });
    assert_eq!(statuses, [406, 406, 200]);
}
