//! Well-formed messages that make no sense, from both sides at once. None may cause a panic, or
//! leave a request without its answer.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::messages::{self, LEGACY, MODERN, error, modern, notification, request, result};
use crate::support::{Channel, Host, Random, STDIO, seconds};

const METHODS: [&str; 26] = [
    "initialize",
    "server/discover",
    "ping",
    "tools/call",
    "tools/call",
    "tools/list",
    "resources/read",
    "resources/subscribe",
    "resources/unsubscribe",
    "subscriptions/listen",
    "logging/setLevel",
    "tasks/get",
    "tasks/list",
    "elicitation/create",
    "roots/list",
    "unknown",
    "notifications/initialized",
    "notifications/cancelled",
    "notifications/progress",
    "notifications/message",
    "notifications/tools/list_changed",
    "notifications/resources/updated",
    "notifications/roots/list_changed",
    "notifications/subscriptions/acknowledged",
    "notifications/tasks/status",
    "notifications/elicitation/complete",
];
const KEYS: [&str; 24] = [
    "name",
    "uri",
    "level",
    "task",
    "taskId",
    "tasks",
    "tools",
    "_meta",
    "progressToken",
    "requestId",
    "requestState",
    "resultType",
    "inputRequests",
    "inputResponses",
    "method",
    "notifications",
    "resourceSubscriptions",
    "capabilities",
    "outputSchema",
    "structuredContent",
    "nextCursor",
    "elicitationId",
    "io.modelcontextprotocol/subscriptionId",
    "io.modelcontextprotocol/related-task",
];

fn odd_value(random: &mut Random, depth: usize) -> Value {
    match random.below(7) {
        0 | 1 if depth > 0 => odd_object(random, depth - 1),
        2 if depth > 0 => json!([odd_value(random, depth - 1)]),
        3 => Value::Null,
        4 => json!(-1 - random.below(3) as i64),
        _ => random.pick(&["a", "info", "input_required", "roots/list"]).into(),
    }
}

fn odd_object(random: &mut Random, depth: usize) -> Value {
    (0..random.below(12)).map(|_| (random.pick(&KEYS), odd_value(random, depth))).collect()
}

/// Reads what a child was sent. It gets the handshake right, and leaves the rest in `unanswered`.
fn read_as_server(host: &mut Host, child: Channel, is_modern: bool, unanswered: &mut Vec<Value>) {
    for sent in host.messages(child).into_iter().filter(|sent| sent["method"].is_string() && !sent["id"].is_null()) {
        let discovered = json!({"supportedVersions": [MODERN], "capabilities": messages::capabilities()});
        match (sent["method"].as_str().unwrap(), is_modern) {
            ("initialize", false) => host.say(child, messages::initialize_result(&sent["id"])),
            ("server/discover", true) => host.say(child, result(&sent["id"], discovered)),
            ("initialize" | "server/discover", _) => host.say(child, error(&sent["id"], -32601)),
            _ => unanswered.push(sent["id"].clone()),
        }
    }
}

fn converse(front: &str, seed: u64) {
    let (mut random, is_modern) = (Random(seed), seed % 2 == 1);
    let mut host = Host::new(&json!({"front": front, "back": "process"}));
    if front == "stdio" {
        let opener =
            if random.one_in(2) { messages::initialize(LEGACY) } else { modern(request(0, "tools/list", json!({}))) };
        host.say(STDIO, opener);
    }
    let child = host.next_opened();
    let (mut unanswered, mut readers, mut due) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    (0..3).for_each(|_| read_as_server(&mut host, child, is_modern, &mut unanswered));
    let session = (front == "http").then(|| host.open_session());
    for id in 1000..1150 {
        let (method, mut params) = (random.pick(&METHODS), odd_object(&mut random, 2));
        params.as_object_mut().unwrap().retain(|key, value| key != "_meta" || value.is_object());
        let mut message = match random.below(6) {
            0 => notification(method, params),
            1 | 2 => {
                unanswered.pop().inspect(|id| host.say(child, result(id, params)));
                continue;
            }
            _ => request(id, method, params),
        };
        if random.one_in(3) {
            host.say(child, message);
        } else {
            if random.one_in(3) {
                message = modern(message);
            }
            due.extend(message["id"].as_u64().filter(|_| method != "subscriptions/listen"));
            readers.insert(match &session {
                Some(session) => host.post(Some(session), &message),
                None => {
                    host.say(STDIO, message);
                    STDIO
                }
            });
        }
        host.advance(seconds(0.1));
        read_as_server(&mut host, child, is_modern, &mut unanswered);
    }
    for _ in 0..20 {
        unanswered.drain(..).for_each(|id| host.say(child, error(&id, -32603)));
        host.advance(seconds(60.0));
        read_as_server(&mut host, child, is_modern, &mut unanswered);
    }
    let mut answered = BTreeSet::new();
    for answer in readers.into_iter().flat_map(|reader| host.messages(reader)).filter(|heard| heard["method"].is_null())
    {
        assert!(answer["id"].as_u64().is_none_or(|id| answered.insert(id)), "seed {seed}: again {answer}");
    }
    assert_eq!(due.difference(&answered).next(), None, "seed {seed}: no answer");
}

#[test]
fn over_http() {
    crate::support::seeds().for_each(|seed| converse("http", seed));
}

#[test]
fn over_stdio() {
    crate::support::seeds().for_each(|seed| converse("stdio", seed));
}
