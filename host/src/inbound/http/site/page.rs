//! The replies of all pages, which no other site can frame, script or post to.

use mcp_bridge_gate::{Answer, Headers};
use serde_json::Value;

const STYLE: &str = include_str!("page.css");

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
