//! The driver for `wasi:http`: the host's loop, for one request, over WASI's streams.

#![allow(unsafe_code, reason = "the generated export follows the canonical ABI")]

mod bodies;
mod heads;

use std::cell::RefCell;
use std::time::Duration;

use bodies::{Sink, Source};
use mcp_bridge_gate::{MEMO_HEADER, MEMO_VARIABLE};
use wasip2::clocks::{monotonic_clock, wall_clock};
use wasip2::http::types::{FutureIncomingResponse, IncomingRequest, ResponseOutparam};
use wasip2::io::poll::{Pollable, poll};

use super::{CLIENT, STALL, for_request};
use crate::bridge::Bridge;
use crate::io::Channel;
use crate::io::REPORTS;
use crate::machine::{Action, Chunk, Event, Failure, FailureKind, Level, LogLine, Response};
use crate::map::Map;

/// WASI has no event for a client that has gone, so its stream is tried this often.
const LOOK_FOR_CLIENT: Duration = Duration::from_millis(250);

thread_local! {
    /// For a runtime that gives one instance several requests. None where the runtime keeps the memo itself.
    static MEMO: RefCell<Option<String>> = const { RefCell::new(None) };
}

struct Handler;

wasip2::http::proxy::export!(Handler);

impl wasip2::exports::http::incoming_handler::Guest for Handler {
    fn handle(request: IncomingRequest, outlet: ResponseOutparam) {
        let seed = wasip2::random::random::get_random_bytes(32);
        let mut environment = wasip2::cli::environment::get_environment();
        if environment.iter().all(|(name, _)| name != MEMO_VARIABLE) {
            environment.push((MEMO_VARIABLE.into(), MEMO.with_borrow_mut(|memo| memo.get_or_insert_default().clone())));
        }
        let bridge = for_request(&environment, &seed);
        let client = ChannelIo { source: request.consume().ok().and_then(Source::new), ..ChannelIo::default() };
        let events = vec![Event::Request(heads::request(&request))];
        let mut driver = Driver { ports: Map::new(), outlet: Some(outlet), events, unread: None };
        driver.ports.insert(CLIENT, client);
        driver.run(bridge.expect("the runtime gives the 32 bytes that it is asked for"));
    }
}

struct Driver {
    ports: Map<Channel, ChannelIo>,
    outlet: Option<ResponseOutparam>,
    events: Vec<Event>,
    /// The rest of a request that was answered early.
    unread: Option<Source>,
}

#[derive(Default)]
struct ChannelIo {
    source: Option<Source>,
    sink: Option<Sink>,
    head: Option<FutureIncomingResponse>,
    is_congested: bool,
}

impl Driver {
    fn run(mut self, mut bridge: Bridge) {
        let wall = wall_clock::now();
        let epoch_offset = Duration::new(wall.seconds, wall.nanoseconds).saturating_sub(uptime());
        self.advance();
        loop {
            let outcome = bridge.step((epoch_offset + uptime()).as_micros() as u64, std::mem::take(&mut self.events));
            for action in outcome.actions {
                if let Action::Exit(_) = action {
                    return self.finish();
                }
                self.perform(action);
            }
            let deadline = outcome.deadline.map(|at| Duration::from_micros(at).saturating_sub(epoch_offset));
            self.advance();
            while self.events.is_empty() && deadline.is_none_or(|at| uptime() < at) {
                self.wait(deadline);
                self.advance();
            }
        }
    }

    /// Delivers the rest of the reply.
    fn finish(mut self) {
        self.ports.retain(|channel, _| *channel == CLIENT);
        self.advance();
        while self.ports.get(&CLIENT).is_some_and(|client| client.sink.as_ref().is_some_and(Sink::has_unsent)) {
            self.wait(None);
            self.advance();
        }
        self.unread.into_iter().for_each(Source::discard);
    }

    fn perform(&mut self, action: Action) -> Option<()> {
        match action {
            Action::Fetch(fetch) => {
                let channel = fetch.channel;
                match heads::send(fetch) {
                    Ok((head, sink)) => {
                        _ = self.ports.insert(channel, ChannelIo { head: Some(head), sink, ..ChannelIo::default() })
                    }
                    Err((kind, reason)) => self.events.push(Event::Failed(Failure { channel, kind, reason })),
                }
            }
            Action::Reply(mut reply) => {
                MEMO.with_borrow_mut(|kept| {
                    if let Some(kept) = kept {
                        reply
                            .headers
                            .extract_if(.., |(name, _)| name == MEMO_HEADER)
                            .for_each(|(_, memo)| *kept = memo);
                    }
                });
                let client = self.ports.get_mut(&CLIENT)?;
                client.sink = heads::reply(self.outlet.take()?, reply);
                self.unread = client.source.take();
            }
            Action::Write(chunk) if chunk.channel == REPORTS => write_stderr(&chunk.bytes),
            Action::Write(chunk) => self.ports.get_mut(&chunk.channel)?.sink.as_mut()?.push(chunk.bytes),
            Action::Finish(channel) => self.ports.get_mut(&channel)?.sink.as_mut()?.is_complete = true,
            Action::Close(channel) => _ = self.ports.remove(&channel),
            Action::Log(line) => log(&line),
            _ => {}
        }
        Some(())
    }

    /// Does all that can be done without waiting.
    fn advance(&mut self) {
        self.ports.retain(|&channel, port| {
            let outcome = port.advance(channel, &mut self.events);
            outcome.map_err(|(kind, reason)| self.events.push(Event::Failed(Failure { channel, kind, reason }))).is_ok()
        });
    }

    fn wait(&self, deadline: Option<Duration>) {
        let is_replying = self.ports.get(&CLIENT).is_some_and(|client| client.sink.is_some());
        let longest = uptime() + if is_replying { LOOK_FOR_CLIENT } else { STALL };
        let timer = monotonic_clock::subscribe_instant(deadline.unwrap_or(longest).min(longest).as_nanos() as u64);
        let pollables: Vec<Pollable> = self.ports.values().flat_map(ChannelIo::pollables).chain([timer]).collect();
        poll(&pollables.iter().collect::<Vec<_>>());
    }
}

impl ChannelIo {
    fn advance(&mut self, channel: Channel, events: &mut Vec<Event>) -> Result<(), (FailureKind, String)> {
        if let Some(sink) = &mut self.sink {
            match sink.advance() {
                Ok(()) if sink.is_complete && !sink.has_unsent() => self.sink.take().into_iter().for_each(Sink::finish),
                Ok(()) if sink.is_congested() != self.is_congested => {
                    self.is_congested = sink.is_congested();
                    events.push(if self.is_congested { Event::Congested(channel) } else { Event::Drained(channel) });
                }
                Ok(()) => {}
                Err(reason) if channel == CLIENT => return Err((FailureKind::Broken, reason)),
                // A server that stops reading says why in its reply.
                Err(_) => self.sink = None,
            }
        }
        if let Some(Ok(outcome)) = self.head.as_ref().and_then(FutureIncomingResponse::get) {
            self.head = None;
            let response = outcome.map_err(heads::explain)?;
            let headers = heads::list(&response.headers());
            events.push(Event::Response(Response { channel, status: response.status(), headers }));
            self.source = response.consume().ok().and_then(Source::new);
        }
        // A few reads, so that a small body and its end reach the core in one step.
        for _ in 0..4 {
            let Some(source) = self.source.as_ref() else { break };
            match source.read().map_err(|reason| (FailureKind::Broken, reason))? {
                Some(bytes) if bytes.is_empty() => break,
                Some(bytes) => events.push(Event::Data(Chunk { channel, bytes })),
                None => {
                    self.source = None;
                    events.push(Event::End(channel));
                }
            }
        }
        Ok(())
    }

    fn pollables(&self) -> impl Iterator<Item = Pollable> {
        let readable = self.source.as_ref().map(Source::subscribe);
        let writable = self.sink.as_ref().filter(|sink| sink.has_unsent()).map(Sink::subscribe);
        [readable, writable, self.head.as_ref().map(FutureIncomingResponse::subscribe)].into_iter().flatten()
    }
}

fn uptime() -> Duration {
    Duration::from_nanos(monotonic_clock::now())
}

fn log(line: &LogLine) {
    let level = match line.level {
        Level::Error => "error",
        Level::Warn => "warn",
        Level::Info => "info",
        Level::Debug => "debug",
    };
    write_stderr(format!("mcp-bridge: {level}: {}\n", line.text).as_bytes());
}

fn write_stderr(bytes: &[u8]) {
    let stream = wasip2::cli::stderr::get_stderr();
    // The most that WASI takes at once.
    for part in bytes.chunks(4096) {
        _ = stream.blocking_write_and_flush(part);
    }
}
