//! Gathers a list from several members. One that is slow is left out, and announced when its answer comes.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcp_bridge_common::config::Grant;

use super::connect;
use super::member::{Health, KnownList, Member};
use super::members::Members;
use super::settings::WAIT_FOR_PAGE;
use crate::io::{Instant, Io, log};
use crate::json::{self, Document, Json, quote};
use crate::map::Map;
use crate::wire::{Fault, Id, Key, Message, Method, code, mcp};

/// Of one member, in one answer. Calls are routed by these lists, so they are read whole. Resources may be
/// without number, and come a page at a time.
const PAGES_OF_NAMES: u32 = 100;
/// Of the JSON in a cursor of ours.
const CURSOR_DEPTH: usize = 2;

#[derive(Default)]
pub(super) struct Lists(Vec<Gathering>);

/// Why a list is gathered. All but the last hold the client's request.
pub(super) enum Purpose {
    Answer(Message),
    Route(Message),
    Search(Message),
    /// The rest has been answered. `was_left_out` is false if an earlier list stood in for this one.
    Late {
        was_left_out: bool,
    },
}

pub(super) struct Gathering {
    pub(super) purpose: Purpose,
    pub(super) method: Method,
    /// Without its id and its cursor.
    request: Message,
    /// Otherwise it goes on from a cursor, and does not replace what is known.
    is_from_start: bool,
    parts: Vec<Part>,
}

struct Part {
    grant: Grant,
    list: KnownList,
    /// Whether it differs from the list that was known before it.
    has_changed: bool,
    pages: u32,
    bytes: usize,
    /// As JSON.
    cursor: Option<String>,
    /// The open request, and how long it is waited for.
    asked: Option<(Id, Instant)>,
}

/// The capability, the key of the items in a result, and the key that names an item.
fn shape(method: Method) -> (&'static str, &'static str, &'static str) {
    match method {
        Method::ListTools => ("tools", "tools", "name"),
        Method::ListPrompts => ("prompts", "prompts", "name"),
        Method::ListResources => ("resources", "resources", "uri"),
        _ => ("resources", "resourceTemplates", "uriTemplate"),
    }
}

/// The notification that says that this list has changed.
pub(super) fn change_of(method: Method) -> Method {
    let changing = mcp::CHANGING_LISTS.into_iter().find(|(_, capability, _)| *capability == shape(method).0);
    changing.map_or(Method::ToolsChanged, |(change, ..)| change)
}

impl Lists {
    /// For a client's own request. A cursor of ours names the members that have more, each with its own cursor.
    pub(super) fn answer(&mut self, io: &mut Io, members: &mut Members, request: Message) -> Result<(), Fault> {
        let (method, invalid) = (request.method(), || Fault::new(code::INVALID_PARAMS, "invalid cursor"));
        let Some(cursor) = request.get(&["params", "cursor"]).filter(|cursor| !cursor.is_null()) else {
            self.begin(io, members, method, members.grants(), Purpose::Answer(request));
            return Ok(());
        };
        let bytes = cursor.as_str().and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(&*text).ok()).ok_or_else(invalid)?;
        let cursors =
            Document::parse(bytes, CURSOR_DEPTH).ok().filter(|it| it.root().is_object()).ok_or_else(invalid)?;
        let part = |member: &Member| Some(Part::new(member.grant, Some(cursors.get(&[&member.name])?.text().into())));
        let parts = members.listed().filter_map(part).collect();
        self.start(io, members, Gathering::new(method, Purpose::Answer(request), parts, false));
        Ok(())
    }

    pub(super) fn begin(
        &mut self,
        io: &mut Io,
        members: &mut Members,
        method: Method,
        of: Vec<Grant>,
        purpose: Purpose,
    ) {
        let parts = of.into_iter().map(|grant| Part::new(grant, None)).collect();
        self.start(io, members, Gathering::new(method, purpose, parts, true));
    }

    /// Returns whether it was the answer to one of our requests.
    pub(super) fn take_page(&mut self, io: &mut Io, members: &mut Members, grant: Grant, page: &Message) -> bool {
        let is_asked =
            |part: &&mut Part| part.grant == grant && part.asked.as_ref().map(|(id, _)| id.key()) == page.answered();
        for Gathering { method, request, is_from_start, parts, .. } in &mut self.0 {
            let Some(part) = parts.iter_mut().find(is_asked) else { continue };
            let (max_bytes, most_pages) =
                (members.settings.limits.max_message, if shape(*method).2 == "name" { PAGES_OF_NAMES } else { 1 });
            let Some(member) = members.get(grant) else { continue };
            (part.asked, part.cursor) = (None, None);
            match page.fault() {
                Some(fault) if fault.code != code::METHOD_NOT_FOUND => {
                    part.leave_out(io, member, *method, &fault.message)
                }
                _ => {
                    part.add(member, *method, page);
                    if part.cursor.is_some() && part.pages < most_pages && part.bytes < max_bytes {
                        part.ask(io, members, request);
                    } else if *is_from_start {
                        part.remember(member, *method);
                    }
                }
            }
            return true;
        }
        false
    }

    /// Stops waiting for a member whose link has ended, or whose start has failed.
    pub(super) fn give_up(&mut self, io: &mut Io, member: &mut Member, reason: &str) {
        for Gathering { method, parts, .. } in &mut self.0 {
            let asked = parts.iter_mut().find(|part| part.grant == member.grant && part.asked.is_some());
            asked.into_iter().for_each(|part| part.leave_out(io, member, *method, reason));
        }
    }

    /// Forgets a client's request. Any answers that come for it are dropped.
    pub(super) fn cancel(&mut self, key: &Key) {
        self.0.retain(|gathering| match &gathering.purpose {
            Purpose::Answer(it) | Purpose::Route(it) | Purpose::Search(it) => it.id().is_none_or(|id| id.key() != *key),
            Purpose::Late { .. } => true,
        });
    }

    /// One that waits for nobody any more.
    pub(super) fn poll(&mut self, io: &mut Io, members: &mut Members) -> Option<Gathering> {
        let is_over = |gathering: &Gathering| {
            let is_late = matches!(gathering.purpose, Purpose::Late { .. });
            let mut waits = gathering.parts.iter().filter_map(|part| part.asked.as_ref());
            waits.all(|(_, until)| !is_late && members.timer.is_due(*until))
        };
        let place = self.0.iter().position(is_over)?;
        let mut gathering = self.0.remove(place);
        for part in gathering.parts.iter_mut().filter(|part| part.asked.is_some()) {
            let slow = std::mem::replace(part, Part::new(part.grant, None));
            let Some(member) = members.get(part.grant) else { continue };
            let known = member.lists.entry(gathering.method).or_default();
            let was_left_out = !(gathering.is_from_start && std::mem::take(&mut known.came_late));
            if was_left_out {
                part.leave_out(io, member, gathering.method, "it has not answered in time");
            } else {
                part.list.items.clone_from(&known.items);
                part.list.names.clone_from(&known.names);
            }
            self.keep_waiting(
                io,
                members,
                (gathering.method, &gathering.request),
                gathering.is_from_start,
                slow,
                was_left_out,
            );
        }
        Some(gathering)
    }

    /// For one request at a time, so that those to a silent member do not pile up.
    fn keep_waiting(
        &mut self,
        io: &mut Io,
        members: &mut Members,
        (method, request): (Method, &Message),
        is_from_start: bool,
        part: Part,
        was_left_out: bool,
    ) {
        let is_same = |it: &mut Gathering| {
            matches!(it.purpose, Purpose::Late { .. }) && it.method == method && it.parts[0].grant == part.grant
        };
        for earlier in Vec::from_iter(self.0.extract_if(.., is_same)) {
            let Some((id, _)) = &earlier.parts[0].asked else { continue };
            let is_unsent = members.get(part.grant).is_some_and(|member| {
                member.queued.extract_if(.., |queued| queued.request_id().as_ref() == Some(id)).count() > 0
            });
            if !is_unsent {
                members.send(io, part.grant, Message::cancellation(id, "it has been asked again"));
            }
        }
        let purpose = Purpose::Late { was_left_out };
        self.0.push(Gathering { purpose, method, request: request.clone(), is_from_start, parts: vec![part] });
    }

    fn start(&mut self, io: &mut Io, members: &mut Members, mut gathering: Gathering) {
        let method = gathering.method;
        for part in &mut gathering.parts {
            let is_down = members.outage(part.grant).is_some();
            let Some(member) = members.get(part.grant) else { continue };
            member.is_missed |= is_down;
            if member.connect.is_some() {
                part.add(member, method, &connect::tools(&member.name));
                part.remember(member, method);
            } else if !is_down && member.may_have(shape(method).0) {
                part.ask(io, members, &gathering.request);
            } else {
                (part.cursor, member.lists.entry(method).or_default().is_current) = (None, true);
            }
        }
        self.0.push(gathering);
    }
}

impl Gathering {
    fn new(method: Method, purpose: Purpose, parts: Vec<Part>, is_from_start: bool) -> Self {
        let mut request = Message::request(&Id::number(0), method, "{}");
        if let Purpose::Answer(asked) | Purpose::Route(asked) | Purpose::Search(asked) = &purpose {
            asked.get(&["params", "_meta"]).into_iter().for_each(|meta| request.set(&["params", "_meta"], meta.text()));
            request.remove(&["params", "_meta"], &["progressToken"]);
        }
        Self { purpose, method, request, is_from_start, parts }
    }

    /// Of a late one: whether clients should hear of it.
    pub(super) fn is_news(&self, members: &mut Members) -> bool {
        let (Purpose::Late { was_left_out }, [part]) = (&self.purpose, &self.parts[..]) else { return false };
        let known = members.get(part.grant).and_then(|member| member.lists.get_mut(&self.method));
        known.into_iter().for_each(|known| known.came_late = self.is_from_start && part.pages > 0);
        (*was_left_out && !part.list.items.is_empty()) || part.has_changed
    }

    /// In the members' order. A name that two have is left out, since a call to it could mean either.
    pub(super) fn items(&self, io: &mut Io, members: &Members) -> Vec<&str> {
        let key = shape(self.method).2;
        let mut owners: Map<&str, Vec<&str>> = Map::new();
        for member in members.listed() {
            let names = member.lists.get(&self.method).into_iter().flat_map(|list| list.names.keys());
            names.for_each(|name| owners.entry(name).or_default().push(&member.name));
        }
        owners.retain(|_, owners| owners.len() > 1);
        owners.iter().for_each(|(name, owners)| io.log_refusal("left out of a list", &clash(name, owners).message));
        let name = |item: &str| Some(Json::trusted(item).get(key)?.as_str()?.into_owned());
        let items = self.parts.iter().flat_map(|part| &part.list.items).map(String::as_str);
        items.filter(|item| owners.is_empty() || name(item).is_none_or(|name| !owners.contains_key(&*name))).collect()
    }

    pub(super) fn result(&self, io: &mut Io, members: &Members) -> String {
        let name = |grant| members.all.iter().find(|member| member.grant == grant).map(|member| member.name.as_str());
        let cursors = Vec::from_iter(self.parts.iter().filter_map(|part| name(part.grant).zip(part.cursor.as_ref())));
        let next = (!cursors.is_empty()).then(|| quote(&BASE64_URL_SAFE_NO_PAD.encode(json::object(cursors))));
        let items = (shape(self.method).1, json::array(self.items(io, members)));
        json::object([items].into_iter().chain(next.map(|cursor| ("nextCursor", cursor))))
    }
}

impl Part {
    fn new(grant: Grant, cursor: Option<String>) -> Self {
        Self { grant, list: KnownList::default(), has_changed: false, pages: 0, bytes: 0, cursor, asked: None }
    }

    fn ask(&mut self, io: &mut Io, members: &mut Members, request: &Message) {
        let id = io.new_id(members.upstream);
        let mut request = request.clone().with_id(&id);
        self.cursor.iter().for_each(|cursor| request.set(&["params", "cursor"], cursor));
        members.send(io, self.grant, request);
        // One that is still starting has had its time by then, and is not waited for again.
        let until = match members.get(self.grant).map(|member| &member.health) {
            Some(Health::Starting { until }) => *until,
            _ => io.now + WAIT_FOR_PAGE,
        };
        self.asked = Some((id, until));
    }

    fn add(&mut self, member: &Member, method: Method, page: &Message) {
        let (_, key, name_key) = shape(method);
        (self.pages, self.bytes) = (self.pages + 1, self.bytes + page.len());
        let cursor = page.get(&["result", "nextCursor"]).filter(|cursor| cursor.is_string() && !cursor.is(""));
        self.cursor = cursor.map(|cursor| cursor.text().into());
        for item in page.get(&["result", key]).into_iter().flat_map(Json::items) {
            let mut item = Document::trusted(item.text());
            let Some(own) = item.get(&[name_key]).and_then(Json::as_str).map(String::from) else { continue };
            // Legacy tasks are not carried.
            if item.get(&["execution", "taskSupport"]).is_some_and(|support| support.is("required")) {
                continue;
            }
            item.remove(&[], &["execution"]);
            let shown = if name_key == "name" { member.names.shown(&own) } else { member.uris.shown(&own) };
            member.uris.rewrite_item(&mut item);
            if name_key == "name" && shown != own {
                item.set(&[name_key], &quote(&shown));
            }
            // The first keeps a name that two of one member come to have.
            if *self.list.names.entry(shown).or_insert_with(|| own.clone()) == own {
                self.list.items.push(item.into_text());
            }
        }
    }

    fn remember(&mut self, member: &mut Member, method: Method) {
        let known = member.lists.entry(method).or_default();
        self.has_changed = known.items != self.list.items;
        known.items.clone_from(&self.list.items);
        known.names.clone_from(&self.list.names);
        (known.is_current, known.came_late) = (true, false);
    }

    fn leave_out(&mut self, io: &mut Io, member: &mut Member, method: Method, reason: &str) {
        *self = Self::new(self.grant, None);
        (member.is_missed, member.lists.entry(method).or_default().is_current) = (true, true);
        match member.health {
            Health::Failed { .. } => log!(io, Debug, "{} is left out of {}: {reason}", member.name, method.name()),
            _ => io.log_refusal(&format!("{} is left out of {}", member.name, method.name()), reason),
        }
    }
}

pub(super) fn clash(name: &str, owners: &[&str]) -> Fault {
    let reason = format!("{name} is offered by {}; give each a different `prefix`", owners.join(" and "));
    Fault::new(code::INVALID_PARAMS, reason)
}
