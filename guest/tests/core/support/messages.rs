//! The messages that peers send.

use serde_json::{Value, json};

pub(crate) const LEGACY: &str = "2025-11-25";
pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";

pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub(crate) fn result(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub(crate) fn error(id: &Value, code: i64) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "no"}})
}

pub(crate) fn initialize(revision: &str) -> Value {
    let info = json!({"name": "client", "version": "1"});
    request(
        0,
        "initialize",
        json!({"protocolVersion": revision, "capabilities": {"elicitation": {}}, "clientInfo": info}),
    )
}

pub(crate) fn initialized() -> Value {
    notification("notifications/initialized", json!({}))
}

pub(crate) fn capabilities() -> Value {
    json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}, "logging": {}})
}

pub(crate) fn initialize_result(id: &Value) -> Value {
    let info = json!({"name": "server", "version": "1"});
    result(id, json!({"protocolVersion": LEGACY, "capabilities": capabilities(), "serverInfo": info}))
}

pub(crate) fn call(id: u64, tool: &str) -> Value {
    request(id, "tools/call", json!({"name": tool, "_meta": {"progressToken": id}}))
}

/// The result of `tools/list`.
pub(crate) fn tools(names: &[&str]) -> Value {
    json!({"tools": Vec::from_iter(names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})))})
}

pub(crate) fn tool_names(answer: &Value) -> Vec<&str> {
    answer["result"]["tools"].as_array().expect("a list").iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

pub(crate) fn elicitation(id: u64, text: &str) -> Value {
    request(id, "elicitation/create", json!({"message": text}))
}

pub(crate) fn cancellation(id: impl Into<Value>) -> Value {
    notification("notifications/cancelled", json!({"requestId": id.into()}))
}

pub(crate) fn modern(mut request: Value) -> Value {
    let meta = &mut request["params"]["_meta"];
    meta[VERSION] = MODERN.into();
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
    meta["io.modelcontextprotocol/logLevel"] = "debug".into();
    request
}

/// The entries of a batch, or the one message.
pub(crate) fn parse(text: &str) -> Vec<Value> {
    match serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}")) {
        Value::Array(entries) => entries,
        message => vec![message],
    }
}

/// A line of a recording. The direction is `to-server` or `from-server`.
pub(crate) fn recorded(direction: &str, message: &Value) -> String {
    format!("{}\n", json!({"ms": 0, "connection": 1, "direction": direction, "message": message}))
}
