//! What keeps callers with different credentials apart.

use serde_json::{Value, json};

use crate::support::messages::{self, MODERN, call, modern, request, result};
use crate::support::{Channel, Host, assert_took};

fn post_as(host: &mut Host, caller: u64, session: Option<&str>, message: &Value) -> Channel {
    host.caller = caller;
    host.post(session, message)
}

fn serve_both_eras() -> (Host, Channel) {
    let mut host = Host::new(&json!({"front": "http", "back": "process"}));
    let child = host.next_opened();
    let discovery = json!({"supportedVersions": [MODERN], "capabilities": {}});
    for _ in 0..2 {
        for asked in host.messages(child) {
            match asked["method"].as_str().unwrap() {
                "initialize" => host.say(child, messages::initialize_result(&asked["id"])),
                "server/discover" => host.say(child, result(&asked["id"], discovery.clone())),
                _ => {}
            }
        }
    }
    assert!(host.is_healthy);
    (host, child)
}

fn about(task: &str, method: &str) -> Value {
    request(1, method, json!({"taskId": task}))
}

/// Whether a modern request about `task` gets to the server.
fn reaches(host: &mut Host, child: Channel, caller: u64, method: &str, task: &str) -> bool {
    let message = modern(about(task, method));
    let headers = [crate::support::exchanges::post_headers(None, &message), vec![("mcp-name", task)]].concat();
    host.caller = caller;
    let post = host.request("POST", "/mcp", &headers, &message.to_string());
    let is_sent = !host.messages(child).is_empty();
    assert!(is_sent || host.only(post)["error"]["message"] == "task not found");
    is_sent
}

#[test]
fn isolation_gives_each_credential_a_process_until_it_is_idle() {
    let options =
        json!({"front": "http", "back": "process", "isolate": "session", "serverEra": "legacy", "maxSessions": 2});
    let (mut host, list) = (Host::new(&options), modern(request(1, "tools/list", json!({}))));
    let children = [1, 2].map(|caller| {
        post_as(&mut host, caller, None, &list);
        let child = host.next_opened();
        let initialize = host.only(child);
        host.say(child, messages::initialize_result(&initialize["id"]));
        // The log level comes first, and then the list.
        for _ in 0..2 {
            let asked = host.messages(child).pop().unwrap();
            host.say(child, result(&asked["id"], json!({"tools": []})));
        }
        child
    });
    let third = post_as(&mut host, 3, None, &list);
    assert_eq!(host.status(third), Some(503));

    post_as(&mut host, 2, None, &list);
    assert_eq!(children.map(|child| host.messages(child).len()), [0, 1]);
    assert_took(host.wait_for(|host| host.wire(children[0]).is_closed), 1800.0);
    assert!(!host.wire(children[1]).is_closed, "its call is still running");
}

#[test]
fn a_sessions_task_does_not_exist_for_modern_requests() {
    for (owner, stranger) in [(1, 2), (0, 0)] {
        let (mut host, child) = serve_both_eras();
        host.caller = owner;
        let session = host.open_session();
        host.post(Some(&session), &request(1, "tools/call", json!({"name": "a", "task": {}})));
        let call = host.only(child);
        host.say(child, result(&call["id"], json!({"task": {"taskId": "t"}})));

        for method in ["tasks/get", "tasks/result", "tasks/cancel", "tasks/update"] {
            assert!(!reaches(&mut host, child, stranger, method, "t"), "{method}");
        }
        host.post(None, &modern(messages::notification("tasks/cancel", json!({"taskId": "t"}))));
        assert!(!host.has_output(child));
        let list = host.post(None, &modern(request(1, "tasks/list", json!({}))));
        let asked = host.only(child);
        host.say(child, result(&asked["id"], json!({"tasks": [{"taskId": "t"}]})));
        assert_eq!(host.only(list)["result"]["tasks"], json!([]));

        post_as(&mut host, owner, Some(&session), &about("t", "tasks/get"));
        assert_eq!(host.only(child)["method"], "tasks/get");
    }
}

#[test]
fn a_modern_task_belongs_to_its_credential() {
    let (mut host, child) = serve_both_eras();
    post_as(&mut host, 1, None, &modern(request(1, "prompts/get", json!({"name": "a"}))));
    let call = host.only(child);
    host.say(child, result(&call["id"], json!({"resultType": "task", "taskId": "t"})));
    assert_eq!([1, 2].map(|caller| reaches(&mut host, child, caller, "tasks/get", "t")), [true, false]);

    let listen = modern(request(1, "subscriptions/listen", json!({"notifications": {"taskIds": ["t"]}})));
    for (caller, heard) in [(1, json!(["t"])), (2, json!([]))] {
        post_as(&mut host, caller, None, &listen);
        assert_eq!(host.only(child)["params"]["notifications"]["taskIds"], heard);
    }
}

#[test]
fn a_session_does_not_exist_for_another_caller() {
    for (owner, stranger) in [(1, 2), (1, 0), (0, 1)] {
        let (mut host, child) = Host::serve(json!({}));
        host.caller = owner;
        let session = host.open_session();
        let post = post_as(&mut host, stranger, Some(&session), &call(1, "tool"));
        let tries =
            [post, host.get(&session, None), host.request("DELETE", "/mcp", &[("mcp-session-id", &session)], "")];
        assert_eq!(tries.map(|request| host.status(request)), [Some(404); 3]);
        post_as(&mut host, owner, Some(&session), &call(1, "own"));
        assert_eq!(host.only(child)["params"]["name"], "own");
    }
}

#[test]
fn equal_calls_of_several_callers_each_get_their_own_answer() {
    let (mut host, child) = Host::serve(json!({"stateless": true}));
    let posts =
        [1, 2, 3].map(|caller| post_as(&mut host, caller, None, &request(1, "prompts/get", json!({"name": "a"}))));
    let sent = host.messages(child);
    post_as(&mut host, 2, None, &messages::cancellation(1));
    assert!(!host.has_output(child), "with no session, a cancellation could be about anybody's call");
    for place in [2, 0, 1] {
        host.say(child, result(&sent[place]["id"], json!({"place": place})));
    }
    assert_eq!(posts.map(|post| host.only(post)), [0, 1, 2].map(|place| result(&json!(1), json!({"place": place}))));
}
