//! A request for a page: its fields, its cookies, and where it came from.

use std::collections::HashMap;
use std::time::Duration;

use hyper::body::Bytes;
use hyper::header::{COOKIE, HOST, ORIGIN};
use hyper::http::request::Parts;

pub(super) struct Visit<'a> {
    pub(super) head: &'a Parts,
    pub(super) path: &'a str,
    pub(super) body: Bytes,
    /// Of the query, or of a form that was posted.
    fields: HashMap<String, Vec<String>>,
    /// Whether the browser reaches us over HTTPS, ours or a proxy's.
    is_secure: bool,
}

impl<'a> Visit<'a> {
    pub(super) fn new(head: &'a Parts, body: Bytes, is_secure: bool) -> Self {
        let mut fields = HashMap::<_, Vec<_>>::new();
        let form = if head.method == "POST" { &body } else { head.uri.query().unwrap_or_default().as_bytes() };
        form_urlencoded::parse(form).into_owned().for_each(|(name, value)| fields.entry(name).or_default().push(value));
        Self { head, path: head.uri.path().trim_end_matches('/'), body, fields, is_secure }
    }

    pub(super) fn method(&self) -> &str {
        self.head.method.as_str()
    }

    /// One that is empty, or that comes twice, counts as missing.
    pub(super) fn field(&self, name: &str) -> Option<&str> {
        if let [value] = &self.fields.get(name)?[..] { Some(&**value).filter(|it| !it.is_empty()) } else { None }
    }

    pub(super) fn has_field(&self, name: &str) -> bool {
        self.fields.get(name).is_some_and(|values| values != &[""])
    }

    pub(super) fn header(&self, name: impl hyper::header::AsHeaderName) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// The same line holds the cookies of the host's other sites, which need not be ASCII.
    pub(super) fn cookie(&self, name: &str) -> Option<&str> {
        let (name, lines) = (self.cookie_name(name), self.head.headers.get_all(COOKIE).iter());
        let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';')).flat_map(str::from_utf8);
        pairs.find_map(|pair| pair.trim_ascii().strip_prefix(&name)?.strip_prefix('='))
    }

    /// With `Lax`, a link from elsewhere brings it along, and a form from elsewhere does not.
    pub(super) fn set_cookie(&self, name: &str, value: &str, lifetime: Duration) -> (&'static str, String) {
        let secure = if self.is_secure { "; Secure" } else { "" };
        (
            "set-cookie",
            format!(
                "{}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}",
                self.cookie_name(name),
                lifetime.as_secs()
            ),
        )
    }

    /// Whether a browser says that another page made it. Cookies do not tell one port of a host from another.
    pub(super) fn is_from_elsewhere(&self) -> bool {
        match (self.header("sec-fetch-site"), self.header(ORIGIN)) {
            (Some(site), _) => !matches!(site, "same-origin" | "none"),
            (None, origin) => {
                origin.is_some_and(|origin| origin.split_once("://").map(|(_, host)| host) != self.header(HOST))
            }
        }
    }

    /// `__Host-` keeps a neighbouring host from setting it. The port keeps two bridges on one machine apart.
    fn cookie_name(&self, name: &str) -> String {
        let port = self.header(HOST).and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok()).unwrap_or_default();
        format!("{}mcp-bridge-{name}-{port}", if self.is_secure { "__Host-" } else { "" })
    }
}
