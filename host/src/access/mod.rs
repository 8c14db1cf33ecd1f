//! Who may call us.

mod callers;
mod reload;
mod tokens;

pub(crate) use callers::{Caller, Callers, Lasting, Subject};
pub(crate) use reload::unmatched_servers;
pub(crate) use tokens::TokenValidator;
