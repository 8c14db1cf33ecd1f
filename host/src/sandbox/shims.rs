//! A version manager's shim only chooses a program, and needs the user's home for that. So the manager is asked
//! beforehand, and the sandbox gets the program itself.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use mcp_bridge_process::Launch;

/// Each answers `which NAME`, with the variable that moves its folder.
const MANAGERS: [(&str, &str); 4] =
    [("pyenv", "PYENV_ROOT"), ("nodenv", "NODENV_ROOT"), ("asdf", "ASDF_DATA_DIR"), ("mise", "MISE_DATA_DIR")];

pub(super) fn resolve_program(launch: &mut Launch) -> Result<()> {
    let found = launch.locate()?;
    let program = resolve(found.clone(), launch)?;
    if program != found {
        launch.command[0] = program.into();
    }
    Ok(())
}

/// The program of that name, or at that path, as the user's shell would run it.
pub(super) fn find(name: impl AsRef<OsStr>, launch: &Launch) -> Result<PathBuf> {
    resolve(launch.find(name)?, launch)
}

fn resolve(program: PathBuf, launch: &Launch) -> Result<PathBuf> {
    let Some((manager, name)) = manager_of(&program).zip(program.file_name()) else { return Ok(program) };
    let mut command = Command::new(&manager);
    command.arg("which").arg(name).stdin(Stdio::null()).current_dir(launch.cwd.as_deref().unwrap_or(".".as_ref()));
    command.envs(launch.variable("PYENV_VERSION").map(|version| ("PYENV_VERSION", version)));
    let context = || format!("{} cannot say which program {} stands for", manager.display(), program.display());
    let output = command.output().with_context(context)?;
    ensure!(output.status.success(), "{}: {}", context(), String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// It will run with all of the user's rights, so it is the user's own, and never one that came with a server.
fn manager_of(program: &Path) -> Option<PathBuf> {
    let (root, home) = (program.parent().filter(|folder| folder.ends_with("shims"))?.parent()?, dirs::home_dir()?);
    let (name, _) = MANAGERS.iter().find(|(name, variable)| {
        let usual = [home.join(format!(".{name}")), home.join(".local/share").join(name)];
        usual.into_iter().chain(std::env::var_os(variable).map(PathBuf::from)).any(|folder| folder == root)
    })?;
    Some(root.join("bin").join(name)).filter(|own| own.is_file()).or(Some(name.into()))
}
