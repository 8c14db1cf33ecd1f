//! The server behind `serve --demo`. It runs as a real child, and knows nothing of the bridge.

use std::io::{BufRead, Write};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::telemetry::log;

pub(crate) const VERB: &str = "demo-server";

pub(crate) fn print_example(url: &str, is_guarded: bool) {
    let params = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "curl", "version": "1" } });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    let key = if is_guarded { " -H 'Authorization: Bearer YOUR-KEY'" } else { "" };
    log::announce(&format!("try it: curl -si {url}{key} -H 'Content-Type: application/json' -d '{request}'"));
}

/// Each request gets a thread. The scope waits for them, so that the end of stdin loses no answer.
pub(crate) fn serve() -> Result<()> {
    std::thread::scope(|scope| {
        for line in std::io::stdin().lock().lines() {
            let request: Value = serde_json::from_str(&line?)?;
            if request.get("id").is_some() && request.get("method").is_some() {
                scope.spawn(move || send(&response(&request)));
            }
        }
        Ok(())
    })
}

fn response(request: &Value) -> Value {
    match answer(request["method"].as_str().unwrap_or_default(), &request["params"]) {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }),
        Err((code, message)) => {
            json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": message } })
        }
    }
}

fn answer(method: &str, params: &Value) -> Result<Value, (i32, &'static str)> {
    let tool = |name, description, argument: &str, kind| {
        let schema = json!({ "type": "object", "properties": { argument: { "type": kind } }, "required": [argument] });
        json!({ "name": name, "description": description, "inputSchema": schema })
    };
    let text = |text: &str| json!({ "content": [{ "type": "text", "text": text }] });
    match (method, params["name"].as_str()) {
        ("initialize", _) => {
            let info = json!({ "name": "mcp-bridge-demo", "version": env!("CARGO_PKG_VERSION") });
            Ok(json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} }, "serverInfo": info }))
        }
        ("ping", _) => Ok(json!({})),
        ("tools/list", _) => Ok(json!({ "tools": [
            tool("echo", "Returns the text that it is given.", "text", "string"),
            tool("countdown", "Counts down to zero, and reports each step as progress.", "from", "integer"),
        ] })),
        ("tools/call", Some("echo")) => {
            params["arguments"]["text"].as_str().map(text).ok_or((-32602, "text must be a string"))
        }
        ("tools/call", Some("countdown")) => {
            let total = params["arguments"]["from"]
                .as_u64()
                .filter(|from| *from <= 100)
                .ok_or((-32602, "from must be 0 to 100"))?;
            for progress in 1..=total {
                std::thread::sleep(Duration::from_millis(200));
                if let Some(token) = params["_meta"].get("progressToken") {
                    let params = json!({ "progressToken": token, "progress": progress, "total": total });
                    send(&json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }));
                }
            }
            Ok(text("Lift-off!"))
        }
        ("tools/call", _) => Err((-32602, "unknown tool")),
        _ => Err((-32601, "method not found")),
    }
}

fn send(message: &Value) {
    _ = writeln!(std::io::stdout(), "{message}");
}
