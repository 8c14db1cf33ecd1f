//! Reads calls and lists so that no peer can read them otherwise.

use std::borrow::Cow;

use crate::json::Json;
use crate::wire::ambiguity::{check_keys, resembles, text};
use crate::wire::{Kind, Message, Method};

pub(super) const TOOLS: &[&str] = &["result", "tools"];

/// The tool that a client's message calls, if it is a call. The error says what is in doubt.
pub(super) fn called_tool(message: &Message) -> Result<Option<Cow<'_, str>>, String> {
    check_keys(message.members(&[]), &["id", "method", "params"])?;
    if message.method() != Method::CallTool {
        let is_lookalike = resembles(&message.method_name(), Method::CallTool.name());
        return if is_lookalike { Err("its method is another spelling of tools/call".into()) } else { Ok(None) };
    }
    if message.kind() != Kind::Request {
        return Err("it is a tools/call with no id".into());
    }
    check_keys(message.members(&["params"]), &["name"])?;
    message.subject().map(Some).ok_or_else(|| "it names no tool".into())
}

/// Whether a server's message lists tools. Its id does not decide that, since a client may match
/// ids more loosely than we would, or take a second answer.
pub(super) fn lists_tools(message: &Message) -> Result<bool, String> {
    check_keys(message.members(&[]), &["result"])?;
    let is_list = message.members(&["result"]).any(|(key, value)| value.is_array() && resembles(&text(key), "tools"));
    if is_list {
        check_keys(message.members(&["result"]), &["tools"])?;
    }
    Ok(is_list)
}

pub(super) fn tool_name(tool: Json<'_>) -> Option<Cow<'_, str>> {
    check_keys(tool.members(), &["name"]).ok()?;
    tool.get("name")?.as_str()
}

/// Whether another page of the list follows.
pub(super) fn has_more(list: &Message) -> bool {
    list.string(&["result", "nextCursor"]).is_some_and(|cursor| !cursor.is_empty())
}
