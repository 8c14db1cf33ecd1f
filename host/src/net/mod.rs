//! HTTP plumbing that knows nothing of MCP: URLs, headers, TLS, clients and listening sockets.

pub(crate) mod client;
pub(crate) mod guarded_body;
pub(crate) mod headers;
pub(crate) mod issuer;
pub(crate) mod listen;
pub(crate) mod loop_detection;
mod proxy;
pub(crate) mod tls;
pub(crate) mod urls;
