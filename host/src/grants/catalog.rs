//! The file in which a lazy server's lists are kept. Its content is the core's, version and all.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracing::warn;

use super::files::send_whole;
use crate::channel::OutputReceiver;
use crate::config::source::Source;
use crate::os::private;

const MAX_SIZE: usize = 64 << 20;

/// Gives what is stored, and then stores each line that the core writes, in the place of the last.
pub(super) async fn serve(path: PathBuf, mut from_core: OutputReceiver) {
    let source = Source::trusted(&path);
    let stored = tokio::task::spawn_blocking(move || source.read(MAX_SIZE).unwrap_or_default()).await;
    send_whole(&stored.unwrap_or_default(), from_core.to_core()).await;
    let mut unread = Vec::new();
    while let Some(bytes) = from_core.next().await.filter(|_| unread.len() <= MAX_SIZE) {
        unread.extend(bytes);
        let Some(lines) = unread.strip_suffix(b"\n") else { continue };
        let (line, path) = (lines.rsplit(|byte| *byte == b'\n').next().unwrap_or_default().to_vec(), path.clone());
        unread.clear();
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || store(&path, &line)).await {
            warn!("the server's catalog cannot be stored, so the next run will start it for a list: {error:#}");
        }
    }
}

/// Other bridges may store the same one meanwhile, so each has a draft of its own.
fn store(path: &Path, content: &[u8]) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    private::create_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    Ok(draft.persist(path).map(drop)?)
}
