//! Files that are only in memory. An input can name any path, and none is opened.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::{env, fmt, fs, io};

use anyhow::{Context, Result};

static FILES: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());

/// The home folder, which is then the only variable: an input can name any of those too.
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap().keep();
    // SAFETY: no other thread uses the environment.
    unsafe {
        env::vars_os().for_each(|(name, _)| env::remove_var(name));
        env::set_var("HOME", &folder);
    }
    folder
});

pub fn saved(name: &str, text: &str) -> PathBuf {
    let path = FOLDER.join(name);
    // Some readers first look whether it is there.
    if FILES.lock().unwrap().insert(path.clone(), text.into()).is_none() {
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, "")).unwrap();
    }
    path
}

pub struct Source(PathBuf);

impl Source {
    pub fn trusted(path: &Path) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn read(&self, _limit: usize) -> Result<Vec<u8>> {
        FILES.lock().unwrap().get(&self.0).cloned().context("there is no such file")
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

/// `texts` has the real one.
pub fn read_env_file(path: &Path) -> Result<Vec<(String, String)>> {
    Ok(crate::input::variables(str::from_utf8(&Source::trusted(path).read(0)?)?))
}

pub fn lock_beside(_: &Path) -> Result<impl Sized + use<>> {
    Ok(())
}

pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    FILES.lock().unwrap().insert(path.into(), content.into());
    Ok(())
}
