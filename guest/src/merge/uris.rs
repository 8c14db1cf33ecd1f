//! The URIs under which clients see a member's resources, and the places where they stand.
//!
//! `file:///a` of the server `docs` becomes `merged://docs/file:///a`. An app's `ui://b` must keep its scheme, and
//! becomes `ui://merged/docs/b`. Either can be undone without a list, and a template stays a template.

use std::fmt::Write;

use mcp_bridge_common::config;

use crate::json::{Document, Json, quote};
use crate::wire::{Message, Method, mcp};

const APP_SCHEME: &str = "ui://";
/// Where a tool, or its result, names its app. The others are an earlier spelling, and ChatGPT's.
pub(super) const APP_PLACES: [&[&str]; 3] =
    [&["_meta", "ui", "resourceUri"], &["_meta", "ui/resourceUri"], &["_meta", "openai/outputTemplate"]];
/// In a resource, a template, or a block of content.
const PLACES: [&[&str]; 3] = [&["uri"], &["uriTemplate"], &["resource", "uri"]];

pub(super) struct Uris {
    /// What stands before any other URI, and before the rest of an app's. None if they stay as they are.
    starts: Option<[String; 2]>,
}

impl Uris {
    pub(super) fn new(member: &config::Member) -> Self {
        let name = escaped(&member.name);
        let starts = [format!("merged://{name}/"), format!("{APP_SCHEME}merged/{name}/")];
        Self { starts: (!member.prefix.is_empty()).then_some(starts) }
    }

    pub(super) fn are_bare(&self) -> bool {
        self.starts.is_none()
    }

    pub(super) fn shown(&self, own: &str) -> String {
        match (&self.starts, own.strip_prefix(APP_SCHEME)) {
            (None, _) => own.into(),
            (Some([_, start]), Some(rest)) => format!("{start}{rest}"),
            (Some([start, _]), None) => format!("{start}{own}"),
        }
    }

    /// None unless it names this member.
    pub(super) fn own(&self, shown: &str) -> Option<String> {
        let [start, of_app] = self.starts.as_ref()?;
        let of_app = || Some(format!("{APP_SCHEME}{}", shown.strip_prefix(of_app)?));
        shown.strip_prefix(start).map(Into::into).or_else(of_app)
    }

    /// An entry of a list, or a block of content.
    pub(super) fn rewrite_item(&self, item: &mut Document) {
        for place in PLACES.into_iter().chain(APP_PLACES) {
            if let Some(shown) = self.rewritten(item.get(place)) {
                item.set(place, &shown);
            }
        }
    }

    /// The answer to a request with that method, or a notification.
    pub(super) fn rewrite(&self, message: &mut Message, method: Method) {
        let has = |text: &str| memchr::memmem::find(message.text().as_bytes(), text.as_bytes()).is_some();
        if self.are_bare() || !(has("\"uri\"") || has("ui:")) {
            return;
        }
        let of_apps = APP_PLACES.map(|place| [&["result"], place].concat());
        let places = of_apps.iter().map(Vec::as_slice).chain([&["error", "data", "uri"][..]]);
        for place in places.chain((method == Method::ResourceUpdated).then_some(&["params", "uri"][..])) {
            if let Some(shown) = self.rewritten(message.get(place)) {
                message.set(place, &shown);
            }
        }
        let block = |block: Json| {
            let mut block = Document::trusted(block.text());
            self.rewrite_item(&mut block);
            Some(block.into_text())
        };
        match method {
            Method::CallTool => mcp::edit_items(message, &["result", "content"], block),
            Method::GetTask => mcp::edit_items(message, &["result", "result", "content"], block),
            Method::ReadResource => mcp::edit_items(message, &["result", "contents"], block),
            Method::GetPrompt => mcp::edit_items(message, &["result", "messages"], |turn| {
                let mut turn = Document::trusted(turn.text());
                turn.get(&["content"]).and_then(block).into_iter().for_each(|content| turn.set(&["content"], &content));
                Some(turn.into_text())
            }),
            _ => {}
        }
    }

    /// As JSON.
    fn rewritten(&self, own: Option<Json>) -> Option<String> {
        Some(quote(&self.shown(&own.filter(|_| !self.are_bare())?.as_str()?)))
    }
}

/// Capitals too, since some clients put a URI's host in lower case.
pub(super) fn escaped(name: &str) -> String {
    let mut text = String::new();
    for byte in name.bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' => text.push(byte.into()),
            _ => _ = write!(text, "_{byte:02x}"),
        }
    }
    text
}
