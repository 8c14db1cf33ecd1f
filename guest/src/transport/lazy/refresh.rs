//! Reads a running server's lists, to correct its catalog.

use super::catalog::{self, Answers, Catalog};
use crate::ids::UpstreamId;
use crate::io::Io;
use crate::map::Map;
use crate::wire::{Key, Message, Method, code, mcp};

const LISTS: [(Method, Method); 4] = [
    (Method::ListTools, Method::ToolsChanged),
    (Method::ListPrompts, Method::PromptsChanged),
    (Method::ListResources, Method::ResourcesChanged),
    (Method::ListTemplates, Method::ResourcesChanged),
];
/// A client that reads further starts the server.
const MAX_PAGES: usize = 100;

/// By the id of each open request.
#[derive(Default)]
pub(super) struct Refresh(Map<Key, Reading>);

struct Reading {
    request: Message,
    change: Method,
    pages: Answers,
    /// The list has changed since this reading began.
    is_stale: bool,
}

pub(super) enum Progress {
    Ask(Message),
    /// With the notification that clients are owed, if the catalog was wrong.
    Done(Option<Method>),
}

impl Refresh {
    /// The requests for all lists of one era, or for those that `only` is about.
    pub(super) fn begin(
        &mut self,
        io: &mut Io,
        upstream: UpstreamId,
        catalog: &Catalog,
        is_modern: bool,
        only: Option<Method>,
    ) -> Vec<Message> {
        let mut requests = Vec::new();
        for (list, change) in LISTS {
            let is_same = |it: &&mut Reading| it.request.method() == list && mcp::is_modern(&it.request) == is_modern;
            if !catalog.offers(list, is_modern) || only.is_some_and(|only| only != change) {
                continue;
            } else if let Some(reading) = self.0.values_mut().find(is_same) {
                reading.is_stale |= only.is_some();
                continue;
            }
            let id = io.new_id(upstream);
            let request =
                if is_modern { mcp::own_request(&id, list, mcp::MODERN) } else { Message::request(&id, list, "{}") };
            requests.push(request.clone());
            self.0.insert(id.key(), Reading { request, change, pages: Answers::new(), is_stale: false });
        }
        requests
    }

    /// None if it answers no request of ours.
    pub(super) fn take(
        &mut self,
        io: &mut Io,
        upstream: UpstreamId,
        catalog: &mut Catalog,
        page: &Message,
    ) -> Option<Progress> {
        let mut reading = self.0.remove(&page.answered()?)?;
        reading.pages.extend(catalog::key(&reading.request).map(|key| (key, page.clone())));
        let cursor = page.get(&["result", "nextCursor"]).filter(|it| it.is_string() && !it.is(""));
        if std::mem::take(&mut reading.is_stale) {
            reading.pages.clear();
            reading.request.remove(&["params"], &["cursor"]);
        } else if let Some(cursor) = cursor.filter(|_| reading.pages.len() < MAX_PAGES) {
            reading.request.set(&["params", "cursor"], cursor.text());
        } else {
            // An error that may pass is not kept.
            reading.pages.retain(|_, page| page.fault().is_none_or(|it| it.code == code::METHOD_NOT_FOUND));
            let was_wrong = catalog.replace(reading.request.method(), mcp::is_modern(&reading.request), reading.pages);
            return Some(Progress::Done(was_wrong.then_some(reading.change)));
        }
        let id = io.new_id(upstream);
        let request = reading.request.clone().with_id(&id);
        // A server that gives the same cursor again would be asked for ever.
        if catalog::key(&request).is_some_and(|key| reading.pages.contains_key(&key)) {
            return Some(Progress::Done(None));
        }
        self.0.insert(id.key(), reading);
        Some(Progress::Ask(request))
    }
}
