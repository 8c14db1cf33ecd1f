//! Our log. A thread writes it, so that an error stream that nobody reads cannot stop the bridge.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use clap::ValueEnum;
use mcp_bridge_common::{Throttle, redaction};

const QUEUED_LINES: usize = 2048;
pub(crate) const MAX_LINE: usize = 16 * 1024;
/// The oldest are forgotten first, and have long expired by then.
const MAX_SECRETS_LEARNED: usize = 64;

static LOGGER: OnceLock<Logger> = OnceLock::new();
static LEARNED: Mutex<Vec<String>> = Mutex::new(Vec::new());
static REFUSALS: Mutex<Throttle> = Mutex::new(Throttle::new());

thread_local! {
    /// Which of several servers this thread runs.
    static SERVER: RefCell<Option<String>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy, PartialEq, PartialOrd, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    #[value(alias = "off")]
    None,
    Error,
    #[value(alias = "warning")]
    Warn,
    #[value(alias = "information")]
    Info,
    #[value(alias = "trace")]
    Debug,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

struct Logger {
    level: Level,
    format: Format,
    /// Whether a text line begins with its time, which a person at a terminal does not need.
    is_timed: bool,
    started: Instant,
    secrets: Vec<String>,
    queue: SyncSender<Entry>,
    dropped: AtomicUsize,
}

enum Entry {
    Line(String),
    Prompt(String),
    Flush(SyncSender<()>),
}

/// `log!(Warn, "format", arguments…)`
macro_rules! log {
    ($level:ident, $($format:tt)*) => { $crate::log::emit($crate::log::Level::$level, &format!($($format)*)) };
}
pub(crate) use log;

/// `secrets` are blotted out of every line, even where a server has repeated them.
pub(crate) fn start(level: Level, format: Format, file: Option<&Path>, secrets: Vec<String>) -> Result<()> {
    let mut output: Box<dyn Write + Send> = match file {
        Some(path) => Box::new(
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .with_context(|| format!("cannot open {}", path.display()))?,
        ),
        None => Box::new(std::io::stderr()),
    };
    let (queue, entries) = sync_channel(QUEUED_LINES);
    let (name, mut has_failed) = (file.map(|path| printable(&path.to_string_lossy())), false);
    std::thread::spawn(move || {
        for entry in entries {
            match entry {
                Entry::Line(line) => {
                    if let Some((error, name)) = write_patiently(&mut output, line.as_bytes()).err().zip(name.as_ref())
                        && !std::mem::replace(&mut has_failed, true)
                    {
                        _ = writeln!(std::io::stderr(), "mcp-bridge: error: cannot write the log to {name}: {error}");
                    }
                }
                Entry::Prompt(line) => _ = write_patiently(&mut std::io::stderr(), line.as_bytes()),
                Entry::Flush(done) => _ = done.send(()),
            }
        }
    });
    let (secrets, started) = (spellings(secrets), Instant::now());
    let is_timed = file.is_some() || !std::io::stderr().is_terminal();
    LOGGER.get_or_init(|| Logger { level, format, is_timed, started, secrets, queue, dropped: AtomicUsize::new(0) });
    Ok(())
}

/// Marks the lines that this thread logs from now on.
pub(crate) fn speak_for(server: Option<String>) {
    SERVER.set(server);
}

/// What such a line begins with, in text.
pub(crate) fn server_mark() -> String {
    SERVER.with_borrow(|name| name.as_ref().map(|name| format!("[{}] ", printable(name))).unwrap_or_default())
}

/// Adds a secret that was not known at the start.
pub(crate) fn conceal(secret: &str) {
    let mut learned = LEARNED.lock().expect("no holder panics");
    for spelling in spellings(vec![secret.to_owned()]) {
        learned.retain(|known| *known != spelling);
        learned.insert(0, spelling);
    }
    learned.truncate(MAX_SECRETS_LEARNED);
}

fn spellings(mut secrets: Vec<String>) -> Vec<String> {
    secrets.retain(|secret| secret.len() >= redaction::SHORTEST_SECRET);
    // Inside JSON a secret may have been escaped.
    let in_json = |secret: &String| secret.replace('\\', r"\\").replace('"', "\\\"");
    let escaped: Vec<String> =
        secrets.iter().map(in_json).flat_map(|secret| [secret.replace('/', r"\/"), secret]).collect();
    secrets.extend(escaped);
    secrets.sort();
    secrets.dedup();
    secrets
}

pub(crate) fn emit(level: Level, text: &str) {
    if let Some(logger) = LOGGER.get().filter(|logger| level <= logger.level) {
        logger.enqueue(level, text);
    }
}

pub(crate) fn is_on(level: Level) -> bool {
    LOGGER.get().is_some_and(|logger| level <= logger.level)
}

/// A warning that a peer can cause as often as it likes. Only the first few of each `kind` are logged.
pub(crate) fn refusal(kind: &str, text: impl FnOnce() -> String) {
    let Some(logger) = LOGGER.get().filter(|logger| Level::Warn <= logger.level) else { return };
    let line = REFUSALS.lock().expect("no holder panics").admit(logger.started.elapsed(), kind, text);
    line.iter().for_each(|line| logger.enqueue(Level::Warn, line));
}

/// Information that the user needs at any level but `none`.
pub(crate) fn announce(text: &str) {
    if let Some(logger) = LOGGER.get().filter(|logger| logger.level != Level::None) {
        logger.enqueue(Level::Info, text);
    }
}

/// What the user must do. It goes to stderr at any level, and whole, since a URL in it has to work.
pub(crate) fn prompt(text: &str) {
    if let Some(logger) = LOGGER.get() {
        _ = logger.queue.try_send(Entry::Prompt(logger.line(Level::Info, text)));
    }
}

/// Why the bridge is stopping. This is shown at any level, and before the log has started.
pub(crate) fn fatal(text: &str) {
    match LOGGER.get() {
        Some(logger) => logger.enqueue(Level::Error, text),
        None => eprintln!("mcp-bridge: error: {}", printable(text)),
    }
}

pub(crate) fn flush() {
    let (done, wait) = sync_channel(1);
    if let Some(logger) = LOGGER.get() {
        _ = logger.queue.try_send(Entry::Flush(done.clone()));
        _ = wait.recv_timeout(Duration::from_millis(500));
    }
}

/// `text` without our secrets.
pub(crate) fn redacted(text: &str) -> Cow<'_, str> {
    with_secrets(|secrets| redaction::redact(text, secrets))
}

/// The same for what may not be text.
pub(crate) fn redacted_bytes(bytes: &[u8]) -> Vec<u8> {
    redaction::mask(bytes, &secrets_in(bytes))
}

pub(crate) fn secrets_in(bytes: &[u8]) -> Vec<Range<usize>> {
    with_secrets(|secrets| redaction::find(bytes, secrets))
}

fn with_secrets<T>(work: impl FnOnce(&mut dyn Iterator<Item = &str>) -> T) -> T {
    let learned = LEARNED.lock().expect("no holder panics");
    work(&mut LOGGER.get().into_iter().flat_map(|logger| &logger.secrets).chain(learned.iter()).map(String::as_str))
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

/// After `2>&1` the error stream is as non-blocking as we have made the output.
pub(crate) fn write_patiently(output: &mut dyn Write, mut bytes: &[u8]) -> std::io::Result<()> {
    while !bytes.is_empty() {
        match output.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                std::thread::sleep(Duration::from_millis(2))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl Logger {
    fn enqueue(&self, level: Level, text: &str) {
        let dropped = self.dropped.swap(0, Relaxed);
        let mut lines = if dropped == 0 {
            String::new()
        } else {
            self.line(Level::Warn, &format!("{dropped} log lines were dropped"))
        };
        lines += &self.line(level, &redacted(text));
        if self.queue.try_send(Entry::Line(lines)).is_err() {
            self.dropped.fetch_add(dropped + 1, Relaxed);
        }
    }

    fn line(&self, level: Level, text: &str) -> String {
        let text = &text[..text.floor_char_boundary(MAX_LINE)];
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        if self.format == Format::Json {
            let mut line = serde_json::json!({ "time": time.to_string(), "level": level, "message": text });
            if let Some(server) = SERVER.with_borrow(Clone::clone) {
                line["server"] = server.into();
            }
            return format!("{line}\n");
        }
        let time = if self.is_timed { format!("{time} ") } else { String::new() };
        let label = match level {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            _ => "",
        };
        format!("{time}mcp-bridge: {label}{}{}\n", server_mark(), printable(text))
    }
}
