//! Whether each caller brings their own credentials for an entry.

use std::collections::BTreeSet;

use super::server::EntryTransport;
use crate::config::document::{LineError, Node};
use crate::config::personal::{Credentials, secret_names};

pub(super) fn read(node: &Node, transport: &EntryTransport) -> Result<Option<Credentials>, LineError> {
    let is_of_caller = node.read("credentials", |word| match word.text()?.trim().to_lowercase().as_str() {
        "caller" => Ok(true),
        "shared" => Ok(false),
        _ => Err(word.must_be("caller or shared")),
    })?;
    // Other processes can read a command line, and a URL ends up in logs.
    let (values, public, has_login) = match transport {
        EntryTransport::Program(program) => (&program.env, &program.command[..], false),
        EntryTransport::Endpoint(it) => (&it.headers, std::slice::from_ref(&it.url), it.login.is_some()),
    };
    let names = BTreeSet::from_iter(values.iter().flat_map(|(_, value)| secret_names(value)));
    let is_name = |name: &&str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let has_shared_token = values.iter().any(|(name, _)| name.trim().eq_ignore_ascii_case("authorization"));
    let fault = match is_of_caller {
        _ if public.iter().any(|text| secret_names(text).next().is_some()) => {
            "${caller:NAME} can stand only in `env` or `headers`"
        }
        _ if !names.iter().all(is_name) => "the NAME in ${caller:NAME} may have only letters, digits and _",
        Some(false) if !names.is_empty() => "its `credentials` are shared, but it has a ${caller:NAME}",
        _ if !names.is_empty() => return Ok(Some(Credentials::Secrets(names.into_iter().map(Into::into).collect()))),
        None | Some(false) => return Ok(None),
        Some(true) if !has_login => {
            "it has no OAuth login, so name each caller's secret as ${caller:NAME} in `env` or `headers`"
        }
        Some(true) if has_shared_token => "its Authorization header would take the place of each caller's own login",
        Some(true) => return Ok(Some(Credentials::Login)),
    };
    Err(node.error(fault))
}
