//! What the merger says of itself in a handshake.

use super::members::Members;
use crate::json::{self, Json, quote};
use crate::map::Map;
use crate::wire::{Message, Method, mcp};

/// All that a member may have, since one may come at any time.
const CAPABILITIES: [(&str, &str); 5] = [
    ("tools", r#"{"listChanged":true}"#),
    ("prompts", r#"{"listChanged":true}"#),
    ("resources", r#"{"subscribe":true,"listChanged":true}"#),
    ("logging", "{}"),
    ("completions", "{}"),
];

/// The result for `initialize` or `server/discover`.
pub(super) fn describe(members: &Members, opener: &Message) -> String {
    let of_members = ["extensions", "experimental"].into_iter().filter_map(|name| Some((name, union(members, name)?)));
    let capabilities = CAPABILITIES.map(|(name, features)| (name, features.to_owned())).into_iter().chain(of_members);
    let mut fields = vec![("capabilities", json::object(capabilities))];
    if opener.method() == Method::Initialize {
        let asked = opener.string(&["params", "protocolVersion"]).and_then(|name| mcp::legacy_revision(&name));
        fields.push(("protocolVersion", quote(asked.unwrap_or(mcp::LATEST_LEGACY))));
        fields.push(("serverInfo", mcp::BRIDGE_INFO.into()));
    } else {
        fields.push(("supportedVersions", json::array([quote(mcp::MODERN)])));
    }
    fields.extend(instructions(members).map(|text| ("instructions", text)));
    json::object(fields)
}

/// Each member's under its name, as JSON.
fn instructions(members: &Members) -> Option<String> {
    let sections = members.listed().filter_map(|member| {
        let text = member.description.as_ref()?.get(&["instructions"])?.as_str()?;
        (!text.trim().is_empty()).then(|| format!("# {}\n\n{}", member.name, text.trim()))
    });
    Some(Vec::from_iter(sections).join("\n\n")).filter(|text| !text.is_empty()).map(|text| quote(&text))
}

/// Where two members have a key, the earlier one's value counts.
fn union(members: &Members, capability: &str) -> Option<String> {
    let mut all = Map::new();
    for (key, value) in members.listed().filter_map(|member| member.capability(&[capability])).flat_map(Json::members) {
        all.entry(key.as_str().unwrap_or_default().into_owned()).or_insert(value.text().to_owned());
    }
    (!all.is_empty()).then(|| json::object(all))
}
