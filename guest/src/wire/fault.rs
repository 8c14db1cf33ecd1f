//! Why a request got no result.

use mcp_bridge_common::code;

use crate::json::quote;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub(crate) code: i64,
    pub(crate) message: String,
    /// As JSON.
    pub(crate) data: Option<String>,
}

impl Fault {
    pub(crate) fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub(crate) fn too_many(what: &str, limit: usize, flag: &str) -> Self {
        Self::new(code::OVERLOADED, format!("too many {what}: the limit is {limit} ({flag})"))
    }

    pub(crate) fn with_data(self, data: String) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Whether a bridge gave it, in the place of a server's answer.
    pub(crate) fn is_ours(&self) -> bool {
        (code::PLUGIN..=code::UNREACHABLE).contains(&self.code)
    }

    /// A JSON-RPC error object.
    pub(crate) fn to_json(&self) -> String {
        let data = self.data.as_ref().map(|data| format!(r#","data":{data}"#)).unwrap_or_default();
        format!(r#"{{"code":{},"message":{}{data}}}"#, self.code, quote(&self.message))
    }
}
