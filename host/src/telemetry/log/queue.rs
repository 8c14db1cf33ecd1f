//! A thread writes the log, so that an error stream that nobody reads cannot stop the bridge. Lines that do not fit
//! in its queue are dropped, and counted.

use std::io::{Write, stderr};
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::Level;

use super::format::{Formatter, printable};
use crate::os::appended_file::AppendedFile;
use crate::os::blocking;

const QUEUED_LINES: usize = 2048;
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Queue {
    formatter: Formatter,
    entries: SyncSender<Queued>,
    dropped: AtomicUsize,
}

enum Queued {
    Line(String),
    /// For stderr, wherever the log goes.
    Prompt(String),
    Flush(SyncSender<()>),
}

impl Queue {
    /// Without a file, it writes to stderr.
    pub(super) fn start(file: Option<&Path>, formatter: Formatter) -> Result<Self> {
        let output: Box<dyn Write + Send> = match file {
            Some(path) => {
                let file = AppendedFile::open(path, 0o666);
                Box::new(file.with_context(|| format!("cannot open {}", path.display()))?)
            }
            None => Box::new(stderr()),
        };
        let ((entries, queued), name) =
            (sync_channel(QUEUED_LINES), file.map(|path| printable(&path.to_string_lossy())));
        std::thread::spawn(move || write_entries(queued, output, name));
        Ok(Self { formatter, entries, dropped: AtomicUsize::new(0) })
    }

    pub(super) fn push(&self, level: Level, text: &str) {
        let dropped = self.dropped.swap(0, Relaxed);
        let mut lines = match dropped {
            0 => String::new(),
            _ => self.formatter.line(Level::WARN, &format!("{dropped} log lines were dropped")),
        };
        lines += &self.formatter.line(level, text);
        if self.entries.try_send(Queued::Line(lines)).is_err() {
            self.dropped.fetch_add(dropped + 1, Relaxed);
        }
    }

    pub(super) fn push_prompt(&self, text: &str) {
        _ = self.entries.try_send(Queued::Prompt(self.formatter.line(Level::INFO, text)));
    }

    pub(super) fn flush(&self) {
        let (done, wait) = sync_channel(1);
        // A clone, so that the writer gets its time even if the queue is full.
        _ = self.entries.try_send(Queued::Flush(done.clone()));
        _ = wait.recv_timeout(FLUSH_TIMEOUT);
    }
}

/// Only the first failure to write to the file is reported.
fn write_entries(entries: Receiver<Queued>, mut output: impl Write, mut file_name: Option<String>) {
    for entry in entries {
        match entry {
            Queued::Line(line) => {
                if let Err(error) = blocking::write_all(&mut output, line.as_bytes())
                    && let Some(name) = file_name.take()
                {
                    _ = writeln!(stderr(), "mcp-bridge: error: cannot write the log to {name}: {error}");
                }
            }
            Queued::Prompt(line) => _ = blocking::write_all(&mut stderr(), line.as_bytes()),
            Queued::Flush(done) => _ = done.send(()),
        }
    }
}
