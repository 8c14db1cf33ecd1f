//! seccomp's user notifications, and a look into the process that waits for one.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;
use std::{io, mem};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompFilter, SeccompRule};

use crate::sandbox::os::syscall::checked;

/// Each call's number, and the arguments for which it is watched; with no rule, it always is.
pub(super) type WatchedCalls = BTreeMap<libc::c_long, Vec<SeccompRule>>;

pub(super) struct Listener(OwnedFd);

/// A system call that waits for its reply.
pub(super) struct Notification(libc::seccomp_notif);

pub(super) enum Reply {
    Continue,
    Succeed,
    Fail(i32),
}

pub(super) fn filter(calls: WatchedCalls) -> Result<BpfProgram, BackendError> {
    // seccompiler has no action that notifies.
    let stand_in = SeccompAction::Trace(0);
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, stand_in.clone(), std::env::consts::ARCH.try_into()?)?;
    let (mut program, stand_in) = (BpfProgram::try_from(filter)?, u32::from(stand_in));
    for step in program.iter_mut().filter(|step| u32::from(step.code) == libc::BPF_RET && step.k == stand_in) {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(program)
}

/// Returns the listener's descriptor, which closes on `exec`.
pub(super) fn install(filter: &BpfProgram) -> io::Result<i32> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    // A signal must not restart a call that we are carrying out.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: seccompiler's instructions have the kernel's layout, and are only read.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) })
}

/// A copy of another process's descriptor.
pub(super) fn descriptor_of(process: i32, number: i32) -> io::Result<OwnedFd> {
    let process = pidfd_open(Pid::from_raw(process).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
    Ok(pidfd_getfd(process, number, PidfdGetfdFlags::empty())?)
}

/// A process chooses its own name, which need not be text.
pub(super) fn read_proc(path: &str) -> io::Result<String> {
    fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The number after `name` in a file of `/proc`.
pub(super) fn proc_field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok())
}

impl Listener {
    pub(super) fn new(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }

    /// None if the time is up, or the caller has died. It fails once no process is left.
    pub(super) fn next(&self, timeout: Option<Duration>) -> io::Result<Option<Notification>> {
        let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
        match poll(&mut watched, timeout.and_then(|time| Timespec::try_from(time).ok()).as_ref()) {
            Ok(0) | Err(Errno::INTR) => return Ok(None),
            outcome => outcome?,
        };
        if watched[0].revents().contains(PollFlags::HUP) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: the kernel wants all zeroes, which is a valid value, and fills in that very structure.
        unsafe {
            let mut call: libc::seccomp_notif = mem::zeroed();
            let outcome = libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call);
            Ok((outcome == 0).then_some(Notification(call)))
        }
    }

    /// If so, its thread's id was not somebody else's when it was used.
    pub(super) fn is_waiting(&self, call: &Notification) -> bool {
        // SAFETY: the request reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const call.0.id) == 0 }
    }

    pub(super) fn reply(&self, call: &Notification, reply: Reply) {
        let (error, flags) = match reply {
            Reply::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Reply::Succeed => (0, 0),
            Reply::Fail(errno) => (-errno, 0),
        };
        let reply = libc::seccomp_notif_resp { id: call.0.id, val: 0, error, flags };
        // SAFETY: the request reads that very structure. It fails only if the caller has died.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const reply) };
    }
}

impl Notification {
    pub(super) fn number(&self) -> libc::c_long {
        self.0.data.nr.into()
    }

    pub(super) fn argument(&self, index: usize) -> u64 {
        self.0.data.args[index]
    }

    /// The path of a file in the caller's folder of `/proc`.
    pub(super) fn proc_file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0.pid)
    }

    /// Reads what an argument points to, as far as the caller's memory goes.
    pub(super) fn read<'a>(&self, index: usize, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let length = File::open(self.proc_file("mem"))?.read_at(buffer, self.argument(index))?;
        Ok(&buffer[..length])
    }

    /// A copy of the descriptor that an argument names.
    pub(super) fn descriptor(&self, index: usize) -> io::Result<OwnedFd> {
        let process = proc_field(&read_proc(&self.proc_file("status"))?, "Tgid").ok_or(Errno::SRCH)?;
        descriptor_of(process as i32, self.argument(index) as i32)
    }
}
