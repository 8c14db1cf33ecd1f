//! What is known of something that cannot be read as a message.

use super::{Fault, Id, code, excerpt};
use crate::json::Document;

#[derive(Debug)]
pub(crate) struct Malformed {
    pub(crate) fault: Fault,
    pub(crate) id: Option<Id>,
    /// Whether it seems to be an answer, so that its id is one that the receiver chose.
    pub(crate) is_answer: bool,
    pub(crate) has_method: bool,
    pub(crate) excerpt: String,
}

impl Malformed {
    pub(super) fn from_envelope(document: &Document, reason: &str) -> Box<Self> {
        Box::new(Self {
            fault: Fault::new(code::INVALID_REQUEST, format!("invalid JSON-RPC message: {reason}")),
            id: document.get(&["id"]).and_then(Id::of),
            is_answer: document.get(&["method"]).is_none()
                && ["result", "error"].iter().any(|key| document.get(&[key]).is_some()),
            has_method: document.get(&["method"]).is_some(),
            excerpt: excerpt(document.text().as_bytes()),
        })
    }
}
