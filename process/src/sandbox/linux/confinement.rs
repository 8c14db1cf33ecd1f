//! One tree's sandbox, from its preparation to the moment that the leader enters it.

use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::AccessFs;
use rustix::fs::{Mode, OFlags};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::BpfProgram;
use tempfile::TempDir;

use super::layout::Layout;
use super::namespace::{Namespace, check_namespaces};
use super::supervisor::Supervision;
use super::syscall::checked;
use super::{filter, rules};
use crate::sandbox::events::Observer;
use crate::sandbox::grants::Sandbox;

/// The kernel's `landlock_path_beneath_attr`.
#[repr(C, packed)]
struct PathRule {
    access: u64,
    folder: i32,
}

const PATH_RULE: libc::c_int = 1;

pub(crate) struct Confinement {
    namespace: Option<Namespace>,
    ruleset: OwnedFd,
    filter: BpfProgram,
    supervision: Option<Supervision>,
    folder: PathBuf,
}

impl Confinement {
    pub(crate) fn prepare(sandbox: &Sandbox, cwd: Option<&Path>, observer: Observer) -> io::Result<Self> {
        let has_namespace = match check_namespaces() {
            Err(error) if !sandbox.deny_read.is_empty() || !sandbox.deny_write.is_empty() => return Err(error),
            outcome => outcome.is_ok(),
        };
        let folder = create_home(sandbox)
            .map_err(|error| io::Error::other(format!("cannot create its home folder: {error}")))?;
        let layout = Layout::new(sandbox, folder.path(), cwd)?;
        Ok(Self {
            namespace: has_namespace.then(|| Namespace::new(&layout, folder.path())).transpose()?,
            ruleset: rules::build(sandbox, folder.path())?,
            filter: filter::build(sandbox, has_namespace).map_err(io::Error::other)?,
            supervision: sandbox.is_supervised().then(|| Supervision::start(sandbox, layout, observer)).transpose()?,
            folder: folder.keep(),
        })
    }

    /// The tree's home and temporary folder, which the caller must see removed.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Confines the calling process for good. It neither allocates nor locks, so it may follow a `fork`.
    #[allow(unsafe_code)]
    pub(crate) fn enter(&mut self) -> io::Result<()> {
        // Landlock judges a file when it is opened, so a descriptor that we inherited would be a way out.
        // SAFETY: the call takes no pointer, and closes nothing before `exec`.
        checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })?;
        self.namespace.as_mut().map_or(Ok(()), Namespace::enter)?;
        self.allow_own_proc()?;
        // Root would keep the power to load a module or to read the kernel's memory.
        let none = CapabilitySet::empty();
        thread::set_no_new_privs(true)?;
        thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        // SAFETY: the call takes no pointer.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0) })?;
        seccompiler::apply_filter(&self.filter).map_err(|_| io::Error::last_os_error())?;
        self.supervision.as_ref().map_or(Ok(()), Supervision::enter)
    }

    /// Runtimes read `/proc/self`, which exists only now. The rest of `/proc` shows others' command lines.
    #[allow(unsafe_code)]
    fn allow_own_proc(&self) -> io::Result<()> {
        // Left open, since the kernel would otherwise forget the folder, and its rule with it.
        let folder = rustix::fs::open(c"/proc/self", OFlags::PATH, Mode::empty())?.into_raw_fd();
        let rule = PathRule { access: (AccessFs::ReadFile | AccessFs::ReadDir).bits(), folder };
        // SAFETY: `rule` has the layout that the kernel reads, and outlives the call.
        checked(unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, self.ruleset.as_raw_fd(), PATH_RULE, &raw const rule, 0)
        })
        .map(drop)
    }
}

fn create_home(sandbox: &Sandbox) -> io::Result<TempDir> {
    let home =
        tempfile::Builder::new().prefix("mcp-sandbox-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
    for (name, text) in &sandbox.home_files {
        let file = home.path().join(name);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(file, text)?;
    }
    Ok(home)
}
