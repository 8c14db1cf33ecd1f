//! A file that lines are added to, and that logrotate may move away or cut short at any time.

use std::fs::File;
use std::io::{Result, Write};
use std::path::{Path, PathBuf};

pub(crate) struct AppendedFile {
    path: PathBuf,
    /// Of a new one, on Unix.
    mode: u32,
    file: File,
}

impl AppendedFile {
    pub(crate) fn open(path: &Path, mode: u32) -> Result<Self> {
        Ok(Self { file: open(path, mode)?, path: path.into(), mode })
    }
}

impl Write for AppendedFile {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        if !is_at(&self.file, &self.path) {
            self.file = open(&self.path, self.mode)?;
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

#[cfg(unix)]
fn open(path: &Path, mode: u32) -> Result<File> {
    std::os::unix::fs::OpenOptionsExt::mode(File::options().create(true).append(true), mode).open(path)
}

#[cfg(windows)]
fn open(path: &Path, _: u32) -> Result<File> {
    File::options().create(true).append(true).open(path)
}

#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    file.metadata()
        .ok()
        .zip(path.metadata().ok())
        .is_some_and(|(open, named)| (open.dev(), open.ino()) == (named.dev(), named.ino()))
}

#[cfg(windows)]
fn is_at(_: &File, path: &Path) -> bool {
    path.exists()
}
