//! The HTTP headers that our own core reads. Each string costs a call into wasm, so the host passes it no others.

/// Of requests and of responses.
pub const READ_BY_CORE: [&str; 10] = [
    "accept",
    "content-length",
    "content-type",
    "last-event-id",
    "location",
    "retry-after",
    "set-cookie",
    "traceparent",
    "www-authenticate",
    "x-forwarded-prefix",
];

/// The core reads all of MCP's own headers too.
pub const MCP_PREFIX: &str = "mcp-";

/// `name` is in lower case.
pub fn is_read_by_core(name: &str) -> bool {
    name.starts_with(MCP_PREFIX) || READ_BY_CORE.contains(&name)
}
