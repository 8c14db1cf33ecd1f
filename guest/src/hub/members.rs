//! Who uses the server, and what each has declared.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Hub;
use crate::heap;
use crate::io::{Charge, Io};
use crate::json::{Json, quote};
use crate::upstream::{Client, ClientId};
use crate::wire::mcp::{self, Severity};
use crate::wire::{Fault, Id, Message, code};

/// A client's id, or for a stand-in an id of its own.
pub(crate) type MemberId = u64;

/// Longer declarations are not kept, so that a session stays small.
const MAX_DECLARATION: usize = 16 * 1024;
/// What a member may declare and subscribe to however much the others have.
const OWN_ALLOWANCE: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// Has the server to itself, and hears all that it says.
    Exclusive,
    Sharing,
    /// Acts for one request of a client. It takes any question, and may keep it for long.
    StandIn,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Logs {
    /// Whatever the server sends by default.
    Unspecified,
    From(Severity),
    Off,
}

/// What a client said about itself, as JSON.
pub(crate) struct Profile {
    pub(crate) capabilities: String,
    pub(crate) info: String,
}

pub(super) struct Member {
    /// The client behind it. Members of one party keep no secrets from each other.
    pub(super) party: ClientId,
    /// Who the gate says that is.
    pub(super) credential: u64,
    pub(super) role: Role,
    pub(super) profile: Option<Rc<Profile>>,
    pub(super) logs: Logs,
    pub(super) hears_changes: bool,
    pub(super) subscriptions: BTreeSet<Rc<str>>,
    /// For its declarations and subscriptions.
    pub(super) charge: Charge,
}

impl Profile {
    pub(crate) fn new(capabilities: Option<Json>, info: Option<Json>) -> Self {
        let keep = |value: Option<Json>, default: &str| {
            value
                .filter(|value| value.is_object() && value.text().len() <= MAX_DECLARATION)
                .map_or(default, Json::text)
                .to_owned()
        };
        Self { capabilities: keep(capabilities, "{}"), info: keep(info, mcp::BRIDGE_INFO) }
    }
}

impl Logs {
    pub(super) fn admits(self, log: &Message) -> bool {
        match self {
            Self::Unspecified => true,
            Self::From(level) => level.admits(log),
            Self::Off => false,
        }
    }
}

impl Member {
    fn new(io: &Io, party: ClientId, role: Role) -> Self {
        Self {
            party,
            credential: 0,
            role,
            profile: None,
            logs: Logs::Unspecified,
            hears_changes: role == Role::Exclusive,
            subscriptions: BTreeSet::new(),
            charge: io.client_state.open(),
        }
    }

    /// Counts so many more bytes as the member's, if there is room for them.
    pub(super) fn reserve(&mut self, io: &Io, bytes: usize) -> Result<(), Fault> {
        let own = self.charge.bytes() + bytes;
        let has_room = io.client_state.total() + bytes <= io.config.max_kept() && heap::has_room(bytes);
        if own > OWN_ALLOWANCE && !has_room {
            let reason = "the clients' declarations and subscriptions take all the memory they may (--max-memory)";
            return Err(Fault::new(code::OVERLOADED, reason));
        }
        self.charge.set(own);
        Ok(())
    }

    pub(super) fn capabilities(&self) -> Json<'_> {
        Json::trusted(self.profile.as_ref().map_or("{}", |profile| &profile.capabilities))
    }
}

impl Hub {
    /// Does nothing for a client that has joined already.
    pub(crate) fn join(&mut self, io: &Io, client: Client) {
        let role = if client.upstream.is_shared() { Role::Sharing } else { Role::Exclusive };
        let member = || Member { credential: client.caller, ..Member::new(io, client.id, role) };
        self.members.entry(client.id).or_insert_with(member);
        if role == Role::Exclusive {
            self.exclusive = Some(client.id);
        }
    }

    /// A client that has the server to itself, and initialized at another replica.
    pub(crate) fn rejoin(&mut self, io: &Io, client: ClientId, profile: Profile) {
        self.members
            .insert(client, Member { profile: Some(Rc::new(profile)), ..Member::new(io, client, Role::Exclusive) });
        self.exclusive = Some(client);
    }

    pub(crate) fn profile(&self, member: MemberId) -> Option<&Profile> {
        self.members.get(&member)?.profile.as_deref()
    }

    /// Whether other replicas serve the member too. Then its ids must stay as they are, and it may
    /// answer a question or cancel a call that this hub has not seen.
    pub(super) fn is_roaming(&self, io: &Io, member: MemberId) -> bool {
        io.config.is_replica && self.exclusive == Some(member)
    }

    /// A member that makes one call for `party`.
    pub(crate) fn join_as_caller(
        &mut self,
        io: &mut Io,
        party: ClientId,
        profile: Option<Rc<Profile>>,
        logs: Logs,
    ) -> MemberId {
        let id = io.serial();
        self.members.insert(id, Member::new(io, party, Role::StandIn));
        self.redeclare(io, id, profile, logs);
        id
    }

    /// What a stand-in's latest request says of its client.
    pub(crate) fn redeclare(&mut self, io: &mut Io, id: MemberId, profile: Option<Rc<Profile>>, logs: Logs) {
        let Some(member) = self.members.get_mut(&id) else { return };
        (member.profile, member.logs) = (profile, logs);
        if let Logs::From(_) = logs {
            self.ask_for_all_logs(io);
        }
    }

    /// A member that hears of changes for `party`.
    pub(crate) fn join_as_listener(&mut self, io: &mut Io, party: ClientId) -> MemberId {
        let id = io.serial();
        self.members
            .insert(id, Member { hears_changes: true, logs: Logs::Off, ..Member::new(io, party, Role::StandIn) });
        id
    }

    pub(crate) fn leave(&mut self, io: &mut Io, id: MemberId) {
        let Some(member) = self.members.remove(&id) else { return };
        if !self.questions.is_empty() {
            self.abandon_questions(io, id);
        }
        self.cancel_all(io, id);
        for uri in member.subscriptions {
            self.drop_subscription(io, id, &uri);
        }
        self.tasks.forget(id);
        self.reconsider(io);
    }

    /// Answers `initialize` from the handshake that has already been made.
    pub(super) fn welcome(&mut self, io: &Io, member: MemberId, id: &Id, request: &Message) -> Option<Message> {
        let (server, member) = (self.server.as_ref()?, self.members.get_mut(&member)?);
        let profile = Profile::new(request.get(&["params", "capabilities"]), request.get(&["params", "clientInfo"]));
        if let Err(fault) = member.reserve(io, profile.capabilities.len() + profile.info.len()) {
            return Some(Message::error(id, &fault));
        }
        member.profile = Some(Rc::new(profile));
        member.hears_changes = true;
        if let Some(answer) = &server.verbatim {
            return Some(answer.clone().with_id(id));
        }
        let asked = request.string(&["params", "protocolVersion"]).and_then(|name| mcp::legacy_revision(&name));
        let mut result = server.description.clone();
        result.set(&["protocolVersion"], &quote(asked.unwrap_or(mcp::LATEST_LEGACY)));
        if io.config.stateless {
            // These need a session: a stream to notify on, or an owner from one request to the next.
            result.remove(&["capabilities"], &["tasks"]);
            for (_, capability, _) in mcp::CHANGING_LISTS {
                result.remove(&["capabilities", capability], &["subscribe", "listChanged"]);
            }
        }
        Some(Message::result(id, result.text()))
    }
}
