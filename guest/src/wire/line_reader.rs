//! Newline-delimited framing.

use super::{Collected, Collector};

pub(crate) struct LineReader(Collector);

impl LineReader {
    pub(crate) fn new(limit: usize) -> Self {
        Self(Collector::new(limit))
    }

    /// The lines that `bytes` completes, without their `\n`, and without those that are blank.
    pub(crate) fn push(&mut self, mut bytes: &[u8]) -> Vec<Collected> {
        let mut lines = Vec::new();
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.0.push(&bytes[..end]);
            lines.extend(self.finish());
            bytes = &bytes[end + 1..];
        }
        if !bytes.is_empty() {
            self.0.push(bytes);
        }
        lines
    }

    /// A last line that had no newline.
    pub(crate) fn finish(&mut self) -> Option<Collected> {
        let is_blank = |line: &[u8]| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii().is_empty();
        Some(self.0.take()).filter(|line| !line.as_deref().is_ok_and(is_blank))
    }
}
