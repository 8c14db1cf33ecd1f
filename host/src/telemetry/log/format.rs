//! A line of the log, as text or as JSON.

use std::cell::RefCell;
use std::time::SystemTime;

use tracing::Level;

pub(crate) const MAX_LINE: usize = 16 * 1024;

thread_local! {
    /// Which server of a set this thread runs.
    static SERVER: RefCell<Option<String>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(super) struct Formatter {
    pub(super) format: Format,
    /// Whether a text line begins with its time, which a person at a terminal does not need.
    pub(super) is_timed: bool,
}

impl Formatter {
    pub(super) fn line(&self, level: Level, text: &str) -> String {
        let text = &text[..text.floor_char_boundary(MAX_LINE)];
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        if self.format == Format::Json {
            let level = level.as_str().to_ascii_lowercase();
            let mut line = serde_json::json!({ "time": time.to_string(), "level": level, "message": text });
            if let Some(server) = SERVER.with_borrow(Clone::clone) {
                line["server"] = server.into();
            }
            return format!("{line}\n");
        }
        let time = if self.is_timed { format!("{time} ") } else { String::new() };
        let label = match level {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        format!("{time}mcp-bridge: {label}{}{}\n", server_mark(), printable(text))
    }
}

/// Marks the lines that this thread logs from now on.
pub(crate) fn set_server(server: Option<String>) {
    SERVER.set(server);
}

/// What such a line begins with, in text.
pub(crate) fn server_mark() -> String {
    SERVER.with_borrow(|name| name.as_ref().map(|name| format!("[{}] ", printable(name))).unwrap_or_default())
}

/// `text` on one line, with nothing in it that a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\t' {
            line.extend(character.escape_default())
        } else {
            line.push(character)
        }
    }
    line
}
