//! Stands in for the server, with what a recording holds.

use std::collections::VecDeque;

use mcp_bridge_common::config::Limits;

use super::interceptor::{Emitted, Held, Interceptor};
use super::recording::Recording;
use crate::ids::UpstreamId;
use crate::io::{Channel, Io, log};
use crate::json::Document;
use crate::machine::Event;
use crate::map::Map;
use crate::wire::{Fault, Id, Key, Kind, Line, LineReader, Message, Method, code, excerpt, mcp, title};

pub(super) struct Replay {
    upstream: UpstreamId,
    limits: Limits,
    source: Channel,
    entries: LineReader,
    recording: Recording,
    held: Held,
    /// Scripts that have sent the client a request, by its id.
    suspended: Map<Key, Playback>,
}

#[derive(Default)]
struct Playback {
    script: VecDeque<Line>,
    id: Option<Id>,
    progress_token: Option<Id>,
}

impl Replay {
    pub(super) fn new(io: &mut Io, upstream: UpstreamId, grant: u32, limits: Limits) -> Self {
        let (source, held) = (io.open(upstream, grant), Held { is_busy: true, ..Held::default() });
        Self {
            upstream,
            limits,
            source,
            entries: LineReader::new(usize::MAX),
            recording: Recording::default(),
            held,
            suspended: Map::new(),
        }
    }

    fn answer_held(&mut self, io: &mut Io, out: &mut Emitted) {
        while let Some(line) = self.held.pop() {
            if let Some(playback) =
                line.message.as_ref().and_then(Message::answered).and_then(|key| self.suspended.remove(&key))
            {
                self.perform(io, playback, out);
                continue;
            }
            let (id, script) = (line.request_id(), self.recording.play(&line).unwrap_or_default());
            let is_answered =
                script.iter().any(|line| line.message.as_ref().is_some_and(|message| message.kind() == Kind::Response));
            match (id, &line.message) {
                (None, None) if script.is_empty() => out.extend(line.refusal(&self.limits)),
                (Some(id), Some(request))
                    if !is_answered && (script.is_empty() || request.method() != Method::Listen) =>
                {
                    out.push(missing(io, &id, request));
                }
                (id, message) => {
                    let progress_token = message.as_ref().and_then(|message| Id::of(message.get(mcp::ASKED_PROGRESS)?));
                    self.perform(io, Playback { script: script.into(), id, progress_token }, out);
                }
            }
        }
    }

    fn perform(&mut self, io: &mut Io, mut playback: Playback, out: &mut Emitted) {
        while let Some(mut line) = playback.script.pop_front() {
            let Some(mut message) = line.message.take() else {
                out.push(line.made_up(None));
                continue;
            };
            let request_id = message.request_id().map(|_| io.new_id(self.upstream));
            match (message.kind(), request_id.as_ref().or(playback.id.as_ref()), &playback.progress_token) {
                (Kind::Request | Kind::Response, Some(id), _) => message = message.with_id(id),
                (_, _, Some(token)) if message.method() == Method::Progress => {
                    message.set(mcp::REPORTED_PROGRESS, token.text())
                }
                _ if message.method() == Method::Progress => continue,
                (_, Some(id), _) if message.get(mcp::NOTIFIED_SUBSCRIPTION).is_some() => {
                    message.set(mcp::NOTIFIED_SUBSCRIPTION, id.text())
                }
                _ => {}
            }
            // Roots are asked for at any time, so the call that was open need not depend on them.
            let must_wait = message.method() != Method::ListRoots && self.suspended.len() < self.limits.max_in_flight;
            out.push(Line::of_message(line.direction, message, None).made_up(playback.id.as_ref()));
            if let Some(request_id) = request_id.filter(|_| must_wait) {
                self.suspended.insert(request_id.key(), playback);
                return;
            }
        }
    }
}

fn missing(io: &mut Io, id: &Id, request: &Message) -> Line {
    if request.method() == Method::Ping {
        return Line::of_message(crate::machine::Direction::FromServer, Message::result(id, "{}"), None).made_up(None);
    }
    let arguments =
        request.get(&["params", "arguments"]).map(|all| format!(" with {}", excerpt(all.text().as_bytes())));
    let reason = format!("the recording has no answer for {}{}", title(request), arguments.unwrap_or_default());
    if request.method() != Method::Discover {
        log!(io, Warn, "{reason}");
    }
    Line::error(id, &Fault::new(code::METHOD_NOT_FOUND, reason))
}

impl Interceptor for Replay {
    fn before_stdin(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.held.push(line);
        self.answer_held(io, out);
    }

    fn owns(&self, channel: Channel) -> bool {
        channel == self.source
    }

    fn handle_event(&mut self, io: &mut Io, event: Event, out: &mut Emitted) {
        let entries = if let Event::Data(chunk) = &event {
            self.entries.push(&chunk.bytes)
        } else {
            Vec::from_iter(self.entries.finish())
        };
        for entry in entries.into_iter().flatten().filter_map(|entry| Document::parse(entry, usize::MAX).ok()) {
            self.recording.add(&entry, self.limits.max_depth);
        }
        if !matches!(event, Event::Data(_)) && std::mem::take(&mut self.held.is_busy) {
            self.perform(io, Playback { script: self.recording.opening().into(), ..Playback::default() }, out);
            self.answer_held(io, out);
        }
    }

    fn held(&self) -> Option<&Held> {
        Some(&self.held)
    }

    fn close(&mut self, io: &mut Io, _: &mut Emitted) {
        io.close(self.source);
    }
}
