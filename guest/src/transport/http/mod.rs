//! A server at a URL: Streamable HTTP, or the HTTP+SSE transport before it.
//!
//! [`HttpTransport`] starts each exchange for a purpose, and hands its progress to the part that has that
//! purpose. The parts know nothing of each other: each says what has happened, and the transport acts on it.

mod calls;
mod cookies;
mod exchanges;
mod hold;
mod pings;
mod recovery;
mod session;
mod settings;
mod sse_stream;
mod standalone;
pub(super) mod status;
mod tool_headers;
mod transport;

pub(crate) use settings::{SessionOwnership, Settings};
pub(super) use transport::HttpTransport;
