//! A thread of ours that sees some of a tree's system calls before the kernel does.
//!
//! A call that it lets go on is still judged by Landlock. So a tree that changes a call's arguments after
//! the supervisor has read them gains nothing, and one whose supervisor has gone gets `ENOSYS`.

mod connections;
mod listener;
mod paths;
mod usage;

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;

use listener::{Listener, Notification, Reply, descriptor_of};
use rustix::process::{self, Resource, Rlimit};
use seccompiler::BpfProgram;
use usage::Usage;

use super::layout::Layout;
use crate::sandbox::events::{Observer, Refusal, SandboxEvent};
use crate::sandbox::grants::Sandbox;

/// The leader's side.
pub(super) struct Supervision {
    filter: BpfProgram,
    socket: UnixStream,
    open_files: Option<u64>,
}

struct Supervisor {
    sandbox: Sandbox,
    layout: Layout,
    observer: Observer,
}

/// Fails, with the cause and the remedy, if the kernel will not let us look into our own children.
pub fn check_supervision() -> io::Result<()> {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if matches!(scope.trim(), "2" | "3") {
        return Err(io::Error::other(
            "the kernel lets no process look into its children; set sysctl kernel.yama.ptrace_scope to 1",
        ));
    }
    descriptor_of(process::getpid().as_raw_pid(), libc::STDERR_FILENO).map(drop).map_err(|error| {
        io::Error::other(format!("the kernel refuses pidfd_getfd ({error}); give a container --cap-add SYS_PTRACE"))
    })
}

impl Supervision {
    pub(super) fn start(sandbox: &Sandbox, layout: Layout, observer: Observer) -> io::Result<Self> {
        let mut calls = usage::watched_calls(sandbox.limits).map_err(io::Error::other)?;
        let traced = paths::CALLS.iter().map(|call| call.number).filter(|_| sandbox.is_traced);
        calls.extend(traced.chain([libc::SYS_connect]).map(|number| (number, Vec::new())));
        let (filter, (ours, socket)) = (listener::filter(calls).map_err(io::Error::other)?, UnixStream::pair()?);
        let supervisor = Supervisor { sandbox: sandbox.clone(), layout, observer };
        thread::Builder::new().name("supervisor".into()).spawn(move || supervisor.run(ours))?;
        Ok(Self { filter, socket, open_files: sandbox.limits.open_files })
    }

    /// Tells the supervisor where the listener is, and waits until it has a copy. It may follow a `fork`.
    pub(super) fn enter(&self) -> io::Result<()> {
        let watchdog = process::getppid().map_or(0, |id| id.as_raw_pid());
        let numbers = [process::getpid().as_raw_pid(), watchdog, listener::install(&self.filter)?];
        let mut errno = [0; 4];
        (&self.socket).write_all(numbers.map(i32::to_ne_bytes).as_flattened())?;
        (&self.socket).read_exact(&mut errno)?;
        if errno != [0; 4] {
            return Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)));
        }
        if let Some(limit) = self.open_files {
            let limit = Some(limit.min(process::getrlimit(Resource::Nofile).maximum.unwrap_or(limit)));
            process::setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit })?;
        }
        Ok(())
    }
}

impl Supervisor {
    /// Returns when the tree is gone.
    fn run(self, mut socket: UnixStream) -> io::Result<()> {
        let mut numbers = [[0; 4]; 3];
        socket.read_exact(numbers.as_flattened_mut())?;
        let [leader, watchdog, number] = numbers.map(i32::from_ne_bytes);
        let listener = descriptor_of(leader, number).map(Listener::new);
        let errno = listener.as_ref().err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EPERM));
        socket.write_all(&errno.to_ne_bytes())?;
        let (listener, mut usage) = (listener?, Usage::new(self.sandbox.limits, watchdog));
        loop {
            if let Some(call) = listener.next(usage.time_to_next_check())? {
                listener.reply(&call, self.handle(&listener, &call, &mut usage));
            }
            if let Some(limit) = usage.check_memory() {
                self.report(Refusal::Limit(limit));
                usage.kill_all();
            }
        }
    }

    fn handle(&self, listener: &Listener, call: &Notification, usage: &mut Usage) -> Reply {
        if call.number() == libc::SYS_connect {
            let (reply, event) = connections::handle(&self.sandbox, listener, call);
            event.into_iter().for_each(&self.observer);
            return reply;
        }
        if let Some(refusal) = self.sandbox.is_traced.then(|| paths::refusal(&self.layout, call)).flatten() {
            self.report(refusal);
        }
        let (reply, limit) = usage.handle(call);
        limit.into_iter().for_each(|limit| self.report(Refusal::Limit(limit)));
        reply
    }

    fn report(&self, refusal: Refusal) {
        (self.observer)(SandboxEvent::Refused(refusal));
    }
}
