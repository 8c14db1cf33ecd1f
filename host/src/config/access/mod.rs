//! The files that say who the callers are, and what each may use.

mod keys;
mod roles;

use std::path::PathBuf;

pub(crate) use keys::{Key, KeyFile, check_name};
pub(crate) use roles::{Pattern, Roles};

#[derive(Clone, Default)]
pub(crate) struct AccessOptions {
    pub(crate) keys: Option<PathBuf>,
    pub(crate) roles: Option<PathBuf>,
}

impl AccessOptions {
    /// Whether callers may change while the bridge runs.
    pub(crate) fn is_live(&self) -> bool {
        self.keys.is_some() || self.roles.is_some()
    }
}
