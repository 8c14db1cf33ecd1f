//! What `--login` keeps: a folder with one sealed file for each record, which replicas may share.
//!
//! A record is replaced whole, and is on the disk before anybody hears of it. So reading takes no lock.

mod seal;

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
pub(crate) use seal::Seal;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::os::clock::now_seconds;
use crate::os::{private, random};

const FORMAT: &str = "mcp-bridge-store";
const VERSION: u32 = 1;
const KEY_FILE: &str = "key";
/// An expiry.
pub(crate) const NEVER: u64 = u64::MAX;

#[derive(Clone)]
pub(crate) struct Store {
    folder: Arc<Path>,
    pub(crate) seal: Arc<Seal>,
}

/// The place of one record.
#[derive(Clone)]
pub(crate) struct Slot {
    store: Store,
    /// Below the store's folder. A record is sealed for it, so one cannot be put in another's place.
    name: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format: String,
    version: u32,
    #[serde(default)]
    key_check: String,
}

impl Store {
    /// With no `key`, it has one of its own.
    pub(crate) fn open(folder: &Path, key: Option<&str>) -> Result<Self> {
        private::create_folder(folder)?;
        let (header_file, key_file) = (folder.join("store.json"), folder.join(KEY_FILE));
        let _lock = private::lock_beside(&header_file)?;
        let header = read(&header_file)?.map(|text| serde_json::from_str::<Header>(&text));
        let header = header.transpose().context("its store.json is damaged")?;
        if let Some(Header { format, version, .. }) = &header {
            ensure!(format == FORMAT && *version == VERSION, "it has version {version}; only {VERSION} can be read");
        }
        if key.is_none() && header.is_none() && !key_file.exists() {
            private::replace_file(&key_file, random::secret().as_bytes())?;
        }
        let key = key.map_or_else(|| read(&key_file), |key| Ok(Some(key.into())))?;
        let seal = Seal::new(key.context("its key is not in the folder; give it with --login-store-key")?.trim());
        let own = Header { format: FORMAT.into(), version: VERSION, key_check: seal.name(&FORMAT) };
        match header {
            Some(header) => ensure!(header.key_check == own.key_check, "it has another key (--login-store-key)"),
            None => private::replace_file(&header_file, &serde_json::to_vec(&own)?)?,
        }
        Ok(Self { folder: folder.into(), seal: seal.into() })
    }

    pub(crate) fn slot(&self, kind: &str, key: &impl Serialize) -> Slot {
        Slot { store: self.clone(), name: format!("{kind}/{}", self.seal.name(key)) }
    }

    /// Runs `work` where it may block, while no other process or thread is in one.
    pub(crate) async fn exclusively<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let header_file = self.folder.join("store.json");
        tokio::task::spawn_blocking(move || {
            let _lock =
                private::lock_beside(&header_file).with_context(|| format!("cannot lock {}", header_file.display()))?;
            work()
        })
        .await?
    }

    /// When a record of this kind was last written or removed.
    pub(crate) fn changed_at(&self, kind: &str) -> Option<SystemTime> {
        self.folder.join(kind).metadata().and_then(|metadata| metadata.modified()).ok()
    }

    /// Deletes the records of this kind that have expired.
    pub(crate) async fn sweep(&self, kind: &'static str) -> Result<()> {
        let store = self.clone();
        let expired = tokio::task::spawn_blocking(move || {
            let names = store.folder.join(kind).read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
            let slots = names.map(|name| Slot { store: store.clone(), name: format!("{kind}/{}", name.display()) });
            Vec::from_iter(slots.filter(Slot::has_expired))
        });
        for slot in expired.await? {
            self.exclusively(move || if slot.has_expired() { slot.remove() } else { Ok(()) }).await?;
        }
        Ok(())
    }
}

impl Slot {
    pub(crate) fn path(&self) -> PathBuf {
        self.store.folder.join(&self.name)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        Ok(read(&self.path())?.and_then(|text| self.store.seal.open(&self.name, &text)))
    }

    pub(crate) fn write(&self, value: &impl Serialize, expiry: u64) -> Result<()> {
        let (path, text) = (self.path(), self.store.seal.close(&self.name, value, expiry));
        let folder = path.with_file_name("");
        private::create_folder(&folder)?;
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            sync(&folder)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) fn remove(&self) -> Result<()> {
        match fs::remove_file(self.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => Ok(outcome.and_then(|()| sync(&self.path().with_file_name("")))?),
        }
    }

    fn has_expired(&self) -> bool {
        let text = read(&self.path()).ok().flatten().unwrap_or_default();
        self.store.seal.open_with_expiry(&self.name, &text).is_some_and(|(expiry, IgnoredAny)| expiry <= now_seconds())
    }
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Makes a change of its entries outlast a loss of power. Windows cannot open a folder.
fn sync(folder: &Path) -> std::io::Result<()> {
    if cfg!(unix) { fs::File::open(folder)?.sync_all() } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_sweep_deletes_only_what_has_expired() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), None).unwrap();
        let [old, new] = [1, 2].map(|key| store.slot("grants", &key));
        old.write(&"old", 1).unwrap();
        new.write(&"new", NEVER).unwrap();
        store.sweep("grants").await.unwrap();
        assert!(!old.path().exists());
        fs::copy(new.path(), old.path()).unwrap();
        assert_eq!([old, new].map(|slot| slot.read::<String>().unwrap()), [None, Some("new".into())]);
    }
}
