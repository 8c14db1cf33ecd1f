//! `keys`: adds, lists and revokes named keys.

use std::io::{Write, stdout};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, ensure};

use crate::config::access::{Key, KeyFile};
use crate::config::usage;
use crate::os::clock::now_seconds;

pub(crate) fn add(file: &Path, name: &str, expires: Option<SystemTime>) -> Result<()> {
    let secret = KeyFile::edit(file, |keys| {
        if let Some(place) = keys.find(name) {
            let old = keys.keys.remove(place);
            ensure!(old.has_expired(now_seconds()), usage(format!("{} has a key already; revoke it first", old.name)));
        }
        let (key, secret) = Key::generate(name, expires);
        keys.keys.push(key);
        Ok(secret)
    })?;
    Ok(writeln!(stdout(), "{secret}")?)
}

pub(crate) fn list(file: &Path) -> Result<()> {
    let keys = KeyFile::read(file)?.keys;
    let width = keys.iter().map(|key| key.name.chars().count()).max().unwrap_or_default().max("NAME".len());
    writeln!(stdout(), "{:width$}  {:20}  EXPIRES", "NAME", "CREATED")?;
    for key in keys {
        let mark = if key.has_expired(now_seconds()) { " (expired)" } else { "" };
        writeln!(
            stdout(),
            "{:width$}  {:20}  {}{mark}",
            key.name,
            key.created,
            key.expires.as_deref().unwrap_or("never")
        )?;
    }
    Ok(())
}

pub(crate) fn revoke(file: &Path, name: &str) -> Result<()> {
    ensure!(file.exists(), "there is no file {}", file.display());
    KeyFile::edit(file, |keys| {
        let place = keys.find(name).ok_or_else(|| usage(format!("{} has no key named {name}", file.display())))?;
        keys.keys.remove(place);
        Ok(())
    })
}
