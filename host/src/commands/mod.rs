//! What each verb does, once its flags have been read. `connect` is `stdio` or `serve` with a remote back end.

pub(crate) mod access;
pub(crate) mod bridge;
pub(crate) mod demo;
pub(crate) mod doctor;
mod edge;
pub(crate) mod install;
pub(crate) mod keys;
pub(crate) mod login;
mod patterns;
pub(crate) mod pins;
mod serve;
mod server_set;
mod signals;
mod stdio;
