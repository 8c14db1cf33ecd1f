//! The ports that the redirect URI may take.

use reqwest::Url;

use super::record::StoredLogin;
use crate::config::oauth::{PortRule, RedirectUri};

/// In the order to try them. A client that has logged in before keeps its port.
pub(super) fn choices(redirect: &RedirectUri, earlier: Option<&StoredLogin>) -> Vec<Url> {
    let own = redirect.url.port_or_known_default();
    let stored = earlier.and_then(|login| port_of(login.redirect_uri.as_ref()?));
    let ports = match redirect.rule {
        PortRule::Exact => vec![own],
        PortRule::Preferred => {
            let registered = || port_of(earlier?.client.redirect_uris.as_ref()?.first()?);
            vec![stored.or_else(registered), own, Some(0)]
        }
        PortRule::Registered { former } => {
            let former = earlier.filter(|login| login.made_by.is_none()).map(|_| former);
            vec![stored.or(former).or(own)]
        }
    };
    let on = |port| {
        let mut url = redirect.url.clone();
        url.set_port(Some(port)).ok().map(|()| url)
    };
    ports.into_iter().flatten().filter_map(on).collect()
}

fn port_of(url: &str) -> Option<u16> {
    Url::parse(url).ok()?.port()
}
