//! The redirect URI, and the ports that it may take.

use reqwest::Url;

use super::record::Login;

#[derive(Clone)]
pub(crate) struct Redirect {
    /// Port 0 stands for any free one.
    pub(crate) url: Url,
    pub(crate) rule: PortRule,
}

#[derive(Clone, Copy)]
pub(crate) enum PortRule {
    /// The user named it.
    Exact,
    /// Any other will do.
    Preferred,
    /// We derived it, and the user has registered it. The first release derived `former`.
    Registered { former: u16 },
}

impl Default for Redirect {
    /// Clients that were registered for mcp-remote have this form.
    fn default() -> Self {
        Self { url: Url::parse("http://localhost:0/oauth/callback").expect("it is a URL"), rule: PortRule::Preferred }
    }
}

impl Redirect {
    /// In the order to try them. A client that has logged in before keeps its port.
    pub(super) fn choices(&self, earlier: Option<&Login>) -> Vec<Url> {
        let own = self.url.port_or_known_default();
        let stored = earlier.and_then(|login| port_of(login.redirect_uri.as_ref()?));
        let ports = match self.rule {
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
            let mut url = self.url.clone();
            url.set_port(Some(port)).ok().map(|()| url)
        };
        ports.into_iter().flatten().filter_map(on).collect()
    }
}

fn port_of(url: &str) -> Option<u16> {
    Url::parse(url).ok()?.port()
}
