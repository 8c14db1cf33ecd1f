//! The files that a core may read. Each is granted when the user's files are loaded, so no traffic
//! can choose one.

mod source;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
pub(crate) use source::Source;
pub(crate) use source::Stamp;
use tokio::sync::watch;

use crate::channel::{Port, Slot};
use crate::log::log;
use crate::runtime::machine::{Event, FailureKind, Grant};
use crate::tool_pins::ToolPins;
use crate::{devproxy, recording};

pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const CHUNK_SIZE: usize = 256 * 1024;

#[derive(Clone)]
pub(crate) struct Files {
    /// It only grows, so a grant keeps its meaning for a core that still has older mocks.
    granted: Arc<Mutex<Vec<Granted>>>,
    first_grant: Grant,
    max_output: usize,
}

#[derive(Clone)]
enum Granted {
    Mocks(Mocks),
    /// A mock's output, which is read each time.
    Output(Source),
    Recording(Arc<[u8]>),
    Pins(Arc<ToolPins>),
}

#[derive(Clone)]
struct Mocks {
    source: Source,
    stamp: Stamp,
    line: watch::Sender<String>,
}

impl Files {
    pub(crate) fn new(first_grant: Grant, max_output: usize) -> Self {
        Self { granted: Arc::default(), first_grant, max_output }
    }

    pub(crate) fn grant_mocks(&self, source: Source, warnings: &mut Vec<String>) -> Result<Grant> {
        let stamp = source.stamp();
        let line = watch::Sender::new(devproxy::read_mocks(&source, self, warnings)?);
        Ok(self.grant(Granted::Mocks(Mocks { source, stamp, line })))
    }

    pub(crate) fn grant_output(&self, source: Source) -> Grant {
        let known = self.list().iter().position(|file| matches!(file, Granted::Output(known) if *known == source));
        known.map_or_else(|| self.grant(Granted::Output(source)), |place| self.first_grant + place as Grant)
    }

    pub(crate) fn grant_recording(&self, path: &Path) -> Result<Grant> {
        Ok(self.grant(Granted::Recording(recording::read_entries(path)?.into())))
    }

    pub(crate) fn grant_pins(&self, pins: Arc<ToolPins>) -> Grant {
        self.grant(Granted::Pins(pins))
    }

    /// Reloads mocks from now on. Call it inside the runtime.
    pub(crate) fn watch(&self) {
        for file in self.list().iter() {
            if let Granted::Mocks(mocks) = file {
                tokio::spawn(self.clone().reload(mocks.clone()));
            }
        }
    }

    pub(crate) fn open(&self, grant: Grant, slot: &mut Slot) -> Result<(), String> {
        let port = slot.port();
        let file = grant.checked_sub(self.first_grant).and_then(|place| self.list().get(place as usize).cloned());
        match file.ok_or_else(|| format!("there is no grant {grant}"))? {
            Granted::Mocks(mocks) => tokio::spawn(send_mocks(mocks.line.subscribe(), port)),
            Granted::Output(source) => tokio::spawn(send_output(source, self.max_output, port)),
            Granted::Pins(pins) => tokio::spawn(pins.serve(slot.output())),
            Granted::Recording(entries) => tokio::spawn(async move { send_whole(&entries, &port).await }),
        };
        Ok(())
    }

    fn grant(&self, file: Granted) -> Grant {
        let mut list = self.list();
        list.push(file);
        self.first_grant + (list.len() - 1) as Grant
    }

    fn list(&self) -> MutexGuard<'_, Vec<Granted>> {
        self.granted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Polls, which also works where editors replace the file, and on mounts that send no events.
    async fn reload(self, mut mocks: Mocks) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let files = self.clone();
            let Ok(current) = tokio::task::spawn_blocking(move || files.reload_if_changed(mocks)).await else { return };
            mocks = current;
        }
    }

    fn reload_if_changed(&self, Mocks { source, stamp: old, line }: Mocks) -> Mocks {
        let (stamp, mut warnings) = (source.stamp(), Vec::new());
        if stamp != old {
            match source.expect_regular().and_then(|()| devproxy::read_mocks(&source, self, &mut warnings)) {
                Ok(reloaded) => {
                    line.send_replace(reloaded);
                    warnings.iter().for_each(|warning| log!(Warn, "{warning}"));
                    log!(Info, "reloaded {source}");
                }
                Err(error) => log!(Warn, "{error:#}; the old mocks stay"),
            }
        }
        Mocks { source, stamp, line }
    }
}

async fn send_mocks(mut lines: watch::Receiver<String>, port: Port) {
    loop {
        let line = lines.borrow_and_update().clone();
        port.pass(Event::Data, line.into()).await;
        tokio::select! {
            Ok(()) = lines.changed() => {}
            () = port.closed() => return,
        }
    }
}

async fn send_output(source: Source, limit: usize, port: Port) {
    let read = move || source.expect_regular().and_then(|()| source.read(limit));
    match tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| Err(error.into())) {
        Ok(bytes) => send_whole(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes), &port).await,
        Err(error) => port.fail(FailureKind::Refused, format!("{error:#}")),
    }
}

async fn send_whole(bytes: &[u8], port: &Port) {
    for chunk in bytes.chunks(CHUNK_SIZE) {
        port.pass(Event::Data, chunk.into()).await;
    }
    port.end();
}
