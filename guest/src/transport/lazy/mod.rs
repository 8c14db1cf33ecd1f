//! `--lazy`: a process that runs only while it is used. While it does not, its catalog answers in its place.

mod catalog;
mod refresh;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use catalog::Catalog;
use mcp_bridge_common::config::{self, Config, Grant};
use refresh::{Progress, Refresh};

use super::{Traffic, Transport, TransportCommand, TransportEvent};
use crate::ids::{TransportTimer, UpstreamId};
use crate::io::{Channel, Io, Timer, log};
use crate::json::Json;
use crate::machine::Event;
use crate::map::Map;
use crate::wire::{Fault, Key, Kind, Line, Message, Method, code, mcp};

/// How long a server that has woken gets to ask for roots, and then to apply them.
const SETTLING: Duration = Duration::from_millis(250);
const WAIT_FOR_ROOTS: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    catalog: Grant,
    idle_timeout: Duration,
    start_timeout: Duration,
    max_depth: usize,
}

pub(super) struct Lazy {
    upstream: UpstreamId,
    settings: Settings,
    process: Box<dyn Transport>,
    channel: Option<Channel>,
    catalog: Catalog,
    state: State,
    conversation: Conversation,
    /// Ends a start, and then the time that the process may be idle.
    timer: Timer,
    events: VecDeque<TransportEvent>,
}

enum State {
    /// With as much of the catalog as has come.
    Loading(Vec<u8>),
    Stopped,
    /// It has been sent `initialize` again, with this id.
    Starting(Key),
    /// It may want the client's roots before it can serve the call that woke it.
    Settling,
    Running,
}

/// What the stages before us take the server to know.
#[derive(Default)]
struct Conversation {
    initialize: Option<Message>,
    /// The log level, and each listen for changes of lists. These do not keep the process running.
    standing: Vec<Message>,
    open: Map<Key, Method>,
    /// Their answers go into the catalog. A server may ignore one of them for good.
    openers: Map<Key, Message>,
    /// Whether either has succeeded since the process was started.
    has_described: bool,
    subscriptions: BTreeSet<String>,
    /// Requests that were sent again, whose answer or acknowledgement has been given already.
    repeated: BTreeSet<Key>,
    held: Vec<Message>,
    refresh: Refresh,
}

impl Settings {
    pub(super) fn new(config: &Config) -> Option<Self> {
        let config::Lazy { catalog, idle_timeout } = config.server.lazy?;
        Some(Self { catalog, idle_timeout, start_timeout: config.timeouts.init, max_depth: config.limits.max_depth })
    }
}

impl Lazy {
    pub(super) fn new(io: &mut Io, upstream: UpstreamId, settings: Settings, process: Box<dyn Transport>) -> Self {
        let (channel, timer) =
            (Some(io.open(upstream, settings.catalog)), io.timer(upstream.timer(TransportTimer::Lazy)));
        let (catalog, conversation, events) = Default::default();
        Self {
            upstream,
            settings,
            process,
            channel,
            catalog,
            state: State::Loading(Vec::new()),
            conversation,
            timer,
            events,
        }
    }

    fn send(&mut self, io: &mut Io, message: Message) {
        if let Some(key) = message.cancelled() {
            self.conversation.open.remove(&key);
            self.conversation.standing.retain(|request| request.id().is_none_or(|id| id.key() != key));
        }
        match self.state {
            State::Settling if message.kind() == Kind::Response => {
                self.timer.set(io.now + SETTLING);
                self.forward(io, message);
            }
            State::Loading(_) | State::Starting(_) | State::Settling => self.conversation.held.push(message),
            State::Running => self.forward(io, message),
            State::Stopped if message.kind() != Kind::Request => {}
            State::Stopped => match self.stand_in(&message) {
                Some(answer) => {
                    self.conversation.note_standing(&message);
                    if message.method() == Method::Initialize && answer.fault().is_none() {
                        self.conversation.initialize = Some(message);
                    }
                    self.report(answer);
                }
                None => self.start(io, message),
            },
        }
    }

    /// None if only the server can answer.
    fn stand_in(&self, request: &Message) -> Option<Message> {
        let (id, method, is_modern) = (request.id()?, request.method(), mcp::is_modern(request));
        let knows = |is_modern| self.catalog.description(is_modern).is_some();
        let unknown = || Message::error(&id, &Fault::new(code::METHOD_NOT_FOUND, "method not found"));
        self.catalog.answer(request).or_else(|| match method {
            _ if method.is_opener() => (knows(!is_modern) && !knows(is_modern)).then(unknown),
            _ if !knows(is_modern) => None,
            _ if method.is_list() => (!self.catalog.offers(method, is_modern)).then(unknown),
            Method::Ping | Method::SetLevel if !is_modern => Some(Message::result(&id, "{}")),
            Method::Listen if is_for_lists(request) => {
                let mut acknowledgement = Message::notification(Method::Acknowledged, "{}");
                acknowledgement.set(&["params", "notifications"], request.get(&["params", "notifications"])?.text());
                acknowledgement.set(mcp::NOTIFIED_SUBSCRIPTION, id.text());
                Some(acknowledgement)
            }
            _ => None,
        })
    }

    fn start(&mut self, io: &mut Io, request: Message) {
        log!(io, Info, "starting the server, for {:.200} (--lazy)", request.method_name());
        let is_opener = request.method().is_opener();
        self.conversation.held.push(request);
        let Some(initialize) = self.conversation.initialize.clone() else { return self.run(io, !is_opener) };
        let id = io.new_id(self.upstream);
        self.conversation.openers.insert(id.key(), initialize.clone());
        self.state = State::Starting(id.key());
        self.timer.set(io.now + self.settings.start_timeout);
        self.process.handle_command(io, TransportCommand::Send(initialize.with_id(&id)));
    }

    /// `is_resumed` says that the stages before us have had their handshake from the catalog.
    fn run(&mut self, io: &mut Io, is_resumed: bool) {
        if self.conversation.initialize.is_some() {
            self.forward(io, Message::notification(Method::Initialized, "{}"));
        }
        if is_resumed && self.catalog.description(true).is_some() {
            let id = io.new_id(self.upstream);
            self.conversation.repeated.insert(id.key());
            self.forward(io, mcp::own_request(&id, Method::Discover, mcp::MODERN));
        }
        for request in self.conversation.standing.clone() {
            let request =
                if request.method() == Method::Listen { request } else { request.with_id(&io.new_id(self.upstream)) };
            self.conversation.repeated.extend(request.id().map(|id| id.key()));
            self.process.handle_command(io, TransportCommand::Send(request));
        }
        if self
            .conversation
            .initialize
            .as_ref()
            .is_some_and(|it| it.get(&["params", "capabilities", "roots"]).is_some())
        {
            self.state = State::Settling;
            return self.timer.set(io.now + SETTLING);
        }
        self.release(io);
    }

    fn release(&mut self, io: &mut Io) {
        self.state = State::Running;
        self.timer.set(io.now + self.settings.idle_timeout);
        std::mem::take(&mut self.conversation.held).into_iter().for_each(|message| self.send(io, message));
    }

    fn forward(&mut self, io: &mut Io, message: Message) {
        let (conversation, method) = (&mut self.conversation, message.method());
        match (method, message.subject()) {
            (Method::Subscribe, Some(uri)) => _ = conversation.subscriptions.insert(uri.into()),
            (Method::Unsubscribe, Some(uri)) => _ = conversation.subscriptions.remove(&*uri),
            _ => conversation.note_standing(&message),
        }
        match message.request_id() {
            Some(id) if method.is_opener() => _ = conversation.openers.insert(id.key(), message.clone()),
            Some(id) if !is_for_lists(&message) => _ = conversation.open.insert(id.key(), method),
            _ => {}
        }
        self.process.handle_command(io, TransportCommand::Send(message));
        if method == Method::Initialized {
            self.refresh(io, false, None);
        }
    }

    fn refresh(&mut self, io: &mut Io, is_modern: bool, only: Option<Method>) {
        for request in self.conversation.refresh.begin(io, self.upstream, &self.catalog, is_modern, only) {
            self.process.handle_command(io, TransportCommand::Send(request));
        }
    }

    fn receive(&mut self, io: &mut Io, mut message: Message) {
        match self.conversation.refresh.take(io, self.upstream, &mut self.catalog, &message) {
            Some(Progress::Ask(request)) => return self.process.handle_command(io, TransportCommand::Send(request)),
            Some(Progress::Done(change)) => return change.into_iter().for_each(|change| self.announce(change)),
            None => {}
        }
        if message.method().is_change() {
            [false, true].into_iter().for_each(|is_modern| self.refresh(io, is_modern, Some(message.method())));
        }
        if matches!(self.state, State::Settling) && message.is_request(Method::ListRoots) {
            self.timer.set(io.now + WAIT_FOR_ROOTS);
        }
        let answered = message.answered();
        let opener = answered.as_ref().and_then(|key| self.conversation.openers.remove(key));
        if let Some(opener) = opener.filter(|_| message.fault().is_none()) {
            self.take_description(io, opener, &mut message);
        }
        // A client that only pings or lists does not keep it running.
        if answered.as_ref().and_then(|key| self.conversation.open.remove(key)).is_some_and(|it| !it.is_repeatable()) {
            self.timer.set(io.now + self.settings.idle_timeout);
        }
        let acknowledged = message.key(mcp::NOTIFIED_SUBSCRIPTION).filter(|_| message.method() == Method::Acknowledged);
        match (&self.state, message.fault()) {
            (State::Starting(key), None) if answered.as_ref() == Some(key) => self.run(io, true),
            (State::Starting(key), Some(fault)) if answered.as_ref() == Some(key) => {
                self.catalog.clear();
                self.fail(io, format!("the server refused initialize: {}", fault.message));
            }
            _ if answered.or(acknowledged).is_some_and(|key| self.conversation.repeated.remove(&key)) => {}
            _ => self.report(message),
        }
    }

    fn take_description(&mut self, io: &mut Io, opener: Message, answer: &mut Message) {
        // The catalog may turn out to be wrong.
        for (_, list, _) in mcp::CHANGING_LISTS {
            if answer.get(&["result", "capabilities", list]).is_some_and(Json::is_object) {
                answer.set(&["result", "capabilities", list, "listChanged"], "true");
            }
        }
        self.conversation.has_described = true;
        catalog::key(&opener).into_iter().for_each(|key| self.catalog.insert(key, answer.clone()));
        match opener.method() {
            Method::Initialize => self.conversation.initialize = Some(opener),
            _ => self.refresh(io, true, None),
        }
    }

    fn announce(&mut self, change: Method) {
        let notification = Message::notification(change, "{}");
        let key = mcp::CHANGING_LISTS.into_iter().find(|(method, ..)| *method == change).map_or("", |(.., key)| key);
        let wants = |listen: &&Message| listen.get(&["params", "notifications", key]).is_some_and(Json::is_true);
        for id in Vec::from_iter(self.conversation.standing.iter().filter(wants).filter_map(Message::id)) {
            let mut tagged = notification.clone();
            tagged.set(mcp::NOTIFIED_SUBSCRIPTION, id.text());
            self.report(tagged);
        }
        if self.conversation.initialize.is_some() {
            self.report(notification);
        }
    }

    fn fail(&mut self, io: &mut Io, reason: String) {
        self.reset(io);
        self.events.push_back(TransportEvent::Down { fault: Fault::new(code::UNREACHABLE, reason), exit_code: None });
    }

    fn reset(&mut self, io: &mut Io) {
        self.process.close(io);
        self.timer.stop();
        self.conversation = Conversation::default();
        if !matches!(self.state, State::Loading(_)) {
            self.state = State::Stopped;
        }
    }

    fn report(&mut self, message: Message) {
        self.events.push_back(TransportEvent::message(message, None));
    }

    fn settle(&mut self, io: &mut Io) {
        while let Some(event) = self.process.poll() {
            match event {
                TransportEvent::Traffic(Traffic::Message { message, .. }) => self.receive(io, message),
                TransportEvent::Down { mut fault, exit_code } => {
                    // No call has reached a process that was still starting.
                    if let State::Starting(_) = self.state {
                        fault.code = code::UNREACHABLE;
                    }
                    self.reset(io);
                    self.events.push_back(TransportEvent::Down { fault, exit_code });
                }
                event => self.events.push_back(event),
            }
        }
        if let Some((line, channel)) = self.catalog.take_unsaved().zip(self.channel) {
            io.write_line(channel, line.into());
        }
    }
}

impl Conversation {
    fn note_standing(&mut self, request: &Message) {
        if request.is_request(Method::SetLevel) || is_for_lists(request) {
            self.standing
                .retain(|earlier| (earlier.method(), request.method()) != (Method::SetLevel, Method::SetLevel));
            self.standing.push(request.clone());
        }
    }

    fn is_in_use(&self) -> bool {
        !self.open.is_empty() || !self.subscriptions.is_empty() || (!self.openers.is_empty() && !self.has_described)
    }
}

fn is_for_lists(request: &Message) -> bool {
    let uris = || request.get(&["params", "notifications", "resourceSubscriptions"]).and_then(|it| it.items().next());
    request.is_request(Method::Listen) && uris().is_none()
}

impl Transport for Lazy {
    fn handle_command(&mut self, io: &mut Io, command: TransportCommand) {
        match command {
            TransportCommand::Send(message) | TransportCommand::Write(Line { message: Some(message), .. }) => {
                self.send(io, message)
            }
            TransportCommand::Reset => self.reset(io),
            command => self.process.handle_command(io, command),
        }
        self.settle(io);
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        match (event.channel() == self.channel, &mut self.state, event) {
            (false, _, event) => self.process.handle_event(io, event),
            (_, State::Loading(bytes), Event::Data(chunk)) => bytes.extend(chunk.bytes),
            (_, State::Loading(bytes), Event::End(_) | Event::Failed(_)) => {
                (self.catalog, self.state) =
                    (Catalog::read(std::mem::take(bytes), self.settings.max_depth), State::Stopped);
                std::mem::take(&mut self.conversation.held).into_iter().for_each(|message| self.send(io, message));
            }
            _ => {}
        }
        self.settle(io);
    }

    fn handle_timer(&mut self, io: &mut Io, timer: TransportTimer) {
        self.process.handle_timer(io, timer);
        match self.state {
            _ if !self.timer.has_expired() => {}
            State::Starting(_) => self.fail(io, "the server did not answer initialize in time (--init-timeout)".into()),
            State::Settling => self.release(io),
            State::Running if self.conversation.is_in_use() => self.timer.set(io.now + self.settings.idle_timeout),
            _ => {
                log!(io, Info, "stopping the server, which has been idle (--lazy-timeout)");
                let Conversation { initialize, standing, .. } = std::mem::take(&mut self.conversation);
                self.reset(io);
                self.conversation = Conversation { initialize, standing, ..Conversation::default() };
            }
        }
        self.settle(io);
    }

    fn poll(&mut self) -> Option<TransportEvent> {
        self.events.pop_front()
    }

    fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.process.set_paused(io, paused);
    }

    fn is_congested(&self) -> bool {
        self.process.is_congested()
    }

    fn close(&mut self, io: &mut Io) {
        self.reset(io);
        self.channel.take().into_iter().for_each(|channel| io.close(channel));
    }
}
