//! HTTP headers, between hyper's form and the core's.

use hyper::header::{ACCEPT, CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue};
use mcp_bridge_common::headers::is_read_by_core;

/// As in the WIT.
type Headers = Vec<(String, String)>;

/// These decide where a message goes and where it ends, which is the host's business.
const RESERVED: [&str; 5] = ["host", "content-length", "transfer-encoding", "connection", "upgrade"];
/// A `HeaderMap` that is near its own limit panics when the host adds to it.
const MAX_FIELDS: usize = 1024;
const MAX_BYTES: usize = 1 << 20;

/// Which headers a core is given.
#[derive(Clone, Copy)]
pub(crate) enum HeaderFilter {
    All,
    /// For our own core. It reads a length only to refuse a body that is over `max_message`.
    OnlyRead {
        max_message: u64,
    },
}

impl HeaderFilter {
    pub(crate) fn new(is_core_foreign: bool, max_message: usize) -> Self {
        if is_core_foreign { Self::All } else { Self::OnlyRead { max_message: max_message as u64 } }
    }

    pub(crate) fn list(self, headers: &HeaderMap, hidden: &[&str]) -> Headers {
        let mut list = Vec::new();
        for (name, value) in headers {
            if self.passes(name, value) && !hidden.contains(&name.as_str()) {
                list.push((name.as_str().to_owned(), text(value)));
            }
        }
        list
    }

    fn passes(self, name: &HeaderName, value: &HeaderValue) -> bool {
        match self {
            Self::All => true,
            Self::OnlyRead { max_message } if name == CONTENT_LENGTH => {
                value.to_str().is_ok_and(|length| length.parse().is_ok_and(|length: u64| length > max_message))
            }
            Self::OnlyRead { .. } => is_read_by_core(name.as_str()),
        }
    }
}

/// Adds a core's headers to `map`.
pub(crate) fn append_all(map: &mut HeaderMap, headers: Headers) -> Result<(), String> {
    if headers.len() > MAX_FIELDS
        || headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_BYTES
    {
        return Err(format!("the headers are past the limit of {MAX_FIELDS} fields or {MAX_BYTES} bytes"));
    }
    for (name, value) in headers {
        let field = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
        let field = field.filter(|(name, _)| !RESERVED.contains(&name.as_str()));
        field
            .and_then(|(name, value)| map.try_append(name, value).ok())
            .ok_or_else(|| format!("the header {name} cannot be sent"))?;
    }
    Ok(())
}

/// The user's headers replace the core's, but for `Accept`: a server refuses one that lacks MCP's types.
pub(crate) fn add_own(headers: &mut HeaderMap, own: &HeaderMap) {
    if own.is_empty() {
        return;
    }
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

/// The lossy conversion is slow to find out that nothing is wrong.
fn text(value: &HeaderValue) -> String {
    str::from_utf8(value.as_bytes()).map_or_else(|_| String::from_utf8_lossy(value.as_bytes()).into(), String::from)
}
