//! A child that ends with its handle, and the port that it listens on.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const START_LIMIT: Duration = Duration::from_secs(60);
const EXIT_LIMIT: Duration = Duration::from_secs(10);

/// Not compiled in, because every clone on a machine shares one build of this crate.
pub fn crate_folder() -> String {
    std::env::var("CARGO_MANIFEST_DIR").expect("start the benchmark with `./x bench`")
}

/// The children's home, their config files and Node's compile cache.
pub fn scratch() -> String {
    crate_folder() + "/node_modules/.cache"
}

pub struct Process {
    child: Child,
    pub spawned: Instant,
}

impl Process {
    /// The environment is bare, so that no proxy variable or saved setting takes part.
    pub fn spawn(words: &[String]) -> Result<Self> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.env_clear().env("PATH", std::env::var("PATH")?).env("HOME", scratch());
        command.env("NODE_ENV", "production").env("NODE_NO_WARNINGS", "1").env("NODE_COMPILE_CACHE", scratch());
        let spawned = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot start {}", words[0]))?;
        Ok(Self { child, spawned })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn take_pipes(&mut self) -> Result<(ChildStdin, ChildStdout)> {
        self.child.stdin.take().zip(self.child.stdout.take()).context("the pipes are taken")
    }

    pub fn wait_until_listening(&mut self, port: u16) -> Result<()> {
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            if let Some(status) = self.child.try_wait()? {
                bail!("it ended before listening ({status})");
            }
            let waited = self.spawned.elapsed();
            ensure!(waited < START_LIMIT, "it did not listen within {START_LIMIT:?}");
            // Precise to a hundredth, without taking a core from a slow starter.
            sleep((waited / 100).max(Duration::from_micros(100)));
        }
        Ok(())
    }
}

impl Drop for Process {
    /// Asks first, so that a bridge ends its own children and Node saves its compile cache.
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(self.id().cast_signed()), Signal::SIGTERM);
        }
        let asked = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && asked.elapsed() < EXIT_LIMIT {
            sleep(Duration::from_millis(2));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}
