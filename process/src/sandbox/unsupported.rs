//! Systems that cannot confine a process.

use std::io;
use std::path::Path;

use super::events::Observer;
use super::grants::Sandbox;

pub fn sandbox_gaps(_: &Sandbox) -> io::Result<Vec<&'static str>> {
    Err(unsupported())
}

pub fn check_namespaces() -> io::Result<()> {
    Err(unsupported())
}

pub fn check_supervision() -> io::Result<()> {
    Err(unsupported())
}

pub(crate) enum Confinement {}

impl Confinement {
    pub(crate) fn prepare(_: &Sandbox, _: Option<&Path>, _: Observer) -> io::Result<Self> {
        Err(unsupported())
    }

    pub(crate) fn folder(&self) -> &Path {
        match *self {}
    }

    #[cfg(unix)]
    pub(crate) fn enter(&mut self) -> io::Result<()> {
        match *self {}
    }
}

fn unsupported() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "only Linux can confine a process")
}
