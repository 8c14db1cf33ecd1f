//! A stdio server whose every tool tells its arguments and process id. It outstays the end of its
//! stdin, so only the bridge's job object can end it.

use std::io::{Write, stdin, stdout};

use serde_json::{Value, json};

pub(crate) fn run(arguments: &[String]) {
    for line in stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap();
        let mut answer = match request["method"].as_str() {
            _ if request["id"].is_null() => continue,
            Some("initialize") => json!({ "result": {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "arguments", "version": "1" },
            }}),
            Some("tools/call") => json!({ "result": {
                "content": [],
                "structuredContent": { "arguments": arguments, "process": std::process::id() },
            }}),
            _ => json!({ "error": { "code": -32601, "message": "Method not found" } }),
        };
        answer["jsonrpc"] = "2.0".into();
        answer["id"] = request["id"].clone();
        stdout().write_all(format!("{answer}\r\n").as_bytes()).unwrap();
    }
    std::thread::sleep(2 * crate::runner::HANG_GUARD);
}
