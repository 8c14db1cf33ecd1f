//! The file system as a tree sees it: its grants at their usual paths, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{self, Component, Path, PathBuf};
use std::{fs, io};

use super::system;
use crate::sandbox::grants::Sandbox;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// No path in it leads through a link.
#[derive(Default)]
pub(super) struct Layout {
    /// A folder comes before what lies in it.
    pub(super) mounts: BTreeMap<PathBuf, Access>,
    /// Those that are passed on the way to a mount, each with its text.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    /// Those that are passed on the way, and the working directory.
    pub(super) folders: BTreeSet<PathBuf>,
    pub(super) cwd: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Denied,
    Read,
    Write,
}

impl Layout {
    pub(super) fn new(sandbox: &Sandbox, home: &Path, cwd: Option<&Path>) -> io::Result<Self> {
        let mut layout = Self::default();
        // Landlock picks the parts of the last two that may be opened.
        let of_system = [system::FOLDERS, system::DEVICES, system::KERNEL_VIEWS, &[system::SETTINGS, "/proc"]];
        for path in of_system.concat() {
            _ = layout.grant(path.as_ref(), Access::Read);
        }
        sandbox.read.iter().chain(&sandbox.installed).try_for_each(|path| layout.grant(path, Access::Read))?;
        sandbox.write.iter().map(AsRef::as_ref).chain([home]).try_for_each(|path| layout.grant(path, Access::Write))?;
        sandbox.deny_write.iter().try_for_each(|path| layout.restrict(path, Access::Read))?;
        sandbox.deny_read.iter().try_for_each(|path| layout.restrict(path, Access::Denied))?;
        layout.links.extend(system::DESCRIPTOR_LINKS.map(|(link, text)| (link.into(), text.into())));
        layout.cwd = layout.follow(cwd.unwrap_or(".".as_ref())).unwrap_or_else(|_| "/".into());
        layout.folders.insert(layout.cwd.clone());
        Ok(layout)
    }

    /// None outside every mount.
    pub(super) fn access(&self, path: &Path) -> Option<Access> {
        path.ancestors().find_map(|mount| self.mounts.get(mount)).copied()
    }

    /// Grants add up, so a narrower one within a wider one changes nothing.
    fn grant(&mut self, path: &Path, access: Access) -> io::Result<()> {
        let real = self.follow(path).map_err(|error| named(path, &error))?;
        if !self.access(&real).is_some_and(|given| given == access || given == Access::Write) {
            self.mounts.retain(|mount, _| !mount.starts_with(&real));
            self.mounts.insert(real, access);
        }
        Ok(())
    }

    fn restrict(&mut self, path: &Path, access: Access) -> io::Result<()> {
        let real = path.canonicalize().map_err(|error| named(path, &error))?;
        if !self.access(&real).is_some_and(|given| given != access && given != Access::Denied) {
            return Ok(());
        }
        // A mount point cannot be renamed, which would make room for another folder at its path.
        for folder in real.ancestors().skip(1) {
            if self.access(folder) == Some(Access::Write) {
                self.mounts.insert(folder.to_owned(), Access::Write);
            }
        }
        self.mounts.retain(|mount, _| !mount.starts_with(&real));
        self.mounts.insert(real, access);
        Ok(())
    }

    /// Where a path leads. It notes the folders and links on the way.
    fn follow(&mut self, path: &Path) -> io::Result<PathBuf> {
        let (mut real, mut rest, mut links) = (PathBuf::new(), path::absolute(path)?, 0);
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { return Ok(real) };
            let mut next = parts.as_path().to_owned();
            if part == Component::ParentDir {
                real.pop();
            } else if part != Component::CurDir {
                real.push(part);
                let kind = real.symlink_metadata()?.file_type();
                if kind.is_symlink() {
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(io::Error::from_raw_os_error(libc::ELOOP));
                    }
                    let text = fs::read_link(&real)?;
                    next = text.join(next);
                    self.links.insert(real.clone(), text);
                    real.pop();
                } else if kind.is_dir() && !self.folders.contains(&real) {
                    self.folders.insert(real.clone());
                }
            }
            rest = next;
        }
    }
}

fn named(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}
