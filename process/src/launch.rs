//! What to start, and starting it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use crate::sandbox::{self, Confinement};
use crate::{Observer, Sandbox, Tree, os, resolve};

/// A command and its surroundings. It is not `Debug`, because `env` holds secrets.
#[derive(Clone, Default)]
pub struct Launch {
    /// The program and its arguments. A relative path to the program starts at `cwd`.
    pub command: Vec<OsString>,
    /// Variables set on top of the inherited ones. A later entry beats an earlier one.
    pub env: Vec<(OsString, OsString)>,
    /// Inherited variables that the child must not see. `env` may still set them.
    pub hidden_env: Vec<OsString>,
    /// The working directory, if not ours.
    pub cwd: Option<PathBuf>,
    /// Whether the child writes to our stderr instead of a pipe.
    pub inherit_stderr: bool,
    /// Whether the child shares our terminal: it can prompt there, and Ctrl-C reaches it directly.
    pub foreground: bool,
    /// With one, the child inherits next to no variable, and gets neither our stderr nor our terminal.
    pub sandbox: Option<Sandbox>,
}

/// A running command.
#[derive(Debug)]
pub struct Spawned {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    /// `None` with [`Launch::inherit_stderr`].
    pub stderr: Option<ChildStderr>,
    pub tree: Tree,
}

impl Launch {
    /// Checks that the program and the working directory exist, without starting anything.
    pub fn check(&self) -> io::Result<()> {
        self.locate().map(drop)
    }

    /// The program's absolute path.
    pub fn locate(&self) -> io::Result<PathBuf> {
        self.program().map_err(|error| self.named(error))
    }

    /// Where the child would find another program, if it could see all that we do.
    pub fn find(&self, name: impl AsRef<OsStr>) -> io::Result<PathBuf> {
        resolve::program(name.as_ref(), self.cwd.as_deref(), &|name| self.variable(name))
    }

    /// Whether the program is WebAssembly, which is not spawned but left to the caller to run.
    pub fn is_wasm(&self) -> bool {
        let extension = self.command.first().and_then(|program| Path::new(program).extension());
        extension.is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"))
    }

    /// Starts the command. Call it inside a tokio runtime.
    pub fn spawn(&self) -> io::Result<Spawned> {
        self.spawn_observed(Box::new(drop))
    }

    /// The same, with somebody to hear from the sandbox.
    pub fn spawn_observed(&self, observer: Observer) -> io::Result<Spawned> {
        self.start(observer).map_err(|error| self.named(error))
    }

    /// The value that the child would see for a variable, if it were not confined.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let matches = |key: &OsStr| key == name || cfg!(windows) && key.eq_ignore_ascii_case(name);
        match self.env.iter().rfind(|(key, _)| matches(key)) {
            Some((_, value)) => Some(value.clone()),
            None if self.hidden_env.iter().any(|key| matches(key)) => None,
            None => std::env::var_os(name),
        }
    }

    fn start(&self, observer: Observer) -> io::Result<Spawned> {
        let program = self.program()?;
        let prepare = |sandbox| Confinement::prepare(sandbox, self.cwd.as_deref(), observer);
        let confinement = self.sandbox.as_ref().map(prepare).transpose()?;
        let folder = confinement.as_ref().map(|confinement| confinement.folder().to_owned());
        let command = self.command(&program, folder.as_deref());
        let spawned = os::spawn(command, self.foreground && folder.is_none(), confinement);
        if let (Err(_), Some(folder)) = (&spawned, &folder) {
            _ = std::fs::remove_dir_all(folder);
        }
        let (mut child, guard) = spawned.map_err(|error| match error.kind() {
            // The program itself was found just now.
            io::ErrorKind::NotFound => io::Error::new(error.kind(), "the interpreter that it names was not found"),
            _ => error,
        })?;
        Ok(Spawned {
            stdin: child.stdin.take().expect("stdin is piped"),
            stdout: child.stdout.take().expect("stdout is piped"),
            stderr: child.stderr.take(),
            tree: Tree::new(child, guard),
        })
    }

    fn command(&self, program: &Path, sandbox_folder: Option<&Path>) -> Command {
        let mut command = Command::new(program);
        #[cfg(unix)]
        command.arg0(&self.command[0]);
        command.args(&self.command[1..]);
        if let Some(folder) = sandbox_folder {
            command.env_clear().envs(std::env::vars_os().filter(|(name, _)| sandbox::is_harmless(name)));
            command.env("HOME", folder).env("TMPDIR", folder);
        }
        for name in &self.hidden_env {
            command.env_remove(name);
        }
        command.envs(self.env.iter().map(|(name, value)| (name, value)));
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        if !self.inherit_stderr || sandbox_folder.is_some() {
            command.stderr(Stdio::piped());
        }
        command
    }

    fn program(&self) -> io::Result<PathBuf> {
        let Some(name) = self.command.first().filter(|name| !name.is_empty()) else {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the command is empty"));
        };
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            let cause = format!("the working directory `{}` does not exist", cwd.display());
            return Err(io::Error::new(io::ErrorKind::NotFound, cause));
        }
        if self.is_wasm() {
            let file = self.cwd.clone().unwrap_or_default().join(name);
            return file.metadata().map(|_| file);
        }
        self.find(name)
    }

    /// Names the program only: arguments may hold credentials.
    fn named(&self, error: io::Error) -> io::Error {
        let name = self.command.first().cloned().unwrap_or_default();
        io::Error::new(error.kind(), format!("cannot start `{}`: {error}", name.display()))
    }
}
