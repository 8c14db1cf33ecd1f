//! Tells the user which grant a server lacked. WASI tells only the server, and only with a code.

use std::fmt::Arguments;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tracing::warn;

const MAX_LOGGED: u64 = 100;

/// Counts those of one instance.
#[derive(Clone, Default)]
pub(super) struct DenialLog(Arc<AtomicU64>);

impl DenialLog {
    pub(super) fn note_host(&self, host: &str, port: u16) {
        self.note(format_args!("reach {host:.255}:{port}, which is not among the hosts of --allow-net"));
    }

    pub(super) fn note_path(&self, path: &str, would_change: bool) {
        let (verb, flag) = if would_change { ("change", "--allow-write") } else { ("read", "--allow-read") };
        let path = &path[..path.floor_char_boundary(1024)];
        self.note(format_args!("{verb} {path:?}, which leads outside the folders of {flag}"));
    }

    fn note(&self, attempt: Arguments<'_>) {
        match self.0.fetch_add(1, Relaxed) {
            ..MAX_LOGGED => warn!("the server may not {attempt}"),
            MAX_LOGGED => warn!("the server's further refusals are not logged"),
            _ => {}
        }
    }
}
