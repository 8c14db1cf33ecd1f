//! HTTP headers, between hyper's form and the core's.

use hyper::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue};

/// As in the WIT.
type Headers = Vec<(String, String)>;

/// These decide where a message goes and where it ends, which is the host's business.
const RESERVED: [&str; 5] = ["host", "content-length", "transfer-encoding", "connection", "upgrade"];
/// A `HeaderMap` that is near its own limit panics when the host adds to it.
const MAX_FIELDS: usize = 1024;
const MAX_BYTES: usize = 1 << 20;

pub(crate) fn header_map(headers: Headers) -> Result<HeaderMap, String> {
    if headers.len() > MAX_FIELDS
        || headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_BYTES
    {
        return Err(format!("the headers are past the limit of {MAX_FIELDS} fields or {MAX_BYTES} bytes"));
    }
    let mut map = HeaderMap::with_capacity(headers.len().min(64) + 2);
    for (name, value) in headers {
        let field = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
        let field = field.filter(|(name, _)| !RESERVED.contains(&name.as_str()));
        field
            .and_then(|(name, value)| map.try_append(name, value).ok())
            .ok_or_else(|| format!("the header {name} cannot be sent"))?;
    }
    Ok(map)
}

/// The user's headers replace the core's, but for `Accept`: a server refuses one that lacks MCP's types.
pub(crate) fn add_own(headers: &mut HeaderMap, own: &HeaderMap) {
    let needed = own.get(ACCEPT).and(headers.get(ACCEPT)).cloned();
    headers.extend(own.clone());
    let Some(needed) = needed else { return };
    let mut types = Vec::new();
    for name in own.get_all(ACCEPT).iter().chain([&needed]).flat_map(HeaderValue::to_str).flat_map(|it| it.split(',')) {
        if !types.contains(&name.trim()) && types.len() < MAX_FIELDS {
            types.push(name.trim());
        }
    }
    if let Ok(value) = HeaderValue::try_from(types.join(", ")) {
        headers.insert(ACCEPT, value);
    }
}

pub(crate) fn header_list(headers: &HeaderMap, hidden: &[&str]) -> Headers {
    let shown = headers.iter().filter(|(name, _)| !hidden.contains(&name.as_str()));
    shown
        .map(|(name, value)| (name.as_str().to_owned(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
        .collect()
}
