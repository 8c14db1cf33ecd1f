//! One member: the link to it, whether it is well, and what it last listed.

use mcp_bridge_common::config::{self, Grant, LINK_CALLER_HEADER, LINK_METHOD, LINK_SESSION_HEADER};

use super::names::Names;
use super::settings::{LONGEST_BACK_OFF, Settings, WAIT_FOR_START};
use super::uris::Uris;
use crate::ids::{CallerId, UpstreamId};
use crate::io::{Channel, Instant, Io};
use crate::json::{Document, Json};
use crate::machine::{Action, Fetch};
use crate::map::Map;
use crate::wire::{Fault, Key, Message, Method, code, headers, link};

pub(super) struct Member {
    pub(super) name: String,
    pub(super) grant: Grant,
    /// The page at which the caller must first connect it. Until then it has no link.
    pub(super) connect: Option<String>,
    pub(super) names: Names,
    pub(super) uris: Uris,
    pub(super) channel: Option<Channel>,
    pub(super) reader: link::Reader,
    pub(super) health: Health,
    /// Its answer to `initialize` or `server/discover`.
    pub(super) description: Option<Document>,
    /// Our request to learn that, or that it is back.
    pub(super) probe: Option<Key>,
    /// What waits for the end of `initialize`.
    pub(super) queued: Vec<Message>,
    pub(super) lists: Map<Method, KnownList>,
    /// Whether a client has been given a list without it.
    pub(super) is_missed: bool,
    /// It has left the list, and stays for its open calls.
    pub(super) is_removed: bool,
    failures: u32,
}

pub(super) enum Health {
    /// Nothing has been asked of it.
    Unknown,
    Starting {
        until: Instant,
    },
    Ready,
    /// `retry_at` is none while a probe is out, or until a client wants it.
    Failed {
        fault: Fault,
        since: Instant,
        retry_at: Option<Instant>,
    },
}

#[derive(Default)]
pub(super) struct KnownList {
    /// As clients see them.
    pub(super) items: Vec<String>,
    /// The member's own name or URI, by the one that is shown.
    pub(super) names: Map<String, String>,
    /// Whether it has been asked for since it last changed, with success or without.
    pub(super) is_current: bool,
    /// It came after its client had been answered, and serves the next one that it is too slow for.
    pub(super) came_late: bool,
}

impl Member {
    pub(super) fn new(member: &config::Member, settings: &Settings) -> Self {
        let (channel, description, probe, queued, lists, is_missed, is_removed, failures) = Default::default();
        Self {
            name: member.name.clone(),
            grant: member.grant,
            connect: member.connect.clone(),
            names: Names::new(member, settings.merge.max_name_length),
            uris: Uris::new(member),
            reader: link::Reader::new(settings.limits),
            health: Health::Unknown,
            channel,
            description,
            probe,
            queued,
            lists,
            is_missed,
            is_removed,
            failures,
        }
    }

    pub(super) fn open(&mut self, io: &mut Io, upstream: UpstreamId, caller: CallerId, is_session: bool) -> Channel {
        let channel = open_link(io, upstream, self.grant, caller, is_session);
        if let Health::Unknown = self.health {
            self.health = Health::Starting { until: io.now + WAIT_FOR_START };
        }
        *self.channel.insert(channel)
    }

    pub(super) fn close(&mut self, io: &mut Io) {
        self.channel.take().into_iter().for_each(|channel| io.close(channel));
        self.reader.reset();
        (self.description, self.probe) = (None, None);
    }

    pub(super) fn note_ready(&mut self) {
        (self.health, self.failures) = (Health::Ready, 0);
    }

    /// Returns when to try it again. A login is not begun again unless a client asks for the member.
    pub(super) fn note_failure(&mut self, io: &mut Io, fault: Fault) -> Option<Instant> {
        let pause = io.back_off(self.failures, LONGEST_BACK_OFF);
        let retry_at = (fault.code != code::UNAUTHORIZED).then_some(io.now + pause);
        self.failures += 1;
        self.health = Health::Failed { fault, since: io.now, retry_at };
        retry_at
    }

    /// Why it cannot be called, with its name.
    pub(super) fn outage(&self) -> Option<Fault> {
        let Health::Failed { fault, .. } = &self.health else { return None };
        Some(self.named(fault.clone()))
    }

    pub(super) fn named(&self, fault: Fault) -> Fault {
        Fault { message: format!("{}: {}", self.name, fault.message), ..fault }
    }

    pub(super) fn capability(&self, path: &[&str]) -> Option<Json<'_>> {
        self.description.as_ref()?.get(&["capabilities"])?.at(path)
    }

    /// True until it has said.
    pub(super) fn may_have(&self, capability: &str) -> bool {
        self.description.is_none() || self.capability(&[capability]).is_some()
    }
}

/// To a member, or to the list of those that this caller has.
pub(super) fn open_link(
    io: &mut Io,
    upstream: UpstreamId,
    grant: Grant,
    caller: CallerId,
    is_session: bool,
) -> Channel {
    let channel = io.new_channel(upstream);
    let mut headers = headers([(LINK_CALLER_HEADER, caller.to_string().as_str())]);
    headers.extend(is_session.then(|| (LINK_SESSION_HEADER.into(), String::new())));
    io.act(Action::Fetch(Fetch { channel, grant, method: LINK_METHOD.into(), target: None, headers, body: None }));
    channel
}
