//! Who may call us.

mod authorizations;
mod callers;
pub(crate) mod login;
mod reload;
mod tokens;

pub(crate) use authorizations::{Person, hash};
pub(crate) use callers::{Caller, Callers, Lasting, Subject};
pub(crate) use reload::unmatched_servers;
pub(crate) use tokens::{Resources, TokenValidator};
