//! Finds whatever a peer's parser might read otherwise than the policy does.

use std::borrow::Cow;

use crate::json::{Document, Json};
use crate::wire::{Kind, Message, Method, fold};

pub(super) const TOOLS: &[&str] = &["result", "tools"];

/// Legal inside a JSON string, and the end of a line to Java's `Scanner` or Python's `splitlines`.
const ODD_LINE_BREAKS: [(&str, &str); 3] = [("\u{85}", r"\u0085"), ("\u{2028}", r"\u2028"), ("\u{2029}", r"\u2029")];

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

/// The same value, on what every reader takes for one line.
pub(super) fn on_one_line(message: Message) -> Message {
    let has = |odd: &str| memchr::memmem::find(message.text().as_bytes(), odd.as_bytes()).is_some();
    if message.text().is_ascii() || !ODD_LINE_BREAKS.iter().any(|(odd, _)| has(odd)) {
        return message;
    }
    let text = ODD_LINE_BREAKS.iter().fold(message.text().to_owned(), |text, (odd, escape)| text.replace(odd, escape));
    Message::classify(Document::trusted(text)).expect("an escape changes no value")
}

fn check_keys<'a>(members: impl Iterator<Item = (Json<'a>, Json<'a>)>, names: &[&str]) -> Result<(), String> {
    let mut seen = Vec::new();
    for key in members.map(|(key, _)| text(key)) {
        // JavaScript that copies an object takes this key's members for the object's own.
        if key == "__proto__" {
            return Err("it has the key __proto__".into());
        }
        let Some(name) = names.iter().find(|name| resembles(&key, name)) else { continue };
        if key != *name || seen.contains(&name) {
            return Err(format!("the key {name} is repeated, or spelled in another way"));
        }
        seen.push(name);
    }
    Ok(())
}

/// Parsers and dispatchers variously ignore case, ignore `_` and `-`, trim, or stop at a NUL.
fn resembles(text: &str, name: &str) -> bool {
    fn skeleton(text: &str) -> impl Iterator<Item = char> {
        text.chars().take_while(|letter| *letter != '\0').map(fold).filter(char::is_ascii_alphanumeric)
    }
    text == name || skeleton(text).eq(skeleton(name))
}

fn text(key: Json<'_>) -> Cow<'_, str> {
    key.as_str().unwrap_or_default()
}
