//! The tool policy: hides tools from lists, and refuses calls to them.
//!
//! It fails closed. All that it lets through, either way, is one checked message on a line of its
//! own, so a peer has nothing to read that the policy has not read.

mod pins;
mod reading;
mod rules;
mod unmatched;

use std::rc::Rc;

use mcp_bridge_common::config::Limits;
pub(super) use pins::Pins;
use reading::TOOLS;
pub(super) use rules::Rules;
use unmatched::Unmatched;

use super::interceptor::{Emitted, Interceptor};
use crate::io::{Io, log};
use crate::machine::Direction;
use crate::wire::ambiguity::on_one_line;
use crate::wire::{Fault, Kind, Line, Message, code, mcp};

pub(super) struct Policy {
    rules: Rc<Rules>,
    limits: Limits,
    is_transparent: bool,
    /// Only the policy next to the server sees all its tools.
    unmatched: Vec<Unmatched>,
}

impl Policy {
    pub(super) fn new(rules: Rc<Rules>, limits: Limits, is_transparent: bool, is_last: bool) -> Self {
        let denied = rules.denied.iter().map(|glob| Unmatched::new("--deny-tool", glob));
        let allowed = rules.allowed.iter().flatten().map(|glob| Unmatched::new("--allow-tool", glob));
        // One with a slash may be meant for another server of a list.
        let unmatched = denied.chain(allowed).filter(|it| is_last && !it.glob.text.contains('/')).collect();
        Self { unmatched, rules, limits, is_transparent }
    }

    fn check_call(&mut self, io: &mut Io, message: Message, out: &mut Emitted) {
        let verdict = match reading::called_tool(&message) {
            Ok(tool) => tool.map_or(Ok(()), |tool| self.rules.check(&tool)),
            Err(doubt) => Err(unclear(code::INVALID_REQUEST, &doubt)),
        };
        match verdict {
            Ok(()) => out.push(Line::of_message(Direction::ToServer, on_one_line(message), None)),
            Err(fault) => refuse(io, Direction::ToServer, &message, &fault, out),
        }
    }

    fn screen_list(&mut self, io: &mut Io, mut line: Line, out: &mut Emitted) {
        let Some(message) = &mut line.message else { return };
        match reading::lists_tools(message) {
            Ok(false) => {}
            Ok(true) => {
                mcp::edit_items(message, TOOLS, |tool| {
                    let is_shown = reading::tool_name(tool).map_or(!tool.is_object(), |name| {
                        self.unmatched.retain_mut(|glob| glob.outlasts(&name));
                        self.rules.check(&name).is_ok()
                    });
                    is_shown.then(|| tool.text().to_owned())
                });
                if !reading::has_more(message) {
                    self.unmatched.drain(..).for_each(|glob| glob.report(io));
                }
            }
            Err(doubt) => return refuse(io, Direction::FromServer, message, &unclear(code::BAD_REPLY, &doubt), out),
        }
        out.push(line);
    }
}

impl Interceptor for Policy {
    fn before_stdin(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        for entry in line.into_messages(self.limits.max_depth) {
            match entry {
                Ok(message) => self.check_call(io, message, out),
                Err(malformed) => {
                    io.log_refusal("a line from the client was refused", &malformed.fault.message);
                    out.extend(Line::in_place_of(Direction::ToServer, &malformed));
                }
            }
        }
    }

    fn after_stdout(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        // Only a relay would hand this to the client. Otherwise it is bound for the log.
        if line.message.is_none() && !self.is_transparent {
            return out.push(line);
        }
        let (origin, is_made_up) = (line.origin.clone(), line.is_made_up);
        for entry in line.into_messages(self.limits.max_depth) {
            match entry {
                Ok(message) => {
                    let mut line = Line::of_message(Direction::FromServer, message, origin.clone());
                    line.is_made_up = is_made_up;
                    self.screen_list(io, line, out);
                }
                Err(malformed) => {
                    log!(io, Info, "server (stdout): {}", malformed.excerpt);
                    out.extend(Line::in_place_of(Direction::FromServer, &malformed));
                }
            }
        }
    }
}

fn unclear(code: i64, doubt: &str) -> Fault {
    Fault::new(code, format!("the tool policy cannot read a message with certainty: {doubt}"))
}

/// Tells whoever would wait in vain: the sender of a request, or the receiver of an answer.
fn refuse(io: &mut Io, direction: Direction, message: &Message, fault: &Fault, out: &mut Emitted) {
    io.log_refusal("refused", &fault.message);
    out.extend(message.id().map(|id| Line::failing(direction, message.kind() == Kind::Response, Some(&id), fault)));
}
