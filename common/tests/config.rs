//! The configuration's JSON, which released cores read.

use std::time::Duration;

use mcp_bridge_common::config::{Back, Config, Front, Guard, Http, Interceptor, Isolation, Remote, Transport};
use serde_json::{Value, json};

fn read(keys: &Value) -> Result<Config, String> {
    Config::from_json(&keys.to_string())
}

#[test]
fn every_key_is_read_and_written_under_its_released_name() {
    let text = r#"{
        "front": "http", "path": "/a", "ssePath": "/b", "messagePath": "/c", "baseUrl": "https://a.test",
        "stateless": true, "isolate": "session", "metrics": true, "maxSessions": 1, "resumeBuffer": 2,
        "keepAlive": 0.25, "sessionTimeout": 4.0,
        "back": "remote", "transport": "sse-only", "method": "PUT", "retryFor": 5.0, "pingInterval": 6.0,
        "disableCookies": true,
        "serverEra": "modern", "lenientJson": true, "onError": "exit", "logLevel": "none", "statusGrant": 7,
        "trace": true, "seed": "18446744073709551615",
        "interceptors": [
            { "kind": "latency", "min": 0.5, "max": 1.0 },
            { "kind": "faults", "errorRate": 0.25, "dropRate": 0.5 },
            { "kind": "mocks", "grant": 8, "blockUnmocked": true },
            { "kind": "replay", "grant": 9 },
            { "kind": "plugin", "grant": 10, "name": "a" }
        ],
        "allowTools": [], "denyTools": ["b*"], "pinTools": 11,
        "maxMemory": 12, "maxMessage": 13, "maxDepth": 14, "maxInFlight": 15, "maxParked": 16, "maxSubscriptions": 17,
        "timeout": 18.0, "hangTimeout": 0.0, "initTimeout": 19.0, "questionTimeout": 20.0, "turnTimeout": 21.0,
        "parkTimeout": 22.0, "cancelGrace": 23.0, "drainTimeout": 24.0
    }"#;
    let keys: Value = serde_json::from_str(text).unwrap();
    let config = read(&keys).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&config.to_json()).unwrap(), keys);
    assert_eq!(config.guards(), Vec::from_iter(Guard::ALL.into_iter().filter(|guard| guard.is_released())));
}

#[test]
fn each_front_and_back_survives_the_way_to_the_core() {
    let remote = Remote { transport: Transport::Ndjson, retry_for: Duration::ZERO, ..Remote::default() };
    for front in [Front::default(), Front::Stdio { transparent: true }, Front::Http(Http::default())] {
        for back in [Back::Process, Back::None, Back::Remote(remote)] {
            let config = Config { front: front.clone(), back, ..Config::default() };
            assert_eq!(Config::from_json(&config.to_json()).unwrap(), config);
            assert_eq!(config.guards(), []);
        }
    }
}

#[test]
fn null_and_unknown_keys_leave_the_defaults() {
    assert_eq!(read(&json!({ "timeout": null, "back": null, "later": 1 })), Ok(Config::default()));
}

#[test]
fn a_wrong_value_is_named() {
    let unknown = json!([{ "kind": "other" }]);
    for (key, value) in
        [("maxDepth", json!(-1)), ("timeout", json!("1")), ("back", json!("x")), ("interceptors", unknown)]
    {
        let error = read(&json!({ "maxParked": 1, key: value })).unwrap_err();
        assert!(error.starts_with(&format!("the configuration's {key} is invalid")), "{error}");
    }
}

#[test]
fn a_process_for_each_session_lowers_their_limit() {
    assert_eq!(Http { isolate: Isolation::Session, ..Http::default() }.max_sessions(), 64);
    assert_eq!(Http::default().max_sessions(), 100_000);
}

#[test]
fn mocks_are_a_guard_only_where_they_block() {
    let mut config = Config::default();
    config.interception.interceptors.push(Interceptor::Mocks { grant: 1, block_unmocked: false });
    assert_eq!(config.guards(), []);
}
