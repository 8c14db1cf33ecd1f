//! Writes to a pipe or a device on a thread, so that a reader that stalls cannot stop the bridge.

use std::io::{Error, Result, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::time::Duration;

use tracing::error;

use crate::os::{blocking, private};

const MAX_UNWRITTEN: usize = 64 << 20;
/// At the end, what is left gets this long for each piece to be taken.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const PIECE: usize = 64 * 1024;

pub(crate) struct Spool {
    queue: Option<Sender<Vec<u8>>>,
    unwritten: Arc<AtomicUsize>,
    progress: Receiver<()>,
}

impl Spool {
    /// Even opening a named pipe waits for its reader.
    pub(crate) fn open(path: PathBuf) -> Self {
        let ((queue, lines), (written, progress)) = (channel::<Vec<u8>>(), sync_channel(1));
        let unwritten = Arc::<AtomicUsize>::default();
        let left = unwritten.clone();
        std::thread::spawn(move || {
            let write_all = || -> Result<()> {
                let mut file = private::create_file(&path)?;
                for line in lines {
                    for piece in line.chunks(PIECE) {
                        blocking::write_all(&mut file, piece)?;
                        left.fetch_sub(piece.len(), Relaxed);
                        _ = written.try_send(());
                    }
                }
                Ok(())
            };
            _ = write_all().inspect_err(|error| error!("cannot write {}: {error}", path.display()));
        });
        Self { queue: Some(queue), unwritten, progress }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        if self.unwritten.fetch_add(bytes.len(), Relaxed) > MAX_UNWRITTEN {
            // Its reader has had its time, and the bridge must not wait for it now.
            self.progress = sync_channel(0).1;
            return Err(Error::other("its reader is 64 MiB behind"));
        }
        let is_queued = self.queue.as_ref().is_some_and(|queue| queue.send(bytes.into()).is_ok());
        if is_queued { Ok(bytes.len()) } else { Err(Error::other("it cannot be written")) }
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.queue = None;
        while self.progress.recv_timeout(DRAIN_TIMEOUT).is_ok() {}
    }
}
