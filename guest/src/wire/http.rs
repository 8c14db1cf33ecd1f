//! HTTP header fields.

use crate::machine::Headers;

pub(crate) fn header<'a>(headers: &'a Headers, name: &str) -> Option<&'a str> {
    headers.iter().find(|(field, _)| field == name).map(|(_, value)| value.as_str())
}

pub(crate) fn headers<const N: usize>(fields: [(&str, &str); N]) -> Headers {
    fields.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// A `Content-Type` without its parameters, in lower case.
pub(crate) fn media_type(value: &str) -> String {
    value.split(';').next().unwrap_or_default().trim_ascii().to_ascii_lowercase()
}
