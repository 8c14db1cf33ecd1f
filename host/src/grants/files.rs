//! Granted files as channels.

use std::time::Duration;

use tokio::sync::watch;
use tracing::{info, warn};

use super::pins;
use crate::channel::{ChannelHandle, EventSender};
use crate::config::BYTE_ORDER_MARK;
use crate::config::files::{FileGrants, GrantedFile, MocksFile};
use crate::config::source::Source;
use crate::wasm::machine::{Event, FailureKind, Grant};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const CHUNK_SIZE: usize = 256 * 1024;

pub(super) fn open(files: &FileGrants, grant: Grant, handle: &mut ChannelHandle) -> Result<(), String> {
    let to_core = handle.to_core();
    match files.get(grant).ok_or_else(|| format!("there is no grant {grant}"))? {
        GrantedFile::Mocks(mocks) => tokio::spawn(send_mocks(mocks.line.subscribe(), to_core)),
        GrantedFile::Output(source) => tokio::spawn(send_output(source, files.max_output, to_core)),
        GrantedFile::Pins(stored) => tokio::spawn(pins::serve(stored, handle.output())),
        GrantedFile::Recording(entries) => tokio::spawn(async move { send_whole(&entries, &to_core).await }),
    };
    Ok(())
}

/// Reloads mocks from now on. Call it inside the runtime.
pub(super) fn watch(files: &FileGrants) {
    for mocks in files.mocks() {
        tokio::spawn(keep_reloading(files.clone(), mocks));
    }
}

/// Polls, which also works where editors replace the file, and on mounts that send no events.
async fn keep_reloading(files: FileGrants, mut mocks: MocksFile) {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let files = files.clone();
        let Ok(current) = tokio::task::spawn_blocking(move || reload_if_changed(&files, mocks)).await else { return };
        mocks = current;
    }
}

fn reload_if_changed(files: &FileGrants, MocksFile { source, version: old, line }: MocksFile) -> MocksFile {
    let (version, mut warnings) = (source.version(), Vec::new());
    if version != old {
        match source.expect_regular().and_then(|()| files.read_mocks(&source, &mut warnings)) {
            Ok(reloaded) => {
                line.send_replace(reloaded);
                warnings.iter().for_each(|warning| warn!("{warning}"));
                info!("reloaded {source}");
            }
            Err(error) => warn!("{error:#}; the previous mocks stay in use"),
        }
    }
    MocksFile { source, version, line }
}

async fn send_mocks(mut lines: watch::Receiver<String>, to_core: EventSender) {
    loop {
        let line = lines.borrow_and_update().clone();
        to_core.send_bytes(Event::Data, line.into()).await;
        tokio::select! {
            Ok(()) = lines.changed() => {}
            () = to_core.closed() => return,
        }
    }
}

async fn send_output(source: Source, limit: usize, to_core: EventSender) {
    let read = move || source.expect_regular().and_then(|()| source.read(limit));
    match tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| Err(error.into())) {
        Ok(bytes) => send_whole(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes), &to_core).await,
        Err(error) => to_core.fail(FailureKind::Refused, format!("{error:#}")),
    }
}

pub(super) async fn send_whole(bytes: &[u8], to_core: &EventSender) {
    for chunk in bytes.chunks(CHUNK_SIZE) {
        to_core.send_bytes(Event::Data, chunk.into()).await;
    }
    to_core.end();
}
