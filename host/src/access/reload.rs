//! Reads the files of `--keys` and `--access`, and again whenever they are saved.

use std::sync::Arc;

use anyhow::Result;
use mcp_bridge_common::glob::Glob;
use mcp_bridge_common::rights::name_glob;
use serde_json::json;
use tracing::{info, warn};

use super::Callers;
use crate::config::access::{Key, KeyFile, Roles};
use crate::config::listener::ListenerOptions;
use crate::config::source::{FileWatch, POLL_INTERVAL};
use crate::config::usage;
use crate::os::clock::now_seconds;
use crate::telemetry::activity;

struct Files {
    callers: Arc<Callers>,
    keys_file: Option<FileWatch>,
    roles_file: Option<FileWatch>,
    /// As last read.
    keys: Vec<Key>,
    next_expiry: Option<u64>,
}

impl Callers {
    pub(crate) fn start(listener: Option<&ListenerOptions>) -> Result<Arc<Self>> {
        let callers = Arc::new(Self::new(listener.map_or(0, |listener| listener.rules.api_keys.len())));
        let Some(access) = listener.map(|listener| &listener.access).filter(|it| it.is_live()) else {
            return Ok(callers);
        };
        let [keys_file, roles_file] = [&access.keys, &access.roles].map(|path| path.as_deref().map(FileWatch::new));
        let mut files = Files { callers: callers.clone(), keys_file, roles_file, keys: Vec::new(), next_expiry: None };
        files.read_roles().and_then(|()| files.read_keys()).map_err(|error| usage(format!("{error:#}")))?;
        files.apply_keys();
        // A thread, since a slow disk must not hold up calls.
        std::thread::Builder::new().spawn(move || {
            loop {
                std::thread::sleep(POLL_INTERVAL);
                files.poll();
            }
        })?;
        Ok(callers)
    }
}

impl Files {
    fn poll(&mut self) {
        if self.roles_file.as_mut().is_some_and(FileWatch::has_changed) {
            match self.read_roles() {
                Ok(()) => {
                    info!("reloaded the roles");
                    activity::event("roles_changed", json!({ "outcome": "ok" }));
                }
                Err(error) => warn!("{error:#}; the roles stay as they are"),
            }
        }
        let mut is_due = self.next_expiry.is_some_and(|expiry| expiry <= now_seconds());
        if self.keys_file.as_mut().is_some_and(FileWatch::has_changed) {
            is_due |= self.read_keys().inspect_err(|error| warn!("{error:#}; the keys stay as they are")).is_ok();
        }
        if is_due {
            let [added, gone] = self.apply_keys();
            for name in added {
                let has_no_role = self.callers.roles().is_some_and(|roles| roles.of(&name, &[]).names().is_empty());
                info!("the key of {name} is now accepted{}", if has_no_role { ", but has no role yet" } else { "" });
                activity::event("key_added", json!({ "caller": name }));
            }
            for name in gone {
                let has_expired = self.keys.iter().any(|key| key.name == name && key.has_expired(now_seconds()));
                info!("the key of {name} has {}", if has_expired { "expired" } else { "been revoked" });
                activity::event(if has_expired { "key_expired" } else { "key_revoked" }, json!({ "caller": name }));
            }
        }
    }

    fn read_roles(&self) -> Result<()> {
        self.roles_file
            .iter()
            .try_for_each(|file| Roles::read(file.source.path()).map(|roles| self.callers.set_roles(roles)))
    }

    fn read_keys(&mut self) -> Result<()> {
        self.keys_file.iter().try_for_each(|file| KeyFile::read(file.source.path()).map(|file| self.keys = file.keys))
    }

    fn apply_keys(&mut self) -> [Vec<String>; 2] {
        let now = now_seconds();
        self.next_expiry = self.keys.iter().filter_map(Key::expiry).filter(|expiry| *expiry > now).min();
        self.callers.set_keys(&self.keys)
    }
}

/// A warning for each pattern that is about none of these servers.
pub(crate) fn unmatched_servers(roles: &Roles, servers: &[String]) -> Vec<String> {
    let unmatched = roles.patterns().filter(|pattern| {
        let new = if pattern.is_denial { Glob::denying } else { Glob::allowing };
        servers.iter().all(|server| name_glob(&pattern.text, server, new).is_none())
    });
    let names = servers.join(", ");
    unmatched
        .map(|it| format!("the pattern {} on line {} matches no server; there are: {names}", it.text, it.line))
        .collect()
}
