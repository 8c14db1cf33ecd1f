//! Dev Proxy's config and mocks files.

mod config;
mod mocks;

pub(crate) use config::{DevProxyConfig, PluginEntry};
pub(crate) use mocks::read_mocks;
