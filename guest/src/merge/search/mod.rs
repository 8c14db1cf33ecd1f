//! `--search`: two tools in the place of all, one to find a tool and one to run it.

mod rank;
mod terms;
mod words;

use crate::json::{self, Json, quote};
use crate::wire::{Fault, Message, code};

const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 50;

/// The result of `tools/list`.
pub(super) const TOOLS: &str = concat!(
    r#"{"tools":[{"name":"search_tools","description":"Finds tools among those of all connected servers, and returns "#,
    r#"the best matches with their input schemas. Say what you want to do in a few words. Run a match with call_tool.","#,
    r#""inputSchema":{"type":"object","properties":{"query":{"type":"string","description":"What the tool should do"},"#,
    r#""limit":{"type":"integer","minimum":1,"maximum":50,"default":5}},"required":["query"]},"#,
    r#""outputSchema":{"type":"object","properties":{"tools":{"type":"array","items":{"type":"object"}}},"#,
    r#""required":["tools"]},"annotations":{"readOnlyHint":true}},"#,
    r#"{"name":"call_tool","description":"Runs a tool that search_tools has found.","inputSchema":{"type":"object","#,
    r#""properties":{"name":{"type":"string","description":"The tool's name, as search_tools gave it"},"#,
    r#""arguments":{"type":"object","description":"Arguments that fit the tool's input schema"}},"required":["name"]}}]}"#
);

#[derive(PartialEq)]
pub(super) enum SearchCall {
    Search,
    /// Of a member's tool.
    Call,
}

/// Turns a call of `call_tool` into the call that it stands for.
pub(super) fn take(call: &mut Message) -> Result<SearchCall, Fault> {
    let argument = |name| call.get(&["params", "arguments", name]).filter(|value| !value.is_null());
    let needs = |what| Fault::new(code::INVALID_PARAMS, what);
    match call.subject().as_deref() {
        Some("search_tools") if argument("query").is_some_and(Json::is_string) => return Ok(SearchCall::Search),
        Some("search_tools") => return Err(needs("search_tools needs a query, as a string")),
        Some("call_tool") => {}
        _ => return Ok(SearchCall::Call),
    }
    let name =
        argument("name").filter(|name| name.is_string()).ok_or_else(|| needs("call_tool needs a tool's name"))?;
    let arguments = argument("arguments").unwrap_or(Json::trusted("{}"));
    if !arguments.is_object() {
        return Err(needs("the arguments for call_tool's tool must be an object"));
    }
    let (name, arguments) = (name.text().to_owned(), arguments.text().to_owned());
    call.set(&["params", "arguments"], &arguments);
    call.set(&["params", "name"], &name);
    Ok(SearchCall::Call)
}

/// Of a call of `search_tools`.
pub(super) fn result(call: &Message, tools: &[&str]) -> String {
    let query = call.string(&["params", "arguments", "query"]).unwrap_or_default();
    let limit = call.get(&["params", "arguments", "limit"]).and_then(Json::as_f64);
    let best = rank::best(&query, tools, limit.map_or(DEFAULT_LIMIT, |limit| (limit as usize).clamp(1, MAX_LIMIT)));
    let found = json::object([("tools", json::array(best))]);
    let text = json::object([("type", r#""text""#), ("text", &quote(&found))]);
    json::object([("content", json::array([text])), ("structuredContent", found)])
}
