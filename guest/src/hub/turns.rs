//! Calls to tools that ask questions take turns across clients, so that a question has one suspect.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Hub;
use super::calls::Call;
use crate::config::Era;
use crate::io::{Instant, Io};
use crate::upstream::ClientId;
use crate::wire::{Fault, Key, Message, Method, code, mcp};

/// A tool that has never run may turn out to ask. For this long, its first call has the turn among
/// such calls from clients that can be asked.
const TRIAL: Duration = Duration::from_millis(500);
const MAX_TOOLS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Temper {
    Asks,
    Quiet,
}

#[derive(Default)]
pub(super) struct Turns(BTreeMap<Box<str>, Temper>);

/// Whose turn it is, worked out once for a pass over the waiting calls.
#[derive(Default)]
pub(super) struct Floor {
    askers: Vec<ClientId>,
    trials: Vec<(ClientId, Instant)>,
    /// Once a call has been told to wait, later ones wait too, so that no client starves.
    has_queue: bool,
}

impl Turns {
    /// One of `calls` asked. That tells something only if all are to one tool.
    pub(super) fn note_question<'a>(&mut self, calls: impl Iterator<Item = &'a Call>) {
        let mut names = calls.filter_map(name);
        if let Some(first) = names.next().filter(|first| names.all(|other| other == *first))
            && (self.0.len() < MAX_TOOLS || self.0.contains_key(first))
        {
            self.0.insert(first.into(), Temper::Asks);
        }
    }

    pub(super) fn note_answer(&mut self, call: &Call, answer: &Message) {
        if let Some(name) = name(call).filter(|name| !self.0.contains_key(*name) && self.0.len() < MAX_TOOLS / 2)
            && answer.get(&["result"]).is_some()
        {
            self.0.insert(name.into(), Temper::Quiet);
        }
    }

    /// Whether it is to a tool that has asked before, or that has never run.
    pub(super) fn may_ask(&self, call: &Call) -> bool {
        self.temper(call) != Some(Temper::Quiet)
    }

    fn temper(&self, call: &Call) -> Option<Temper> {
        name(call).map_or(Some(Temper::Quiet), |name| self.0.get(name).copied())
    }
}

fn name(call: &Call) -> Option<&str> {
    let takes_turns = matches!(call.method, Method::CallTool | Method::GetPrompt) && !call.is_modern;
    call.subject.as_deref().filter(|name| takes_turns && name.len() <= 256)
}

impl Hub {
    /// Whether a waiting call may be sent now.
    pub(super) fn take_turn(&mut self, io: &mut Io, key: &Key, floor: &mut Option<Floor>) -> Result<bool, Fault> {
        if !self.is_process || !self.owner.is_shared() || self.era() == Era::Modern {
            return Ok(true);
        }
        let call = &self.calls[key];
        let (temper, opened) = (self.turns.temper(call), call.opened);
        let Some(party) = call.caller.map(|caller| caller.party) else { return Ok(true) };
        if temper == Some(Temper::Quiet) || (temper.is_none() && !self.can_be_asked(call)) {
            return Ok(true);
        }
        let floor = floor.get_or_insert_with(|| self.survey(io));
        if temper.is_none() {
            let trial_end = floor.trials.iter().find(|(other, _)| *other != party).map(|(_, end)| *end);
            let may_go = trial_end.is_none_or(|end| self.alarm.is_due(io, end.min(opened + TRIAL)));
            if may_go {
                floor.trials.push((party, io.now + TRIAL));
            }
            return Ok(may_go);
        }
        if !floor.has_queue && floor.askers.iter().all(|asker| *asker == party) {
            floor.askers.push(party);
            return Ok(true);
        }
        floor.has_queue = true;
        if self.alarm.is_due(io, opened + io.config.turn_timeout) {
            let reason = "this tool asks questions, so clients take turns, and another's turn did not end in time \
                          (--turn-timeout); run the bridge with --isolate session to give each client its own server";
            return Err(Fault::new(code::OVERLOADED, reason));
        }
        Ok(false)
    }

    fn can_be_asked(&self, call: &Call) -> bool {
        let member = call.caller.and_then(|caller| self.members.get(&caller.member));
        member.is_some_and(|member| mcp::can_be_asked(member.capabilities()))
    }

    fn survey(&mut self, io: &mut Io) -> Floor {
        let dormant = self.dormant_calls(io);
        let mut floor = Floor::default();
        for (key, call) in &self.calls {
            match (call.suspect(), self.turns.temper(call)) {
                (Some(caller), Some(Temper::Asks)) if !dormant.contains(key) => floor.askers.push(caller.party),
                (Some(caller), None) if call.opened + TRIAL > io.now && self.can_be_asked(call) => {
                    floor.trials.push((caller.party, call.opened + TRIAL));
                }
                _ => {}
            }
        }
        floor
    }
}
