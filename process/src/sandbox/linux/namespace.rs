//! A user and a mount namespace, whose root is a [`Layout`].
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::{io, ptr};

use rustix::fs::{self, Mode, OFlags};
use rustix::process;

use super::layout::{Access, Layout};
use super::syscall::checked;

/// All of it is worked out beforehand, since nothing may be allocated after a `fork`.
pub(super) struct Namespace {
    identity: Identity,
    /// Where the new root is put together.
    staging: CString,
    folders: Vec<CString>,
    files: Vec<CString>,
    /// Each text, and its link.
    links: Vec<(CString, CString)>,
    mounts: Vec<Mount>,
    cwd: CString,
}

struct Mount {
    /// None for an empty folder.
    source: Option<CString>,
    attributes: u64,
    target: CString,
    copy: Option<OwnedFd>,
}

/// The lines that map our user and group to themselves.
struct Identity([(&'static CStr, String); 3]);

/// Fails, with the cause and the remedy, if the kernel will not let us make them.
pub fn check_namespaces() -> io::Result<()> {
    static FAILURE: LazyLock<Option<io::Error>> = LazyLock::new(|| try_in_a_child().err());
    FAILURE.as_ref().map_or(Ok(()), |error| {
        Err(io::Error::other(format!(
            "the kernel refuses a user namespace ({error}); allow them with sysctl user.max_user_namespaces, \
             on Ubuntu with an AppArmor profile that gives this program `userns`, \
             or in a container with a seccomp profile that allows `unshare` and `mount`"
        )))
    })
}

/// AppArmor lets the namespace be made, and refuses only what is done in it.
fn try_in_a_child() -> io::Result<()> {
    let (mut command, identity) = (Command::new("/proc/self/exe"), Identity::ours());
    // SAFETY: the closure neither allocates nor locks, and `_exit` runs none of our code.
    unsafe {
        command.pre_exec(move || {
            identity.unshare()?;
            mount_empty(c"/proc", 0, c"")?;
            libc::_exit(0)
        });
    }
    // The wait fails if `reap_orphans` came first.
    command.spawn().map(|mut child| _ = child.wait())
}

impl Namespace {
    /// `staging` is any folder. It is covered only within the namespace.
    pub(super) fn new(layout: &Layout, staging: &Path) -> io::Result<Self> {
        let text = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let staged = |path: &Path| CString::new([staging, path].map(|path| path.as_os_str().as_bytes()).concat());
        let is_ours = |path: &Path| path.parent().is_some_and(|parent| layout.access(parent).is_none());
        let mount = |(path, access): (&Path, Access)| -> io::Result<Mount> {
            let (source, attributes) = match access {
                Access::Write => (Some(path), 0),
                Access::Read => (Some(path), libc::MOUNT_ATTR_RDONLY),
                Access::Denied if path.is_dir() => (None, 0),
                // A device on such a mount cannot be opened.
                Access::Denied => (Some("/dev/null".as_ref()), libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV),
            };
            Ok(Mount { source: source.map(text).transpose()?, attributes, target: staged(path)?, copy: None })
        };
        let files = layout.mounts.keys().filter(|path| is_ours(path) && !layout.folders.contains(*path));
        let links = layout.links.iter().filter(|(link, _)| is_ours(link));
        Ok(Self {
            identity: Identity::ours(),
            staging: text(staging)?,
            folders: layout.folders.iter().filter(|it| is_ours(it)).map(|it| staged(it)).collect::<Result<_, _>>()?,
            files: files.map(|path| staged(path)).collect::<Result<_, _>>()?,
            links: links.map(|(link, to)| Ok((text(to)?, staged(link)?))).collect::<io::Result<_>>()?,
            mounts: layout.mounts.iter().map(|(path, access)| mount((path, *access))).collect::<Result<_, _>>()?,
            cwd: text(&layout.cwd)?,
        })
    }

    pub(super) fn enter(&mut self) -> io::Result<()> {
        self.identity.unshare()?;
        // First, since the staging folder may be among them.
        self.mounts.iter_mut().try_for_each(Mount::take_copy)?;
        mount_empty(&self.staging, 0, c"mode=755")?;
        for folder in &self.folders {
            fs::mkdir(folder, Mode::RWXU)?;
        }
        for file in &self.files {
            fs::open(file, OFlags::CREATE | OFlags::CLOEXEC, Mode::empty())?;
        }
        for (text, link) in &self.links {
            fs::symlink(text, link)?;
        }
        set_attributes(libc::AT_FDCWD, &self.staging, libc::MOUNT_ATTR_RDONLY)?;
        self.mounts.iter_mut().try_for_each(Mount::attach)?;
        process::chdir(&self.staging)?;
        // SAFETY: the arguments are strings. The old root ends up on top of the new, and is then taken off.
        unsafe {
            checked(libc::syscall(libc::SYS_pivot_root, c".".as_ptr(), c".".as_ptr()))?;
            checked(libc::umount2(c".".as_ptr(), libc::MNT_DETACH))?;
        }
        Ok(process::chdir(&self.cwd)?)
    }
}

impl Mount {
    fn take_copy(&mut self) -> io::Result<()> {
        let Some(source) = &self.source else { return Ok(()) };
        let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_RECURSIVE as u32;
        // SAFETY: the path is a string, and the call returns a new descriptor.
        let copy = unsafe {
            OwnedFd::from_raw_fd(checked(libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, source.as_ptr(), flags))?)
        };
        set_attributes(self.copy.insert(copy).as_raw_fd(), c"", self.attributes)
    }

    fn attach(&mut self) -> io::Result<()> {
        let Some(copy) = self.copy.take() else { return mount_empty(&self.target, libc::MS_RDONLY, c"mode=0") };
        let (from, to, flags) = (copy.as_raw_fd(), self.target.as_ptr(), libc::MOVE_MOUNT_F_EMPTY_PATH);
        // SAFETY: both paths are strings.
        checked(unsafe { libc::syscall(libc::SYS_move_mount, from, c"".as_ptr(), libc::AT_FDCWD, to, flags) }).map(drop)
    }
}

impl Identity {
    fn ours() -> Self {
        let line = |id: u32| format!("{id} {id} 1");
        Self([
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", line(process::geteuid().as_raw())),
            (c"/proc/self/gid_map", line(process::getegid().as_raw())),
        ])
    }

    fn unshare(&self) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        checked(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) })?;
        for (file, line) in &self.0 {
            rustix::io::write(fs::open(*file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, line.as_bytes())?;
        }
        // What is mounted outside from now on would otherwise appear within, and be writable.
        let flags = libc::MS_REC | libc::MS_PRIVATE;
        // SAFETY: the path is a string, and the other pointers may be null for these flags.
        checked(unsafe { libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), flags, ptr::null()) }).map(drop)
    }
}

fn mount_empty(target: &CStr, flags: libc::c_ulong, options: &CStr) -> io::Result<()> {
    let kind = c"tmpfs".as_ptr();
    // SAFETY: each pointer is a string.
    checked(unsafe { libc::mount(kind, target.as_ptr(), kind, flags, options.as_ptr().cast()) }).map(drop)
}

/// On a mount, and on those below it.
fn set_attributes(folder: i32, path: &CStr, attr_set: u64) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (flags, size) = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, size_of_val(&attributes));
    // SAFETY: the path is a string, and `attributes` has the size that is given.
    let outcome =
        unsafe { libc::syscall(libc::SYS_mount_setattr, folder, path.as_ptr(), flags, &raw const attributes, size) };
    checked(outcome).map(drop)
}
