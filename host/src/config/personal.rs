//! A server that each caller reaches with credentials of their own.

use std::collections::BTreeMap;

pub(crate) const NEEDS_LOGIN: &str =
    "each caller brings their own credentials for it, which works only under `serve --login`, with the whole list";
/// Before the name of a secret in an entry's value. A brace ends it.
const OPENING: &str = "${caller:";

/// What a caller brings.
#[derive(Clone, PartialEq)]
pub(crate) enum Credentials {
    /// An OAuth login at the server.
    Login,
    /// By their names.
    Secrets(Vec<String>),
}

pub(crate) fn secret_names(value: &str) -> impl Iterator<Item = &str> {
    value.split(OPENING).skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// A secret that was put in is not looked at again.
pub(crate) fn with_secrets(value: &str, secrets: &BTreeMap<String, String>) -> String {
    let mut parts = value.split(OPENING);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| {
        match part.split_once('}').and_then(|(name, rest)| Some((secrets.get(name)?, rest))) {
            Some((secret, rest)) => text + secret + rest,
            None => text + OPENING + part,
        }
    })
}
