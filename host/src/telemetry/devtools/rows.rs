//! Turns lines of traffic into the protocol's events: rows of the Network panel, and console entries.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::history::{History, TrafficLine, clipped};
use crate::telemetry::log::printable;
use crate::wasm::machine::{Direction, Role};

/// Text is named after its beginning.
const MAX_TEXT_IN_NAME: usize = 80;
const MAX_CONSOLE_ENTRY: usize = 16 * 1024;
/// Milliseconds. With 0, the panel counts the whole wait as "Stalled".
const AT_ONCE: f64 = 0.001;

/// What one viewer has been shown.
pub(super) struct Rows {
    site: String,
    /// By exchange.
    awaiting_answer: HashMap<u64, Row>,
    events: Vec<Value>,
}

struct Row {
    /// `LINE.EXCHANGE`: enough to find its bodies in the history.
    id: String,
    url: String,
    started: f64,
}

/// How the URL of every row begins.
pub(super) fn site(target: &str) -> String {
    let scheme = if target.starts_with("http://") || target.starts_with("https://") { "" } else { "stdio://" };
    format!("{scheme}{}", in_path(&clipped(target.trim_end_matches('/'), 1024)))
}

/// The line that opened a row.
pub(super) fn payload(history: &History, row: &str) -> Option<Arc<TrafficLine>> {
    let (opening, _) = parse_id(row)?;
    history.since(opening).next().filter(|(number, _)| *number == opening).map(|(_, line)| line.clone())
}

/// The line that ended a row.
pub(super) fn response(history: &History, row: &str) -> Option<Arc<TrafficLine>> {
    let (opening, exchange) = parse_id(row)?;
    let mut lines = history.since(opening).map(|(_, line)| line);
    lines.find(|line| line.exchange == exchange && line.role != Role::Request).cloned()
}

impl Rows {
    pub(super) fn new(site: String) -> Self {
        Self { site, awaiting_answer: HashMap::new(), events: Vec::new() }
    }

    pub(super) fn handle_line(&mut self, number: u64, line: &TrafficLine) {
        let ends_request = matches!(line.role, Role::Answer | Role::Unanswered);
        let requested = ends_request.then(|| self.awaiting_answer.remove(&line.exchange)).flatten();
        let row = requested.unwrap_or_else(|| self.open(number, line));
        self.log_problems(&row, line);
        let ended = row.started + line.duration.unwrap_or_default();
        match line.role {
            Role::Request => _ = self.awaiting_answer.insert(line.exchange, row),
            Role::Unanswered => self.fail(&row, ended, line.failure.as_deref().unwrap_or("never answered")),
            Role::Answer | Role::Notification | Role::Text => self.finish(&row, ended, line),
        }
    }

    /// The history has moved on by `count` lines that this viewer never got.
    pub(super) fn handle_gap(&mut self, count: u64, time: f64) {
        for row in std::mem::take(&mut self.awaiting_answer).into_values() {
            self.fail(&row, time, "the view fell behind");
        }
        self.log("warning", &format!("{count} earlier lines of traffic are no longer kept"), time, None);
    }

    pub(super) fn poll_events(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.events)
    }

    fn open(&mut self, number: u64, line: &TrafficLine) -> Row {
        let (method, prefix) = match line.direction {
            Direction::ToServer => ("STDIN", ""),
            Direction::FromServer => ("STDOUT", "← "),
            Direction::Diagnostics => ("STDERR", "stderr: "),
        };
        let name = match line.role {
            Role::Text => clipped(&line.body, MAX_TEXT_IN_NAME),
            _ if line.title.is_empty() => format!("answer to {}", line.id),
            _ => line.title.clone(),
        };
        let row = Row {
            id: format!("{number}.{}", line.exchange),
            // The Name column shows only what follows the last slash.
            url: format!("{}/{prefix}{}", self.site, in_path(&name).replace('/', ".")),
            started: line.time - line.duration.unwrap_or_default(),
        };
        let mut request = json!({ "url": row.url, "method": method, "headers": headers(line) });
        if line.role == Role::Request || line.direction == Direction::ToServer {
            request["hasPostData"] = true.into();
            request["postData"] = line.body.as_str().into();
        }
        let params = json!({
            "requestId": row.id, "loaderId": "", "documentURL": self.site, "request": request, "type": "Fetch",
            "timestamp": row.started, "wallTime": row.started, "initiator": { "type": "other" },
        });
        self.emit("Network.requestWillBeSent", params);
        row
    }

    fn finish(&mut self, row: &Row, time: f64, line: &TrafficLine) {
        let (status, status_text) = match (line.direction, line.role) {
            (Direction::Diagnostics, _) => (500, "stderr"),
            (Direction::ToServer, Role::Notification | Role::Text) => (202, "Accepted"),
            _ => (200, line.failure.as_deref().unwrap_or("OK")),
        };
        // A response's URL replaces its request's, which is how a row gets its marks.
        let mocked = if line.is_made_up { " (mocked)" } else { "" };
        let failed = if line.failure.is_some() { " (error)" } else { "" };
        let waited = ((time - row.started) * 1e3).max(AT_ONCE);
        let timing = json!({
            "requestTime": row.started, "sendStart": AT_ONCE, "sendEnd": AT_ONCE,
            "receiveHeadersStart": waited, "receiveHeadersEnd": waited,
            "proxyStart": -1, "proxyEnd": -1, "dnsStart": -1, "dnsEnd": -1, "connectStart": -1, "connectEnd": -1,
            "sslStart": -1, "sslEnd": -1, "workerStart": -1, "workerReady": -1,
        });
        let response = json!({
            "url": format!("{}{mocked}{failed}", row.url), "status": status, "statusText": status_text,
            "headers": headers(line), "mimeType": line.media_type(), "charset": "utf-8", "timing": timing,
            "encodedDataLength": 0,
        });
        let (id, size) = (&row.id, line.size);
        self.emit(
            "Network.responseReceived",
            json!({ "requestId": id, "loaderId": "", "timestamp": time, "type": "Fetch", "response": response }),
        );
        self.emit(
            "Network.dataReceived",
            json!({ "requestId": id, "timestamp": time, "dataLength": size, "encodedDataLength": size }),
        );
        self.emit("Network.loadingFinished", json!({ "requestId": id, "timestamp": time, "encodedDataLength": size }));
    }

    fn fail(&mut self, row: &Row, time: f64, reason: &str) {
        let params = json!({ "requestId": row.id, "timestamp": time, "type": "Fetch", "errorText": reason });
        self.emit("Network.loadingFailed", params);
    }

    fn log_problems(&mut self, row: &Row, line: &TrafficLine) {
        if line.direction == Direction::Diagnostics {
            self.log("error", &line.body, line.time, Some(row));
        }
        if let (Role::Answer, Some(failure)) = (line.role, &line.failure) {
            self.log("error", &format!("{}: {failure}", line.title), line.time, Some(row));
        }
        if let Some(slip) = &line.slip {
            self.log("warning", slip, line.time, Some(row));
        }
    }

    fn log(&mut self, level: &str, text: &str, time: f64, row: Option<&Row>) {
        let text = clipped(text, MAX_CONSOLE_ENTRY);
        let mut entry = json!({ "source": "other", "level": level, "text": text, "timestamp": time * 1e3 });
        if let Some(row) = row {
            entry["networkRequestId"] = row.id.as_str().into();
        }
        self.emit("Log.entryAdded", json!({ "entry": entry }));
    }

    fn emit(&mut self, method: &str, params: Value) {
        self.events.push(json!({ "method": method, "params": params }));
    }
}

fn parse_id(row: &str) -> Option<(u64, u64)> {
    let (number, exchange) = row.split_once('.')?;
    Some((number.parse().ok()?, exchange.parse().ok()?))
}

fn headers(line: &TrafficLine) -> Value {
    let mut headers = json!({ "Content-Type": line.media_type(), "Server-Connection": line.connection.to_string() });
    if !line.id.is_empty() {
        headers["Message-Id"] = line.id.as_str().into();
    }
    headers
}

/// `text` with nothing that would end a URL's path.
fn in_path(text: &str) -> String {
    printable(text).replace('?', "%3F").replace('#', "%23")
}
