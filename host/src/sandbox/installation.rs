//! What a program must read in order to start: its own file, its interpreter, and their libraries.
//!
//! An installation's top folder is never granted whole. It may be the user's home, or hold a registry's token in `etc`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcp_bridge_process::Launch;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::shims;

/// The kernel reads no more of a `#!` line.
const MAX_SHEBANG: u64 = 256;
const PARTS: [&str; 7] = ["bin", "lib", "lib64", "include", "ssl", "share/zoneinfo", "pyvenv.cfg"];
/// They are readable already.
const SYSTEM: [&str; 2] = ["/usr", "/nix/store"];
const SCRIPT_EXTENSIONS: [&str; 6] = ["js", "mjs", "cjs", "ts", "mts", "py"];
/// After one of these, no argument is the interpreter's script.
const CODE_FLAGS: [&str; 6] = ["-c", "-m", "-e", "-p", "--eval", "--print"];

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Installation {
    pub(super) paths: Vec<PathBuf>,
    /// The folders to put first in `PATH`.
    pub(super) search: Vec<PathBuf>,
}

pub(super) fn of_command(launch: &Launch) -> Result<Installation> {
    let (program, mut installation) = (launch.locate()?, Installation::default());
    installation.add_program(&program, launch)?;
    if let Some(script) = script_of(launch).filter(|_| language(&program).is_some()) {
        installation.add_file(&script);
    }
    Ok(installation)
}

impl Installation {
    /// Lets `launch` use it, and says so.
    pub(super) fn grant(&self, launch: &mut Launch) {
        let is_news = |path: &&PathBuf| !path.canonicalize().is_ok_and(|real| is_of_system(&real));
        let news = Vec::from_iter(self.paths.iter().filter(is_news).map(|path| format!("{path:?}")));
        if !news.is_empty() {
            info!("the server may also read its program and that program's installation: {}", news.join(", "));
        }
        self.apply(launch);
    }

    pub(super) fn apply(&self, launch: &mut Launch) {
        if !self.search.is_empty() {
            let usual = launch.variable("PATH").unwrap_or("/usr/bin:/bin".into());
            let joined = std::env::join_paths(self.search.iter().cloned().chain(std::env::split_paths(&usual)));
            launch.env.push(("PATH".into(), joined.unwrap_or(usual)));
        }
        launch.sandbox.get_or_insert_default().installed.extend(self.paths.iter().cloned());
    }

    /// With the interpreter that it names, if it is a script.
    pub(super) fn add_program(&mut self, program: &Path, launch: &Launch) -> Result<()> {
        self.add_file(program);
        self.add_interpreter(program);
        let Some(named) = shebang(program) else { return Ok(()) };
        // Without it the start fails, and says so.
        let Ok(found) = launch.find(&named) else { return Ok(()) };
        let interpreter = shims::find(&named, launch)?;
        if interpreter != found {
            self.search.extend(interpreter.parent().map(Into::into));
        }
        self.add_file(&interpreter);
        self.add_interpreter(&interpreter);
        // Where the path to its Python is long, a virtual environment's scripts go by way of `sh`.
        if let Some(folder) = program.canonicalize()?.parent().filter(|folder| environment_of(folder).is_some()) {
            self.add_interpreter(&folder.join("python"));
        }
        Ok(())
    }

    pub(super) fn add(&mut self, path: PathBuf) {
        if path.exists() && !self.paths.contains(&path) {
            self.paths.push(path);
        }
    }

    /// A file of an npm package needs the packages beside it.
    fn add_file(&mut self, file: &Path) {
        self.add(file.into());
        let real = file.canonicalize().unwrap_or_default();
        if let Some(modules) = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
            self.add(modules.into());
        }
    }

    /// Does nothing for a program that is neither Node nor Python.
    fn add_interpreter(&mut self, program: &Path) {
        let (Some(language), Ok(real)) = (language(program), program.canonicalize()) else { return };
        self.add(program.into());
        let environment = program.parent().and_then(environment_of);
        // An environment may hold a copy of its Python, and not a link to it.
        let base = environment.and_then(|folder| base_of(folder)?.parent().map(Path::to_owned));
        environment.iter().for_each(|folder| self.add_parts(folder, language));
        for prefix in real.ancestors().nth(2).into_iter().chain(base.as_deref()) {
            if !is_of_system(prefix) && libraries(prefix, language).next().is_some() {
                self.add_parts(prefix, language);
            }
        }
    }

    fn add_parts(&mut self, prefix: &Path, language: &str) {
        let home = dirs::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
        let is_shared = prefix.canonicalize().is_ok_and(|real| home.starts_with(&real) || real == home.join(".local"));
        let parts = if is_shared {
            Vec::from_iter(libraries(prefix, language))
        } else {
            PARTS.map(|it| prefix.join(it)).into()
        };
        // A link in its place could lead anywhere.
        let stays = |part: &PathBuf| {
            part.canonicalize()
                .ok()
                .zip(prefix.canonicalize().ok())
                .is_some_and(|(part, top)| part.starts_with(&top) && part != top)
        };
        parts.into_iter().filter(stays).for_each(|part| self.add(part));
    }
}

fn is_of_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

fn language(program: &Path) -> Option<&'static str> {
    match program.file_name()?.to_str()?.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.') {
        "node" | "nodejs" => Some("node"),
        "python" => Some("python"),
        _ => None,
    }
}

/// What in an installation's `lib` belongs to the language, such as `node_modules` or `libpython3.so`.
fn libraries(prefix: &Path, language: &str) -> impl Iterator<Item = PathBuf> {
    let is_its_own = move |name: &OsStr| name.to_string_lossy().trim_start_matches("lib").starts_with(language);
    let entries = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    entries.filter(move |entry| is_its_own(&entry.file_name())).map(|entry| entry.path())
}

/// The virtual environment whose programs lie in that folder.
fn environment_of(folder: &Path) -> Option<&Path> {
    folder.parent().filter(|environment| environment.join("pyvenv.cfg").is_file())
}

/// The folder of the Python that made it.
fn base_of(environment: &Path) -> Option<PathBuf> {
    let settings = fs::read_to_string(environment.join("pyvenv.cfg")).ok()?;
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(key, _)| key.trim() == "home").map(|(_, folder)| folder.trim().into())
}

/// A path, or the name that `env` would look for.
fn shebang(program: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(program).ok()?.take(MAX_SHEBANG).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let mut words = line.lines().next()?.split_whitespace();
    let first = words.next()?;
    let is_name = |word: &&str| !word.starts_with('-') && !word.contains('=');
    if first.ends_with("/env") { words.find(is_name) } else { Some(first) }.map(Into::into)
}

/// The `server.js` of `node server.js`.
fn script_of(launch: &Launch) -> Option<PathBuf> {
    let mut words = launch.command[1..].iter().take_while(|word| !CODE_FLAGS.iter().any(|flag| word == flag));
    let name = Path::new(words.find(|word| !word.as_encoded_bytes().starts_with(b"-"))?);
    let script = std::path::absolute(launch.cwd.clone().unwrap_or_default().join(name)).ok()?;
    (SCRIPT_EXTENSIONS.contains(&name.extension()?.to_str()?) && script.is_file()).then_some(script)
}
