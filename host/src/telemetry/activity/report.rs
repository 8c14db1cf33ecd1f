//! The lines that a core writes. docs/cores.md describes them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Report<'a> {
    #[serde(borrow)]
    Request(Box<Request<'a>>),
    Refusal(Refusal),
    List(List),
    Server(News),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<'a> {
    /// One that the core knows, or `other`.
    pub(super) method: &'a str,
    pub(super) other_method: Option<String>,
    #[serde(borrow)]
    pub(super) server: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub(super) subject: Option<Cow<'a, str>>,
    pub(super) caller: u64,
    pub(super) outcome: Outcome,
    pub(super) code: Option<i64>,
    pub(super) guard: Option<&'a str>,
    /// In microseconds since the Unix epoch.
    pub(super) start: u64,
    pub(super) micros: u64,
    pub(super) request_bytes: u64,
    pub(super) response_bytes: u64,
    pub(super) id: Option<Value>,
    /// Each is a `traceparent`.
    pub(super) parent: Option<&'a str>,
    pub(super) span: Option<&'a str>,
    #[serde(borrow)]
    pub(super) arguments: Option<&'a serde_json::value::RawValue>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Ok,
    ToolError,
    Error,
    Refused,
    Cancelled,
    Abandoned,
}

#[derive(Deserialize)]
pub(super) struct Refusal {
    pub(super) status: u16,
    pub(super) code: i64,
    #[serde(default)]
    pub(super) reason: String,
    pub(super) caller: Option<u64>,
    pub(super) method: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct List {
    pub(super) server: Option<String>,
    pub(super) kind: String,
    /// Each name, with the size of its definition.
    pub(super) items: Vec<(String, u64)>,
    #[serde(default)]
    pub(super) has_more: bool,
}

#[derive(Deserialize)]
pub(super) struct News {
    pub(super) era: Option<String>,
    pub(super) restarts: Option<u64>,
    pub(super) stderr: Option<String>,
}

impl Request<'_> {
    /// The tool or the prompt that it runs.
    pub(super) fn named(&self) -> Option<&str> {
        self.subject.as_deref().filter(|_| matches!(self.method, "tools/call" | "prompts/get"))
    }

    pub(super) fn own_method(&self) -> &str {
        self.other_method.as_deref().unwrap_or(self.method)
    }

    pub(super) fn trace_id(&self) -> Option<&str> {
        self.span.or(self.parent)?.get(3..35)
    }

    /// A URI may hold a credential.
    pub(super) fn shown_subject(&self) -> Option<Cow<'_, str>> {
        let subject = self.subject.as_deref()?;
        let Some(mut url) = subject.contains("://").then(|| reqwest::Url::parse(subject).ok()).flatten() else {
            return Some(subject.into());
        };
        let has_secrets = url.password().is_some() || url.query().is_some();
        _ = url.set_password(None);
        url.set_query(None);
        Some(crate::telemetry::redaction::redact(if has_secrets { url.as_str() } else { subject }).into_owned().into())
    }
}

impl Outcome {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::Error => "error",
            Self::Refused => "refused",
            Self::Cancelled => "cancelled",
            Self::Abandoned => "abandoned",
        }
    }

    pub(super) fn is_failure(self) -> bool {
        matches!(self, Self::ToolError | Self::Error | Self::Refused)
    }
}
