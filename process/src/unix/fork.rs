//! Turns one spawn into two processes: the watchdog, and the leader as its child.
//!
//! The fork happens just before `exec`, so both programs load at the same time, the watchdog adds
//! next to nothing to the leader's start, and a failed `exec` of either is the spawn's error.

use std::ffi::{CStr, CString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{io, ptr};

use rustix::process::{self, Pid, Signal};
use tokio::process::Command;

use super::watchdog;
use crate::sandbox::Confinement;

#[allow(unsafe_code)]
pub(super) fn under_watchdog(
    command: &mut Command,
    socket: OwnedFd,
    shares_terminal: bool,
    mut confinement: Option<Confinement>,
) -> io::Result<()> {
    let executable = own_executable()?;
    let folder = confinement.as_ref().map(|confinement| confinement.folder().as_os_str().as_bytes());
    let folder = folder.map(CString::new).transpose()?;
    let split = move || {
        // A session of its own lets the watchdog survive a signal to our whole process group.
        if !shares_terminal {
            process::setsid()?;
        }
        let watchdog = process::getpid();
        // Older qemu refuses this, as in a container for another processor. The process group is then the only hold.
        #[cfg(target_os = "linux")]
        let _ = process::set_child_subreaper(Some(watchdog));
        // SAFETY: this process has one thread, and both sides go straight on to `exec`.
        let forked = unsafe { libc::fork() };
        if forked < 0 {
            return Err(io::Error::last_os_error());
        }
        let Some(leader) = Pid::from_raw(forked) else {
            become_leader(watchdog, shares_terminal)?;
            return confinement.as_mut().map_or(Ok(()), Confinement::enter);
        };
        let failure = become_watchdog(&executable, &socket, leader, folder.as_deref(), shares_terminal);
        _ = process::kill_process(leader, Signal::KILL);
        failure
    };
    // SAFETY: `split` makes only async-signal-safe calls: it neither allocates nor locks.
    unsafe { command.pre_exec(split) };
    Ok(())
}

fn become_leader(watchdog: Pid, shares_terminal: bool) -> io::Result<()> {
    if !shares_terminal {
        process::setpgid(None, None)?;
    }
    #[cfg(target_os = "linux")]
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(watchdog) {
        return Err(io::ErrorKind::Interrupted.into());
    }
    Ok(())
}

/// Returns only if it fails.
#[allow(unsafe_code)]
fn become_watchdog(
    executable: &CStr,
    socket: &OwnedFd,
    leader: Pid,
    folder: Option<&CStr>,
    shares_terminal: bool,
) -> io::Result<()> {
    watchdog::block_signals();
    if shares_terminal {
        process::setsid()?;
    }
    rustix::io::write(socket, &leader.as_raw_pid().to_ne_bytes())?;
    rustix::stdio::dup2_stdin(socket)?;
    let id = rustix::path::DecInt::new(leader.as_raw_pid());
    let arguments =
        [watchdog::NAME.as_ptr(), id.as_c_str().as_ptr(), folder.map_or(ptr::null(), CStr::as_ptr), ptr::null()];
    // SAFETY: nothing here uses the closed descriptors, which are the leader's pipes; `arguments`
    // ends in a null pointer, and its strings outlive the call.
    unsafe {
        libc::close(libc::STDOUT_FILENO);
        libc::close(libc::STDERR_FILENO);
        libc::execv(executable.as_ptr(), arguments.as_ptr());
    }
    Err(io::Error::last_os_error())
}

fn own_executable() -> io::Result<CString> {
    let path = if cfg!(target_os = "linux") {
        // Still runs after an upgrade has replaced the file.
        "/proc/self/exe".into()
    } else {
        std::env::current_exe()?
    };
    Ok(CString::new(path.into_os_string().into_vec())?)
}
