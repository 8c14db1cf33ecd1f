//! Folders and files that belong to this user alone.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

const WAIT_FOR_LOCK: Duration = Duration::from_secs(10);

/// Fails if the folder is there already and somebody else could write to it.
#[cfg(unix)]
pub(crate) fn create_folder(path: &Path) -> Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))?;
    let metadata = path.metadata()?;
    let is_private = metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0;
    anyhow::ensure!(is_private, "another user can write to {}", path.display());
    Ok(())
}

/// A folder in the user's profile inherits its private access list.
#[cfg(windows)]
pub(crate) fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).create(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Empties the file if it is there already.
#[cfg(unix)]
pub(crate) fn create_file(path: &Path) -> std::io::Result<File> {
    use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    // A device, such as /dev/null, is everybody's.
    if file.metadata()?.is_file() {
        file.set_permissions(PermissionsExt::from_mode(0o600))?;
    }
    Ok(file)
}

/// It inherits its folder's access list.
#[cfg(windows)]
pub(crate) fn create_file(path: &Path) -> std::io::Result<File> {
    File::create(path)
}

/// For whoever replaces the file at `path`. It is held until the result is dropped.
pub(crate) fn lock_beside(path: &Path) -> Result<File> {
    let (lock, began) = (create_file(&path.with_added_extension("lock"))?, Instant::now());
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) if began.elapsed() < WAIT_FOR_LOCK => {
                std::thread::sleep(Duration::from_millis(10))
            }
            Err(TryLockError::WouldBlock) => {
                bail!("another process has held its lock for {} s", WAIT_FOR_LOCK.as_secs())
            }
            outcome => return Ok(outcome.map(|()| lock)?),
        }
    }
}

/// Readers see the old content or the new. The caller holds a lock, which makes the draft's name its own.
pub(crate) fn replace_file(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let draft = path.with_added_extension("draft");
    let mut file = create_file(&draft)?;
    file.write_all(content)?;
    // A service must still be able to read a file that root has edited for it.
    #[cfg(unix)]
    if let Ok(old) = path.metadata() {
        use std::os::unix::fs::{MetadataExt, fchown};
        _ = fchown(&file, Some(old.uid()), Some(old.gid()));
    }
    file.sync_all()?;
    drop(file);
    std::fs::rename(draft, path)
}
