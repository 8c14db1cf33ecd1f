//! Withholds a tool whose definition is not the one that the host has on file.
//!
//! A list waits here until the host has compared it, and a call until it is known what is withheld.
//! The lines behind either wait too, so that none overtakes, unless the host is slow about a list.

use std::time::Duration;

use mcp_bridge_common::{glob, in_order};

use super::reading::{self, TOOLS};
use super::{refuse, rules};
use crate::heap;
use crate::ids::UpstreamId;
use crate::intercept::interceptor::{Emitted, Held, Interceptor};
use crate::io::{Channel, Io, Timer};
use crate::json::{self, Document, Json, quote};
use crate::machine::{Direction, Event};
use crate::map::Map;
use crate::wire::{Fault, Line, LineReader, Method, code, mcp};

/// The host may be waiting for another process to unlock the file.
const OVERTAKE_AFTER: Duration = Duration::from_millis(250);

pub(in crate::intercept) struct Pins {
    upstream: UpstreamId,
    grant: u32,
    channel: Option<Channel>,
    reports: LineReader,
    /// Folded, as the names of denied tools are. None until the host has said.
    withheld: Option<Map<String, ()>>,
    to_server: Held,
    from_server: Held,
    /// The first of the server's lines that waits, while the host compares it.
    list: Option<Line>,
    /// Expires when other lines have waited long enough for that.
    timer: Timer,
}

impl Pins {
    pub(in crate::intercept) fn new(upstream: UpstreamId, grant: u32, timer: Timer) -> Self {
        let (channel, withheld, to_server, from_server, list) = Default::default();
        Self {
            upstream,
            grant,
            channel,
            reports: LineReader::new(usize::MAX),
            withheld,
            to_server,
            from_server,
            list,
            timer,
        }
    }

    fn advance(&mut self, io: &mut Io, out: &mut Emitted) {
        while self.withheld.is_some()
            && let Some(line) = self.to_server.pop()
        {
            let call = line.message.as_ref().filter(|message| message.method() == Method::CallTool);
            match call.and_then(|call| Some((call, call.subject().filter(|tool| self.withholds(tool))?))) {
                Some((call, tool)) => {
                    let fault =
                        rules::refusal(&tool, "has changed, and is withheld until that is accepted (--pin-tools)");
                    refuse(io, Direction::ToServer, call, &fault, out);
                }
                None => out.push(line),
            }
        }
        self.from_server.is_busy = false;
        while self.list.is_none()
            && let Some(line) = self.from_server.pop()
        {
            let Some((list, tools)) = line.message.as_ref().zip(tools_in(&line)) else {
                out.push(line);
                continue;
            };
            // Sorting keeps each key apart, however short it is.
            if !heap::has_room(tools.text().len().saturating_mul(16)) {
                let reason = "the list of tools is too large to check in the memory that is free (--max-memory)";
                refuse(io, Direction::FromServer, list, &Fault::new(code::TOO_LARGE, reason), out);
                continue;
            }
            let entry = |tool| Some(json::array([quote(&reading::tool_name(tool)?), quote(&sorted(tool))]));
            let page = json::array(tools.items().filter_map(entry));
            let page = if reading::has_more(list) { json::object([("partOfList", page)]) } else { page };
            let channel = self.channel(io);
            io.write_line(channel, page.into_bytes());
            self.list = Some(line);
            self.timer.set(io.now + OVERTAKE_AFTER);
        }
        for _ in 0..if self.timer.has_expired() { self.from_server.lines.len() } else { 0 } {
            match self.from_server.pop() {
                Some(list) if tools_in(&list).is_some() => self.from_server.push(list),
                other => out.extend(other),
            }
        }
        self.from_server.is_busy = self.list.is_some();
    }

    fn handle_report(&mut self, report: Json, out: &mut Emitted) {
        let names = report.get("withheld").into_iter().flat_map(Json::items).filter_map(Json::as_str);
        self.withheld = Some(names.map(|name| (glob::folded(&name), ())).collect());
        if let Some(mut line) = self.list.take_if(|_| report.get("isAnswer").is_some()) {
            let is_shown = |tool: Json| !reading::tool_name(tool).is_some_and(|name| self.withholds(&name));
            if let Some(list) = &mut line.message {
                mcp::edit_items(list, TOOLS, |tool| is_shown(tool).then(|| tool.text().to_owned()));
            }
            out.push(line);
        }
    }

    /// What waits cannot be checked, so it goes no further.
    fn handle_failure(&mut self, io: &mut Io, reason: &str, out: &mut Emitted) {
        let fault = Fault::new(code::INTERNAL_ERROR, format!("the tools cannot be checked (--pin-tools): {reason}"));
        for line in self.list.take().into_iter().chain(std::iter::from_fn(|| self.to_server.pop())) {
            line.message.iter().for_each(|message| refuse(io, line.direction, message, &fault, out));
        }
        self.disconnect(io);
    }

    fn disconnect(&mut self, io: &mut Io) {
        self.channel.take().into_iter().for_each(|channel| io.close(channel));
        (self.withheld, self.reports) = (None, LineReader::new(usize::MAX));
    }

    fn withholds(&self, tool: &str) -> bool {
        self.withheld.as_ref().is_none_or(|withheld| !withheld.is_empty() && withheld.contains_key(&glob::folded(tool)))
    }

    fn channel(&mut self, io: &mut Io) -> Channel {
        *self.channel.get_or_insert_with(|| io.open(self.upstream, self.grant))
    }
}

impl Interceptor for Pins {
    fn before_stdin(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.channel(io);
        self.to_server.push(line);
        self.advance(io, out);
    }

    fn after_stdout(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.from_server.push(line);
        self.advance(io, out);
    }

    fn owns(&self, channel: Channel) -> bool {
        self.channel == Some(channel)
    }

    fn handle_event(&mut self, io: &mut Io, event: Event, out: &mut Emitted) {
        match event {
            Event::Data(chunk) => {
                let lines = self.reports.push(&chunk.bytes).into_iter().flatten();
                lines
                    .filter_map(|line| Document::parse(line, 4).ok())
                    .for_each(|report| self.handle_report(report.root(), out));
            }
            Event::Failed(failure) => self.handle_failure(io, &failure.reason, out),
            _ => {}
        }
        self.advance(io, out);
    }

    fn handle_timer(&mut self, io: &mut Io, out: &mut Emitted) {
        self.advance(io, out);
    }

    fn held(&self) -> Option<&Held> {
        Some(&self.to_server)
    }

    fn returning(&self) -> Option<&Held> {
        Some(&self.from_server)
    }

    fn reset(&mut self, io: &mut Io) {
        self.disconnect(io);
        (self.to_server, self.from_server, self.list) = Default::default();
        self.timer.stop();
    }
}

fn tools_in(line: &Line) -> Option<Json<'_>> {
    line.message.as_ref()?.get(TOOLS).filter(|tools| tools.is_array())
}

/// The same text for definitions that differ only in spacing, escapes or the order of their keys.
/// A repeated key stays, since a client may read either value.
fn sorted(value: Json) -> String {
    if value.is_object() {
        let members = value.members().enumerate();
        let members = members.map(|(place, (key, value))| (key.as_str().unwrap_or_default(), place, sorted(value)));
        json::object(in_order(members).map(|(key, _, value)| (key, value)))
    } else if value.is_array() {
        json::array(value.items().map(sorted))
    } else {
        value.as_str().map_or_else(|| value.text().to_owned(), |text| quote(&text))
    }
}
