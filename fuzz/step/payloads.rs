//! What a peer says: mostly real messages with a field or two changed, since random bytes get nowhere.

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use serde_json::{Value, json};

use crate::pick;
use crate::support::messages::*;

#[derive(Arbitrary, Debug)]
pub enum Payload {
    Plain(Stock),
    /// The numbers pick a place and a value.
    Changed(Stock, [Option<(u8, u8)>; 2]),
    Batch([Stock; 2]),
    /// A batch of so many hundred copies.
    LongBatch(Stock, u8),
    /// A batch of so many thousand entries that are no messages.
    Numbers(u8),
    /// So many hundred more keys beside those of `params` or `result`.
    Wide(Stock, u8),
    /// So many hundred bytes more there.
    Padded(Stock, u8),
    Endpoint,
    Text(String),
}

#[derive(Arbitrary, Debug)]
pub struct Stock {
    kind: u8,
    id: u8,
    is_modern: bool,
}

const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const PLACES: &str = "id method params result error params/_meta params/name params/uri params/requestId \
    params/progressToken params/_meta/progressToken params/capabilities params/protocolVersion params/task \
    params/requestState params/inputResponses params/notifications params/arguments params/level params/taskId \
    result/_meta result/capabilities result/tools result/nextCursor result/resultType result/inputRequests \
    result/requestState result/protocolVersion result/supportedVersions result/structuredContent result/task \
    error/code error/data params/_meta/traceparent params/cursor params/ref params/arguments/name \
    params/arguments/query result/content result/contents result/resources result/prompts result/instructions";

impl Payload {
    pub fn text(&self, ids: &[Value]) -> String {
        let odd =
            json!([null, true, 0, 1, -1, 1.5, "", "a", "\n", [], [{}], {}, {"a": {}}, "2024-11-05", MODERN, -32602]);
        match self {
            Self::Plain(stock) => stock.message(ids).to_string(),
            Self::Changed(stock, changes) => {
                let mut message = stock.message(ids);
                for &(place, value) in changes.iter().flatten() {
                    let place = pick(&Vec::from_iter(PLACES.split(' ')), place).unwrap();
                    *place.split('/').fold(&mut message, member) = pick(odd.as_array().unwrap(), value).unwrap();
                }
                message.to_string()
            }
            Self::Batch(stocks) => Value::from_iter(stocks.iter().map(|stock| stock.message(ids))).to_string(),
            Self::LongBatch(stock, count) => repeated(&stock.message(ids).to_string(), usize::from(count % 8) * 100),
            Self::Numbers(count) => repeated("1", usize::from(count % 8) * 1000),
            Self::Wide(stock, count) => {
                stock.with(ids, (0..usize::from(count % 8) * 100).map(|number| (format!("k{number}"), json!(1))))
            }
            Self::Padded(stock, count) => stock.with(ids, [("a".into(), "x".repeat(usize::from(*count) * 100).into())]),
            Self::Endpoint => "/message?sessionId=1".into(),
            Self::Text(text) => text.clone(),
        }
    }
}

/// That of a server of both eras that works.
pub fn answer(request: &Value) -> Value {
    let (id, resources) = (&request["id"], json!([{"uri": "file:///a"}]));
    let body = match request["method"].as_str().unwrap_or_default() {
        "initialize" => return initialize_result(id),
        "server/discover" => json!({"supportedVersions": [MODERN], "capabilities": capabilities()}),
        "tools/list" => tools(&["a", "b", "a b"]),
        "tools/call" => json!({"content": resources}),
        "resources/list" => json!({"resources": resources}),
        "resources/read" => json!({"contents": resources}),
        _ => json!({}),
    };
    result(id, body)
}

fn repeated(entry: &str, count: usize) -> String {
    format!("[{}]", vec![entry; count].join(","))
}

fn member<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    &mut value[key]
}

impl Stock {
    fn with(&self, ids: &[Value], members: impl IntoIterator<Item = (String, Value)>) -> String {
        let mut message = self.message(ids);
        let holder = if message.get("method").is_some() { "params" } else { "result" };
        members.into_iter().for_each(|(key, value)| *member(&mut message[holder], &key) = value);
        message.to_string()
    }

    fn message(&self, ids: &[Value]) -> Value {
        let (id, asked) = (u64::from(self.id % 4), pick(ids, self.id).unwrap_or_default());
        let resource = || json!({"uri": "file:///a"});
        let tool = || {
            let input = json!({"type": "object", "properties": {"a": {"type": "string", "x-mcp-header": "A"}}});
            json!({"name": "a", "inputSchema": input, "outputSchema": {"type": "array"}})
        };
        let message = match self.kind % 44 {
            0 => initialize(LEGACY),
            1 => initialize("2025-03-26"),
            2 => initialized(),
            3 | 4 => call(id, "a"),
            5 => call(id, "b"),
            6 => request(id, "server/discover", json!({})),
            7 => request(id, "tools/list", json!({})),
            8 => request(id, "ping", json!({})),
            9 => request(id, "resources/subscribe", resource()),
            10 => request(id, "resources/unsubscribe", resource()),
            11 => request(id, "logging/setLevel", json!({"level": "debug"})),
            12 => {
                let wanted = json!({"toolsListChanged": true, "resourceSubscriptions": ["file:///a"]});
                request(id, "subscriptions/listen", json!({"notifications": wanted}))
            }
            13 => request(id, "tasks/get", json!({"taskId": "a"})),
            14 => request(id, "roots/list", json!({})),
            15 => elicitation(id, "Sure?"),
            16 => cancellation(id),
            17 => cancellation(asked),
            18 => notification("notifications/progress", json!({"progressToken": asked, "progress": 1})),
            19 => notification("notifications/message", json!({"level": "info", "data": "a"})),
            20 => notification("notifications/resources/updated", resource()),
            21 => notification("notifications/tools/list_changed", json!({})),
            22 | 23 => initialize_result(&asked),
            24 => result(&asked, json!({"supportedVersions": [MODERN], "capabilities": capabilities()})),
            25 => result(&asked, json!({"content": [], "structuredContent": [1]})),
            26 => result(&asked, json!({"tools": [tool()]})),
            27 => result(&asked, json!({"action": "accept", "task": {"taskId": "a"}})),
            28 => {
                let requests = json!({"a": elicitation(0, "Sure?")});
                result(&asked, json!({"resultType": "input_required", "inputRequests": requests, "requestState": "a"}))
            }
            29 => error(&asked, -32601),
            30 => error(&asked, -32022),
            31 => error(&asked, -32020),
            32 => call(id, "m__a"),
            33 => request(id, "tools/call", json!({"name": "search_tools", "arguments": {"query": "a"}})),
            34 => request(id, "tools/call", json!({"name": "call_tool", "arguments": {"name": "m__a"}})),
            35 => request(id, "tools/call", json!({"name": "a", "arguments": {}, "_meta": {"traceparent": PARENT}})),
            36 => request(id, "resources/list", json!({})),
            37 => request(id, "resources/read", json!({"uri": "merged://m/file:///a"})),
            38 => request(id, "resources/subscribe", json!({"uri": "merged://m/file:///a"})),
            39 => request(id, "prompts/get", json!({"name": "m__a"})),
            40 => request(id, "completion/complete", json!({"ref": {"type": "ref/prompt", "name": "m__a"}})),
            41 => result(&asked, json!({"resources": [resource()], "contents": [resource()], "nextCursor": "a"})),
            42 => result(&asked, tools(&["a", "b", "a b"])),
            _ => error(&asked, mcp_bridge_common::code::UNREACHABLE),
        };
        if self.is_modern && message.get("method").is_some() { modern(message) } else { message }
    }
}
