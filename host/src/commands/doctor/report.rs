//! The findings, for people or as JSON.

use serde::Serialize;

use super::stderr::Stderr;
use crate::telemetry::log::printable;
use crate::telemetry::redaction::redact;

const MAX_DETAIL: usize = 400;

#[derive(Default, Serialize)]
#[serde(transparent)]
pub(super) struct Report {
    checks: Vec<Check>,
    /// Their number, if the server has said.
    #[serde(skip)]
    pub(super) tools: Option<usize>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stderr: Vec<String>,
}

impl Report {
    pub(super) fn pass(&mut self, name: &'static str, detail: impl AsRef<str>) {
        self.add(name, detail.as_ref(), None);
    }

    pub(super) fn fail(&mut self, name: &'static str, detail: impl AsRef<str>, advice: &'static str) {
        self.add(name, detail.as_ref(), Some(advice.into()));
    }

    /// Replaces the advice of the check that failed, if one has.
    pub(super) fn advise(&mut self, advice: &str) {
        if let Some(check) = self.checks.iter_mut().find(|check| !check.ok) {
            check.advice = Some(redact(advice).into());
        }
    }

    /// Adds what the command has said to the check that failed, if one has.
    pub(super) fn quote(&mut self, stderr: &Stderr) {
        let summary = stderr.summary();
        if let Some(check) = self.checks.iter_mut().find(|check| !check.ok && !summary.is_empty()) {
            check.detail += &format!("; its stderr says: {summary}");
            check.stderr = stderr.lines();
        }
    }

    /// The first failure, or else the first warning.
    pub(super) fn cause(&self) -> Option<String> {
        let warning = || self.checks.iter().find(|check| check.name == "warning");
        let check = self.checks.iter().find(|check| !check.ok).or_else(warning)?;
        Some(format!("{}: {}", check.name, check.detail))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.checks.iter().any(|check| !check.ok)
    }

    pub(super) fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!({ "ok": !self.has_failed(), "checks": self.checks }))
    }

    pub(super) fn to_text(&self) -> String {
        let line = |Check { name, ok, detail, advice, stderr }: &Check| {
            let quoted: String = stderr.iter().map(|line| format!("{:19} | {}\n", "", printable(line))).collect();
            let advice =
                advice.as_ref().map(|advice| format!("{:19} try: {}\n", "", printable(advice))).unwrap_or_default();
            format!("{:5} {name:13} {}\n{quoted}{advice}", if *ok { "ok" } else { "FAIL" }, printable(detail))
        };
        self.checks.iter().map(line).collect()
    }

    fn add(&mut self, name: &'static str, detail: &str, advice: Option<String>) {
        let detail = redact(detail).chars().take(MAX_DETAIL).collect();
        self.checks.push(Check { name, ok: advice.is_none(), detail, advice, stderr: Vec::new() });
    }
}
