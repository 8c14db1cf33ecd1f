//! Finds whatever a peer's parser might read otherwise than a guard does.

use std::borrow::Cow;

use mcp_bridge_common::glob::fold;

use super::Message;
use crate::json::{Document, Json};

/// Legal inside a JSON string, and the end of a line to Java's `Scanner` or Python's `splitlines`.
const ODD_LINE_BREAKS: [(&str, &str); 3] = [("\u{85}", r"\u0085"), ("\u{2028}", r"\u2028"), ("\u{2029}", r"\u2029")];

/// The same value, on what every reader takes for one line.
pub(crate) fn on_one_line(message: Message) -> Message {
    let has = |odd: &str| memchr::memmem::find(message.text().as_bytes(), odd.as_bytes()).is_some();
    if message.text().is_ascii() || !ODD_LINE_BREAKS.iter().any(|(odd, _)| has(odd)) {
        return message;
    }
    let text = ODD_LINE_BREAKS.iter().fold(message.text().to_owned(), |text, (odd, escape)| text.replace(odd, escape));
    Message::classify(Document::trusted(text)).expect("an escape changes no value")
}

pub(crate) fn check_keys<'a>(
    members: impl Iterator<Item = (Json<'a>, Json<'a>)>,
    names: &[&str],
) -> Result<(), String> {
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
pub(crate) fn resembles(text: &str, name: &str) -> bool {
    fn skeleton(text: &str) -> impl Iterator<Item = char> {
        text.chars().take_while(|letter| *letter != '\0').map(fold).filter(char::is_ascii_alphanumeric)
    }
    text == name || skeleton(text).eq(skeleton(name))
}

pub(crate) fn text(key: Json<'_>) -> Cow<'_, str> {
    key.as_str().unwrap_or_default()
}
