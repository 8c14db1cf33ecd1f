//! What a command has written to stderr, cut down to what may say why it failed.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::telemetry::redaction::redact;

const MAX_LINES: usize = 30;
const MAX_LINE: usize = 400;
/// For a summary on one line.
const SUMMARY_LINES: usize = 3;

/// How Node, Python, Java, npm, uv, Go and Rust begin an error, and loggers mark one.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"^[\w.$]*(Error|Exception)\b|^(?i:(npm )?(error|err!|fatal|panic)\b)|^×|\b(ERROR|FATAL|CRITICAL)\b|panicked at"#;
    Regex::new(pattern).expect("the pattern is valid")
});
/// Frames of a stack, and the lines that follow every error.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^at .*(:\d+|[)>{])$|^[\^~{} ]*$|^Node\.js v\d|A complete log of this run")
        .expect("the pattern is valid")
});

#[derive(Clone, Default)]
pub(super) struct Stderr {
    last: VecDeque<String>,
    /// Apart from the others, since any amount of text may follow an error.
    errors: VecDeque<String>,
}

impl Stderr {
    pub(super) fn note(&mut self, text: &str) {
        for line in text.lines().map(str::trim).filter(|line| !NOISE.is_match(line)) {
            // Redacted first, since a part of a secret would not be recognized.
            let line: String = redact(line).chars().take(MAX_LINE).collect();
            if ERROR.is_match(&line) {
                keep(&mut self.errors, &line, SUMMARY_LINES);
            }
            keep(&mut self.last, &line, MAX_LINES);
        }
    }

    /// The lines that look like errors, or else the last ones.
    pub(super) fn summary(&self) -> String {
        let lines = if self.errors.is_empty() { &self.last } else { &self.errors };
        Vec::from_iter(lines.iter().skip(lines.len().saturating_sub(SUMMARY_LINES)).cloned()).join(" | ")
    }

    /// Empty where the summary has them all.
    pub(super) fn lines(&self) -> Vec<String> {
        let summary = self.summary();
        let has_more = self.last.iter().any(|line| !summary.contains(line));
        self.last.iter().filter(|_| has_more).cloned().collect()
    }
}

/// A command that fails may be started twice, and say it all again.
fn keep(lines: &mut VecDeque<String>, line: &str, most: usize) {
    lines.retain(|kept| kept != line);
    lines.push_back(line.into());
    lines.drain(..lines.len().saturating_sub(most));
}
