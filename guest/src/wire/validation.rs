//! What a client's message must be like for every server to read it as we do.

use mcp_bridge_common::glob::fold;

use super::mcp::ASKED_PROGRESS;
use super::{Malformed, Message};
use crate::json::Json;

/// Several copies of an id or a progress token are kept while its call runs.
const MAX_ID: usize = 4096;

/// Refuses a client's message that a server might drop in silence, or read otherwise than we do.
/// A null that stands for "absent" is taken out, since the official SDK drops that in silence too.
/// PHP writes an empty object as `[]`, and that is put right.
pub(crate) fn validate(mut message: Message) -> Result<Message, Box<Malformed>> {
    // Each lies inside the one before it: `params`, its `_meta`, and the progress token.
    let (mut wrong, mut null) = (None, None);
    for (depth, name) in ASKED_PROGRESS.iter().enumerate() {
        let (path, is_token) = (&ASKED_PROGRESS[..=depth], depth + 1 == ASKED_PROGRESS.len());
        let Some(value) = message.get(path) else { break };
        if value.is_null() {
            null = Some((&path[..depth], name));
        } else if is_token && !(value.is_string() || value.is_number()) {
            wrong = Some("its progressToken is neither a string nor a number".into());
        } else if is_token {
            wrong = (value.text().len() > MAX_ID).then(too_long);
        } else if value.is_array() && value.items().next().is_none() {
            message.set(path, "{}");
        } else if !value.is_object() {
            wrong = Some(if depth == 0 { "its params are not an object" } else { "its _meta is not an object" }.into());
        }
    }
    let reason = if !message.is_marked() {
        r#"it lacks "jsonrpc":"2.0""#.to_owned()
    } else if let Some(reason) = wrong {
        reason
    } else if message.get(&["id"]).is_some_and(|id| id.text().len() > MAX_ID) {
        too_long()
    } else if let Some(key) = ambiguous_key(&message) {
        format!("the key {key} is repeated, or spelled in another case")
    } else {
        null.into_iter().for_each(|(path, name)| message.remove(path, &[name]));
        return Ok(message);
    };
    Err(Malformed::from_envelope(message.document(), &reason))
}

fn too_long() -> String {
    format!("its id or progressToken is longer than {MAX_ID} bytes")
}

/// JSON libraries disagree on repeated keys, and Go's ignores case. With either, a client could
/// pass us one id or tool and the server another.
fn ambiguous_key(message: &Message) -> Option<&'static str> {
    let subject = message.method().subject().unwrap_or("requestId");
    let places: [(&[&str], &[&'static str]); 3] = [
        (&[], &["id", "method", "params"]),
        (&["params"], &["_meta", subject]),
        (&["params", "_meta"], &["progressToken"]),
    ];
    for (path, names) in places {
        let mut seen = [false; 3];
        for (key, _) in message.members(path) {
            let Some(index) = names.iter().position(|name| folds_to(key, name)) else { continue };
            if !key.is(names[index]) || std::mem::replace(&mut seen[index], true) {
                return Some(names[index]);
            }
        }
    }
    None
}

#[inline]
fn folds_to(key: Json, name: &str) -> bool {
    // An escape, and a letter that folds into ASCII, take more bytes than the name has for them.
    match key.text().as_bytes() {
        [_, plain @ .., _] if plain.len() <= name.len() => plain.eq_ignore_ascii_case(name.as_bytes()),
        [_, first, ..] if first.is_ascii() && *first != b'\\' && !first.eq_ignore_ascii_case(&name.as_bytes()[0]) => {
            false
        }
        _ => key.as_str().unwrap_or_default().chars().map(fold).eq(name.chars().map(fold)),
    }
}
