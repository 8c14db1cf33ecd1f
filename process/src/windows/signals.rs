//! The console events that this process gets.

use std::io;

use tokio::signal::windows::{self, CtrlBreak, CtrlC, CtrlClose, CtrlShutdown};

use crate::Stop;

/// Requests to stop this process. After the console closes, Windows allows about five seconds.
#[derive(Debug)]
pub struct Signals {
    ctrl_c: CtrlC,
    ctrl_break: CtrlBreak,
    shutdown: CtrlShutdown,
    close: CtrlClose,
}

impl Signals {
    /// Starts listening. Call it inside a tokio runtime.
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            ctrl_c: windows::ctrl_c()?,
            ctrl_break: windows::ctrl_break()?,
            shutdown: windows::ctrl_shutdown()?,
            close: windows::ctrl_close()?,
        })
    }

    /// Windows has no other signals.
    pub fn catch_others(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Nor any that would end this process without a word.
    pub fn catch_fatal(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The next request. Cancel-safe.
    pub async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.ctrl_c.recv() => Stop::Interrupt,
            _ = self.ctrl_break.recv() => Stop::Terminate,
            _ = self.shutdown.recv() => Stop::Terminate,
            _ = self.close.recv() => Stop::Hangup,
        }
    }
}
