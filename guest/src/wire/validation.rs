//! What a client's message must be like for every server to read it as we do.

use super::mcp::ASKED_PROGRESS;
use super::{Malformed, Message};
use crate::json::Json;

/// Several copies of an id or a progress token are kept while its call runs.
const MAX_ID: usize = 4096;

/// Refuses a client's message that a server might drop in silence, or read otherwise than we do.
/// A null that stands for "absent" is taken out, since the official SDK drops that in silence too.
/// PHP writes an empty object as `[]`, and that is put right.
pub(crate) fn validate(mut message: Message) -> Result<Message, Malformed> {
    for path in [&ASKED_PROGRESS[..1], &ASKED_PROGRESS[..2]] {
        if message.get(path).is_some_and(|value| value.is_array() && value.items().next().is_none()) {
            message.set(path, "{}");
        }
    }
    let is_wrong =
        |path, is_right: fn(Json) -> bool| message.get(path).is_some_and(|value| !value.is_null() && !is_right(value));
    let reason = if !message.is_marked() {
        r#"it lacks "jsonrpc":"2.0""#.to_owned()
    } else if is_wrong(&["params"], |params| params.is_object()) {
        "its params are not an object".to_owned()
    } else if is_wrong(&["params", "_meta"], |meta| meta.is_object()) {
        "its _meta is not an object".to_owned()
    } else if is_wrong(ASKED_PROGRESS, |token| token.is_string() || token.is_number()) {
        "its progressToken is neither a string nor a number".to_owned()
    } else if [&["id"], ASKED_PROGRESS].into_iter().any(|path| is_wrong(path, |id| id.text().len() <= MAX_ID)) {
        format!("its id or progressToken is longer than {MAX_ID} bytes")
    } else if let Some(key) = ambiguous_key(&message) {
        format!("the key {key} is repeated, or spelled in another case")
    } else {
        for (depth, key) in ASKED_PROGRESS.iter().enumerate() {
            if message.get(&ASKED_PROGRESS[..=depth]).is_some_and(Json::is_null) {
                message.remove(&ASKED_PROGRESS[..depth], &[key]);
            }
        }
        return Ok(message);
    };
    Err(Malformed::from_envelope(&message.document, &reason))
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
            let key = key.as_str().unwrap_or_default();
            let Some(index) = names.iter().position(|name| folds_to(&key, name)) else { continue };
            if key != names[index] || std::mem::replace(&mut seen[index], true) {
                return Some(names[index]);
            }
        }
    }
    None
}

fn folds_to(key: &str, name: &str) -> bool {
    if key.is_ascii() {
        return key.eq_ignore_ascii_case(name);
    }
    key.chars().map(fold).eq(name.chars().map(fold))
}

/// In lower case, if it is ASCII or one of the letters that case folding maps into ASCII.
pub(crate) fn fold(letter: char) -> char {
    match letter {
        'ſ' => 's',
        '\u{212a}' => 'k',
        'ı' | 'İ' => 'i',
        _ => letter.to_ascii_lowercase(),
    }
}
