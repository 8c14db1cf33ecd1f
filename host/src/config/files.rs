//! The files that a core may read. Each is granted when the user's files are loaded, so no traffic
//! can choose one.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tokio::sync::watch;

use super::pins::ToolPins;
use super::source::{FileVersion, Source};
use super::{devproxy, recording};
use crate::wasm::machine::Grant;

#[derive(Clone)]
pub(crate) struct FileGrants {
    /// It only grows, so a grant keeps its meaning for a core that still has older mocks.
    granted: Arc<Mutex<Vec<GrantedFile>>>,
    first_grant: Grant,
    pub(crate) max_output: usize,
}

#[derive(Clone)]
pub(crate) enum GrantedFile {
    Mocks(MocksFile),
    /// A mock's output, which is read each time.
    Output(Source),
    Recording(Arc<[u8]>),
    Pins(Arc<ToolPins>),
}

#[derive(Clone)]
pub(crate) struct MocksFile {
    pub(crate) source: Source,
    /// The one that `line` was made from.
    pub(crate) version: FileVersion,
    /// The mocks, as the core takes them.
    pub(crate) line: watch::Sender<String>,
}

impl FileGrants {
    pub(crate) fn new(first_grant: Grant, max_output: usize) -> Self {
        Self { granted: Arc::default(), first_grant, max_output }
    }

    pub(crate) fn grant_mocks(&self, source: Source, warnings: &mut Vec<String>) -> Result<Grant> {
        let version = source.version();
        let line = watch::Sender::new(self.read_mocks(&source, warnings)?);
        Ok(self.grant(GrantedFile::Mocks(MocksFile { source, version, line })))
    }

    /// Grants each file that a mock names as its output.
    pub(crate) fn read_mocks(&self, source: &Source, warnings: &mut Vec<String>) -> Result<String> {
        devproxy::read_mocks(source, &|output| self.grant_output(output), warnings)
    }

    pub(crate) fn get(&self, grant: Grant) -> Option<GrantedFile> {
        self.list().get(grant.checked_sub(self.first_grant)? as usize).cloned()
    }

    pub(crate) fn mocks(&self) -> Vec<MocksFile> {
        let as_mocks =
            |file: &GrantedFile| if let GrantedFile::Mocks(mocks) = file { Some(mocks.clone()) } else { None };
        self.list().iter().filter_map(as_mocks).collect()
    }

    fn grant_output(&self, source: Source) -> Grant {
        let known = self.list().iter().position(|file| matches!(file, GrantedFile::Output(known) if *known == source));
        known.map_or_else(|| self.grant(GrantedFile::Output(source)), |place| self.first_grant + place as Grant)
    }

    pub(crate) fn grant_recording(&self, path: &Path) -> Result<Grant> {
        Ok(self.grant(GrantedFile::Recording(recording::read_entries(path)?.into())))
    }

    pub(crate) fn grant_pins(&self, pins: Arc<ToolPins>) -> Grant {
        self.grant(GrantedFile::Pins(pins))
    }

    fn grant(&self, file: GrantedFile) -> Grant {
        let mut list = self.list();
        list.push(file);
        self.first_grant + (list.len() - 1) as Grant
    }

    fn list(&self) -> MutexGuard<'_, Vec<GrantedFile>> {
        self.granted.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
