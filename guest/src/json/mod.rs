//! JSON that is read and edited where it lies, so that every byte we do not change survives.

mod document;
mod index;
mod plain_run;
mod scan;
#[cfg(test)]
pub(crate) mod tests;
mod value;

pub(crate) use document::Document;
pub(crate) use plain_run::plain_run;
pub(crate) use scan::SyntaxError;
pub(crate) use value::Json;

use std::fmt::Write;

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    let plain = text.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')).unwrap_or(text.len());
    quoted.push_str(&text[..plain]);
    for character in text[plain..].chars() {
        match character {
            '"' => quoted.push_str("\\\""),
            '\\' => quoted.push_str("\\\\"),
            '\n' => quoted.push_str("\\n"),
            '\0'..='\x1f' => _ = write!(quoted, "\\u{:04x}", character as u32),
            _ => quoted.push(character),
        }
    }
    quoted.push('"');
    quoted
}

/// An array of values that are already JSON.
pub(crate) fn array<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    enclose('[', items, ']')
}

/// An object of values that are already JSON.
pub(crate) fn object<K: AsRef<str>, V: AsRef<str>>(members: impl IntoIterator<Item = (K, V)>) -> String {
    let members = members.into_iter().map(|(key, value)| format!("{}:{}", quote(key.as_ref()), value.as_ref()));
    enclose('{', members, '}')
}

fn enclose<T: AsRef<str>>(open: char, parts: impl IntoIterator<Item = T>, close: char) -> String {
    let mut text = String::from(open);
    for part in parts {
        if text.len() > 1 {
            text.push(',');
        }
        text.push_str(part.as_ref());
    }
    text.push(close);
    text
}

/// Whether the keys under this JSON Schema keyword are names that the author chose.
pub(crate) fn holds_schema_names(keyword: &str) -> bool {
    matches!(keyword, "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions")
}
