//! Calls to tools that send server requests take turns across clients, so that it is clear whom such a
//! request is for.

use std::collections::BTreeSet;
use std::time::Duration;

use super::pending_call::PendingCall;
use super::tables::Tables;
use crate::ids::ClientId;
use crate::io::{Instant, Io, Timer};
use crate::map::Map;
use crate::wire::{Fault, Key, Message, Method, code, mcp};

/// A tool that has never run may turn out to send one. For this long, its first call has the turn among
/// such calls from clients that take server requests.
const TRIAL: Duration = Duration::from_millis(500);
const MAX_TOOLS: usize = 4096;

pub(super) struct Turns {
    tools: Map<Box<str>, ToolHistory>,
    timer: Timer,
}

#[derive(Clone, Copy, PartialEq)]
enum ToolHistory {
    HasAsked,
    NeverAsked,
}

/// Whose turn it is, worked out once for a pass over the waiting calls.
#[derive(Default)]
pub(super) struct TurnHolders {
    clients: Vec<ClientId>,
    trials: Vec<(ClientId, Instant)>,
    /// Once a call has been told to wait, later ones wait too, so that no client starves.
    has_queue: bool,
}

impl Turns {
    pub(super) fn new(timer: Timer) -> Self {
        Self { tools: Map::new(), timer }
    }

    /// Whether a waiting call may be sent now. `dormant` gives the calls that no longer hold a turn.
    pub(super) fn admit(
        &mut self,
        io: &Io,
        tables: &Tables,
        key: &Key,
        holders: &mut Option<TurnHolders>,
        dormant: impl FnOnce() -> BTreeSet<Key>,
    ) -> Result<bool, Fault> {
        if !tables.settings.is_process
            || !tables.upstream.is_shared()
            || tables.settings.has_one_caller
            || !tables.server_has_sessions()
        {
            return Ok(true);
        }
        let Some((call, client)) = tables.calls.get(key).and_then(|call| Some((call, call.requester?.client))) else {
            return Ok(true);
        };
        let history = self.history(call);
        if history == Some(ToolHistory::NeverAsked) || (history.is_none() && !takes_requests(tables, call)) {
            return Ok(true);
        }
        let holders = holders.get_or_insert_with(|| self.holders(io, tables, &dormant()));
        if history.is_none() {
            let trial_end = holders.trials.iter().find(|(other, _)| *other != client).map(|(_, end)| *end);
            let may_go = trial_end.is_none_or(|end| self.timer.is_due(end.min(call.opened + TRIAL)));
            if may_go {
                holders.trials.push((client, io.now + TRIAL));
            }
            return Ok(may_go);
        }
        if !holders.has_queue && holders.clients.iter().all(|holder| *holder == client) {
            holders.clients.push(client);
            return Ok(true);
        }
        holders.has_queue = true;
        if self.timer.is_due(call.opened + tables.settings.timeouts.turn) {
            let reason = "this tool sends requests to its client, so clients take turns, and another's turn did not end \
                          in time (--turn-timeout); run the bridge with --isolate session to give each client its own server";
            return Err(Fault::new(code::OVERLOADED, reason));
        }
        Ok(false)
    }

    /// One of `calls` brought a server request. That tells something only if all are to one tool.
    pub(super) fn note_server_request<'a>(&mut self, calls: impl Iterator<Item = &'a PendingCall>) {
        let mut names = calls.filter_map(name);
        if let Some(first) = names.next().filter(|first| names.all(|other| other == *first))
            && (self.tools.len() < MAX_TOOLS || self.tools.contains_key(first))
        {
            self.tools.insert(first.into(), ToolHistory::HasAsked);
        }
    }

    pub(super) fn note_answer(&mut self, call: &PendingCall, answer: &Message) {
        if let Some(name) =
            name(call).filter(|name| !self.tools.contains_key(*name) && self.tools.len() < MAX_TOOLS / 2)
            && answer.get(&["result"]).is_some()
        {
            self.tools.insert(name.into(), ToolHistory::NeverAsked);
        }
    }

    /// Whether it is to a tool that has asked before, or that has never run.
    pub(super) fn may_ask(&self, call: &PendingCall) -> bool {
        self.history(call) != Some(ToolHistory::NeverAsked)
    }

    fn history(&self, call: &PendingCall) -> Option<ToolHistory> {
        name(call).map_or(Some(ToolHistory::NeverAsked), |name| self.tools.get(name).copied())
    }

    fn holders(&self, io: &Io, tables: &Tables, dormant: &BTreeSet<Key>) -> TurnHolders {
        let mut holders = TurnHolders::default();
        for (key, call) in tables.calls.iter() {
            match (call.candidate(), self.history(call)) {
                (Some(requester), Some(ToolHistory::HasAsked)) if !dormant.contains(key) => {
                    holders.clients.push(requester.client)
                }
                (Some(requester), None) if call.opened + TRIAL > io.now && takes_requests(tables, call) => {
                    holders.trials.push((requester.client, call.opened + TRIAL));
                }
                _ => {}
            }
        }
        holders
    }
}

fn name(call: &PendingCall) -> Option<&str> {
    let takes_turns = matches!(call.method, Method::CallTool | Method::GetPrompt) && !call.is_sessionless();
    call.subject.as_deref().filter(|name| takes_turns && name.len() <= 256)
}

fn takes_requests(tables: &Tables, call: &PendingCall) -> bool {
    let member = call.requester.and_then(|requester| tables.members.get(requester.member));
    member.is_some_and(|member| mcp::takes_input_requests(member.capabilities()))
}
