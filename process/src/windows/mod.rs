//! Windows: each leader starts in a job object that kills its members when its handle closes, which
//! the system also does when this process is killed.
//!
//! The standard library runs `.cmd` and `.bat` files through `cmd.exe` and escapes their arguments,
//! so that they stay text. It refuses one that it cannot escape: one with a line break.

mod signals;

use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{io, ptr};

use tokio::process::{Child, Command};
use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS, RtlNtStatusToDosError};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED};

use crate::Stop;
use crate::sandbox::Confinement;
pub use signals::Signals;

/// The exit code of a killed tree: what a shell shows for SIGKILL.
const KILLED: u32 = 137;

// The standard library keeps no handle to the main thread, so the process is resumed as a whole.
#[allow(unsafe_code)]
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// Does nothing: Windows needs no watchdog.
pub fn take_over_if_helper() {}

/// Does nothing: Windows has no zombies.
pub fn reap_orphans() {}

#[derive(Debug)]
pub(crate) struct TreeGuard {
    job: OwnedHandle,
    /// The leader's console process group. A foreground child is in ours, and gets our events.
    group: Option<u32>,
}

#[allow(unsafe_code)]
pub(crate) fn spawn(mut command: Command, foreground: bool, _: Option<Confinement>) -> io::Result<(Child, TreeGuard)> {
    let job = kill_on_close_job()?;
    let grouping = if foreground { 0 } else { CREATE_NEW_PROCESS_GROUP };
    // Suspended, so that it can start nothing before it is in the job.
    let child = command.creation_flags(CREATE_SUSPENDED | grouping).kill_on_drop(true).spawn()?;
    let process = child.raw_handle().expect("the child has not been waited for");
    // SAFETY: `job` and `child` keep both handles open.
    unsafe {
        succeeded(AssignProcessToJobObject(job.as_raw_handle(), process))?;
        let status = NtResumeProcess(process);
        if status < 0 {
            return Err(io::Error::from_raw_os_error(RtlNtStatusToDosError(status) as i32));
        }
    }
    let group = child.id().filter(|_| !foreground);
    Ok((child, TreeGuard { job, group }))
}

#[allow(unsafe_code)]
impl TreeGuard {
    pub(crate) async fn wait(&mut self, leader: &mut Child) -> ExitStatus {
        let status = leader.wait().await.unwrap_or(ExitStatus::from_raw(KILLED));
        self.kill();
        status
    }

    /// Ctrl-Break is the only event that can be sent to one group.
    pub(crate) fn signal(&self, _: Stop) {
        if let Some(group) = self.group {
            // SAFETY: the call takes no pointers.
            unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, group) };
        }
    }

    pub(crate) fn kill(&self) {
        // SAFETY: we own the handle.
        unsafe { TerminateJobObject(self.job.as_raw_handle(), KILLED) };
    }
}

#[allow(unsafe_code)]
fn kill_on_close_job() -> io::Result<OwnedHandle> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    // SAFETY: null asks for an unnamed job that children do not inherit; the new handle is ours
    // alone; `limits` has the type and size that its information class calls for.
    unsafe {
        let handle = CreateJobObjectW(ptr::null(), ptr::null());
        succeeded((!handle.is_null()).into())?;
        let job = OwnedHandle::from_raw_handle(handle);
        succeeded(SetInformationJobObject(
            handle,
            JobObjectExtendedLimitInformation,
            ptr::from_ref(&limits).cast(),
            size_of_val(&limits) as u32,
        ))?;
        Ok(job)
    }
}

fn succeeded(outcome: i32) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Windows has no signal for that.
pub fn survive_file_size_limit() {}
