//! Which scopes a login asks for.

use super::challenge::Challenge;
use super::discovery::Discovery;
use super::provider::{Provider, lists};
use super::record::StoredLogin;
use crate::config::oauth::{Flow, OAuthOptions};

pub(super) const OFFLINE: &str = "offline_access";
const IDENTITY: [&str; 3] = ["openid", "email", "profile"];
const MAX_SCOPES: usize = 256;

/// What is needed now, and all that was asked for before, so that nothing stops working.
pub(super) fn wanted(
    options: &OAuthOptions,
    challenge: &Challenge,
    found: &Discovery,
    earlier: Option<&StoredLogin>,
) -> Vec<String> {
    let (chosen, supported) = (options.scope.as_ref(), &found.provider.scopes_supported);
    let named = challenge.scope.as_ref().filter(|_| challenge.lacks_scope || chosen.is_none());
    let defaults = found.scopes.iter().filter(|_| chosen.or(named).is_none() && !challenge.lacks_scope);
    let earlier = earlier.into_iter().flat_map(|login| &login.scopes);
    let mut wanted =
        Vec::from_iter(earlier.chain(chosen).chain(named).chain(defaults).flat_map(|list| list.split_whitespace()));
    let has_person = options.flow != Flow::ClientCredentials;
    if has_person && options.uses_id_token && chosen.is_none() {
        if wanted.is_empty() {
            wanted.extend(IDENTITY.into_iter().filter(|scope| supported.is_none() || lists(supported, scope)));
        }
        wanted.push("openid");
    }
    // On its own it would take the place of the issuer's default scopes.
    if has_person && !wanted.is_empty() && lists(supported, OFFLINE) {
        wanted.push(OFFLINE);
    }
    let mut scopes = Vec::<String>::new();
    for scope in wanted.into_iter().take(MAX_SCOPES) {
        if !scopes.iter().any(|present| present == scope) {
            scopes.push(scope.into());
        }
    }
    scopes
}

/// For an issuer that insists on some, where the server names none.
pub(super) fn fallback(provider: &Provider) -> Vec<String> {
    let supported = provider.scopes_supported.as_ref().filter(|scopes| !scopes.is_empty());
    supported.map_or_else(|| IDENTITY.map(Into::into).into(), |all| all.iter().take(MAX_SCOPES).cloned().collect())
}
