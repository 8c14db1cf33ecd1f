//! What all pages share: reading a visit, and replies that no other site can frame, script or post to.

use std::collections::HashMap;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{COOKIE, HOST, ORIGIN};
use hyper::http::request::Parts;
use mcp_bridge_gate::{Answer, Headers};
use serde_json::Value;

const MAX_BODY: usize = 64 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const STYLE: &str = include_str!("page.css");

pub(super) struct Visit<'a> {
    pub(super) head: &'a Parts,
    pub(super) path: &'a str,
    pub(super) body: bytes::Bytes,
    /// Of the query, or of a form that was posted.
    fields: HashMap<String, Vec<String>>,
    /// Whether the browser reaches us over HTTPS, ours or a proxy's.
    is_secure: bool,
}

impl<'a> Visit<'a> {
    pub(super) async fn read(head: &'a Parts, body: Incoming, is_secure: bool) -> Result<Self, Answer> {
        let body = tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await;
        let body = body
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| Answer::refusal(413, "the body is over 64 KiB, or has stalled", Vec::new()))?
            .to_bytes();
        let mut fields = HashMap::<_, Vec<_>>::new();
        let form = if head.method == "POST" { &body } else { head.uri.query().unwrap_or_default().as_bytes() };
        form_urlencoded::parse(form).into_owned().for_each(|(name, value)| fields.entry(name).or_default().push(value));
        Ok(Self { head, path: head.uri.path().trim_end_matches('/'), body, fields, is_secure })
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

    pub(super) fn cookie(&self, name: &str) -> Option<&str> {
        let (name, lines) =
            (self.cookie_name(name), self.head.headers.get_all(COOKIE).iter().flat_map(|line| line.to_str()));
        lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(&name)?.strip_prefix('='))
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

pub(super) fn escape(text: &str) -> String {
    // A control that turns the direction of text could make one host's name read as another's.
    let text = text.replace(
        |letter: char| letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'),
        "\u{fffd}",
    );
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// `main` is HTML, in which all that came from others has been escaped.
pub(super) fn html(status: u16, title: &str, main: &str) -> Answer {
    let (title, head) = (
        escape(title),
        r#"<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">"#,
    );
    let body = format!(
        r#"<!doctype html><html lang="en"><head>{head}<title>{title} · mcp-bridge</title><link rel="icon" href="data:,"><style>{STYLE}</style></head><body><main><h1>{title}</h1>{main}</main></body></html>"#
    );
    reply(status, "text/html; charset=utf-8", body)
}

pub(super) fn message(status: u16, title: &str, text: &str) -> Answer {
    html(status, title, &format!("<p>{}</p>", escape(text)))
}

pub(super) fn not_found() -> Answer {
    message(404, "Not found", "There is no such page.")
}

pub(super) fn json(status: u16, body: &Value) -> Answer {
    reply(status, "application/json", body.to_string())
}

/// With 303, so that no browser posts a form on to the next address.
pub(super) fn redirect(location: &str, more: Headers) -> Answer {
    let mut answer = reply(303, "text/plain", String::new());
    answer.headers.extend(more.into_iter().chain([("location", location.into())]));
    answer
}

pub(super) fn reply(status: u16, kind: &str, body: String) -> Answer {
    let policy = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; frame-ancestors 'none'";
    let headers = [
        ("content-type", kind),
        ("content-security-policy", policy),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    Answer { status, headers: headers.map(|(name, value)| (name, value.into())).into(), body, cause: None }
}
