//! A process that stops answering, or that dies as it starts.

use mcp_bridge_guest::machine::{Chunk, Event};
use serde_json::json;

use crate::support::messages::{self, call, cancellation, result};
use crate::support::{Channel, Host, assert_took, seconds};

/// Lets a call time out, and gives the id of the probe that follows.
fn time_out(host: &mut Host, child: Channel, session: &str) -> serde_json::Value {
    let post = host.post(Some(session), &call(1, "slow"));
    host.wait_for_end(post);
    let probe = host.messages(child).pop().unwrap();
    assert_eq!(probe["method"], "ping");
    probe["id"].clone()
}

#[test]
fn a_server_is_not_healthy_before_its_first_answer() {
    let mut host = Host::new(&json!({"front": "http", "back": "process", "serverEra": "legacy"}));
    let child = host.next_opened();
    assert!(!host.is_healthy);
    host.handshake(child);
    assert!(host.is_healthy);
}

#[test]
fn a_server_that_is_silent_after_a_time_out_is_reported_and_restarted() {
    let (mut host, child) = Host::serve(json!({"timeout": 5}));
    let session = host.open_session();
    time_out(&mut host, child, &session);
    assert_took(host.wait_for(|host| host.wire(child).is_closed), 30.0);
    assert!(!host.is_healthy && host.times_logged("--hang-timeout") == 1);
    let next = host.next_opened();
    host.handshake(next);
    host.post(Some(&session), &call(2, "quick"));
    assert!(host.is_healthy && host.only(next)["params"]["name"] == "quick");
}

#[test]
fn a_server_that_answers_the_probe_is_left_alone() {
    let (mut host, child) = Host::serve(json!({"timeout": 5}));
    let session = host.open_session();
    let probe = time_out(&mut host, child, &session);
    host.say(child, result(&probe, json!({})));
    host.advance(seconds(600.0));
    assert!(host.is_healthy && !host.wire(child).is_closed);
}

#[test]
fn a_clients_own_time_out_counts_unless_an_older_call_is_still_wanted() {
    let (mut host, child) = Host::serve(json!({}));
    let session = host.open_session();
    for id in [1, 2] {
        host.post(Some(&session), &call(id, "slow"));
        host.advance(seconds(60.0));
    }
    host.post(Some(&session), &cancellation(2));
    host.advance(seconds(600.0));
    assert!(!host.wire(child).is_closed);
    host.post(Some(&session), &cancellation(1));
    assert_took(host.wait_for(|host| host.wire(child).is_closed), 30.0);
}

#[test]
fn many_short_time_outs_in_a_row_count_too() {
    let (mut host, child) = Host::serve(json!({}));
    let session = host.open_session();
    for id in 0..6 {
        host.post(Some(&session), &call(id, "slow"));
        host.advance(seconds(5.0));
        host.post(Some(&session), &cancellation(id));
    }
    assert_took(host.wait_for(|host| host.wire(child).is_closed), 30.0);
}

#[test]
fn a_server_that_dies_at_each_start_is_told_of_once_and_started_ever_less_often() {
    for greets_first in [false, true] {
        let mut host = Host::new(&json!({"front": "http", "back": "process", "serverEra": "legacy"}));
        for start in 0..30 {
            let child = host.next_opened();
            if greets_first {
                let initialize = host.only(child);
                host.say(child, messages::initialize_result(&initialize["id"]));
            }
            let bytes = format!("pid {start}: Error: no token\n    at main\n").into_bytes();
            host.step(vec![Event::Diagnostics(Chunk { channel: child, bytes })]);
            host.crash(child);
        }
        assert_eq!(["no token", "at main", "exit status 3"].map(|text| host.times_logged(text)), [1, 1, 1]);
        assert!(host.log.len() == 4 && host.now > seconds(100.0), "{:?} {:?}", host.now, host.log);
    }
}
