//! Compiled components and modules, kept by their content. A cached file is native code, so it is read only
//! from a folder that nobody else can write to.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tracing::{info, warn};
use wasmtime::component::Component;
use wasmtime::{Engine, Module};

use crate::os::private;

/// About a second's work for one processor.
const SLOW_TO_COMPILE: usize = 256 * 1024;

/// What wasmtime makes of a component or a module. The two have no trait in common.
#[allow(unsafe_code)]
pub(crate) trait Compiled: Sized {
    fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Self>;
    fn to_bytes(&self) -> wasmtime::Result<Vec<u8>>;
    /// # Safety
    /// The file holds what `to_bytes` gave, and does not change.
    unsafe fn from_file(engine: &Engine, path: &Path) -> wasmtime::Result<Self>;
}

macro_rules! compiled {
    ($kind:ty) => {
        #[allow(unsafe_code)]
        impl Compiled for $kind {
            fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Self> {
                Self::from_binary(engine, wasm)
            }

            fn to_bytes(&self) -> wasmtime::Result<Vec<u8>> {
                self.serialize()
            }

            unsafe fn from_file(engine: &Engine, path: &Path) -> wasmtime::Result<Self> {
                // SAFETY: the caller's promise is the one that wasmtime asks for.
                unsafe { Self::deserialize_file(engine, path) }
            }
        }
    };
}
compiled!(Component);
compiled!(Module);

pub(super) fn compile<T: Compiled>(engine: &Engine, wasm: &[u8]) -> Result<T> {
    ensure!(wasm.starts_with(b"\0asm"), "it does not begin as WebAssembly does");
    let entry = entry(engine, wasm).inspect_err(|error| warn!("compiling without a cache: {error:#}")).ok();
    // SAFETY: only this user can have written the file, and it is replaced, never changed in place.
    #[allow(unsafe_code)]
    if let Some(cached) = entry.as_ref().and_then(|entry| unsafe { T::from_file(engine, entry) }.ok()) {
        return Ok(cached);
    }
    if wasm.len() >= SLOW_TO_COMPILE {
        info!("compiling {} kB of WebAssembly, which takes a while; later starts use the result", wasm.len() / 1000);
    }
    let compiled = T::compile(engine, wasm)?;
    if let Some(Err(error)) = entry.map(|entry| store(&entry, &compiled)) {
        warn!("cannot cache the compiled code: {error:#}");
    }
    Ok(compiled)
}

pub(crate) fn folder() -> Option<PathBuf> {
    let named = std::env::var_os("MCP_BRIDGE_CACHE_DIR").filter(|name| !name.is_empty());
    named.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("mcp-bridge")))
}

fn entry(engine: &Engine, wasm: &[u8]) -> Result<PathBuf> {
    let parent = folder().context("no home folder")?;
    // Whoever can write to the parent can swap the folder for one of their own.
    private::create_folder(&parent)?;
    let folder = parent.join("compiled");
    private::create_folder(&folder)?;
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    Ok(folder.join(format!("{:x}-{:x}.cwasm", Sha256::digest(wasm), settings.finish())))
}

fn store(entry: &Path, compiled: &impl Compiled) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(entry.with_file_name(""))?;
    file.write_all(&compiled.to_bytes()?)?;
    file.as_file().sync_all()?;
    file.persist(entry)?;
    Ok(())
}
