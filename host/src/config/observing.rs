//! What the operator wants to learn of the calls.

use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;

#[derive(Clone, Default)]
pub(crate) struct ObservingOptions {
    /// `-` is stdout.
    pub(crate) audit: Option<PathBuf>,
    pub(crate) audits_arguments: bool,
    pub(crate) metrics: bool,
    /// Opens the metrics, and nothing else.
    pub(crate) metrics_keys: Vec<String>,
    pub(crate) status: bool,
    /// For both of those, under a verb that has no endpoint.
    pub(crate) port: Option<u16>,
    pub(crate) otlp: Option<Otlp>,
}

#[derive(Clone)]
pub(crate) struct Otlp {
    pub(crate) traces: Option<OtlpSignal>,
    pub(crate) metrics: Option<OtlpSignal>,
    pub(crate) resource: Vec<(String, String)>,
    /// Of new traces. One that is continued keeps its own decision.
    pub(crate) sample_rate: f64,
}

#[derive(Clone)]
pub(crate) struct OtlpSignal {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) is_json: bool,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) timeout: Duration,
    pub(crate) interval: Duration,
}

impl ObservingOptions {
    pub(crate) fn wants_requests(&self) -> bool {
        self.audit.is_some() || self.metrics || self.status || self.otlp.is_some()
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        let signals = self.otlp.iter().flat_map(|otlp| otlp.traces.iter().chain(&otlp.metrics));
        let headers = signals
            .flat_map(|signal| signal.headers.iter())
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        mcp_bridge_common::redaction::credentials(headers, "")
            .map(Into::into)
            .chain(self.metrics_keys.clone())
            .collect()
    }
}
