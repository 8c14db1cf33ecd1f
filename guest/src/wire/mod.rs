//! What travels: JSON-RPC messages, their framings, and MCP's vocabulary. Nothing here has a clock
//! or performs an action.

pub(crate) mod ambiguity;
mod collector;
mod fault;
mod frame;
mod http;
mod id;
mod line;
mod line_reader;
pub(crate) mod link;
mod malformed;
pub(crate) mod mcp;
mod message;
mod method;
pub(crate) mod mirrored;
mod repair;
mod revision;
mod salvage;
pub(crate) mod sse;
#[cfg(test)]
mod tests;
mod validation;

pub(crate) use collector::{Collected, Collector};
pub(crate) use fault::Fault;
pub(crate) use frame::{Frame, MAX_ENTRIES};
pub(crate) use http::{header, headers, is_media_type};
pub(crate) use id::{Id, Key};
pub(crate) use line::{Line, title};
pub(crate) use line_reader::LineReader;
pub(crate) use malformed::Malformed;
pub(crate) use mcp_bridge_common::code;
pub(crate) use message::{Kind, Message};
pub(crate) use method::Method;
pub(crate) use repair::repair;
pub(crate) use validation::validate;

/// The start of a peer's text, short enough for an error message or a log line.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const LENGTH: usize = 200;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(LENGTH)]);
    let words: Vec<&str> = text.split_ascii_whitespace().collect();
    words.join(" ") + if bytes.len() > LENGTH { mcp_bridge_common::redaction::ELLIPSIS } else { "" }
}
