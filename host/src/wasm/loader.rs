//! The one way in for a `.wasm` file: it is read once, held against the user's checksums, and compiled
//! through the cache.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use wasmtime::Engine;

use super::cache::{self, Compiled};
use super::{precompiled, settings, ticker};

/// A SHA-256, as 64 hexadecimal digits in lower case.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Checksum(String);

#[derive(Clone)]
pub(crate) struct Loader {
    engine: Engine,
    checksums: Arc<[Checksum]>,
    loaded: Arc<Mutex<BTreeSet<Checksum>>>,
}

impl Checksum {
    /// Also as registries and PowerShell print one.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let digits = text.strip_prefix("sha256:").unwrap_or(&text);
        let is_valid = digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_valid.then(|| Self(digits.into())).ok_or_else(|| "expected 64 hexadecimal digits".into())
    }
}

impl Loader {
    /// With any checksum, every file must match one.
    pub(crate) fn new(checksums: &[Checksum]) -> Result<Self> {
        let mut config = settings::config(cfg!(windows));
        // wasmtime keeps a module's first memory in a file, to which `ulimit -f` applies. This costs a compile.
        #[cfg(unix)]
        if rustix::process::getrlimit(rustix::process::Resource::Fsize).current.is_some_and(|bytes| bytes < 1 << 20) {
            config.memory_init_cow(false);
        }
        let engine = Engine::new(precompiled::prepare(&mut config))?;
        ticker::register(&engine);
        Ok(Self { engine, checksums: checksums.into(), loaded: Arc::default() })
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The file's bytes, if the checksums allow them.
    pub(crate) fn read(&self, file: &Path) -> Result<Vec<u8>> {
        let wasm = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        if !self.checksums.is_empty() {
            let found = Checksum(format!("{:x}", Sha256::digest(&wasm)));
            ensure!(self.checksums.contains(&found), "{} matches no --sha256: its hash is {}", file.display(), found.0);
            self.loaded.lock().unwrap_or_else(PoisonError::into_inner).insert(found);
        }
        Ok(wasm)
    }

    /// A `Component` or a `Module`, from what [`Self::read`] gave.
    pub(crate) fn compile<T: Compiled>(&self, wasm: &[u8]) -> Result<T> {
        cache::compile(&self.engine, wasm)
    }

    /// Call it when all is loaded. A checksum that is left over was meant for something that runs unchecked.
    pub(crate) fn expect_checksums_used(&self) -> Result<()> {
        let loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Checksum(unused)) = self.checksums.iter().find(|checksum| !loaded.contains(checksum)) {
            bail!("--sha256 {unused} matches no .wasm file that this command loads");
        }
        Ok(())
    }
}
