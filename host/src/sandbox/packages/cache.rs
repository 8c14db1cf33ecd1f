//! The folder of one server's package.
//!
//! `code/` is all that the fetch may write. The manifest beside it is ours, and is written last.

use std::fs::{self, File};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::os::private;
use crate::sandbox::installation::Installation;
use crate::wasm;

/// It is part of the path, so another version's packages are fetched again, and never misread.
const VERSION: &str = "1";

pub(super) struct Cache(PathBuf);

#[derive(Deserialize, Serialize)]
pub(super) struct Manifest {
    pub(super) program: PathBuf,
    pub(super) installation: Installation,
}

impl Cache {
    /// `identity` is all that decides what is fetched.
    pub(super) fn new(identity: &str) -> Result<Self> {
        let top = wasm::cache_folder().context("there is no folder for the package; set MCP_BRIDGE_CACHE_DIR")?;
        // Whoever can write there can swap the package.
        private::create_folder(&top)?;
        let name: String = Sha256::digest(identity)[..12].iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self(path::absolute(top)?.join("packages").join(VERSION).join(name)))
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    /// None until a fetch has ended well, and once the interpreter that it used has gone.
    pub(super) fn manifest(&self) -> Option<Manifest> {
        let manifest: Manifest = serde_json::from_slice(&fs::read(self.0.join("manifest.json")).ok()?).ok()?;
        manifest.installation.paths.iter().all(|path| path.exists()).then_some(manifest)
    }

    /// Waits for any other fetch of this package, in any bridge.
    pub(super) async fn lock(&self) -> Result<File> {
        private::create_folder(&self.0)?;
        let file = private::create_file(&self.0.join("lock"))?;
        Ok(tokio::task::spawn_blocking(|| file.lock().map(|()| file)).await??)
    }

    pub(super) fn empty_code_folder(&self) -> Result<PathBuf> {
        let folder = self.0.join("code");
        _ = fs::remove_file(self.0.join("manifest.json"));
        if folder.exists() {
            fs::remove_dir_all(&folder).with_context(|| format!("cannot empty {}", folder.display()))?;
        }
        private::create_folder(&folder).map(|()| folder)
    }

    pub(super) fn store(&self, manifest: &Manifest) -> Result<()> {
        Ok(private::replace_file(&self.0.join("manifest.json"), &serde_json::to_vec(manifest)?)?)
    }
}
