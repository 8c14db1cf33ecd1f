//! How a leader ended.

use std::fmt;
use std::process::ExitStatus;

/// How a leader ended. Displays as `exit status 3` or `signal 9 (SIGKILL)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// The exit code, or 128 plus the signal's number, as a shell reports it.
    pub code: i32,
    /// The signal that ended the process. Always `None` on Windows.
    pub signal: Option<i32>,
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        #[cfg(unix)]
        let signal = std::os::unix::process::ExitStatusExt::signal(&status);
        #[cfg(windows)]
        let signal = None;
        let code = signal.map_or(status.code().unwrap_or(1), |signal: i32| 128 + signal);
        Self { code, signal }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.signal.map(|signal| (signal, signal_name(signal))) {
            Some((signal, Some(name))) => write!(f, "signal {signal} ({name})"),
            Some((signal, None)) => write!(f, "signal {signal}"),
            // Windows reports a crash as an NTSTATUS, which is looked up in hexadecimal.
            None if self.code < 0 => write!(f, "exit status {:#010X}", self.code),
            None => write!(f, "exit status {}", self.code),
        }
    }
}

#[cfg(unix)]
pub(crate) fn signal_name(signal: i32) -> Option<&'static str> {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => Some(stringify!($name)),)*
                _ => None,
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
        SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS)
}

#[cfg(windows)]
pub(crate) fn signal_name(_: i32) -> Option<&'static str> {
    None
}
