//! HTTP plumbing that knows nothing of MCP: URLs, headers, TLS, clients and listening sockets.

pub(crate) mod address_scope;
pub(crate) mod client;
pub(crate) mod connector;
pub(crate) mod guarded_body;
pub(crate) mod headers;
pub(crate) mod issuer;
pub(crate) mod listen;
pub(crate) mod loop_detection;
pub(crate) mod origin_client;
mod proxy;
pub(crate) mod tls;
pub(crate) mod urls;
