//! A file to read, and how far whoever named it is trusted.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

#[derive(Clone, PartialEq)]
pub(crate) struct Source {
    path: PathBuf,
    /// The real path of a folder that neither this file nor any that it names may lie outside.
    confined_to: Option<PathBuf>,
}

/// Differs once a file has been written to.
pub(crate) type FileVersion = Option<(SystemTime, u64)>;

/// Polling also works where editors replace a file, and on mounts that send no events.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Tells when a file has been written to.
pub(crate) struct FileWatch {
    pub(crate) source: Source,
    version: FileVersion,
}

impl FileWatch {
    /// Make it before the file is first read.
    pub(crate) fn new(path: &Path) -> Self {
        let source = Source::trusted(path);
        Self { version: source.version(), source }
    }

    /// Since this was last asked.
    pub(crate) fn has_changed(&mut self) -> bool {
        let version = self.source.version();
        std::mem::replace(&mut self.version, version) != version
    }
}

impl Source {
    pub(crate) fn trusted(path: &Path) -> Self {
        Self { path: path.into(), confined_to: None }
    }

    /// A file that the user did not name, and that may come from a stranger.
    pub(crate) fn found(folder: &Path, name: &str) -> Result<Self> {
        Ok(Self { path: folder.join(name), confined_to: Some(Path::new(".").join(folder).canonicalize()?) })
    }

    pub(crate) fn is_trusted(&self) -> bool {
        self.confined_to.is_none()
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The file that this one means by `reference`.
    pub(crate) fn refer(&self, reference: &str) -> Result<Self> {
        let source = Self { path: self.path.with_file_name(reference), confined_to: self.confined_to.clone() };
        source.check_confinement()?;
        Ok(source)
    }

    pub(crate) fn read(&self, limit: usize) -> Result<Vec<u8>> {
        // Again, since a link may have taken the file's place.
        self.check_confinement()?;
        let mut bytes = Vec::new();
        File::open(&self.path)
            .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {self}"))?;
        ensure!(bytes.len() <= limit, "{self} is larger than {limit} bytes");
        Ok(bytes)
    }

    /// Opening or reading a pipe or a device may never end.
    pub(crate) fn expect_regular(&self) -> Result<()> {
        ensure!(self.path.metadata().map_or(true, |metadata| metadata.is_file()), "{self} is not a regular file");
        Ok(())
    }

    pub(crate) fn version(&self) -> FileVersion {
        let metadata = self.path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some((metadata.modified().ok()?, metadata.len()))
    }

    fn check_confinement(&self) -> Result<()> {
        let Some(confined_to) = &self.confined_to else { return Ok(()) };
        let real = Path::new(".").join(&self.path).ancestors().find_map(|path| path.canonicalize().ok());
        ensure!(
            real.is_some_and(|real| real.starts_with(confined_to)),
            "{self} lies outside the config's folder; if you trust the config, name it with -c"
        );
        Ok(())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
