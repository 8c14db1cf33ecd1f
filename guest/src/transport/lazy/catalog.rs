//! A server's answers to the opening requests and the lists, kept from one run of the bridge to the next.
//!
//! It is stored as one line: `{"version":1,"answers":{KEY:ANSWER,…}}`. A key is the method, the era and any cursor.

use crate::json::{self, Document, Json};
use crate::map::Map;
use crate::wire::{Id, Message, Method, mcp};

const VERSION: &str = "1";

pub(super) type Answers = Map<String, Message>;

#[derive(Default)]
pub(super) struct Catalog {
    answers: Answers,
    is_unsaved: bool,
}

/// None for a request whose answer is not kept.
pub(super) fn key(request: &Message) -> Option<String> {
    let detail = match request.method() {
        Method::Initialize => request.get(&["params", "protocolVersion"]),
        method if method.is_list() || method == Method::Discover => request.get(&["params", "cursor"]),
        _ => return None,
    };
    let detail = detail.filter(|detail| !detail.is_null()).map_or("", Json::text);
    Some(start_of_key(request.method(), mcp::is_modern(request)) + detail)
}

fn start_of_key(method: Method, is_modern: bool) -> String {
    format!("{} {} ", method.name(), if is_modern { "modern" } else { "legacy" })
}

impl Catalog {
    /// One that is damaged, or of another version, counts as empty and is made again.
    pub(super) fn read(bytes: Vec<u8>, max_depth: usize) -> Self {
        let mut catalog = Self::default();
        let stored = Document::parse(bytes, max_depth + 2).ok();
        for stored in stored.iter().filter(|it| it.get(&["version"]).map(Json::text) == Some(VERSION)) {
            let entry = |(key, answer): (Json, Json)| {
                Some((key.as_str()?.into_owned(), Message::classify(Document::trusted(answer.text())).ok()?))
            };
            catalog.answers.extend(stored.members(&["answers"]).filter_map(entry));
        }
        catalog
    }

    /// The line to store, if it has changed.
    pub(super) fn take_unsaved(&mut self) -> Option<String> {
        let answers = || json::object(self.answers.iter().map(|(key, answer)| (key, answer.text())));
        std::mem::take(&mut self.is_unsaved).then(|| json::object([("version", VERSION), ("answers", &answers())]))
    }

    pub(super) fn answer(&self, request: &Message) -> Option<Message> {
        Some(self.answers.get(&key(request)?)?.clone().with_id(&request.id()?))
    }

    /// The server's answer to that era's opening request.
    pub(super) fn description(&self, is_modern: bool) -> Option<&Message> {
        let start = start_of_key(if is_modern { Method::Discover } else { Method::Initialize }, is_modern);
        self.answers.iter().find(|(key, _)| key.starts_with(&start)).map(|(_, answer)| answer)
    }

    /// Whether the server has said that it has this list.
    pub(super) fn offers(&self, list: Method, is_modern: bool) -> bool {
        let capability = list.name().split('/').next().unwrap_or_default();
        self.description(is_modern).is_some_and(|it| it.get(&["result", "capabilities", capability]).is_some())
    }

    pub(super) fn insert(&mut self, key: String, answer: Message) {
        let answer = answer.with_id(&Id::number(0));
        self.is_unsaved |= self.answers.get(&key).is_none_or(|known| known.text() != answer.text());
        self.answers.insert(key, answer);
    }

    /// Replaces all pages of a list. Returns whether clients may have seen other items.
    pub(super) fn replace(&mut self, list: Method, is_modern: bool, pages: Answers) -> bool {
        let start = start_of_key(list, is_modern);
        let old = Vec::from_iter(self.answers.extract_if(.., |key, _| key.starts_with(&start)));
        let is_unsaved = self.is_unsaved;
        pages.into_iter().for_each(|(key, page)| self.insert(key, page));
        let new = self.answers.iter().filter(|(key, _)| key.starts_with(&start));
        let differs = !old.iter().map(|(_, page)| page.text()).eq(new.map(|(_, page)| page.text()));
        self.is_unsaved = is_unsaved || differs;
        differs && !old.is_empty()
    }

    pub(super) fn clear(&mut self) {
        *self = Self { answers: Answers::new(), is_unsaved: true };
    }
}
