//! What each verb does, once its flags have been read. `connect`, `serve` and `stdio` differ only in their plans.

pub(crate) mod bridge;
pub(crate) mod demo;
pub(crate) mod doctor;
mod edge;
pub(crate) mod login;
pub(crate) mod pins;
mod server_set;
