//! The secrets that this process holds, and text without them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use mcp_bridge_common::redaction;

/// The oldest are forgotten first, and have long expired by then.
const MAX_ADDED: usize = 64;

static CONFIGURED: OnceLock<Vec<String>> = OnceLock::new();
static HELD: Mutex<Vec<Weak<[String]>>> = Mutex::new(Vec::new());
static ADDED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Those that are known at the start. They are never forgotten.
pub(crate) fn set_secrets(secrets: Vec<String>) {
    CONFIGURED.get_or_init(|| spellings(secrets));
}

/// For one that turns up later, such as a token.
pub(crate) fn add_secret(secret: &str) {
    let mut added = ADDED.lock().expect("no holder panics");
    for spelling in spellings(vec![secret.to_owned()]) {
        added.retain(|known| *known != spelling);
        added.insert(0, spelling);
    }
    added.truncate(MAX_ADDED);
}

/// For those of one caller, which are known for as long as the result is kept.
pub(crate) fn hold_secrets(secrets: Vec<String>) -> Arc<[String]> {
    let (secrets, mut held) = (Arc::from(spellings(secrets)), HELD.lock().expect("no holder panics"));
    held.retain(|earlier| earlier.strong_count() > 0);
    held.push(Arc::downgrade(&secrets));
    secrets
}

pub(crate) fn redact(text: &str) -> Cow<'_, str> {
    with_secrets(|secrets| redaction::redact(text, secrets))
}

pub(crate) fn redact_bytes(bytes: &[u8]) -> Vec<u8> {
    redaction::mask(bytes, &secrets_in(bytes))
}

pub(crate) fn secrets_in(bytes: &[u8]) -> Vec<Range<usize>> {
    with_secrets(|secrets| redaction::find(bytes, secrets))
}

fn with_secrets<T>(work: impl FnOnce(&mut dyn Iterator<Item = &str>) -> T) -> T {
    let added = ADDED.lock().expect("no holder panics");
    let held = Vec::from_iter(HELD.lock().expect("no holder panics").iter().filter_map(Weak::upgrade));
    let later = added.iter().chain(held.iter().flat_map(|secrets| secrets.iter()));
    work(&mut CONFIGURED.get().into_iter().flatten().chain(later).map(String::as_str))
}

fn spellings(mut secrets: Vec<String>) -> Vec<String> {
    secrets.retain(|secret| secret.len() >= redaction::SHORTEST_SECRET);
    // Inside JSON a secret may have been escaped.
    let in_json = |secret: &String| secret.replace('\\', r"\\").replace('"', "\\\"");
    let escaped: Vec<String> =
        secrets.iter().map(in_json).flat_map(|secret| [secret.replace('/', r"\/"), secret]).collect();
    secrets.extend(escaped);
    secrets.sort();
    secrets.dedup();
    secrets
}
