//! The legacy era (2024-11-05 to 2025-11-25) and the modern one (2026-07-28): finding out which a server
//! speaks, and translating between them.
//!
//! Both halves of the translation make the other era look legacy to the mux, which then shares, routes and
//! restores as it always does. Where the eras are equal, both pass messages on untouched.

mod client_listen;
mod detection;
mod for_legacy;
mod for_modern;
mod input_rounds;
mod modern_clients;
mod modern_server;
mod negotiator;
mod open_request;
mod opening_requests;
mod server_listen;
mod settings;

pub(super) use detection::Detection;
pub(super) use modern_clients::ModernClients;
pub(super) use modern_server::ModernServer;
pub(super) use negotiator::{Negotiator, Opening};
pub(crate) use settings::{Memory, Settings};

use crate::wire::Message;

/// Removes keys from the `_meta` of `params` or `result`, and `_meta` itself if nothing is left.
fn strip_meta(message: &mut Message, holder: &str, keys: &[&str]) {
    let Some(meta) = message.get(&[holder, "_meta"]) else { return };
    if meta.members().all(|(name, _)| keys.iter().any(|key| name.is(key))) {
        message.remove(&[holder], &["_meta"]);
    } else {
        message.remove(&[holder, "_meta"], keys);
    }
}
