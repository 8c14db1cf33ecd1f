//! HTTP header fields.

use crate::machine::Headers;

pub(crate) fn header<'a>(headers: &'a Headers, name: &str) -> Option<&'a str> {
    headers.iter().find(|(field, _)| field == name).map(|(_, value)| value.as_str())
}

pub(crate) fn headers<const N: usize>(fields: [(&str, &str); N]) -> Headers {
    fields.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// Whether a `Content-Type` is `wanted`, whatever its parameters and its case.
pub(crate) fn is_media_type(value: &str, wanted: &str) -> bool {
    let end = value.bytes().position(|byte| byte == b';').unwrap_or(value.len());
    value.as_bytes()[..end].trim_ascii().eq_ignore_ascii_case(wanted.as_bytes())
}
