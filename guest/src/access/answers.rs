//! Takes out of an answer what its caller may not use.

use mcp_bridge_common::rights::ServerRights;

use super::requests::Subject;
use crate::json::Json;
use crate::wire::{Message, Method, code, mcp};

/// The key of each list in a result, and the key that names an item.
const LISTS: [(&str, &str); 4] =
    [("tools", "name"), ("prompts", "name"), ("resources", "uri"), ("resourceTemplates", "uriTemplate")];

/// It goes by the answer's shape, since a client can give two requests one id.
pub(super) fn screen(rights: &ServerRights, subject: Option<Subject>, answer: &mut Message) {
    if answer.get(&["result", "cacheScope"]).is_some() {
        answer.set(&["result", "cacheScope"], r#""private""#);
    }
    if rights.is_unlimited() {
        return;
    }
    for (list, key) in LISTS {
        let is_allowed = |item: Json| item.get(key).and_then(Json::as_str).is_some_and(|name| rights.allows(&name));
        mcp::edit_items(answer, &["result", list], |item| is_allowed(item).then(|| item.text().into()));
    }
    if rights.is_empty() {
        answer.remove(&["result"], &["instructions"]);
    }
    let Some(subject) = subject else { return };
    if let Some(id) = answer.id().filter(|_| says_unknown(&subject, answer)) {
        *answer = Message::error(&id, &subject.unknown());
    } else if let (Method::ListResources, Some(argument)) = (subject.list, &subject.argument) {
        let fill = |value: &str| {
            ["", "+"].iter().fold(subject.name.clone(), |uri, op| uri.replace(&format!("{{{op}{argument}}}"), value))
        };
        let is_allowed = |value: Json| value.as_str().is_some_and(|value| rights.allows(&fill(&value)));
        mcp::edit_items(answer, &["result", "completion", "values"], |value| {
            is_allowed(value).then(|| value.text().into())
        });
        answer.remove(&["result", "completion"], &["total"]);
    }
}

/// A role may change, whether or not the server's lists do. Returns the changes that a session may now be told of.
pub(super) fn promise_changes(answer: &mut Message) -> Option<Vec<Method>> {
    answer.get(&["result", "capabilities"])?;
    let has = |capability| answer.get(&["result", "capabilities", capability]).is_some_and(Json::is_object);
    let lists = Vec::from_iter(mcp::CHANGING_LISTS.into_iter().filter(|(_, capability, _)| has(capability)));
    lists
        .iter()
        .for_each(|(_, capability, _)| answer.set(&["result", "capabilities", capability, "listChanged"], "true"));
    answer.get(&["result", "protocolVersion"]).map(|_| lists.into_iter().map(|(change, ..)| change).collect())
}

/// In the words of the official SDKs. Any other wording would tell what is missing from what is hidden.
fn says_unknown(subject: &Subject, answer: &Message) -> bool {
    let text = match answer.fault() {
        Some(fault) if fault.code == code::RESOURCE_NOT_FOUND && subject.list == Method::ListResources => return true,
        Some(fault) => fault.message,
        None if answer.get(&["result", "isError"]).is_some_and(Json::is_true) => {
            let first = answer.get(&["result", "content"]).and_then(|content| content.items().next());
            first.and_then(|block| block.get("text")?.as_str()).unwrap_or_default().into_owned()
        }
        None => return false,
    };
    let kind = match subject.list {
        Method::ListTools => "tool",
        Method::ListPrompts => "prompt",
        _ => "resource",
    };
    let (text, name) =
        (text.to_ascii_lowercase().replace(['\'', '"', ':'], ""), subject.name.to_ascii_lowercase().replace(':', ""));
    let wordings =
        [format!("unknown {kind} {name}"), format!("{kind} {name} not found"), format!("{kind} not found {name}")];
    wordings.iter().any(|wording| text.ends_with(wording))
}
