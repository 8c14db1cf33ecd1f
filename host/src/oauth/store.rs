//! The tokens on disk: a file for each login, which all copies of the bridge share.
//!
//! A file is replaced whole, so reading takes no lock. Writing takes a lock that belongs to an open
//! file, so the system lets go of it however its holder ends.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tracing::warn;

use super::record::{Record, Tokens};
use crate::config::oauth::{Flow, OAuthOptions, ResourceChoice};
use crate::config::target::Target;
use crate::net::urls;
use crate::os::private;
use crate::store::{NEVER, Slot};
use crate::telemetry::redaction;

const FORMAT: &str = "mcp-bridge-tokens";
const VERSION: u64 = 1;

pub(super) struct TokenStore {
    path: Option<PathBuf>,
    /// For a caller's own login, the sealed record at that path.
    slot: Option<Slot>,
    /// Stands in for the file while that cannot be written.
    unsaved: Mutex<Option<Record>>,
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: String,
    version: u64,
    #[serde(flatten)]
    content: T,
}

#[derive(Deserialize)]
struct NoContent {}

/// Held until it is dropped.
pub(super) struct StoreLock(#[expect(dead_code, reason = "closing the file lets go")] Option<File>);

impl TokenStore {
    /// Whatever may lead to another identity or audience has a file of its own.
    pub(super) fn of(target: &Target, options: &OAuthOptions) -> Self {
        if let Some(own) = &options.personal {
            return Self { slot: Some(own.tokens.clone()), ..Self::at(Some(own.tokens.path())) };
        }
        let headers =
            target.headers.iter().map(|(name, value)| [name.as_ref(), b":".as_slice(), value.as_bytes()].concat());
        let mut headers: Vec<_> = headers.collect();
        headers.sort();
        let client = options.client.as_ref().map(|client| &client.client_id);
        let is_machine = options.flow == Flow::ClientCredentials;
        let mut variant = digest(&(
            options.resource.given(),
            &options.scope,
            client,
            &options.client_metadata_url,
            is_machine,
            headers,
        ));
        // These count only where they are set, so that the files of the first release keep their names.
        let in_clear = options.allows_http && !urls::is_secure(&target.url);
        let switches = [options.resource == ResourceChoice::Omitted, options.uses_id_token, in_clear];
        let issuer = options.issuer_source.urls();
        if switches.contains(&true) || !options.authorize_params.is_empty() || !issuer.is_empty() {
            variant = digest(&(variant, switches, &options.authorize_params, issuer));
        }
        let name = format!("{}-{variant}.json", prefix(target, options));
        let former = former_folder().map(|folder| Self::at(Some(folder.join(&name))));
        former.filter(Self::is_of_first_release).unwrap_or_else(|| Self::at(folder().map(|folder| folder.join(name))))
    }

    /// Every login of this server and account, whatever flags it was made with.
    pub(super) fn all_of(target: &Target, options: &OAuthOptions) -> Result<Vec<Self>> {
        let prefix = prefix(target, options);
        let mut stores = Self::all_in(folder(), &prefix)?;
        stores.extend(Self::all_in(former_folder(), &prefix)?.into_iter().filter(Self::is_of_first_release));
        Ok(stores)
    }

    fn all_in(folder: Option<PathBuf>, prefix: &str) -> Result<Vec<Self>> {
        let Some(folder) = folder.filter(|folder| folder.exists()) else { return Ok(Vec::new()) };
        let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
        let is_ours = |name: &str| name.starts_with(prefix) && name.ends_with(".json");
        let ours = entries.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
        Ok(ours.map(|entry| Self::at(Some(entry.path()))).collect())
    }

    fn is_of_first_release(&self) -> bool {
        self.load().login.is_some_and(|login| login.made_by.is_none())
    }

    fn at(path: Option<PathBuf>) -> Self {
        Self { path, slot: None, unsaved: Mutex::new(None) }
    }

    /// What cannot be read counts as no login.
    pub(super) fn load(&self) -> Record {
        self.try_load().unwrap_or_default()
    }

    pub(super) fn try_load(&self) -> Result<Record> {
        if let Some(record) = self.unsaved.lock().expect("no holder panics").clone() {
            return Ok(record);
        }
        let Some(path) = &self.path else { return Ok(Record::default()) };
        let record = self.slot.as_ref().map_or_else(|| read(path), |slot| Ok(slot.read()?.unwrap_or_default()));
        let record = record.with_context(|| format!("cannot use {}", path.display()))?;
        if let Some(login) = &record.login {
            login.tokens.iter().for_each(Tokens::add_secrets);
            login.client.client_secret.iter().for_each(|secret| redaction::add_secret(secret));
        }
        let registration = record.pending.as_ref().and_then(|pending| pending.registration.as_ref());
        registration.iter().flat_map(|client| &client.client_secret).for_each(|secret| redaction::add_secret(secret));
        Ok(record)
    }

    /// If the file cannot be written, the login lasts as long as this process.
    pub(super) fn save(&self, record: &Record) {
        let outcome = self.try_save(record);
        let mut unsaved = self.unsaved.lock().expect("no holder panics");
        if let (Err(error), None) = (&outcome, &*unsaved) {
            warn!("cannot store the login, so it ends with this process: {error:#}");
        }
        *unsaved = outcome.is_err().then(|| record.clone());
    }

    pub(super) fn try_save(&self, record: &Record) -> Result<()> {
        match &self.slot {
            Some(slot) => slot.write(record, NEVER),
            None => self.path().and_then(|path| write(path, record).with_context(|| format!("{}", path.display()))),
        }
    }

    pub(super) fn is_saved(&self) -> bool {
        self.unsaved.lock().expect("no holder panics").is_none()
    }

    /// The lock's file stays, since another copy may have it open.
    pub(super) fn delete(&self) -> Result<()> {
        let path = self.path()?;
        check_version(&std::fs::read(path).unwrap_or_default()).with_context(|| format!("{}", path.display()))?;
        std::fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))
    }

    /// None while another has it. Where no lock can be made, nothing can be shared either.
    pub(super) fn try_lock(&self) -> Option<StoreLock> {
        let open = |path: &Path| {
            private::create_folder(path.parent()?).ok()?;
            private::create_file(&path.with_extension("lock")).ok()
        };
        match self.path.as_deref().and_then(open) {
            Some(file) if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) => None,
            file => Some(StoreLock(file)),
        }
    }

    fn path(&self) -> Result<&Path> {
        self.path.as_deref().context("there is no home folder; set MCP_BRIDGE_TOKEN_DIR")
    }
}

pub(crate) fn folder() -> Option<PathBuf> {
    let of_mcp_remote = || Some(named_folder("MCP_REMOTE_CONFIG_DIR")?.join("mcp-bridge"));
    named_folder("MCP_BRIDGE_TOKEN_DIR").or_else(of_mcp_remote).or_else(default_folder)
}

/// The first release did not read mcp-remote's variable, and its logins stay where they are.
fn former_folder() -> Option<PathBuf> {
    named_folder("MCP_BRIDGE_TOKEN_DIR").or_else(default_folder).filter(|former| Some(former) != folder().as_ref())
}

fn named_folder(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

fn default_folder() -> Option<PathBuf> {
    Some(dirs::data_local_dir()?.join("mcp-bridge").join("tokens"))
}

fn prefix(target: &Target, options: &OAuthOptions) -> String {
    digest(&(urls::bare(&target.url).trim_end_matches('/'), target.url.query(), &options.account))
}

pub(super) fn digest(key: &impl Serialize) -> String {
    format!("{:.24x}", Sha256::digest(serde_json::to_vec(key).expect("a key is plain data")))
}

fn read(path: &Path) -> Result<Record> {
    let bytes = match std::fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Record::default());
        }
        bytes => bytes?,
    };
    // Whoever could write here could have us work in their account.
    private::create_folder(&path.with_file_name(""))?;
    check_version(&bytes)?;
    // The parser's own error may quote a token.
    Ok(serde_json::from_slice::<Versioned<Record>>(&bytes).ok().context("it is damaged")?.content)
}

/// A later version's file is never read, replaced or deleted.
fn check_version(bytes: &[u8]) -> Result<()> {
    match serde_json::from_slice(bytes) {
        Ok(Versioned { format, version, content: NoContent {} }) if format == FORMAT && version != VERSION => {
            anyhow::bail!("it has version {version}, and only version {VERSION} can be read")
        }
        _ => Ok(()),
    }
}

fn write(path: &Path, record: &Record) -> Result<()> {
    private::create_folder(&path.with_file_name(""))?;
    check_version(&std::fs::read(path).unwrap_or_default())?;
    let content = serde_json::to_vec_pretty(&Versioned { format: FORMAT.into(), version: VERSION, content: record })?;
    Ok(private::replace_file(path, &content)?)
}
