//! Has one of the host's plugins judge each line. Lines wait here for their verdicts, which come in
//! order, and none leaves without one.

mod verdict;

use std::collections::VecDeque;

use mcp_bridge_common::config::Limits;
use verdict::Verdict;

use super::interceptor::{Emitted, Held, Interceptor};
use crate::ids::UpstreamId;
use crate::io::{Channel, Io, log};
use crate::machine::{Direction, Event};
use crate::wire::{Collector, Fault, Frame, Line, code};

pub(super) struct Plugin {
    upstream: UpstreamId,
    grant: u32,
    name: String,
    limits: Limits,
    /// Opened for the first line, so that an idle connection has no instance.
    channel: Option<Channel>,
    to_server: Held,
    from_server: Held,
    /// The direction of each waiting line.
    order: VecDeque<Direction>,
    /// The beginning of a verdict.
    unread: Vec<u8>,
    /// By direction: a line that is too large to judge, until its last piece has come.
    oversized: [Option<Collector>; 3],
}

impl Plugin {
    pub(super) fn new(upstream: UpstreamId, grant: u32, name: &str, limits: Limits) -> Self {
        let (channel, to_server, from_server, order, unread, oversized) = Default::default();
        Self { upstream, grant, name: name.into(), limits, channel, to_server, from_server, order, unread, oversized }
    }

    fn take(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        let oversized = &mut self.oversized[line.direction as usize];
        if oversized.is_some() || line.is_raw() && line.text().len() > self.limits.max_message {
            return self.skip(io, line, out);
        }
        match line.message.is_none().then(|| line.batch(self.limits.max_depth)).flatten() {
            Some(batch) => batch.into_iter().for_each(|message| self.submit(io, line.with_message(message))),
            None => self.submit(io, line),
        }
    }

    fn submit(&mut self, io: &mut Io, line: Line) {
        let channel = *self.channel.get_or_insert_with(|| io.open(self.upstream, self.grant));
        let [a, b, c, d] = (line.text().len() as u32).to_le_bytes();
        io.write(channel, &[line.direction as u8, a, b, c, d]);
        io.write(channel, line.text());
        self.order.push_back(line.direction);
        self.queue(line.direction).push(line);
    }

    /// A plugin could be fooled by a piece of a line, so it is shown none.
    fn skip(&mut self, io: &mut Io, piece: Line, out: &mut Emitted) {
        let place = &mut self.oversized[piece.direction as usize];
        let collector = place.get_or_insert_with(|| Collector::new(self.limits.max_message));
        collector.push(piece.text());
        if !piece.is_unfinished() {
            let frame = Frame::parse(collector.take(), self.limits.max_depth);
            *place = None;
            let fault = self.fault(code::TOO_LARGE, "cannot judge a line that is too large (--max-message)");
            log!(io, Warn, "{}", fault.message);
            verdict::fail_frame(&piece, frame, &fault, out);
        }
    }

    fn handle_verdicts(&mut self, io: &mut Io, bytes: Vec<u8>, out: &mut Emitted) {
        let mut unread = std::mem::take(&mut self.unread);
        if unread.is_empty() {
            unread = bytes
        } else {
            unread.extend_from_slice(&bytes)
        }
        let mut rest = &unread[..];
        while let Some(verdict) = Verdict::take(&mut rest) {
            self.obey(io, verdict, out);
        }
        self.unread = if rest.len() == unread.len() { unread } else { rest.to_vec() };
    }

    fn obey(&mut self, io: &mut Io, verdict: Verdict, out: &mut Emitted) {
        let Some(line) = self.order.pop_front().and_then(|direction| self.queue(direction).pop()) else { return };
        let outcome = match verdict {
            Verdict::Pass => return out.push(line),
            Verdict::Replace(text) => verdict::replacement(&line, text, &self.limits),
            Verdict::Answer(result) => verdict::answer(&line, result, &self.limits),
            Verdict::Refuse(reason) => {
                let fault = self.fault(code::PLUGIN, &format!("refused the message: {}", verdict::brief(reason)));
                log!(io, Debug, "{}", fault.message);
                return verdict::fail(&line, &fault, &self.limits, out);
            }
            Verdict::Failed(reason) => Err(verdict::brief(reason)),
        };
        match outcome {
            Ok(line) => out.push(line),
            Err(reason) => {
                let fault = self.fault(code::PLUGIN, &reason);
                log!(io, Warn, "{}", fault.message);
                verdict::fail(&line, &fault, &self.limits, out);
            }
        }
    }

    fn fault(&self, code: i64, what: &str) -> Fault {
        Fault::new(code, format!("the plugin {} {what}", self.name))
    }

    fn queue(&mut self, direction: Direction) -> &mut Held {
        if direction == Direction::ToServer { &mut self.to_server } else { &mut self.from_server }
    }
}

impl Interceptor for Plugin {
    fn before_stdin(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.take(io, line, out);
    }

    fn after_stdout(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.take(io, line, out);
    }

    fn after_stderr(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.take(io, line, out);
    }

    fn owns(&self, channel: Channel) -> bool {
        self.channel == Some(channel)
    }

    fn handle_event(&mut self, io: &mut Io, event: Event, out: &mut Emitted) {
        match event {
            Event::Data(chunk) => self.handle_verdicts(io, chunk.bytes, out),
            Event::Failed(failure) => {
                let reason = format!("is out of reach: {}", failure.reason);
                while !self.order.is_empty() {
                    self.obey(io, Verdict::Failed(reason.as_bytes()), out);
                }
                self.reset(io);
            }
            _ => {}
        }
    }

    fn held(&self) -> Option<&Held> {
        Some(&self.to_server)
    }

    fn returning(&self) -> Option<&Held> {
        Some(&self.from_server)
    }

    fn reset(&mut self, io: &mut Io) {
        if let Some(channel) = self.channel {
            io.close(channel);
        }
        *self = Self {
            oversized: std::mem::take(&mut self.oversized),
            ..Self::new(self.upstream, self.grant, &self.name, self.limits)
        };
    }
}
