//! Why a process is asked to stop.

/// A request to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// SIGINT, or Ctrl-C on Windows.
    Interrupt,
    /// SIGTERM, or Ctrl-Break and system shutdown on Windows.
    Terminate,
    /// SIGHUP, or the closing of the console on Windows.
    Hangup,
    /// No request to stop, but one of the signals that [`Signals::catch_others`](crate::Signals::catch_others) adds.
    Other(i32),
}

impl Stop {
    /// Of a process that it killed, as a shell reports it.
    pub fn exit_code(self) -> i32 {
        match self {
            Self::Hangup => 129,
            Self::Interrupt => 130,
            Self::Terminate => 143,
            Self::Other(number) => 128 + number,
        }
    }
}

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(crate::exit::signal_name(self.exit_code() - 128).unwrap_or("a signal"))
    }
}
