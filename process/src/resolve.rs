//! Finds a program with the child's `PATH` and working directory, not ours.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{self, Path, PathBuf};

/// Looks a name up in the child's environment.
type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// What `execvp` searches when `PATH` is not set.
const DEFAULT_PATH: &str = if cfg!(unix) { "/usr/bin:/bin" } else { "" };

/// The program's absolute path. Links are kept: a Python virtual environment depends on them.
pub(crate) fn program(name: &OsStr, cwd: Option<&Path>, variable: Variables) -> io::Result<PathBuf> {
    let cwd = cwd.unwrap_or(Path::new(""));
    let is_path = name.to_string_lossy().contains(path::is_separator);
    let places: Vec<PathBuf> = if is_path {
        vec![cwd.join(name)]
    } else {
        let search = variable("PATH").unwrap_or(DEFAULT_PATH.into());
        std::env::split_paths(&search)
            // A stray separator must not put a stranger's working directory on the path.
            .filter(|folder| !folder.as_os_str().is_empty())
            .map(|folder| cwd.join(folder).join(name))
            .collect()
    };
    let mut files = places.iter().flat_map(|place| spellings(place, variable));
    if let Some(file) = files.find(|file| is_executable(file)) {
        return path::absolute(file);
    }
    Err(match places.iter().find(|place| place.is_file()) {
        Some(file) => {
            let cause = format!("`{}` is not executable", file.display());
            io::Error::new(io::ErrorKind::PermissionDenied, cause)
        }
        None if is_path => io::Error::new(io::ErrorKind::NotFound, "program not found"),
        None => io::Error::new(io::ErrorKind::NotFound, "command not found in PATH"),
    })
}

#[cfg(unix)]
fn spellings(place: &Path, _: Variables) -> Vec<PathBuf> {
    vec![place.to_owned()]
}

/// A name with no extension is never taken as it is: beside `npx.cmd` lies `npx`, a shell script.
#[cfg(windows)]
fn spellings(place: &Path, variable: Variables) -> Vec<PathBuf> {
    let listed = variable("PATHEXT").unwrap_or(".COM;.EXE;.BAT;.CMD".into());
    let listed = listed.to_string_lossy();
    let extended =
        listed.split(';').filter_map(|extension| Some(place.with_added_extension(extension.trim().strip_prefix('.')?)));
    std::iter::once(place.to_owned()).chain(extended).collect()
}

#[cfg(unix)]
fn is_executable(file: &Path) -> bool {
    file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
}

/// `PATHEXT` also lists `.JS` and others, which only a shell can open.
#[cfg(windows)]
fn is_executable(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    matches!(extension.to_str(), Some("exe" | "com" | "cmd" | "bat")) && file.is_file()
}
