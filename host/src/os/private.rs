//! Folders and files that belong to this user alone.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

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

/// Readers see the old content or the new. The caller holds a lock, which makes the draft's name its own.
pub(crate) fn replace_file(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let draft = path.with_added_extension("draft");
    let mut file = create_file(&draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    drop(file);
    std::fs::rename(draft, path)
}
