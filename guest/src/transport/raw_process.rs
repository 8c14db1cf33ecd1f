//! A process whose bytes pass as they are.

use std::collections::VecDeque;

use super::splitter::Splitter;
use super::{Transport, TransportCommand, TransportEvent};
use crate::ids::{TransportTimer, UpstreamId};
use crate::io::{BACK_END, Channel, Io, log};
use crate::machine::{Action, Direction, Event};

/// What a shell reports for a process that wrote to a pipe with no reader.
const BROKEN_PIPE: i32 = 141;

pub(crate) struct RawProcess {
    channel: Channel,
    stdout: Splitter,
    stderr: Splitter,
    phase: Phase,
    is_paused: bool,
    is_congested: bool,
    events: VecDeque<TransportEvent>,
}

#[derive(PartialEq)]
enum Phase {
    Running,
    /// Nobody reads our output any more.
    Orphaned,
    Ended,
}

impl RawProcess {
    pub(crate) fn start(io: &mut Io, upstream: UpstreamId, stdout: Splitter, stderr: Splitter) -> Self {
        let (channel, events) = (io.open(upstream, BACK_END), VecDeque::new());
        Self { channel, stdout, stderr, phase: Phase::Running, is_paused: false, is_congested: false, events }
    }

    fn end(&mut self, io: &mut Io, code: i32) {
        self.events
            .extend([self.stdout.flush(io), self.stderr.flush(io)].into_iter().flatten().map(TransportEvent::Line));
        self.events.push_back(TransportEvent::Exited(code));
        self.phase = Phase::Ended;
    }
}

impl Transport for RawProcess {
    fn handle_command(&mut self, io: &mut Io, command: TransportCommand) {
        match (command, &self.phase) {
            (TransportCommand::Write(line), Phase::Running) => io.write(self.channel, line.into_bytes()),
            (TransportCommand::Write(_), Phase::Orphaned) => self.end(io, BROKEN_PIPE),
            (TransportCommand::EndInput, Phase::Running) => io.act(Action::Finish(self.channel)),
            _ => {}
        }
    }

    fn handle_event(&mut self, io: &mut Io, event: Event) {
        match event {
            _ if self.phase == Phase::Ended => {}
            Event::Failed(failure) if failure.channel != self.channel => {
                self.phase = Phase::Orphaned;
                io.act(Action::Finish(self.channel));
                io.set_paused(self.channel, false);
            }
            _ if event.channel() != Some(self.channel) => {}
            Event::Data(_) if self.phase == Phase::Orphaned => self.end(io, BROKEN_PIPE),
            Event::Data(chunk) => {
                self.events.extend(self.stdout.push(io, chunk.bytes).into_iter().map(TransportEvent::Line))
            }
            Event::Diagnostics(chunk) => {
                self.events.extend(self.stderr.push(io, chunk.bytes).into_iter().map(TransportEvent::Line))
            }
            Event::End(_) => {
                self.events.extend(self.stdout.flush(io).map(TransportEvent::Line));
                self.events.push_back(TransportEvent::OutputEnded);
            }
            Event::Congested(_) | Event::Drained(_) => self.is_congested = matches!(event, Event::Congested(_)),
            Event::Exited(exit) => self.end(io, exit.code),
            Event::Failed(failure) => {
                log!(io, Error, "{}", failure.reason);
                self.end(io, 1);
            }
            _ => {}
        }
    }

    fn handle_timer(&mut self, io: &mut Io, timer: TransportTimer) {
        let is_stderr = matches!(timer, TransportTimer::PartialLine(Direction::Diagnostics));
        let splitter = if is_stderr { &mut self.stderr } else { &mut self.stdout };
        self.events.extend(splitter.handle_timer(io, self.is_paused).map(TransportEvent::Line));
    }

    fn poll(&mut self) -> Option<TransportEvent> {
        self.events.pop_front()
    }

    fn set_paused(&mut self, io: &mut Io, paused: bool) {
        if std::mem::replace(&mut self.is_paused, paused) != paused && self.phase == Phase::Running {
            io.set_paused(self.channel, paused);
        }
    }

    fn is_congested(&self) -> bool {
        self.is_congested
    }
}
