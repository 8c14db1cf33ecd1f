//! `--record`: writes the traffic to a file, without credentials.

use std::io::Write;
use std::path::Path;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde_json::json;

use super::redaction;
use super::spool::Spool;
use crate::config::recording::{DIRECTIONS, header_line};
use crate::os::private;
use crate::wasm::machine::{Direction, Role, Trace};

pub(crate) struct Recorder {
    file: Box<dyn Write + Send>,
    started: Instant,
}

impl Recorder {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let header = header_line(SystemTime::now())?;
        let file: std::io::Result<Box<dyn Write + Send>> = match path.metadata() {
            Ok(metadata) if !metadata.is_file() && !metadata.is_dir() => Ok(Box::new(Spool::open(path.into()))),
            _ => private::create_file(path).map(|file| Box::new(file) as _),
        };
        let file = file.and_then(|mut file| file.write_all(header.as_bytes()).map(|()| file));
        Ok(Self { file: file.with_context(|| format!("cannot write {}", path.display()))?, started: Instant::now() })
    }

    /// With one write and no buffer, so that a killed run loses at most part of its last line.
    pub(crate) fn record(&mut self, trace: &Trace) -> std::io::Result<()> {
        if trace.role == Role::Unanswered {
            return Ok(());
        }
        let [to_server, from_server, stderr] = DIRECTIONS;
        let direction = match trace.direction {
            Direction::ToServer => to_server,
            Direction::FromServer => from_server,
            Direction::Diagnostics => stderr,
        };
        let (ms, connection, content) = (self.started.elapsed().as_millis(), trace.connection, content(trace));
        let line = format!("{{\"ms\":{ms},\"connection\":{connection},\"direction\":\"{direction}\",{content}}}\n");
        self.file.write_all(line.as_bytes())
    }
}

/// The last field of an entry.
fn content(trace: &Trace) -> String {
    let Ok(original) = str::from_utf8(&trace.bytes) else {
        return format!("\"base64\":\"{}\"", BASE64_STANDARD.encode(redaction::redact_bytes(&trace.bytes)));
    };
    let text = redaction::redact(original);
    // Redacting a secret that stood outside quotes leaves no JSON.
    if trace.role != Role::Text && (text == original || serde_json::from_str::<IgnoredAny>(&text).is_ok()) {
        format!("\"message\":{text}")
    } else {
        format!("\"text\":{}", json!(text))
    }
}
