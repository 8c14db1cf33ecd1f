//! Tells which paths a traced tree is about to be refused. The kernel tells only the tree.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::listener::Notification;
use crate::sandbox::events::Refusal;
use crate::sandbox::os::layout::{Access, Layout};
use crate::sandbox::os::system;

pub(super) struct PathCall {
    pub(super) number: libc::c_long,
    /// Which argument is the path. One before it is the folder that the path starts at.
    path: usize,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The argument after the path says for what.
    Open,
    Inspect,
    Read,
    Change,
    /// Makes or removes a name, which changes its folder.
    Name,
}

const fn call(number: libc::c_long, path: usize, purpose: Purpose) -> PathCall {
    PathCall { number, path, purpose }
}

pub(super) const CALLS: &[PathCall] = &[
    call(libc::SYS_openat, 1, Purpose::Open),
    call(libc::SYS_newfstatat, 1, Purpose::Inspect),
    call(libc::SYS_statx, 1, Purpose::Inspect),
    call(libc::SYS_faccessat, 1, Purpose::Inspect),
    call(libc::SYS_faccessat2, 1, Purpose::Inspect),
    call(libc::SYS_chdir, 0, Purpose::Inspect),
    call(libc::SYS_execve, 0, Purpose::Read),
    call(libc::SYS_fchmodat, 1, Purpose::Change),
    call(libc::SYS_mkdirat, 1, Purpose::Name),
    call(libc::SYS_unlinkat, 1, Purpose::Name),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_open, 0, Purpose::Open),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_stat, 0, Purpose::Inspect),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_lstat, 0, Purpose::Inspect),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_access, 0, Purpose::Inspect),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_chmod, 0, Purpose::Change),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_mkdir, 0, Purpose::Name),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_unlink, 0, Purpose::Name),
];

/// None where the call would fail outside the sandbox too.
pub(super) fn refusal(layout: &Layout, call: &Notification) -> Option<Refusal> {
    let known = CALLS.iter().find(|known| known.number == call.number())?;
    let path = path_of(call, known.path)?;
    // Runtimes look at the first three and do without, and Python does without its cache.
    if ["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder))
        || path.iter().any(|part| part == "__pycache__")
    {
        return None;
    }
    let flags = call.argument(known.path + 1) as i32;
    let purpose = match known.purpose {
        Purpose::Open if flags & libc::O_CREAT != 0 && !path.exists() => Purpose::Name,
        Purpose::Open if flags & libc::O_PATH != 0 => Purpose::Inspect,
        Purpose::Open if flags & libc::O_ACCMODE == libc::O_RDONLY => Purpose::Read,
        Purpose::Open => Purpose::Change,
        // Programs make a folder to be sure that it is there.
        Purpose::Name if path.is_dir() => Purpose::Inspect,
        purpose => purpose,
    };
    let path = if purpose == Purpose::Name { path.parent()?.to_owned() } else { path };
    let real = path.canonicalize().ok()?;
    match (purpose, layout.access(&real)) {
        (_, Some(Access::Write)) => None,
        (Purpose::Change | Purpose::Name, _) => Some(Refusal::Write(path)),
        (Purpose::Read, Some(Access::Read)) if is_private_setting(&real) => Some(Refusal::Read(path)),
        (_, Some(Access::Read)) => None,
        (Purpose::Inspect, None) if layout.folders.contains(&real) => None,
        _ => Some(Refusal::Read(path)),
    }
}

fn is_private_setting(path: &Path) -> bool {
    path.starts_with(system::SETTINGS) && path.metadata().is_ok_and(|found| found.mode() & 0o004 == 0)
}

fn path_of(call: &Notification, index: usize) -> Option<PathBuf> {
    let mut buffer = [0; libc::PATH_MAX as usize];
    let name = CStr::from_bytes_until_nul(call.read(index, &mut buffer).ok()?).ok().filter(|name| !name.is_empty())?;
    let name = Path::new(OsStr::from_bytes(name.to_bytes()));
    let folder = index.checked_sub(1).map_or(libc::AT_FDCWD, |folder| call.argument(folder) as i32);
    let start = match folder {
        _ if name.is_absolute() => PathBuf::new(),
        libc::AT_FDCWD => fs::read_link(call.proc_file("cwd")).ok()?,
        _ => fs::read_link(call.proc_file(&format!("fd/{folder}"))).ok()?,
    };
    Some(start.join(name).components().collect())
}
