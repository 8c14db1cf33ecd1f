//! The merger as the stages before it see it: one server, which is always there.

use mcp_bridge_common::config::{self, Grant};

use super::calls::Calls;
use super::connect::Connecting;
use super::description::describe;
use super::listens::Listens;
use super::lists::{Gathering, Lists, Purpose, change_of};
use super::member::{Health, open_link};
use super::members::{Members, is_outage};
use super::routing::{self, Route};
use super::search::{self, SearchCall};
use super::settings::Settings;
use crate::ids::{CallerId, TransportTimer, UpstreamId};
use crate::io::{Channel, Io};
use crate::json::{Json, quote};
use crate::machine::Event;
use crate::transport::{Transport, TransportCommand, TransportEvent};
use crate::wire::{Fault, Id, Key, Kind, LineReader, Message, Method, code, link, mcp};

pub(crate) struct Merger {
    members: Members,
    calls: Calls,
    connecting: Connecting,
    lists: Lists,
    listens: Listens,
    /// Clients' opening requests, which wait for the members that are starting.
    openers: Vec<Message>,
    /// Whether the stages before it have had a description that those members were not in.
    owes_description: bool,
    /// Where the members may change, the channel that tells.
    updates: Option<(Channel, LineReader)>,
    /// What has come before the first of those.
    early: Option<Vec<Message>>,
}

impl Merger {
    pub(crate) fn new(io: &mut Io, upstream: UpstreamId, caller: CallerId, settings: Settings) -> Self {
        let open =
            |grant| (open_link(io, upstream, grant, caller, false), LineReader::new(settings.limits.max_message));
        let updates = settings.merge.members_grant.map(open);
        let (calls, connecting, lists, listens, openers, owes_description) = Default::default();
        let (members, early) = (Members::new(io, upstream, caller, settings), updates.as_ref().map(|_| Vec::new()));
        Self { members, calls, connecting, lists, listens, openers, owes_description, updates, early }
    }

    fn send(&mut self, io: &mut Io, message: Message) {
        let Self { members, calls, .. } = self;
        match (message.kind(), message.method(), message.cancelled()) {
            _ if self.early.is_some() => self.early.iter_mut().for_each(|early| early.push(message.clone())),
            (Kind::Request, ..) => {
                let Some(id) = message.id() else { return };
                self.take_request(io, &id, message).unwrap_or_else(|fault| self.members.refuse(&id, &fault));
            }
            (Kind::Response, ..) => calls.take_reply(io, members, message),
            (_, Method::Progress, _) => calls.take_progress(io, members, message),
            (_, _, Some(key)) => {
                calls.cancel(io, members, &key, message);
                self.lists.cancel(&key);
                self.connecting.cancel(&key);
                self.openers.retain(|opener| opener.id().is_none_or(|id| id.key() != key));
                if self.listens.cancel(&key) {
                    self.advance(io);
                }
            }
            _ => members.send_to_all(io, &message),
        }
    }

    fn take_request(&mut self, io: &mut Io, id: &Id, mut request: Message) -> Result<(), Fault> {
        let (members, method) = (&mut self.members, request.method());
        let (is_legacy, is_search) = (members.is_legacy(), members.settings.merge.search);
        if is_search && method == Method::CallTool && search::take(&mut request)? == SearchCall::Search {
            self.lists.begin(io, members, Method::ListTools, members.grants(), Purpose::Search(request));
            self.advance(io);
            return Ok(());
        }
        let is_of_era = if is_legacy {
            !method.is_about_task()
        } else {
            !matches!(method, Method::Subscribe | Method::Unsubscribe)
        };
        if is_of_era && mcp::subject_of(&request).is_some() {
            if self.route(io, request, false) {
                self.advance(io);
            }
            return Ok(());
        }
        if !is_legacy && method != Method::Initialize {
            mcp::check_revision(&request)?;
        }
        match method {
            Method::Initialize if members.opener.is_none() || is_legacy => self.open(io, id, request),
            Method::Discover => self.open(io, id, request),
            Method::ListTools if is_search => members.answer(id, method, search::TOOLS),
            _ if method.is_list() => self.lists.answer(io, members, request)?,
            Method::Listen if !is_legacy => self.listens.open(io, members, id.clone(), &request)?,
            Method::Ping if is_legacy => members.answer(id, method, "{}"),
            Method::SetLevel if is_legacy => {
                members.send_to_all(io, &request);
                members.answer(id, method, "{}");
            }
            _ => {
                let default = routing::default_member(members).filter(|_| method == Method::Other);
                let unknown =
                    || Fault::new(code::METHOD_NOT_FOUND, format!("method not found: {:.200}", request.method_name()));
                let grant = default.ok_or_else(unknown)?;
                self.calls.send(io, members, grant, request);
            }
        }
        self.advance(io);
        Ok(())
    }

    fn open(&mut self, io: &mut Io, id: &Id, mut opener: Message) {
        let members = &mut self.members;
        // This one is the handshake's own. A call must not wait behind it for a member that it is not for.
        if members.opener.is_none() && members.settings.is_lasting && opener.method() == Method::Discover {
            let description = describe(members, &opener);
            members.answer(id, Method::Discover, &description);
            self.owes_description = true;
        } else {
            self.openers.push(opener.clone());
        }
        opener.remove(&["params", "capabilities"], &["tasks"]);
        members.opener.get_or_insert(opener);
        members.greet_all(io);
    }

    /// Returns whether it has to wait for a list.
    fn route(&mut self, io: &mut Io, request: Message, has_listed: bool) -> bool {
        let (members, Some((place, list)), Some(id)) = (&mut self.members, mcp::subject_of(&request), request.id())
        else {
            return false;
        };
        let missing =
            || Route::Refused(Fault::new(code::INVALID_PARAMS, format!("{} must be a string", place.join("."))));
        match request.string(place).map_or_else(missing, |shown| routing::find(members, list, &shown, has_listed)) {
            Route::To(grant, own) => {
                let Some(mut request) = self.connecting.check(io, members, grant, &own, request) else { return false };
                request.set(place, &quote(&own));
                request.remove(&["params"], &["task"]);
                self.calls.send(io, members, grant, request);
            }
            Route::AfterList(list, grants) => {
                self.lists.begin(io, members, list, grants, Purpose::Route(request));
                return true;
            }
            Route::Refused(fault) => members.refuse(&id, &fault),
        }
        false
    }

    fn receive(&mut self, io: &mut Io, grant: Grant, mut message: Message, origin: Option<Key>) {
        let Self { members, calls, .. } = self;
        let (origin, method) = (calls.at(grant, origin), message.method());
        let Some(member) = members.get(grant) else { return };
        let passed_on = match message.kind() {
            Kind::Response => return self.take_answer(io, grant, message),
            Kind::Request => calls.open_server_request(io.new_id(members.upstream), grant, message),
            _ if method.is_change() => {
                let changed = member.lists.iter_mut().filter(|(list, _)| change_of(**list) == method);
                changed.for_each(|(_, known)| known.is_current = false);
                let (name, own) = (member.name.clone(), message.clone());
                member.uris.rewrite(&mut message, method);
                self.listens.notify(members, &name, &own);
                members.is_legacy().then_some(message)
            }
            _ if matches!(method, Method::Acknowledged | Method::Cancelled) && !members.is_legacy() => {
                return self.take_listen_control(io, grant, &message);
            }
            _ if method == Method::Cancelled => calls.withdraw_server_request(grant, message),
            // Where clients share the merger, what belongs to no call could be any client's.
            _ => (origin.is_some() || !members.upstream.is_shared()).then_some(message),
        };
        passed_on.into_iter().for_each(|message| members.report(message, origin.clone()));
    }

    fn take_answer(&mut self, io: &mut Io, grant: Grant, answer: Message) {
        let Some(member) = self.members.get(grant) else { return };
        let outage = answer.fault().filter(is_outage).filter(|_| !matches!(member.health, Health::Failed { .. }));
        let (is_probe, is_removed) = (member.probe.is_some() && member.probe == answer.answered(), member.is_removed);
        if is_probe {
            match self.members.take_probe_answer(io, grant, &answer) {
                Ok(()) => self.welcome(grant),
                Err(fault) => self.fail(io, grant, fault),
            }
        } else if self.calls.at(grant, answer.answered()).is_some() {
            self.calls.take_answer(&mut self.members, grant, answer);
            match outage {
                Some(fault) => self.fail(io, grant, fault),
                None if !is_removed => return,
                None => {}
            }
        } else {
            outage.into_iter().for_each(|fault| self.fail(io, grant, fault));
            if !self.lists.take_page(io, &mut self.members, grant, &answer) {
                self.take_listen_control(io, grant, &answer);
            }
        }
        self.advance(io);
    }

    fn take_listen_control(&mut self, io: &mut Io, grant: Grant, message: &Message) {
        if self.listens.take_control(io, &mut self.members, grant, message) {
            self.announce_all();
        }
        self.advance(io);
    }

    /// A member has answered a probe.
    fn welcome(&mut self, grant: Grant) {
        let Some(member) = self.members.get(grant).filter(|member| matches!(member.health, Health::Ready)) else {
            return;
        };
        member.lists.values_mut().for_each(|known| known.is_current = false);
        if std::mem::take(&mut member.is_missed) {
            self.announce_all();
        }
        self.owes_description |= self.members.settings.is_lasting && !self.members.is_legacy();
    }

    fn fail(&mut self, io: &mut Io, grant: Grant, fault: Fault) {
        let queued = self.members.fail(io, grant, fault.clone());
        for id in queued.iter().filter_map(Message::request_id) {
            self.calls.take_answer(
                &mut self.members,
                grant,
                Message::error(&id, &Fault { code: code::UNREACHABLE, ..fault.clone() }),
            );
        }
        self.members.get(grant).into_iter().for_each(|member| self.lists.give_up(io, member, &fault.message));
    }

    fn announce(&mut self, change: Method) {
        let notification = Message::notification(change, "{}");
        self.listens.notify(&mut self.members, "", &notification);
        if self.members.is_legacy() {
            self.members.report(notification, None);
        }
    }

    fn announce_all(&mut self) {
        mcp::CHANGING_LISTS.into_iter().for_each(|(change, ..)| self.announce(change));
    }

    /// Does all that has been waiting for a member, or for a time. A plain call and its answer need none of it.
    fn advance(&mut self, io: &mut Io) {
        self.members.retry_due(io);
        self.connecting.end_overdue(&mut self.members);
        while let Some(gathering) = self.lists.poll(io, &mut self.members) {
            self.finish(io, gathering);
        }
        self.listens.advance(io, &mut self.members);
        self.answer_openers();
        let Self { members, calls, lists, .. } = self;
        for mut member in members.all.extract_if(.., |member| member.is_removed && !calls.has_any_at(member.grant)) {
            member.close(io);
            lists.give_up(io, &mut member, "it has been removed");
            members.timer.wake_by(io.now);
        }
    }

    fn finish(&mut self, io: &mut Io, gathering: Gathering) {
        let members = &mut self.members;
        let (request, result) = match &gathering.purpose {
            Purpose::Answer(request) => (request, gathering.result(io, members)),
            Purpose::Search(request) => (request, search::result(request, &gathering.items(io, members))),
            Purpose::Route(request) => {
                self.route(io, request.clone(), true);
                return;
            }
            Purpose::Late { .. } if gathering.is_news(members) => return self.announce(change_of(gathering.method)),
            Purpose::Late { .. } => return,
        };
        request.id().into_iter().for_each(|id| members.answer(&id, request.method(), &result));
    }

    fn answer_openers(&mut self) {
        let Members { all, timer, .. } = &mut self.members;
        let has_had_time = |health: &Health| !matches!(health, Health::Starting { until } if !timer.is_due(*until));
        if (self.openers.is_empty() && !self.owes_description) || !all.iter().map(|it| &it.health).all(has_had_time) {
            return;
        }
        for opener in std::mem::take(&mut self.openers) {
            let description = describe(&self.members, &opener);
            opener.id().into_iter().for_each(|id| self.members.answer(&id, opener.method(), &description));
        }
        if let Some(opener) = self.members.opener.as_ref().filter(|_| std::mem::take(&mut self.owes_description)) {
            let description = describe(&self.members, opener);
            let instructions = Json::trusted(&description).get("instructions").map(|text| text.text().to_owned());
            self.members.events.push_back(TransportEvent::Instructions(instructions));
        }
    }

    fn update_members(&mut self, io: &mut Io, listed: &[config::Member]) {
        let (early, has_left) = (self.early.take(), self.members.replace(listed));
        if self.members.opener.is_some() {
            let added = self.members.all.iter_mut().filter(|member| matches!(member.health, Health::Unknown));
            added.for_each(|member| member.is_missed = true);
            self.members.greet_all(io);
            self.owes_description |= !self.members.is_legacy();
            if has_left {
                self.announce_all();
            }
        }
        for request in self.connecting.take_released(&self.members) {
            self.route(io, request, false);
        }
        early.into_iter().flatten().for_each(|message| self.send(io, message));
        self.advance(io);
    }

    fn end_link(&mut self, io: &mut Io, grant: Grant, reason: String) {
        let Some(member) = self.members.get(grant) else { return };
        member.close(io);
        let lost = member.named(Fault::new(code::CONNECTION_LOST, &reason));
        self.fail(io, grant, Fault::new(code::UNREACHABLE, reason));
        self.calls.fail_all(&mut self.members, grant, &lost);
        self.advance(io);
    }
}

impl Transport for Merger {
    fn handle_command(&mut self, io: &mut Io, command: TransportCommand) {
        if let TransportCommand::Send(message) = command {
            self.send(io, message);
        }
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        let channel = event.channel();
        if let (Some((_, lines)), Event::Data(chunk)) =
            (self.updates.as_mut().filter(|it| Some(it.0) == channel), &event)
        {
            let last = lines.push(&chunk.bytes).pop().and_then(|line| config::from_json::<Vec<_>>(&line.ok()?));
            return last.into_iter().for_each(|listed| self.update_members(io, &listed));
        }
        let Some(member) = self.members.all.iter_mut().find(|member| member.channel == channel) else { return };
        let grant = member.grant;
        match event {
            Event::Data(chunk) => {
                for link::Received { message, origin } in member.reader.push(&chunk.bytes) {
                    self.receive(io, grant, message, origin);
                }
            }
            Event::Failed(failure) => self.end_link(io, grant, failure.reason),
            Event::End(_) => self.end_link(io, grant, "it has stopped".into()),
            _ => {}
        }
    }

    fn handle_timer(&mut self, io: &mut Io, _: TransportTimer) {
        self.advance(io);
    }

    fn poll(&mut self) -> Option<TransportEvent> {
        self.members.events.pop_front()
    }

    fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.members.set_paused(io, paused);
    }

    /// One member that does not keep up must not hold back the calls to the others. It refuses its own.
    fn is_congested(&self) -> bool {
        false
    }

    fn member_for(&self, list: Method, shown: &str) -> Option<(String, String)> {
        let Route::To(grant, own) = routing::find(&self.members, list, shown, true) else { return None };
        Some((self.members.all.iter().find(|member| member.grant == grant)?.name.clone(), own))
    }

    fn owes_instructions(&self) -> bool {
        self.owes_description
    }

    fn close(&mut self, io: &mut Io) {
        self.updates.take().into_iter().for_each(|(channel, _)| io.close(channel));
        self.members.all.drain(..).for_each(|mut member| member.close(io));
        (self.lists, self.listens) = Default::default();
    }
}
