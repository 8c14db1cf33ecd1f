//! The file of `--keys`. A key is 256 random bits, so a plain hash of it is safe to store.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::config::document::{self, LineError, Node};
use crate::config::source::Source;
use crate::os::{private, random};

const FORMAT: &str = "mcp-bridge-keys";
const VERSION: u32 = 1;
/// Lets a scanner of secrets know one.
const KEY_PREFIX: &str = "mcpb_";

#[derive(Default)]
pub(crate) struct KeyFile {
    pub(crate) keys: Vec<Key>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Key {
    pub(crate) name: String,
    pub(crate) sha256: String,
    /// In RFC 3339, as is the next.
    pub(crate) created: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expires: Option<String>,
}

impl Key {
    /// With the key itself, which is kept nowhere.
    pub(crate) fn generate(name: &str, expires: Option<SystemTime>) -> (Self, String) {
        let (secret, text) =
            (format!("{KEY_PREFIX}{}", random::secret()), |time| humantime::format_rfc3339_seconds(time).to_string());
        let sha256 = format!("{:x}", Sha256::digest(&secret));
        (Self { name: name.into(), sha256, created: text(SystemTime::now()), expires: expires.map(text) }, secret)
    }

    pub(crate) fn digest(&self) -> [u8; 32] {
        const_hex::decode_to_array(&self.sha256).expect("it was checked when it was read")
    }

    /// In seconds since the Unix epoch.
    pub(crate) fn expiry(&self) -> Option<u64> {
        let time = humantime::parse_rfc3339_weak(self.expires.as_ref()?).ok()?;
        Some(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO).as_secs())
    }

    pub(crate) fn has_expired(&self, now: u64) -> bool {
        self.expiry().is_some_and(|expiry| expiry <= now)
    }

    fn read(node: &Node) -> Result<Self, LineError> {
        let text = |key| node.read(key, Node::text).map(|text| text.map(|text| text.trim().to_owned()));
        let needed = |key| text(key)?.ok_or_else(|| node.error(format!("this key has no `{key}`")));
        node.expect_keys(&["name", "sha256", "created", "expires"])?;
        let key = Self {
            name: needed("name")?,
            sha256: needed("sha256")?.to_lowercase(),
            created: needed("created")?,
            expires: text("expires")?,
        };
        check_name(&key.name).map_err(|cause| node.error(cause))?;
        const_hex::decode_to_array::<_, 32>(&key.sha256)
            .map_err(|_| node.error("`sha256` must be 64 hexadecimal digits"))?;
        if key.expires.is_some() && key.expiry().is_none() {
            return Err(node.error("`expires` must be a time such as 2030-01-31T00:00:00Z"));
        }
        Ok(key)
    }
}

impl KeyFile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        document::read(&Source::trusted(path), &mut Vec::new(), |root, _| {
            root.expect_format(FORMAT, VERSION, "`keys add`")?;
            let (mut keys, mut seen) = (Vec::new(), std::collections::HashSet::new());
            for node in root.read("keys", Node::items)?.ok_or_else(|| root.error("it has no `keys`"))? {
                let key = Key::read(node)?;
                if !seen.insert(key.name.to_lowercase()) || !seen.insert(format!("#{}", key.sha256)) {
                    return Err(node.error("an earlier key has this name, or this hash"));
                }
                keys.push(key);
            }
            Ok(Self { keys })
        })
    }

    /// Makes the file if it is missing.
    pub(crate) fn edit<T>(path: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let cannot = || format!("cannot write {}", path.display());
        // The bridge reads through a link, so that is the file to replace.
        let path = &path.canonicalize().unwrap_or_else(|_| path.into());
        let _lock = private::lock_beside(path).with_context(cannot)?;
        let mut file = if path.metadata().is_ok_and(|it| it.len() > 0) { Self::read(path)? } else { Self::default() };
        let outcome = change(&mut file)?;
        let text = serde_json::to_string_pretty(
            &serde_json::json!({ "format": FORMAT, "version": VERSION, "keys": file.keys }),
        )?;
        private::replace_file(path, (text + "\n").as_bytes()).with_context(cannot)?;
        Ok(outcome)
    }

    /// Whatever the case.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.keys.iter().position(|key| key.name.to_lowercase() == name.to_lowercase())
    }
}

/// With no colon, so that none can pass for a token's subject.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "._-@+".contains(letter));
    if is_plain && (1..=128).contains(&name.len()) {
        Ok(())
    } else {
        Err("a key's name may have up to 128 letters, digits and any of . _ - @ +".into())
    }
}
