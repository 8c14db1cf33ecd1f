//! A peer that does not keep up holds back whoever writes to it, and loses nothing.

use mcp_bridge_guest::machine::{Chunk, Event};
use serde_json::{Value, json};

use crate::support::messages::{self, LEGACY, call, notification, result};
use crate::support::plugin::Verdict;
use crate::support::{Channel, EVENT_STREAM, Host, STDIO, seconds};

const STDERR: Channel = 1;
const MIB: usize = 1 << 20;

/// A host whose pauses hold at once, and the first channel to the back end.
fn start(config: Value) -> (Host, Channel) {
    let mut host = Host::new(&config);
    host.late_reads = 0;
    if config["transparent"].is_null() {
        host.say(STDIO, messages::initialize(LEGACY));
    }
    let channel = host.next_opened();
    (host, channel)
}

fn relay(interceptors: Value) -> (Host, Channel) {
    start(json!({"back": "process", "transparent": true, "interceptors": interceptors}))
}

/// A client on a pipe and a child, past their handshake.
fn pipe_to_child() -> (Host, Channel) {
    let (mut host, child) = start(json!({"back": "process", "serverEra": "legacy"}));
    let initialize = host.only(child);
    host.say(child, messages::initialize_result(&initialize["id"]));
    host.say(STDIO, messages::initialized());
    host.read(child);
    host.read(STDIO);
    (host, child)
}

fn large_call(id: u64, bytes: usize) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{}"}}}}"#, "x".repeat(bytes))
}

fn progress(token: &Value, count: u64) -> Value {
    notification("notifications/progress", json!({"progressToken": token, "progress": count}))
}

fn ids(host: &mut Host, channel: Channel) -> Vec<Value> {
    host.messages(channel).into_iter().map(|mut message| message["id"].take()).collect()
}

#[test]
fn a_relay_stops_reading_each_side_while_the_other_is_congested() {
    for interceptors in [json!([]), json!([{"kind": "latency"}])] {
        let (mut host, child) = relay(interceptors);
        for (from, to) in [(STDIO, child), (child, STDIO)] {
            host.congest(to);
            host.say(from, "one");
            host.say(from, "two");
            host.advance(seconds(100.0));
            assert_eq!(host.read(to), "");
            host.drain(to);
            assert_eq!((host.read(to), host.paused()), ("one\ntwo\n".into(), vec![]));
        }
    }
}

#[test]
fn a_relay_resumes_only_when_both_of_its_outputs_have_drained() {
    for interceptors in [json!([]), json!([{"kind": "latency"}])] {
        let (mut host, child) = relay(interceptors);
        host.step(vec![Event::Congested(STDIO), Event::Congested(STDERR)]);
        host.drain(STDIO);
        assert!(host.paused().contains(&child));
        host.drain(STDERR);
        assert_eq!(host.paused(), [0; 0]);
    }
}

#[test]
fn a_paused_childs_last_output_comes_before_the_exit() {
    let (mut host, child) = relay(json!([]));
    host.congest(STDIO);
    host.say(child, "last");
    host.crash(child);
    assert_eq!(host.exit_code, None);
    host.drain(STDIO);
    assert_eq!((host.read(STDIO), host.exit_code), ("last\n".into(), Some(3)));
}

#[test]
fn every_reply_waits_for_a_congested_client_even_one_that_begins_later() {
    let mut host = Host::connect(json!({}));
    host.late_reads = 0;
    let earlier = host.forward(call(1, "tool"));
    host.congest(STDIO);
    let later = host.forward(call(2, "tool"));
    assert_eq!(host.paused(), [earlier, later]);
    for (post, id) in [(earlier, json!(1)), (later, json!(2))] {
        let events = format!("data: {}\n\ndata: {}\n\n", progress(&id, 1), result(&id, json!({})));
        host.reply(post, 200, &[EVENT_STREAM], events);
    }
    assert!(!host.has_output(STDIO));
    host.drain(STDIO);
    assert_eq!(ids(&mut host, STDIO), [Value::Null, json!(1), Value::Null, json!(2)]);
    assert_eq!(host.paused(), [0; 0]);
}

#[test]
fn what_was_read_before_a_pause_is_still_passed_on() {
    let (mut host, child) = pipe_to_child();
    host.say(STDIO, call(1, "tool"));
    let answer = format!("{}\n", result(&host.only(child)["id"], json!({})));
    host.step(vec![Event::Congested(STDIO), Event::Data(Chunk { channel: child, bytes: answer.into() })]);
    assert_eq!(host.paused(), [child]);
    host.drain(STDIO);
    assert_eq!(ids(&mut host, STDIO), [1]);
}

#[test]
fn a_client_is_read_ahead_only_so_far_while_its_server_is_congested() {
    let (mut host, child) = pipe_to_child();
    host.congest(child);
    host.say(STDIO, large_call(1, MIB / 2));
    host.say(STDIO, call(2, "tool"));
    host.say(STDIO, messages::cancellation(2));
    assert_eq!(host.paused(), [0; 0]);
    host.say(STDIO, large_call(3, MIB / 2));
    assert_eq!(host.paused(), [STDIO]);
    host.say(STDIO, call(4, "tool"));
    assert!(!host.has_output(child));
    host.drain(child);
    assert_eq!(ids(&mut host, child), [1, 3, 4]);
    assert_eq!(host.paused(), [0; 0]);
}

#[test]
fn a_congested_stream_holds_back_only_itself() {
    let (mut host, child) = Host::serve(json!({}));
    let [slow, quick] = [(); 2].map(|()| {
        let session = host.open_session();
        let post = host.post(Some(&session), &call(1, "tool"));
        // A tool's first call holds back other clients' calls to it for a moment.
        host.wait_for_output(child);
        let mut sent = host.only(child);
        let token = sent["params"]["_meta"]["progressToken"].take();
        host.say(child, progress(&token, 0));
        host.read(post);
        (post, token)
    });
    host.congest(slow.0);
    for (count, (_, token)) in [(1, &slow), (1, &quick), (2, &slow)] {
        host.say(child, progress(token, count));
    }
    assert_eq!((host.messages(slow.0), host.messages(quick.0)), (vec![], vec![progress(&json!(1), 1)]));
    assert_eq!(host.paused(), [0; 0]);
    host.drain(slow.0);
    assert_eq!(host.messages(slow.0), [1, 2].map(|count| progress(&json!(1), count)));
}

#[test]
fn lines_that_pile_up_in_an_interceptor_pause_the_client() {
    let (mut host, child) = relay(json!([{"kind": "latency", "min": 5}]));
    (1..=3).for_each(|id| host.say(STDIO, large_call(id, 2 * MIB)));
    assert_eq!((host.paused(), host.delayed_reads), (vec![STDIO], 1));
    host.advance(seconds(11.0));
    assert_eq!(ids(&mut host, child), [1, 2, 3]);
    assert_eq!(host.paused(), [0; 0]);
}

#[test]
fn lines_that_wait_for_a_plugin_pause_the_server() {
    let (mut host, child) = relay(json!([{"kind": "plugin", "grant": 1}]));
    host.say(child, large_call(1, 4 * MIB));
    host.say(child, call(2, "tool"));
    assert_eq!(host.paused(), [child]);
    let plugin = host.channel_of(1);
    for _ in 0..2 {
        assert_eq!(host.plugin_lines(plugin).len(), 1);
        host.feed(plugin, Verdict::Pass.frame(""));
    }
    assert_eq!(ids(&mut host, STDIO), [1, 2]);
    assert_eq!(host.paused(), [0; 0]);
}
