//! Keeps a tree within its limits.
//!
//! The kernel's own do not fit. A cgroup needs root or a service manager; `RLIMIT_AS` stops Node from starting; and
//! `RLIMIT_NPROC` counts threads, and does not hold for root. None of them says that it was hit.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use seccompiler::{BackendError, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use super::listener::{Notification, Reply, WatchedCalls, proc_field, read_proc};
use crate::sandbox::events::Limit;
use crate::sandbox::grants::Limits;

/// Memory is measured again before a tree that grew at this many bytes a second would pass its limit.
const FASTEST_GROWTH: f64 = 4e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

const FORKS: &[libc::c_long] = &[
    libc::SYS_clone,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_fork,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_vfork,
];
/// The usual ways to get descriptors, and how many each takes. The kernel holds the limit against all ways.
const OPENS: &[(libc::c_long, u64)] = &[
    (libc::SYS_openat, 1),
    (libc::SYS_socket, 1),
    (libc::SYS_dup, 1),
    (libc::SYS_eventfd2, 1),
    (libc::SYS_epoll_create1, 1),
    (libc::SYS_pipe2, 2),
    (libc::SYS_socketpair, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

pub(super) struct Usage {
    limits: Limits,
    watchdog: i32,
    /// Whether each process of the machine is in the tree, which never changes.
    is_ours: HashMap<i32, bool>,
    next_check: Instant,
    /// A child that has not reached `exec` may show its parent's memory as its own, so one reading is not enough.
    was_over: bool,
}

pub(super) fn watched_calls(limits: Limits) -> Result<WatchedCalls, BackendError> {
    let mut calls = WatchedCalls::new();
    if limits.processes.is_some() {
        calls.extend(FORKS.iter().chain(&[libc::SYS_clone3]).map(|&call| (call, Vec::new())));
        let no_thread = SeccompCmpOp::MaskedEq(libc::CLONE_THREAD as u64);
        let condition = SeccompCondition::new(0, SeccompCmpArgLen::Dword, no_thread, 0)?;
        calls.insert(libc::SYS_clone, vec![SeccompRule::new(vec![condition])?]);
    }
    calls.extend(limits.memory.map(|_| (libc::SYS_memfd_create, Vec::new())));
    calls.extend(OPENS.iter().filter(|_| limits.open_files.is_some()).map(|&(call, _)| (call, Vec::new())));
    Ok(calls)
}

impl Usage {
    pub(super) fn new(limits: Limits, watchdog: i32) -> Self {
        let next_check = Instant::now() + SHORTEST_PAUSE;
        Self { limits, watchdog, is_ours: HashMap::new(), next_check, was_over: false }
    }

    /// With the limit that the call runs into.
    pub(super) fn handle(&mut self, call: &Notification) -> (Reply, Option<Limit>) {
        // The first hides its flags in memory, and the second holds memory that no process shows. C libraries
        // and runtimes do without both on older kernels.
        if matches!(call.number(), libc::SYS_clone3 | libc::SYS_memfd_create) {
            return (Reply::Fail(libc::ENOSYS), None);
        }
        if let Some(most) = self.limits.processes.filter(|_| FORKS.contains(&call.number()))
            && self.processes().len() as u64 >= most
        {
            return (Reply::Fail(libc::EAGAIN), Some(Limit::Processes(most)));
        }
        let wanted = OPENS.iter().find(|(number, _)| *number == call.number());
        // The size of that folder is the number of open descriptors.
        let is_hit = |(most, (_, wanted)): &(u64, &(_, u64))| {
            fs::metadata(call.proc_file("fd")).is_ok_and(|open| open.len() + wanted > *most)
        };
        (Reply::Continue, self.limits.open_files.zip(wanted).filter(is_hit).map(|(most, _)| Limit::OpenFiles(most)))
    }

    pub(super) fn time_to_next_check(&self) -> Option<Duration> {
        self.limits.memory.map(|_| self.next_check.saturating_duration_since(Instant::now()))
    }

    /// The limit, if a check was due and the tree is over it.
    pub(super) fn check_memory(&mut self) -> Option<Limit> {
        let most = self.limits.memory.filter(|_| self.next_check <= Instant::now())?;
        let threads = Vec::from_iter(self.processes().into_iter().filter_map(live_thread));
        let mut used: u64 = threads.iter().filter_map(|thread| resident(thread)).sum();
        if used > most {
            used = threads.iter().filter_map(|thread| proportional(thread).or_else(|| resident(thread))).sum();
        }
        let pause = Duration::from_secs_f64(most.saturating_sub(used) as f64 / FASTEST_GROWTH);
        self.next_check = Instant::now() + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let was_over = std::mem::replace(&mut self.was_over, used > most);
        (was_over && used > most).then_some(Limit::Memory(most))
    }

    pub(super) fn kill_all(&mut self) {
        for process in self.processes().into_iter().filter_map(Pid::from_raw) {
            _ = kill_process(process, Signal::KILL);
        }
    }

    fn processes(&mut self) -> Vec<i32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut all = Vec::from_iter(entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok()));
        all.sort_unstable();
        self.is_ours.retain(|process, _| all.binary_search(process).is_ok());
        all.retain(|&process| self.descends(process) == Some(true));
        all
    }

    /// The watchdog adopts the tree's orphans. None if a process on the way has just gone.
    fn descends(&mut self, process: i32) -> Option<bool> {
        if let Some(known) = self.is_ours.get(&process) {
            return Some(*known);
        }
        let parent = proc_field(&read_proc(&format!("/proc/{process}/status")).ok()?, "PPid")? as i32;
        let is_ours = parent == self.watchdog || (parent != 0 && self.descends(parent)?);
        self.is_ours.insert(process, is_ours);
        Some(is_ours)
    }
}

/// Its folder in `/proc`. A process whose first thread has ended shows no memory under its own id.
fn live_thread(process: i32) -> Option<String> {
    let last = fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten().last()?;
    last.path().into_os_string().into_string().ok()
}

/// Quick, but counts a page once for each process that shares it. Pages of files are the kernel's to drop.
fn resident(thread: &str) -> Option<u64> {
    bytes(thread, "status", ["RssAnon", "RssShmem", "VmSwap"])
}

fn proportional(thread: &str) -> Option<u64> {
    bytes(thread, "smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"])
}

fn bytes(thread: &str, file: &str, fields: [&str; 3]) -> Option<u64> {
    let text = read_proc(&format!("{thread}/{file}")).ok()?;
    Some(fields.iter().filter_map(|field| proc_field(&text, field)).sum::<u64>() * 1024)
}
