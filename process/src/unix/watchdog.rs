//! The watchdog's whole life: pass signals on, wait for the leader or the bridge to go, clean up.
//!
//! On Linux it is a subreaper: a descendant whose parent dies becomes its child, whatever session
//! it has moved to. So killing its children until it has none ends the tree. Elsewhere it has only
//! the leader's process group.

use std::ffi::CStr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, mem, ptr};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::stdio::stdin;

/// The watchdog's `argv[0]`. It lacks the bridge's name so that killing that by name spares it.
pub(super) const NAME: &CStr = c"mcp-watchdog";

/// How long descendants get between SIGTERM and SIGKILL once the leader has exited. A wrapper such
/// as `sh` dies at once, while the server under it is still saving its state.
const LINGER: Duration = Duration::from_secs(1);

/// Descendants that are not our children die without a SIGCHLD, so lingering looks this often.
const LINGER_TICK: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 10_000_000 };

/// Runs the watchdog and exits if this process was started as one. Call it first in `main`.
pub fn take_over_if_helper() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|name| name.as_encoded_bytes() != NAME.to_bytes()) {
        return;
    }
    let leader = arguments.next().and_then(|id| Pid::from_raw(id.to_str()?.parse().ok()?));
    let leader = leader.expect("the watchdog's argument is a process id");
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(NAME);

    let mut watchdog = Watchdog { leader, status: None, group_was_asked: false };
    watchdog.watch();
    watchdog.kill_all();
    let status = watchdog.status.unwrap_or(libc::SIGKILL);
    _ = rustix::io::write(stdin(), &status.to_ne_bytes());
    if let Some(sandbox_folder) = arguments.next() {
        unlock(sandbox_folder.as_ref());
        _ = fs::remove_dir_all(sandbox_folder);
    }
    std::process::exit(0);
}

/// Some package managers leave folders that cannot be emptied.
fn unlock(folder: &Path) {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        _ = fs::set_permissions(&folder, PermissionsExt::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
}

struct Watchdog {
    leader: Pid,
    /// The leader's wait status. Once it is known, the leader's id may be somebody else's.
    status: Option<i32>,
    /// Many servers take a second signal as "give up on shutting down cleanly".
    group_was_asked: bool,
}

impl Watchdog {
    /// Returns when what is left is to be killed.
    fn watch(&mut self) {
        wake_on_child_exit();
        loop {
            self.reap();
            if self.status.is_some() {
                return self.linger();
            }
            if !self.handle_command(None) {
                return;
            }
        }
    }

    fn linger(&mut self) {
        if !self.is_anyone_left() {
            return;
        }
        if !self.group_was_asked {
            self.pass_on(Signal::TERM);
        }
        for child in self.children() {
            if process::getpgid(Some(child)) != Ok(self.leader) {
                _ = process::kill_process(child, Signal::TERM);
            }
        }
        let deadline = Instant::now() + LINGER;
        while self.is_anyone_left() && Instant::now() < deadline && self.handle_command(Some(&LINGER_TICK)) {}
    }

    /// Waits for a child's exit or a command from the bridge. False if the command is to kill.
    fn handle_command(&mut self, timeout: Option<&libc::timespec>) -> bool {
        if !is_command_waiting(timeout) {
            return true;
        }
        let mut command = [0];
        let read = rustix::io::read(stdin(), &mut command);
        match Signal::from_named_raw(command[0].into()) {
            Some(signal) if read == Ok(1) && signal != Signal::KILL => {
                self.pass_on(signal);
                true
            }
            _ => false,
        }
    }

    /// Signals the leader's group, or the leader alone if it shares the terminal's group.
    fn pass_on(&mut self, signal: Signal) {
        if process::kill_process_group(self.leader, signal).is_ok() {
            self.group_was_asked |= signal == Signal::TERM;
        } else if self.status.is_none() {
            _ = process::kill_process(self.leader, signal);
        }
    }

    /// Each round's deaths hand us the next generation. A child that we may not signal, such as
    /// one that changed its user, is left rather than waited for.
    fn kill_all(&mut self) {
        _ = process::kill_process_group(self.leader, Signal::KILL);
        while self.reap() {
            let mut killed = self.children();
            killed.retain(|&child| process::kill_process(child, Signal::KILL).is_ok());
            if killed.is_empty() {
                return;
            }
            for child in killed {
                if let Ok(Some(ended)) = process::waitpid(Some(child), WaitOptions::empty()) {
                    self.note(ended);
                }
            }
        }
    }

    fn is_anyone_left(&mut self) -> bool {
        self.reap() || process::test_kill_process_group(self.leader).is_ok()
    }

    /// Collects the children that have exited, and tells whether any are left.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some(ended)) => self.note(ended),
                outcome => return outcome.err() != Some(Errno::CHILD),
            }
        }
    }

    fn note(&mut self, (child, status): (Pid, process::WaitStatus)) {
        if child == self.leader {
            self.status.get_or_insert(status.as_raw());
        }
    }

    /// Our children, whose ids stay theirs until we reap them, so a signal cannot hit a stranger.
    fn children(&self) -> Vec<Pid> {
        use process::{WaitId, WaitIdOptions as Options};
        let peek = Options::EXITED | Options::NOHANG | Options::NOWAIT;
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
            .filter(|&id| id != self.leader)
            .chain([self.leader])
            .filter(|&id| process::waitid(WaitId::Pid(id), peek).is_ok())
            .collect()
    }
}

/// Only SIGKILL may end a watchdog early. The mask lasts across `exec`.
#[allow(unsafe_code)]
pub(super) fn block_signals() {
    // SAFETY: the set is a local, for which all zeroes is a valid value.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut());
    }
}

/// SIGCHLD interrupts a wait only if it has a handler.
#[allow(unsafe_code)]
fn wake_on_child_exit() {
    extern "C" fn do_nothing(_: i32) {}
    // SAFETY: the handler has the right signature and does nothing.
    unsafe { libc::signal(libc::SIGCHLD, do_nothing as *const () as libc::sighandler_t) };
}

/// Sleeps until the socket is readable, a child exits or the time is up. SIGCHLD is let in only
/// here, so none is lost between a look at the children and the sleep.
#[allow(unsafe_code)]
fn is_command_waiting(timeout: Option<&libc::timespec>) -> bool {
    let timeout = timeout.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: both sets are locals, for which all zeroes is a valid value; descriptor 0 fits any
    // `fd_set`; the other pointers are null or borrowed for the call.
    unsafe {
        let mut readable = mem::zeroed();
        libc::FD_SET(libc::STDIN_FILENO, &mut readable);
        let mut blocked = mem::zeroed();
        libc::sigfillset(&mut blocked);
        libc::sigdelset(&mut blocked, libc::SIGCHLD);
        libc::pselect(1, &mut readable, ptr::null_mut(), ptr::null_mut(), timeout, &blocked) > 0
    }
}
