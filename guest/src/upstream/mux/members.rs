//! Who uses the server, and what each has declared.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::heap;
use crate::ids::{CallerId, ClientId};
use crate::io::{Meter, MeterShare};
use crate::json::Json;
use crate::map::Map;
use crate::wire::mcp::{self, Severity};
use crate::wire::{Fault, Message, code};

/// A client's id, or for a stand-in an id of its own.
pub(in crate::upstream) type MemberId = u64;

/// Longer declarations are not kept, so that a session stays small.
const MAX_DECLARATION: usize = 16 * 1024;
/// What a member may declare and subscribe to however much the others have.
const OWN_ALLOWANCE: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Has the server to itself, and hears all that it says.
    Exclusive,
    Sharing,
    /// Acts for one request of a client. It takes any server request, and may keep it for long.
    StandIn,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::upstream) enum Logs {
    /// Whatever the server sends by default.
    Unspecified,
    From(Severity),
    Off,
}

/// What a client said about itself, as JSON.
#[derive(Clone)]
pub(crate) struct Profile {
    pub(crate) capabilities: String,
    pub(crate) info: String,
}

pub(super) struct Member {
    /// The client behind it. Members of one client keep no secrets from each other.
    pub(super) client: ClientId,
    pub(super) caller: CallerId,
    pub(super) role: Role,
    pub(super) profile: Option<Rc<Profile>>,
    pub(super) logs: Logs,
    pub(super) hears_changes: bool,
    pub(super) subscriptions: BTreeSet<Rc<str>>,
    /// For its declarations and subscriptions.
    pub(super) charge: MeterShare,
}

pub(super) struct Members {
    all: Map<MemberId, Member>,
    exclusive: Option<MemberId>,
    /// Counts the members of all connections, up to `max_bytes`.
    meter: Meter,
    max_bytes: usize,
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
    pub(in crate::upstream) fn admits(self, log: &Message) -> bool {
        match self {
            Self::Unspecified => true,
            Self::From(level) => level.admits(log),
            Self::Off => false,
        }
    }
}

impl Member {
    pub(super) fn capabilities(&self) -> Json<'_> {
        Json::trusted(self.profile.as_ref().map_or("{}", |profile| &profile.capabilities))
    }
}

impl Members {
    pub(super) fn new(meter: Meter, max_bytes: usize) -> Self {
        Self { all: Map::new(), exclusive: None, meter, max_bytes }
    }

    /// One that has joined already stays as it is.
    pub(super) fn join(&mut self, id: MemberId, client: ClientId, role: Role) -> &mut Member {
        if role == Role::Exclusive {
            self.exclusive = Some(id);
        }
        self.all.entry(id).or_insert_with(|| Member {
            client,
            caller: 0,
            role,
            profile: None,
            logs: Logs::Unspecified,
            hears_changes: role == Role::Exclusive,
            subscriptions: BTreeSet::new(),
            charge: self.meter.open(),
        })
    }

    pub(super) fn remove(&mut self, id: MemberId) -> Option<Member> {
        self.all.remove(&id)
    }

    pub(super) fn get(&self, id: MemberId) -> Option<&Member> {
        self.all.get(&id)
    }

    pub(super) fn get_mut(&mut self, id: MemberId) -> Option<&mut Member> {
        self.all.get_mut(&id)
    }

    /// Counts so many more bytes as the member's, if there is room for them.
    pub(super) fn reserve(&mut self, id: MemberId, bytes: usize) -> Option<Result<&mut Member, Fault>> {
        let member = self.all.get_mut(&id)?;
        let own = member.charge.bytes() + bytes;
        let has_room = self.meter.total() + bytes <= self.max_bytes && heap::has_room(bytes);
        if own > OWN_ALLOWANCE && !has_room {
            let reason = "the clients' declarations and subscriptions take all the memory they may (--max-memory)";
            return Some(Err(Fault::new(code::OVERLOADED, reason)));
        }
        member.charge.set(own);
        Some(Ok(member))
    }

    pub(super) fn exclusive(&self) -> Option<MemberId> {
        self.exclusive
    }

    pub(super) fn is_exclusive(&self, id: MemberId) -> bool {
        self.exclusive == Some(id)
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The latest session that can take this server request.
    pub(super) fn latest_for(&self, request: &Message) -> Option<MemberId> {
        let can_take = |member: &Member| {
            let lacks = mcp::missing_capability(member.capabilities(), request.method(), request.get(&["params"]));
            member.role == Role::Sharing && member.profile.is_some() && lacks.is_none()
        };
        self.all.iter().rfind(|(_, member)| can_take(member)).map(|(id, _)| *id)
    }

    pub(super) fn hearing_changes(&self) -> impl Iterator<Item = MemberId> {
        self.all.iter().filter(|(_, member)| member.hears_changes).map(|(id, _)| *id)
    }
}
