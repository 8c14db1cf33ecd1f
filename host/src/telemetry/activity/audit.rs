//! `--audit`. A thread writes the lines. What it cannot write it keeps, and calls are refused until it can.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tracing::{error, info};

use super::report::{Outcome, Request};
use crate::os::appended_file::AppendedFile;
use crate::telemetry::redaction;

const VERSION: u32 = 1;
/// Lines gather for this long, so that a call costs no system call.
const GATHERING: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_millis(250);
const LAST_WAIT: Duration = Duration::from_secs(3);
/// With this much unwritten, the file counts as stalled. With twice as much, refusals are only counted.
const MAX_UNWRITTEN: usize = 16 << 20;
const SECRET_WORDS: [&str; 9] =
    ["password", "passwd", "passphrase", "secret", "token", "key", "credential", "authorization", "cookie"];

pub(super) struct Audit(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    outage: watch::Sender<Option<String>>,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// What the thread has taken, and not yet written.
    taken: usize,
    uncounted_refusals: u64,
}

#[derive(Serialize)]
struct RequestLine<'a> {
    caller: Option<&'a str>,
    server: Option<&'a str>,
    method: &'a str,
    tool: Option<&'a str>,
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    guard: Option<&'a str>,
    duration_ms: f64,
    request_bytes: u64,
    response_bytes: u64,
    trace_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Value>,
}

impl Audit {
    pub(super) fn start(path: &Path) -> Result<Self> {
        let mut output: Box<dyn Write + Send> = match path == "-" {
            true => Box::new(std::io::stdout()),
            false => {
                Box::new(AppendedFile::open(path, 0o600).with_context(|| format!("cannot open {}", path.display()))?)
            }
        };
        let (audit, mut unwritten) = (Self(Arc::default()), Vec::new());
        // Now, so that a file that cannot be written is known before the first call.
        audit.write_event("start", json!({ "bridge": env!("CARGO_PKG_VERSION") }));
        audit.0.write_some(&mut *output, &mut unwritten);
        let shared = audit.0.clone();
        std::thread::Builder::new().spawn(move || {
            loop {
                drop(shared.changed.wait_while(shared.queue(), |queue| queue.len() == 0));
                std::thread::sleep(if unwritten.is_empty() { GATHERING } else { RETRY });
                shared.write_some(&mut *output, &mut unwritten);
            }
        })?;
        Ok(audit)
    }

    pub(super) fn outage(&self) -> watch::Receiver<Option<String>> {
        self.0.outage.subscribe()
    }

    pub(super) fn write_request(&self, request: &Request, server: Option<&str>, caller: Option<&str>) {
        let Request { outcome, code, guard, request_bytes, response_bytes, .. } = *request;
        let arguments =
            request.arguments.map(|json| serde_json::from_str(json.get()).map_or(json!("(unreadable)"), redacted));
        let (subject, duration_ms) = (request.shown_subject(), request.micros as f64 / 1e3);
        let (method, tool, trace_id) = (request.own_method(), subject.as_deref(), request.trace_id());
        let line = RequestLine {
            caller,
            server,
            method,
            tool,
            outcome,
            code,
            guard,
            duration_ms,
            request_bytes,
            response_bytes,
            trace_id,
            arguments,
        };
        self.0.push("request", &line, outcome == Outcome::Refused);
    }

    /// `fields` is an object with at least one.
    pub(super) fn write_event(&self, name: &str, fields: Value) {
        self.0.push(name, &fields, fields["outcome"] == "refused");
    }

    pub(super) fn flush(&self) {
        let waited = self.0.changed.wait_timeout_while(self.0.queue(), LAST_WAIT, |queue| queue.len() > 0);
        let left = waited.unwrap_or_else(PoisonError::into_inner).0.len();
        if left > 0 {
            error!("{left} bytes of the audit could not be written, and are lost");
        }
    }
}

impl Shared {
    fn push(&self, event: &str, fields: &impl Serialize, is_refusal: bool) {
        let mut queue = self.queue();
        let before = queue.len();
        if is_refusal && before > 2 * MAX_UNWRITTEN {
            queue.uncounted_refusals += 1;
            return;
        }
        let (lines, time) = (&mut queue.lines, humantime::format_rfc3339_millis(SystemTime::now()));
        _ = write!(lines, r#"{{"version":{VERSION},"time":"{time}","event":"{event}""#);
        let brace = lines.len();
        _ = serde_json::to_writer(&mut *lines, fields);
        lines[brace] = b',';
        lines.push(b'\n');
        if before == 0 {
            self.changed.notify_all();
        } else if before > MAX_UNWRITTEN && self.outage.borrow().is_none() {
            self.set_outage(Some("its reader is 16 MiB behind".into()));
        }
    }

    fn write_some(&self, output: &mut dyn Write, unwritten: &mut Vec<u8>) {
        let mut queue = self.queue();
        unwritten.append(&mut queue.lines);
        queue.taken = unwritten.len();
        drop(queue);
        let mut outcome = Ok(());
        while outcome.is_ok() && !unwritten.is_empty() {
            outcome = output.write(unwritten).map(|written| drop(unwritten.drain(..written)));
        }
        let mut queue = self.queue();
        queue.taken = unwritten.len();
        let uncounted = if queue.taken == 0 { std::mem::take(&mut queue.uncounted_refusals) } else { 0 };
        drop(queue);
        self.changed.notify_all();
        match outcome.and_then(|()| output.flush()) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            outcome => self.set_outage(outcome.err().map(|error| error.to_string())),
        }
        if uncounted > 0 {
            self.push("refusals_left_out", &json!({ "count": uncounted }), false);
        }
    }

    fn set_outage(&self, cause: Option<String>) {
        let reason =
            cause.map(|cause| format!("calls are refused while the audit cannot be written: {cause} (--audit)"));
        if *self.outage.borrow() != reason {
            reason.as_ref().map_or_else(|| info!("the audit can be written again"), |reason| error!("{reason}"));
            self.outage.send_replace(reason);
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    fn len(&self) -> usize {
        self.lines.len() + self.taken
    }
}

/// Without the bridge's own secrets, or a value whose name or form says that it is one.
fn redacted(value: Value) -> Value {
    let is_secret = |name: &str| SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
    match value {
        Value::Object(fields) => {
            let field = |(name, value): (String, Value)| {
                if is_secret(&name) { (name, json!("[redacted]")) } else { (name, redacted(value)) }
            };
            fields.into_iter().map(field).collect()
        }
        Value::Array(items) => items.into_iter().map(redacted).collect(),
        Value::String(text) if text.contains("mcpb_") || text.contains("Bearer ") => json!("[redacted]"),
        Value::String(text) => redaction::redact(&text).into(),
        other => other,
    }
}
