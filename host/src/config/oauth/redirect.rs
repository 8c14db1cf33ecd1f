//! The redirect URI, and how free we are to change its port.

use reqwest::Url;

#[derive(Clone)]
pub(crate) struct RedirectUri {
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

impl Default for RedirectUri {
    /// Clients that were registered for mcp-remote have this form.
    fn default() -> Self {
        Self { url: Url::parse("http://localhost:0/oauth/callback").expect("it is a URL"), rule: PortRule::Preferred }
    }
}
