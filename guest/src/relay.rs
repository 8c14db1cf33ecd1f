//! The short way: carries bytes between a stdio client and one far end, with no notion of sessions or eras.
//! The far end is a process under `stdio`, or the single long request of `--transport ndjson`.

use mcp_bridge_common::config::{self, Back, Config, Front};

use crate::ids::{TimerId, TransportTimer, UpstreamId, UpstreamTimer};
use crate::intercept;
use crate::io::{Io, Pipeline, REPORTS, STDERR, STDIO};
use crate::machine::{Action, Direction, Event};
use crate::reports::{Ending, Inventory, Requests, Route};
use crate::transport::{
    Ndjson, NoServer, RawProcess, Splitter, Splitting, Transport, TransportCommand, TransportEvent,
};
use crate::wire::{Id, Kind, Line, Method};

const UPSTREAM: UpstreamId = UpstreamId::Client(0);

pub(crate) struct Relay {
    input: Splitter,
    transport: Box<dyn Transport>,
    max_depth: usize,
    /// Whether an interceptor may answer in the far end's place.
    may_answer: bool,
    /// With no far end, nothing waits for the rest of a line.
    has_far_end: bool,
    /// Whether the last thing that the client got was an unfinished line.
    is_mid_line: bool,
    /// How many of our two outputs are not keeping up.
    congested_outputs: usize,
    is_input_paused: bool,
    /// The far end has ended with this code, and its last lines may still be among the interceptors.
    exit_code: Option<i32>,
    reports: Requests,
    inventory: Inventory,
    max_open: usize,
}

impl Relay {
    /// None for a configuration that needs the long way.
    pub(crate) fn new(io: &mut Io, config: &Config) -> Result<Option<Self>, String> {
        let (limits, is_transparent) = (config.limits, config.front == Front::Stdio { transparent: true });
        let splitter =
            |io: &Io, direction| Splitter::new(io, UPSTREAM, direction, splitting(config, direction), limits);
        let output = splitter(io, Direction::FromServer);
        let far_end: Box<dyn Transport> = match config.back {
            Back::Process if is_transparent => {
                Box::new(RawProcess::start(io, UPSTREAM, output, splitter(io, Direction::Diagnostics)))
            }
            Back::None if is_transparent => Box::<NoServer>::default(),
            Back::Remote(remote) if remote.transport == config::Transport::Ndjson => {
                Box::new(Ndjson::new(io, UPSTREAM, config, remote, output))
            }
            _ => return Ok(None),
        };
        let interceptors = intercept::Settings::new(config)?;
        Ok(Some(Self {
            input: splitter(io, Direction::ToServer),
            transport: intercept::wrap(io, UPSTREAM, &interceptors, far_end),
            max_depth: limits.max_depth,
            may_answer: interceptors.may_answer() || config.reporting.reports.is_some_and(|reports| reports.audit),
            has_far_end: config.back != Back::None,
            is_mid_line: false,
            congested_outputs: 0,
            is_input_paused: false,
            exit_code: None,
            reports: Requests::new(config),
            inventory: Inventory::new(config),
            max_open: limits.max_in_flight.saturating_mul(16),
        }))
    }

    fn send(&mut self, io: &mut Io, lines: impl IntoIterator<Item = Line>) {
        for line in lines {
            if self.exit_code.is_some() {
                return;
            }
            // Only single messages can be answered.
            match self.may_answer.then(|| line.batch(self.max_depth)).flatten() {
                Some(batch) => {
                    for message in batch {
                        self.send_line(io, Line::of_message(Direction::ToServer, message, None));
                    }
                }
                None => self.send_line(io, line),
            }
        }
    }

    fn send_line(&mut self, io: &mut Io, mut line: Line) {
        if let Some(mut message) = line.message.as_ref().filter(|_| self.reports.is_on()).cloned() {
            if self.reports.len() >= self.max_open {
                self.abandon_requests(io);
            }
            let cancelled = message.get(&["params", "requestId"]).filter(|_| message.method() == Method::Cancelled);
            cancelled.and_then(Id::of).into_iter().for_each(|id| self.report(io, id, &Ending::Cancelled));
            match (self.reports.begin(io, (0, 0, 0), &mut message), message.id()) {
                (Err(fault), Some(id)) => return self.write(io, Line::error(&id, &fault)),
                _ if line.message.as_ref().is_some_and(|it| it.text() != message.text()) => {
                    line = line.with_message(message)
                }
                _ => {}
            }
        }
        self.transport.handle_command(io, TransportCommand::Write(line));
    }

    fn report(&mut self, io: &mut Io, id: Id, ending: &Ending) {
        self.reports.end(io, (0, 0, id), ending, |_, _, _| Route::default());
    }

    fn abandon_requests(&mut self, io: &mut Io) {
        self.reports.of(None).into_iter().for_each(|(.., id)| self.report(io, id, &Ending::Abandoned));
    }

    fn write(&mut self, io: &mut Io, line: Line) {
        if self.reports.is_on() && line.direction == Direction::FromServer {
            let batch = line.batch(self.max_depth);
            for answer in line.message.iter().chain(batch.iter().flatten()).filter(|it| it.kind() == Kind::Response) {
                self.inventory.note(io, answer);
                answer.id().into_iter().for_each(|id| self.report(io, id, &Ending::Answered(answer)));
            }
        }
        if line.direction == Direction::Diagnostics {
            return io.write(STDERR, line.into_bytes());
        }
        if self.is_mid_line && line.is_made_up {
            io.write(STDIO, b"\n");
        }
        let bytes = line.into_bytes();
        self.is_mid_line = !bytes.ends_with(b"\n");
        io.write(STDIO, bytes);
    }

    fn settle(&mut self, io: &mut Io) {
        while let Some(event) = self.transport.poll() {
            match event {
                TransportEvent::Line(line) => self.write(io, line),
                TransportEvent::OutputEnded if !self.may_answer => io.act(Action::Finish(STDIO)),
                TransportEvent::Exited(code) if self.exit_code.is_none() => {
                    self.exit_code = Some(code);
                    self.transport.close(io);
                }
                _ => {}
            }
        }
        if let Some(code) = self.exit_code.filter(|_| self.transport.is_idle()) {
            self.abandon_requests(io);
            return io.exit(code);
        }
        // Mocks answer without the far end, so a client that does not read must not be read either.
        let should_pause = self.transport.is_congested() || (self.may_answer && self.congested_outputs > 0);
        if std::mem::replace(&mut self.is_input_paused, should_pause) != should_pause {
            io.set_paused(STDIO, should_pause);
        }
    }
}

impl Pipeline for Relay {
    fn handle_event(&mut self, io: &mut Io, event: Event) {
        match event {
            Event::Data(chunk) if chunk.channel == STDIO => {
                let lines = self.input.push(io, chunk.bytes);
                self.send(io, lines);
            }
            Event::End(STDIO) => {
                let last = self.input.flush(io);
                self.send(io, last);
                self.transport.handle_command(io, TransportCommand::EndInput);
            }
            Event::Congested(STDIO | STDERR) => {
                self.congested_outputs += 1;
                self.transport.set_paused(io, true);
            }
            Event::Drained(STDIO | STDERR) => {
                self.congested_outputs = self.congested_outputs.saturating_sub(1);
                self.transport.set_paused(io, self.congested_outputs > 0);
            }
            Event::Data(chunk) if chunk.channel == REPORTS => _ = self.reports.take_orders(&chunk.bytes),
            event => self.transport.handle_event(io, event),
        }
        self.settle(io);
    }

    fn handle_timer(&mut self, io: &mut Io, timer: TimerId) {
        let TimerId::Upstream(_, UpstreamTimer::Transport(timer)) = timer else { return };
        if let TransportTimer::PartialLine(Direction::ToServer) = timer {
            let prompt = self.input.handle_timer(io, self.is_input_paused || !self.has_far_end);
            self.send(io, prompt);
        } else {
            self.transport.handle_timer(io, timer);
        }
        self.settle(io);
    }
}

fn splitting(config: &Config, direction: Direction) -> Splitting {
    let reports = config.reporting.reports;
    if !intercept::is_used(config) && reports.is_none() {
        Splitting::None
    } else if (!config.policy.is_empty() || reports.is_some_and(|reports| reports.audit))
        && direction != Direction::Diagnostics
    {
        Splitting::WholeLines
    } else if config.interception.has_plugins() {
        Splitting::Lines
    } else {
        Splitting::LinesAndPrompts
    }
}
