//! Lets many members use one server, so that nothing crosses between them.
//!
//! - Every request on the wire has an id that only its member's call has. Progress tokens are
//!   replaced by that id. A member that has the server to itself keeps its own ids and tokens.
//! - Every call ends exactly once: in `finish`, or by being cancelled.
//! - What the server says of its own accord goes to a member only if it can be no other party's.
//!
//! The hub never translates. Legacy and modern requests both pass through it as they are.

mod broadcasts;
mod calls;
mod members;
mod notifications;
mod questions;
mod settings;
mod tasks;
mod turns;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use broadcasts::Broadcasts;
use calls::Call;
use members::Member;
pub(crate) use members::{Logs, MemberId, Profile, Role};
use notifications::Callers;
use questions::Question;
use settings::Settings;
use tasks::{Holder, Tasks};
use turns::Turns;

use crate::back::Traffic;
use crate::config::{BackKind, Config, Era};
use crate::greeter::{Report, Server};
use crate::io::{Alarm, Instant, Io};
use crate::upstream::{Delivery, Owner, Ticket};
use crate::wire::{Fault, Id, Key, Kind, Message, Method, code, mcp};

/// A message for the server, with what a modern one would need to know about its sender.
pub(crate) struct Outgoing {
    pub(crate) message: Message,
    pub(crate) sender: Option<(Rc<Profile>, Logs)>,
}

pub(crate) struct Hub {
    owner: Owner,
    server: Option<Box<Server>>,
    is_ready: bool,
    is_paused: bool,
    /// A process does not say which call a question belongs to; an HTTP stream does.
    is_process: bool,
    members: BTreeMap<MemberId, Member>,
    exclusive: Option<MemberId>,
    /// By the id on the wire.
    calls: BTreeMap<Key, Call>,
    /// The calls that members await: by member, the member's own id, and the id on the wire.
    awaited: BTreeSet<(MemberId, Key, Key)>,
    /// An exclusive member's progress tokens, with their calls.
    own_tokens: BTreeSet<(Key, Key)>,
    /// Whether a call has timed out since this was last asked.
    suspects_hang: bool,
    /// When the first call was sent after the server's last message.
    silent_since: Option<Instant>,
    /// Calls that are not sent yet, oldest first.
    waiting: VecDeque<Key>,
    waiting_bytes: usize,
    questions: Vec<Question>,
    /// Whether something has happened that may have left a question with a sole owner.
    may_assign: bool,
    broadcasts: Broadcasts,
    callers: Callers,
    settings: Settings,
    tasks: Tasks,
    turns: Turns,
    alarm: Alarm,
    deliveries: VecDeque<Delivery>,
    outgoing: VecDeque<Outgoing>,
}

impl Hub {
    pub(crate) fn new(config: &Config, owner: Owner) -> Self {
        Self {
            owner,
            server: None,
            // Until there is a handshake, only messages that need none get this far.
            is_ready: true,
            is_paused: false,
            is_process: config.back == BackKind::Process,
            members: BTreeMap::new(),
            exclusive: None,
            calls: BTreeMap::new(),
            awaited: BTreeSet::new(),
            own_tokens: BTreeSet::new(),
            suspects_hang: false,
            silent_since: None,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            questions: Vec::new(),
            may_assign: false,
            broadcasts: Broadcasts::default(),
            callers: Callers::Nobody,
            settings: Settings::default(),
            tasks: Tasks::default(),
            turns: Turns::default(),
            alarm: Alarm::coarse(Duration::from_millis(10)),
            deliveries: VecDeque::new(),
            outgoing: VecDeque::new(),
        }
    }

    pub(crate) fn server(&self) -> Option<&Server> {
        self.server.as_deref()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.calls.is_empty()
    }

    /// Whether ending the connection would lose something. A process's tasks end with it, as a session's do.
    pub(crate) fn is_in_use(&self) -> bool {
        !self.members.is_empty() || (!self.is_process && !self.tasks.is_empty())
    }

    pub(crate) fn take_suspicion(&mut self) -> bool {
        std::mem::take(&mut self.suspects_hang)
    }

    /// `member` must have joined. In deliveries, it is the client.
    pub(crate) fn submit(&mut self, io: &mut Io, member: MemberId, ticket: Ticket, message: Message) {
        match message.kind() {
            Kind::Request => self.handle_request(io, member, ticket, message),
            Kind::Response => self.handle_reply(io, member, message),
            Kind::Notification if message.method() == Method::Cancelled => {
                if !self.cancel(io, member, message) {
                    return;
                }
            }
            Kind::Notification => return self.handle_member_notification(member, message),
        }
        self.reconsider(io);
    }

    pub(crate) fn handle_report(&mut self, io: &mut Io, report: Report) {
        self.silent_since = None;
        match report {
            Report::Traffic(Traffic::Message { message, origin }) => {
                if let Some(call) = origin.as_ref().and_then(|origin| self.calls.get_mut(origin)) {
                    call.heard = io.now;
                }
                if !message.method().is_change() {
                    self.release_broadcasts(io);
                }
                let changes_nothing = message.kind() == Kind::Notification && message.method() != Method::Cancelled;
                match message.kind() {
                    Kind::Response => self.handle_answer(io, message),
                    Kind::Request => self.handle_question(io, message, origin),
                    Kind::Notification => self.handle_notification(io, message, origin),
                }
                if changes_nothing {
                    return;
                }
            }
            Report::Traffic(Traffic::Heard(key)) => {
                if let Some(call) = self.calls.get_mut(&key) {
                    call.heard = io.now;
                }
                return;
            }
            Report::Traffic(Traffic::Bounced(request)) => self.requeue(io, request),
            Report::Ready(server) => {
                (self.server, self.is_ready) = (Some(server), true);
                self.restore_settings(io);
            }
            Report::Lost(fault) => {
                // A server that was never greeted is not greeted again, so there is no wait.
                self.is_ready = self.server.is_none();
                // The next session counts its questions from the start, and a late answer must not fit.
                self.withdraw_questions();
                if let Some(fault) = fault {
                    self.fail_calls(io, &fault, |call| !call.is_waiting());
                    self.callers = Callers::Nobody;
                    self.tasks.forget_members();
                }
            }
            Report::Failed(fault) => self.fail_calls(io, &fault, Call::is_waiting),
        }
        self.reconsider(io);
    }

    pub(crate) fn handle_timeout(&mut self, io: &mut Io) {
        if self.alarm.rings(io) {
            self.may_assign = true;
            self.release_broadcasts(io);
            self.expire_calls(io);
            self.expire_questions(io);
            self.remake_lost_settings(io);
            self.reconsider(io);
        }
    }

    /// While we do not read, the server's silence is not its own.
    pub(crate) fn set_paused(&mut self, io: &Io, paused: bool) {
        self.is_paused = paused;
        if io.config.timeout.is_some() {
            self.calls.values_mut().for_each(|call| call.heard = io.now);
        }
    }

    pub(crate) fn poll_delivery(&mut self) -> Option<Delivery> {
        self.deliveries.pop_front()
    }

    pub(crate) fn poll_outgoing(&mut self) -> Option<Outgoing> {
        self.outgoing.pop_front()
    }

    fn handle_request(&mut self, io: &mut Io, member: MemberId, ticket: Ticket, mut request: Message) {
        let Some(id) = request.id() else { return };
        let is_modern = mcp::is_modern(&request);
        let holder = self.task_holder(io, member, is_modern);
        let answer = match request.method() {
            _ if holder.is_some_and(|holder| !self.tasks.admit(holder, &mut request)) => {
                Some(Message::error(&id, &Fault::new(code::INVALID_PARAMS, "task not found")))
            }
            _ if is_modern => None,
            Method::Initialize => self.welcome(io, member, &id, &request),
            Method::SetLevel => self.set_level(io, member, &id, &request),
            Method::Subscribe => self.subscribe(io, member, &id, &request),
            Method::Unsubscribe => self.unsubscribe(member, &id, &request),
            _ => None,
        };
        match answer {
            Some(answer) => self.deliver(member, Some(ticket), answer),
            None => self.open_call(io, Some((member, ticket)), id, request, is_modern),
        }
    }

    /// None where the server's tasks are all the member's, or cannot be kept track of.
    fn task_holder(&self, io: &Io, member: MemberId, is_modern: bool) -> Option<Holder> {
        if self.exclusive == Some(member) || (is_modern && io.config.is_replica) {
            return None;
        }
        Some(if is_modern { Holder::Credential(self.members.get(&member)?.credential) } else { Holder::Member(member) })
    }

    fn handle_member_notification(&mut self, member: MemberId, notification: Message) {
        let is_for_server = match notification.method() {
            Method::Initialized => true,
            _ if self.exclusive == Some(member) => true,
            Method::Progress => self.is_progress_of_question(member, &notification),
            Method::RootsChanged => !self.owner.is_shared(),
            // With no id, it would pass by the check of whose task it is.
            method if method == Method::TaskStatus || method.is_about_task() => false,
            _ => true,
        };
        if is_for_server && self.is_ready {
            self.send(notification);
        }
    }

    /// After any change: questions may have found their owner, and calls their turn.
    fn reconsider(&mut self, io: &mut Io) {
        if std::mem::take(&mut self.may_assign) && !self.questions.is_empty() {
            self.assign_questions(io, 0);
        }
        if !self.waiting.is_empty() {
            self.release_calls(io);
        }
    }

    fn era(&self) -> Era {
        self.server().map_or(Era::Legacy, |server| server.era)
    }

    fn send(&mut self, message: Message) {
        self.outgoing.push_back(Outgoing { message, sender: None });
    }

    fn refuse(&mut self, id: &Id, reason: String) {
        self.send(Message::error(id, &Fault::new(code::UNDELIVERABLE, reason)));
    }

    fn deliver(&mut self, member: MemberId, ticket: Option<Ticket>, message: Message) {
        self.deliveries.push_back(Delivery::message(member, ticket, message));
    }
}
