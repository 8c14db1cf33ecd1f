//! The signals that this process gets.

use std::future::poll_fn;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use rustix::process::{WaitOptions, getpid, wait};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Stop;

static INTERRUPT_WAS_TYPED: AtomicBool = AtomicBool::new(false);

/// Requests to stop this process. Once one of these is made, they no longer end it by themselves.
#[derive(Debug)]
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
    others: Vec<(i32, Signal)>,
}

impl Signals {
    /// Starts listening. Call it inside a tokio runtime.
    pub fn new() -> io::Result<Self> {
        note_where_interrupts_come_from()?;
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            others: Vec::new(),
        })
    }

    /// Also catches the signals that a program in our place could have handled.
    pub fn catch_others(&mut self) -> io::Result<()> {
        self.catch(&[libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGWINCH])
    }

    /// Also catches the signals that would end this process without a word.
    pub fn catch_fatal(&mut self) -> io::Result<()> {
        self.catch(&[libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGXCPU])
    }

    fn catch(&mut self, numbers: &[i32]) -> io::Result<()> {
        for &number in numbers {
            self.others.push((number, signal(SignalKind::from_raw(number))?));
        }
        Ok(())
    }

    /// The next request. Cancel-safe.
    pub async fn next(&mut self) -> Stop {
        let other = poll_fn(|context| {
            let caught = self
                .others
                .iter_mut()
                .find_map(|(number, signal)| signal.poll_recv(context).is_ready().then_some(*number));
            caught.map_or(Poll::Pending, Poll::Ready)
        });
        tokio::select! {
            number = other => Stop::Other(number),
            _ = self.interrupt.recv() => Stop::Interrupt,
            _ = self.terminate.recv() => Stop::Terminate,
            _ = self.hangup.recv() => Stop::Hangup,
        }
    }
}

/// Makes a write past the limit on a file's size fail, where it would end this process.
#[allow(unsafe_code)]
pub fn survive_file_size_limit() {
    // SAFETY: the handler does nothing. Unlike ignoring the signal, it is not passed on to children.
    _ = unsafe { signal_hook_registry::register(libc::SIGXFSZ, || {}) };
}

/// As PID 1, reaps the orphans that the kernel hands us; otherwise does nothing. Call it once, in
/// a current-thread runtime. A [`Tree`](crate::Tree) still gets its exit status, but a process
/// started without [`Launch`](crate::Launch) may lose it.
pub fn reap_orphans() {
    if !getpid().is_init() {
        return;
    }
    let mut exits = signal(SignalKind::child()).expect("SIGCHLD can be handled");
    tokio::spawn(async move {
        loop {
            while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
            exits.recv().await;
        }
    });
}

/// Whether the latest SIGINT was a Ctrl-C, which the terminal sends to its whole foreground group.
pub(super) fn interrupt_was_typed() -> bool {
    INTERRUPT_WAS_TYPED.load(Ordering::Relaxed)
}

#[allow(unsafe_code)]
fn note_where_interrupts_come_from() -> io::Result<()> {
    let note = |info: &libc::siginfo_t| {
        #[cfg(target_os = "linux")]
        let typed = info.si_code == libc::SI_KERNEL;
        #[cfg(not(target_os = "linux"))]
        let typed = info.si_pid == 0;
        INTERRUPT_WAS_TYPED.store(typed, Ordering::Relaxed);
    };
    // SAFETY: `note` only stores to an atomic, which a signal handler may do.
    unsafe { signal_hook_registry::register_sigaction(libc::SIGINT, note) }.map(drop)
}
