//! A legacy server's words, in the shape that a modern client expects.

use crate::json::{self, Document, Json, quote};
use crate::upstream::server::ServerInfo;
use crate::wire::{Fault, Id, Message, Method, code, mcp};

/// The keys under which a -32042's elicitations are offered.
const URL_KEY_PREFIX: &str = "url-";

pub(super) fn discover(id: &Id, server: &ServerInfo) -> Message {
    let mut capabilities = Document::object_or_empty(server.capability(&[]));
    // Tasks are another protocol in each era.
    capabilities.remove(&[], &["tasks"]);
    let versions = json::array([quote(mcp::MODERN)]);
    let instructions = server.description.get(&["instructions"]).filter(|text| text.is_string());
    let members = [("supportedVersions", versions.as_str()), ("capabilities", capabilities.text())];
    let result = json::object(members.into_iter().chain(instructions.map(|text| ("instructions", text.text()))));
    answer(Message::result(id, &result), Method::Discover, server, Json::trusted("{}"))
}

pub(super) fn answer(mut answer: Message, method: Method, server: &ServerInfo, declared: Json) -> Message {
    if let Some(fault) = answer.fault() {
        match (fault.code, answer.id()) {
            (code::RESOURCE_NOT_FOUND, _) => answer.set(&["error", "code"], &code::INVALID_PARAMS.to_string()),
            (code::URL_ELICITATION_REQUIRED, Some(id)) => return urls_required(&id, method, &fault, declared),
            // A legacy server was free to use these. A modern client would obey them, and may send the call again.
            (-32099..=-32020, Some(id)) => {
                let original = answer.get(&["error"]).map_or("null", Json::text).to_owned();
                return Message::error(&id, &Fault::new(code::INTERNAL_ERROR, fault.message).with_data(original));
            }
            _ => {}
        }
        return answer;
    }
    if method == Method::ListTools {
        mcp::edit_items(&mut answer, &["result", "tools"], |tool| {
            let mut tool = Document::trusted(tool.text());
            let needs_tasks = tool.get(&["execution", "taskSupport"]).is_some_and(|support| support.is("required"));
            tool.remove(&[], &["execution"]);
            (!needs_tasks).then(|| tool.into_text())
        });
    }
    answer.set(&["result", "resultType"], r#""complete""#);
    if method.is_list() || matches!(method, Method::Discover | Method::ReadResource) {
        answer.set(&["result", "ttlMs"], "0");
        answer.set(&["result", "cacheScope"], r#""private""#);
    }
    if let Some(info) = server.description.get(&["serverInfo"]) {
        answer.set(&["result", "_meta", mcp::SERVER_INFO], info.text());
    }
    answer
}

/// A server request as an entry of `inputRequests`.
pub(super) fn input_request(method: Method, params: Option<Json>) -> String {
    let mut params = Document::object_or_empty(params);
    params.remove(&[], &["elicitationId", "task"]);
    json::object([("method", quote(method.name()).as_str()), ("params", params.text())])
}

pub(super) fn input_required(id: &Id, requests: &str, state: Option<&str>) -> Message {
    let state = state.map(|state| format!(r#","requestState":{}"#, quote(state))).unwrap_or_default();
    Message::result(id, &format!(r#"{{"resultType":"input_required","inputRequests":{requests}{state}}}"#))
}

pub(super) fn missing_capability(needed: &str) -> Fault {
    Fault::new(code::MISSING_CAPABILITY, mcp::undeclared(needed))
        .with_data(json::object([("requiredCapabilities", needed)]))
}

/// Whether a retry says that the user would not open a URL that the server requires.
pub(super) fn declines_url(request: &Message) -> bool {
    let mut responses = request.get(&["params", "inputResponses"]).into_iter().flat_map(Json::members);
    responses.any(|(key, response)| {
        key.as_str().is_some_and(|key| key.starts_with(URL_KEY_PREFIX))
            && !response.get("action").is_some_and(|action| action.is("accept"))
    })
}

/// Any more are asked for when the call is sent again.
const MAX_URLS: usize = 100;

/// The server refused the call until the user has visited some URLs. In both eras the client then
/// sends the call again, so nothing is parked.
fn urls_required(id: &Id, method: Method, fault: &Fault, declared: Json) -> Message {
    let listed = fault.data.as_deref().and_then(|data| Json::trusted(data).get("elicitations"));
    let elicitations: Vec<Json> = listed.into_iter().flat_map(Json::items).take(MAX_URLS).collect();
    if elicitations.is_empty() || !method.may_need_input() {
        return Message::error(id, &Fault { code: code::UNDELIVERABLE, ..fault.clone() });
    }
    if let Some(needed) =
        elicitations.iter().find_map(|params| mcp::missing_capability(declared, Method::Elicit, Some(*params)))
    {
        return Message::error(id, &missing_capability(needed));
    }
    let requests = elicitations.iter().enumerate();
    let requests = requests
        .map(|(index, params)| (format!("{URL_KEY_PREFIX}{index}"), input_request(Method::Elicit, Some(*params))));
    input_required(id, &json::object(requests), None)
}
