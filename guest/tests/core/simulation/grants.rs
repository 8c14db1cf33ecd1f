//! What interceptors open: the mocks, a recording, a plugin and the pins. Each answers late, and in any pieces.

use std::collections::BTreeMap;

use mcp_bridge_guest::machine::FailureKind;
use serde_json::{Value, json};

use super::env::Env;
use crate::support::Channel;
use crate::support::messages::{self, LEGACY, notification, recorded, result};
use crate::support::plugin::{BEFORE_STDIN, Verdict};

const MOCKS: u32 = 1;
const RECORDING: u32 = 2;
const PLUGIN: u32 = 3;
const PINS: u32 = 4;
/// More requests than a client on a pipe makes in one run.
const RECORDED_CALLS: u64 = 300;

/// `config` with latency, a plugin, mocks, a policy and pins.
pub(super) fn with_interceptors(mut config: Value) -> Value {
    config["interceptors"] = json!([
        {"kind": "latency", "max": 0.1},
        {"kind": "plugin", "grant": PLUGIN, "name": "marker"},
        {"kind": "mocks", "grant": MOCKS},
    ]);
    (config["denyTools"], config["pinTools"]) = (json!(["denied"]), PINS.into());
    config
}

pub(super) fn with_faults(mut config: Value) -> Value {
    config["interceptors"] = json!([{"kind": "faults", "errorRate": 0.05, "dropRate": 0.05}]);
    // It is the time-out that answers a dropped call.
    config["timeout"] = 4.into();
    config
}

pub(super) fn replaying() -> Value {
    json!({"back": "none", "interceptors": [{"kind": "replay", "grant": RECORDING}]})
}

/// What each open channel has still to deliver.
#[derive(Default)]
pub(super) struct Grants(BTreeMap<Channel, Vec<u8>>);

impl Grants {
    pub(super) fn deliver_some(&mut self, env: &mut Env) {
        self.read(env);
        if let Some((&channel, output)) = env.random.any(self.0.iter_mut().filter(|(_, output)| !output.is_empty())) {
            let length = env.random.below(output.len() * 2 + 1).min(output.len());
            deliver(env, channel, output, length);
        }
    }

    /// Returns whether there was anything to deliver.
    pub(super) fn flush(&mut self, env: &mut Env) -> bool {
        self.read(env);
        let due = self.0.iter_mut().filter(|(_, output)| !output.is_empty());
        due.map(|(&channel, output)| deliver(env, channel, output, output.len())).count() > 0
    }

    /// Fails a plugin or the pins while no line waits for them. The core must open them again.
    pub(super) fn inject_fault(&mut self, env: &mut Env) {
        self.read(env);
        let idle = env.host.granted().filter(|(channel, grant)| *grant >= PLUGIN && self.0[channel].is_empty());
        if let Some((channel, _)) = env.random.any(idle) {
            env.host.fail(channel, FailureKind::Broken);
        }
    }

    fn read(&mut self, env: &mut Env) {
        let open = BTreeMap::from_iter(env.host.granted());
        self.0.retain(|channel, _| open.contains_key(channel));
        for (channel, grant) in open {
            let output = self.0.entry(channel).or_insert_with(|| first_output(grant).into());
            if grant == PLUGIN {
                output.extend(env.host.plugin_lines(channel).iter().flat_map(|(hook, line)| judge(env, *hook, line)));
            } else if grant == PINS {
                let report = format!("{}\n", json!({"withheld": ["changed"], "isAnswer": true}));
                output.extend(report.repeat(env.host.read(channel).lines().count()).bytes());
            }
        }
    }
}

fn deliver(env: &mut Env, channel: Channel, output: &mut Vec<u8>, length: usize) {
    env.host.feed(channel, output.drain(..length));
    if output.is_empty() && env.host.granted().any(|open| open == (channel, RECORDING)) {
        env.host.end(channel);
    }
}

fn first_output(grant: u32) -> String {
    let answer = result(&json!("@stdin.body.id"), json!({"tag": "@stdin.body.params.arguments.tag", "isMocked": true}));
    match grant {
        MOCKS => format!("{}\n", json!({"mocks": [{"tool": "mocked", "stdout": {"json": answer}}]})),
        RECORDING => recording(),
        PINS => format!("{}\n", json!({"withheld": ["changed"]})),
        _ => String::new(),
    }
}

/// Marks each call and each result of one, so that the peers can tell that none went past the plugin.
fn judge(env: &mut Env, hook: u8, line: &str) -> Vec<u8> {
    let mut message: Value = serde_json::from_str(line).unwrap_or_default();
    let marked = match (hook == BEFORE_STDIN, message["method"] == "tools/call", message["result"].get("tag")) {
        (true, true, _) if message["params"]["name"] == "refused" => return Verdict::Refuse.frame("not this one"),
        (true, true, _) => &mut message["params"]["arguments"],
        (false, _, Some(_)) => &mut message["result"],
        _ => return Verdict::Pass.frame(""),
    };
    marked["isMarked"] = true.into();
    if env.has_faults && env.random.one_in(20) {
        return Verdict::Failed.frame("trapped");
    }
    Verdict::Replace.frame(&message.to_string())
}

/// Of every call that the first client may make.
fn recording() -> String {
    let mut text = recorded("to-server", &messages::initialize(LEGACY));
    text += &recorded("from-server", &messages::initialize_result(&json!(0)));
    for (number, tool) in (0..RECORDED_CALLS).flat_map(|number| [(number, "ask"), (number, "quiet")]) {
        let (mut call, tag) = (messages::call(1, tool), format!("client-0/{number}"));
        call["params"]["arguments"] = json!({"tag": tag});
        let interim = match tool {
            "ask" => messages::elicitation(1, &tag),
            _ => notification("notifications/progress", json!({"progressToken": 1, "tag": tag, "serial": number})),
        };
        text += &recorded("to-server", &call);
        text += &recorded("from-server", &interim);
        text += &recorded("from-server", &result(&json!(1), json!({"tag": tag})));
    }
    text
}
