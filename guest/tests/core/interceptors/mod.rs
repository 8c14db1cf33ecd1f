//! Each interceptor by itself, between a client on a pipe and a child whose bytes are relayed.

mod latency_and_faults;
mod mocks;
mod plugins;
mod policy;
mod replay;

use serde_json::{Value, json};

use crate::support::{Channel, Host};

/// The grant of the interceptor under test.
const GRANT: u32 = 1;

/// `stdio` with `options`, and its child.
fn relay(mut options: Value) -> (Host, Channel) {
    (options["back"], options["transparent"]) = ("process".into(), true.into());
    let mut host = Host::new(&options);
    let child = host.next_opened();
    (host, child)
}

fn relay_through(interceptor: Value) -> (Host, Channel) {
    relay(json!({"interceptors": [interceptor]}))
}

#[track_caller]
fn assert_fails(answer: &Value, id: u64, cause: &str) {
    let message = answer["error"]["message"].as_str().unwrap_or_default();
    assert!(answer["id"] == id && message.contains(cause), "{answer}");
}
