//! Reports every line to the host, paired with its request, and says where the protocol slips.

use mcp_bridge_common::config::Limits;

use super::interceptor::{Emitted, Interceptor};
use crate::io::{Instant, Io};
use crate::machine::{Action, Direction, Role, Trace};
use crate::map::Map;
use crate::wire::{Key, Kind, Line, Message, excerpt, title};

pub(super) struct Tracer {
    connection: u64,
    limits: Limits,
    /// The reports of requests with no answer yet, without their bytes, by direction and id.
    open: Map<(Direction, Key), (Trace, Instant)>,
}

impl Tracer {
    pub(super) fn new(io: &mut Io, limits: Limits) -> Self {
        Self { connection: io.serial(), limits, open: Map::new() }
    }

    fn observe(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        let text = line.text();
        if let Some(message) = &line.message {
            self.observe_message(io, &line, message);
        } else if let Some(batch) = line.batch(self.limits.max_depth) {
            batch.iter().for_each(|message| self.observe_message(io, &line, message));
        } else if !text.trim_ascii().is_empty() {
            let slip =
                (line.direction == Direction::FromServer).then(|| "text on stdout that is not JSON-RPC".to_owned());
            let trace = Trace { title: excerpt(text), slip, bytes: text.to_vec(), ..self.blank(io, &line) };
            io.act(Action::Trace(trace));
        }
        out.push(line);
    }

    fn observe_message(&mut self, io: &mut Io, line: &Line, message: &Message) {
        let id = message.id();
        let mut trace = Trace {
            title: title(message),
            id: id.as_ref().map_or("", |id| id.text()).to_owned(),
            ..self.blank(io, line)
        };
        match (message.kind(), id.map(|id| id.key())) {
            (Kind::Request, Some(key)) => {
                trace.role = Role::Request;
                if self.open.len() > self.limits.max_in_flight.saturating_mul(16)
                    && let Some((_, request)) = self.open.pop_first()
                {
                    give_up(io, request, true);
                }
                let earlier = self.open.insert((line.direction, key), (trace.clone(), io.now));
                if let Some(request) = earlier {
                    give_up(io, request, true);
                }
            }
            (Kind::Response, key) => {
                let asked =
                    if line.direction == Direction::ToServer { Direction::FromServer } else { Direction::ToServer };
                match key.and_then(|key| self.open.remove(&(asked, key))) {
                    Some((request, since)) => {
                        (trace.exchange, trace.title, trace.duration) =
                            (request.exchange, request.title, elapsed(io, since))
                    }
                    None => trace.slip = Some("an answer to an unknown id".to_owned()),
                }
                let tool_error = || {
                    message
                        .get(&["result", "isError"])
                        .filter(|flag| flag.is_true())
                        .map(|_| "the tool reported an error".to_owned())
                };
                trace.failure = message
                    .fault()
                    .map(|fault| format!("{} {}", fault.code, excerpt(fault.message.as_bytes())))
                    .or_else(tool_error);
                trace.role = Role::Answer;
            }
            _ => trace.role = Role::Notification,
        }
        io.act(Action::Trace(Trace { bytes: message.text().into(), ..trace }));
        if let Some(request) = message.cancelled().and_then(|key| self.open.remove(&(line.direction, key))) {
            give_up(io, request, false);
        }
    }

    fn blank(&self, io: &mut Io, line: &Line) -> Trace {
        Trace {
            connection: self.connection,
            direction: line.direction,
            role: Role::Text,
            exchange: io.serial(),
            title: String::new(),
            id: String::new(),
            duration: None,
            failure: None,
            slip: None,
            is_made_up: line.is_made_up,
            bytes: Vec::new(),
        }
    }
}

fn elapsed(io: &Io, since: Instant) -> Option<u64> {
    Some((io.now - since).as_micros() as u64)
}

fn give_up(io: &mut Io, (request, since): (Trace, Instant), is_slip: bool) {
    let (failure, slip) = if is_slip {
        (None, Some("a request that was never answered".to_owned()))
    } else {
        (Some("cancelled".to_owned()), None)
    };
    io.act(Action::Trace(Trace { role: Role::Unanswered, duration: elapsed(io, since), failure, slip, ..request }));
}

impl Interceptor for Tracer {
    fn before_stdin(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.observe(io, line, out);
    }

    fn after_stdout(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.observe(io, line, out);
    }

    fn after_stderr(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.observe(io, line, out);
    }

    fn reset(&mut self, io: &mut Io) {
        std::mem::take(&mut self.open).into_values().for_each(|request| give_up(io, request, true));
    }
}
