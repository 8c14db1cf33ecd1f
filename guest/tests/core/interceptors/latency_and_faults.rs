//! Delays and failures that the user asks for.

use serde_json::{Value, json};

use super::{assert_fails, relay, relay_through};
use crate::support::messages::{self, LEGACY, call, result};
use crate::support::{STDIO, assert_took, seconds};

/// The ids of the calls, out of 200, that reach the server and that fail.
fn outcomes(seed: &str) -> [Vec<Value>; 2] {
    let faults = json!({"kind": "faults", "errorRate": 0.25, "dropRate": 0.25});
    let (mut host, child) = relay(json!({"seed": seed, "interceptors": [faults]}));
    (0..200).for_each(|id| host.say(STDIO, call(id, "tool")));
    [child, STDIO].map(|channel| host.messages(channel).iter().map(|message| message["id"].clone()).collect())
}

#[test]
fn latency_delays_the_way_to_the_server_only() {
    let (mut host, child) = relay_through(json!({"kind": "latency", "min": 2, "max": 2}));
    host.say(STDIO, call(1, "tool"));
    assert_took(host.wait_for_output(child), 2.0);
    host.say(child, result(&json!(1), json!({})));
    assert_eq!(host.only(STDIO)["id"], 1);
}

#[test]
fn no_delayed_line_overtakes_another_and_the_end_comes_last() {
    let (mut host, child) = relay_through(json!({"kind": "latency", "min": 1, "max": 9}));
    let calls = Vec::from_iter((0..30).map(|id| call(id, "tool")));
    calls.iter().for_each(|call| host.say(STDIO, call));
    host.end(STDIO);
    assert!((seconds(5.0)..seconds(9.2)).contains(&host.wait_for_end(child)));
    assert_eq!(host.messages(child), calls);
}

#[test]
fn an_injected_fault_spares_the_handshake_and_notifications() {
    let (mut host, child) = relay_through(json!({"kind": "faults", "errorRate": 1}));
    let spared = [messages::initialize(LEGACY), messages::initialized()];
    spared.iter().chain([&call(1, "tool")]).for_each(|message| host.say(STDIO, message));
    assert_eq!(host.messages(child), spared);
    assert_fails(&host.only(STDIO), 1, "--error-rate");
}

#[test]
fn faults_come_at_their_rates_and_a_seed_repeats_them() {
    let [passed, failed] = outcomes("7");
    assert!((80..120).contains(&passed.len()) && (35..65).contains(&failed.len()), "{passed:?} {failed:?}");
    assert!(passed.iter().all(|id| !failed.contains(id)));
    assert_ne!(outcomes("8")[0], passed);
    assert_eq!(outcomes("7"), [passed, failed]);
}
