//! How clients reach the bridge.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::values;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "front", rename_all = "lowercase")]
pub enum Front {
    Stdio {
        /// Whether a process's bytes pass as they are, and not as MCP.
        transparent: bool,
    },
    Http(Http),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    #[default]
    Stdio,
    Http,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Http {
    #[serde(deserialize_with = "values::path")]
    pub path: String,
    #[serde(deserialize_with = "values::path")]
    pub sse_path: String,
    #[serde(deserialize_with = "values::path")]
    pub message_path: String,
    /// What stands before `message_path` for clients, where a proxy stands between.
    #[serde(deserialize_with = "values::base_url", skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    pub stateless: bool,
    pub isolate: Isolation,
    pub metrics: bool,
    /// Whether a merger may open links to it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub links: bool,
    /// Read it with [`Self::max_sessions`], since its default depends on `isolate`.
    #[serde(deserialize_with = "values::some_count", skip_serializing_if = "Option::is_none")]
    pub max_sessions: Option<usize>,
    /// How many callers may have a process of their own. Read it with [`Self::max_isolated`].
    #[serde(deserialize_with = "values::some_count", skip_serializing_if = "Option::is_none")]
    pub max_isolated: Option<usize>,
    #[serde(deserialize_with = "values::count")]
    pub resume_buffer: usize,
    #[serde(with = "values::seconds")]
    pub keep_alive: Duration,
    #[serde(with = "values::seconds")]
    pub session_timeout: Duration,
}

/// Who gets a process of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    #[default]
    None,
    Caller,
    Session,
}

impl Http {
    pub const PATH: &str = "/mcp";
    pub const SSE_PATH: &str = "/sse";
    pub const MESSAGE_PATH: &str = "/message";

    /// The defaults of a replica. A sealed id cannot be renewed, so its time is counted from its start.
    pub fn for_edge() -> Self {
        Self { session_timeout: Duration::from_secs(86_400), ..Self::default() }
    }

    pub fn max_isolated(&self) -> usize {
        self.max_isolated.unwrap_or(64)
    }

    pub fn max_sessions(&self) -> usize {
        self.max_sessions.unwrap_or(if self.isolate == Isolation::Session { 64 } else { 100_000 })
    }
}

impl Default for Front {
    fn default() -> Self {
        Self::Stdio { transparent: false }
    }
}

impl Default for Http {
    fn default() -> Self {
        Self {
            path: Self::PATH.into(),
            sse_path: Self::SSE_PATH.into(),
            message_path: Self::MESSAGE_PATH.into(),
            base_url: None,
            stateless: false,
            isolate: Isolation::None,
            metrics: false,
            links: false,
            max_sessions: None,
            max_isolated: None,
            resume_buffer: 1 << 20,
            keep_alive: Duration::from_secs(15),
            session_timeout: Duration::from_secs(1800),
        }
    }
}
