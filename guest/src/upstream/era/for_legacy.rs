//! A modern server's words, in the shape that a legacy client expects.

use std::collections::BTreeSet;

use super::settings::Memory;
use super::strip_meta;
use crate::json::{self, Document, Json, quote};
use crate::upstream::server::ServerInfo;
use crate::wire::{Fault, Id, Message, Method, code, mcp};

const MAX_WRAPPED_TOOLS: usize = 10_000;

/// What `initialize` would have returned, but for the revision.
pub(super) fn description(server: &ServerInfo, memory: Memory) -> Document {
    let mut capabilities = Document::object_or_empty(server.capability(&[]));
    // Tasks are another protocol in each era.
    capabilities.remove(&["extensions"], &["io.modelcontextprotocol/tasks"]);
    if memory == Memory::OneRequest {
        // These are settings, and there is nowhere to keep them.
        capabilities.remove(&[], &["logging"]);
        capabilities.remove(&["resources"], &["subscribe"]);
    }
    let discovered = &server.description;
    let info = discovered.get(&["_meta", mcp::SERVER_INFO]).or_else(|| discovered.get(&["serverInfo"]));
    let members = [("capabilities", capabilities.text()), ("serverInfo", info.map_or(mcp::BRIDGE_INFO, Json::text))];
    let instructions = discovered.get(&["instructions"]).map(|text| ("instructions", text.text()));
    Document::trusted(json::object(members.into_iter().chain(instructions)))
}

/// An entry of `inputRequests` as a request to the client; none if it is of no known kind.
pub(super) fn server_request(id: &Id, request: Json, new_elicitation_id: impl FnOnce() -> String) -> Option<Message> {
    let method = Method::named(&request.get("method")?.as_str()?);
    let params = request.get("params").filter(|params| params.is_object());
    let mut request = Message::request(id, method, params.map_or("{}", Json::text));
    if method == Method::Elicit && request.get(&["params", "mode"]).is_some_and(|mode| mode.is("url")) {
        request.set(&["params", "elicitationId"], &quote(&new_elicitation_id()));
    }
    method.is_input_request().then_some(request)
}

/// Turns answers into legacy ones. A legacy tool's output must be an object, so any other goes
/// under `result`; this remembers the tools whose schemas say so.
pub(super) struct LegacyAnswers {
    memory: Memory,
    wrapped_tools: BTreeSet<String>,
}

impl LegacyAnswers {
    pub(super) fn new(memory: Memory) -> Self {
        Self { memory, wrapped_tools: BTreeSet::new() }
    }

    pub(super) fn translate(&mut self, mut answer: Message, id: &Id, method: Method, subject: Option<&str>) -> Message {
        if let Some(fault) = answer.fault() {
            if method == Method::ReadResource && subject.is_some() && fault.code == code::INVALID_PARAMS {
                answer.set(&["error", "code"], &code::RESOURCE_NOT_FOUND.to_string());
            }
            return answer.with_id(id);
        }
        if let Some(kind) = answer.get(&["result", "resultType"]).filter(|kind| !kind.is("complete")) {
            let reason =
                format!("the server's result is of type {}, which a legacy client cannot take here", kind.text());
            return Message::error(id, &Fault::new(code::BAD_REPLY, reason));
        }
        answer.remove(&["result"], &["resultType", "ttlMs", "cacheScope"]);
        strip_meta(&mut answer, "result", &[mcp::SERVER_INFO]);
        match method {
            Method::ListTools => mcp::edit_items(&mut answer, &["result", "tools"], |tool| Some(self.tool(tool))),
            Method::CallTool => wrap_output(&mut answer, subject.is_some_and(|tool| self.wrapped_tools.contains(tool))),
            _ => {}
        }
        answer.with_id(id)
    }

    fn tool(&mut self, tool: Json) -> String {
        let name = tool.get("name").and_then(Json::as_str).unwrap_or_default();
        let is_object_schema = |schema: &Json| schema.get("type").is_some_and(|kind| kind.is("object"));
        let Some(schema) = tool.get("outputSchema").filter(|schema| !is_object_schema(schema)) else {
            self.wrapped_tools.remove(&*name);
            return tool.text().to_owned();
        };
        let mut tool = Document::trusted(tool.text());
        // The core that gets the call goes by the output alone, and would leave an object as it is.
        if self.memory == Memory::OneRequest && !schema.get("type").is_some_and(Json::is_string) {
            tool.remove(&[], &["outputSchema"]);
            return tool.into_text();
        }
        if self.wrapped_tools.len() < MAX_WRAPPED_TOOLS {
            self.wrapped_tools.insert(name.into_owned());
        }
        let properties = json::object([("result", rebased(schema, false))]);
        let dialect = schema.get("$schema").map(|dialect| ("$schema", dialect.text()));
        let wrapper = [("type", r#""object""#), ("properties", &properties), ("required", r#"["result"]"#)];
        tool.set(&["outputSchema"], &json::object(dialect.into_iter().chain(wrapper)));
        tool.into_text()
    }
}

fn wrap_output(answer: &mut Message, has_wrapped_schema: bool) {
    let Some(output) = answer.get(&["result", "structuredContent"]) else { return };
    if has_wrapped_schema || !output.is_object() {
        answer.set(&["result", "structuredContent"], &json::object([("result", output.text())]));
    }
}

/// A schema whose references to its own root still hold once it lies at `/properties/result`.
/// `holds_names` is true for an object whose keys are names, and so no keywords.
fn rebased(schema: Json, holds_names: bool) -> String {
    // An `$id` is a root of its own, which references below it go on meaning.
    let is_own_root =
        || !holds_names && schema.get("$id").and_then(Json::as_str).is_some_and(|id| !id.starts_with('#'));
    if !schema.text().contains("\"#") || is_own_root() {
        return schema.text().to_owned();
    }
    if schema.is_array() {
        return json::array(schema.items().map(|item| rebased(item, false)));
    }
    if !schema.is_object() {
        return schema.text().to_owned();
    }
    json::object(schema.members().map(|(key, value)| {
        let key = key.as_str().unwrap_or_default();
        let value = match (&*key, value.as_str()) {
            _ if holds_names => rebased(value, false),
            ("$ref" | "$dynamicRef", Some(target)) if target == "#" || target.starts_with("#/") => {
                quote(&format!("#/properties/result{}", &target[1..]))
            }
            ("const" | "default" | "enum" | "examples", _) => value.text().to_owned(),
            (keyword, _) => rebased(value, json::holds_schema_names(keyword)),
        };
        (key, value)
    }))
}
