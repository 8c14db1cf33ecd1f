//! Answers lines from a list of mocks. The host reads the user's file, and sends the list again
//! whenever it changes.

use std::collections::VecDeque;

use mcp_bridge_common::config::Limits;
use mcp_bridge_common::glob;
use regex_lite::{Regex, RegexBuilder};

use super::interceptor::{Emitted, Held, Interceptor};
use super::settings::Settings;
use super::template::fill;
use crate::ids::UpstreamId;
use crate::io::{Channel, Io, log};
use crate::json::{Document, Json};
use crate::machine::{Direction, Event};
use crate::wire::{Fault, Kind, Line, LineReader, Method, code};

pub(super) struct Mocks {
    upstream: UpstreamId,
    limits: Limits,
    has_own_ids: bool,
    source: Channel,
    versions: LineReader,
    /// None until the first list has arrived.
    mocks: Option<Vec<Mock>>,
    held: Held,
    /// What is still to be said for the line that matched last.
    outputs: VecDeque<(Direction, Output)>,
    cause: Option<Line>,
    file: Option<(Channel, Direction, Vec<u8>)>,
}

struct Mock {
    /// In lower case.
    fragment: Option<String>,
    regex: Option<Regex>,
    method: Option<String>,
    tool: Option<String>,
    nth: Option<i64>,
    matches: i64,
    outputs: Vec<(Direction, Output)>,
}

#[derive(Clone)]
enum Output {
    Text(String),
    Json(String),
    File(u32),
}

impl Mock {
    fn parse(mock: Json) -> Option<Self> {
        let text = |key| mock.get(key)?.as_str().filter(|text| !text.is_empty()).map(String::from);
        let output = |(key, direction)| {
            let output = mock.get(key)?;
            let text = output.get("text").and_then(Json::as_str).map(|text| Output::Text(text.into()));
            let json = || output.get("json").map(|json| Output::Json(json.text().into()));
            Some((
                direction,
                text.or_else(json).or_else(|| Some(Output::File(output.get("grant")?.text().parse().ok()?)))?,
            ))
        };
        Some(Self {
            fragment: text("fragment").map(|fragment| glob::lower_case(&fragment)),
            regex: text("regex")
                .map(|regex| RegexBuilder::new(&regex).case_insensitive(true).build())
                .transpose()
                .ok()?,
            method: text("method"),
            tool: text("tool"),
            nth: mock.get("nth").and_then(Json::as_i64),
            matches: 0,
            outputs: [("stdout", Direction::FromServer), ("stderr", Direction::Diagnostics)]
                .into_iter()
                .filter_map(output)
                .collect(),
        })
    }

    fn is_for_start(&self) -> bool {
        self.fragment.is_none() && self.regex.is_none() && self.method.is_none() && self.tool.is_none()
    }

    /// Counts a match whether or not another mock answers it, so that `nth` 1, 2, 3 is a sequence.
    fn fires(&mut self, line: &Line, text: &str, lower_case: &str) -> bool {
        let message = line.message.as_ref();
        let is_match = !self.is_for_start()
            && self
                .method
                .as_ref()
                .is_none_or(|method| message.is_some_and(|message| message.method_name() == *method))
            && self.tool.as_deref().is_none_or(|tool| {
                message.is_some_and(|call| call.method() == Method::CallTool && call.subject().as_deref() == Some(tool))
            })
            && match (&self.regex, &self.fragment) {
                (Some(regex), _) => regex.is_match(text),
                (None, fragment) => fragment.as_ref().is_none_or(|fragment| lower_case.contains(fragment)),
            };
        self.matches += i64::from(is_match);
        is_match && self.nth.is_none_or(|nth| nth == self.matches)
    }
}

impl Mocks {
    pub(super) fn new(io: &mut Io, upstream: UpstreamId, grant: u32, settings: &Settings) -> Self {
        let (source, held) = (io.open(upstream, grant), Held { is_busy: true, ..Held::default() });
        Self {
            upstream,
            limits: settings.limits,
            has_own_ids: settings.has_own_ids,
            source,
            versions: LineReader::new(usize::MAX),
            mocks: None,
            held,
            outputs: VecDeque::new(),
            cause: None,
            file: None,
        }
    }

    fn load(&mut self, list: Option<Document>) {
        let items = list.as_ref().and_then(|list| list.get(&["mocks"])).into_iter().flat_map(Json::items);
        let mocks: Vec<Mock> = items.filter_map(Mock::parse).collect();
        if self.mocks.is_none() {
            self.outputs.extend(mocks.iter().filter(|mock| mock.is_for_start()).flat_map(|mock| mock.outputs.clone()));
        }
        self.mocks = Some(mocks);
    }

    fn advance(&mut self, io: &mut Io, out: &mut Emitted) {
        loop {
            self.held.is_busy = self.file.is_some() || self.mocks.is_none();
            match self.outputs.pop_front_if(|_| self.file.is_none()) {
                Some((direction, Output::File(grant))) => {
                    self.file = Some((io.open(self.upstream, grant), direction, Vec::new()))
                }
                Some((direction, Output::Text(template))) => self.say(direction, &template, false, out),
                Some((direction, Output::Json(template))) => self.say(direction, &template, true, out),
                None => {
                    self.cause.take_if(|_| self.file.is_none());
                    let Some(line) = self.held.pop() else { return };
                    self.try_mocks(line, out);
                }
            }
        }
    }

    fn try_mocks(&mut self, line: Line, out: &mut Emitted) {
        let text = String::from_utf8_lossy(line.text());
        let lower_case = glob::lower_case(&text);
        let firing = self
            .mocks
            .iter_mut()
            .flatten()
            .filter_map(|mock| mock.fires(&line, &text, &lower_case).then_some(&mock.outputs));
        let Some(outputs) = firing.reduce(|first, _| first) else { return out.push(line) };
        self.outputs.extend(outputs.iter().cloned());
        self.cause = Some(line);
    }

    fn say(&self, direction: Direction, template: &str, keeps_types: bool, out: &mut Emitted) {
        let max_depth = self.limits.max_depth;
        let cause = self.cause.as_ref().filter(|_| template.contains('@'));
        let body = cause.and_then(|cause| Document::parse(cause.text().into(), max_depth).ok());
        let filled = fill(template.trim_start_matches('\u{feff}'), body.as_ref().map(Document::root), keeps_types);
        let text = Document::parse(filled.clone().into(), max_depth).map_or(filled, Document::into_text);
        let id = self.cause.as_ref().and_then(Line::request_id);
        for line in text.lines() {
            let mut line = Line::of_bytes(direction, [line, "\n"].concat().into(), max_depth);
            if let Some(answer) =
                line.message.as_ref().filter(|message| message.kind() == Kind::Response && self.cause.is_some())
            {
                match &id {
                    None if answer.id().is_none() => continue,
                    Some(id) if self.has_own_ids => {
                        line = Line::of_message(direction, answer.clone().with_id(id), None)
                    }
                    _ => {}
                }
            }
            out.push(line.made_up(id.as_ref()));
        }
    }

    fn finish_file(&mut self, io: &mut Io, failure: Option<String>, out: &mut Emitted) {
        let Some((channel, direction, content)) = self.file.take() else { return };
        io.close(channel);
        let Some(reason) = failure else {
            return self.say(direction, &String::from_utf8_lossy(&content), false, out);
        };
        log!(io, Warn, "a mock cannot answer: {reason}");
        let id = self.cause.as_ref().and_then(Line::request_id).filter(|_| direction == Direction::FromServer);
        out.extend(id.map(|id| {
            Line::error(&id, &Fault::new(code::INTERNAL_ERROR, format!("the mock cannot answer: {reason}")))
        }));
    }
}

impl Interceptor for Mocks {
    fn before_stdin(&mut self, io: &mut Io, line: Line, out: &mut Emitted) {
        self.held.push(line);
        self.advance(io, out);
    }

    fn owns(&self, channel: Channel) -> bool {
        channel == self.source || self.file.as_ref().is_some_and(|(file, ..)| *file == channel)
    }

    fn handle_event(&mut self, io: &mut Io, event: Event, out: &mut Emitted) {
        let is_list = event.channel() == Some(self.source);
        match event {
            Event::Data(chunk) if is_list => {
                for version in self.versions.push(&chunk.bytes).into_iter().flatten() {
                    self.load(Document::parse(version, usize::MAX).ok());
                }
            }
            _ if is_list => _ = self.mocks.get_or_insert_default(),
            Event::Data(chunk) => {
                if let Some((_, _, content)) = &mut self.file {
                    content.extend_from_slice(&chunk.bytes);
                }
            }
            Event::Failed(failure) => self.finish_file(io, Some(failure.reason), out),
            _ => self.finish_file(io, None, out),
        }
        self.advance(io, out);
    }

    fn held(&self) -> Option<&Held> {
        Some(&self.held)
    }

    fn reset(&mut self, _: &mut Io) {
        self.held.clear();
    }

    fn close(&mut self, io: &mut Io, _: &mut Emitted) {
        io.close(self.source);
        if let Some((file, ..)) = self.file.take() {
            io.close(file);
        }
    }
}
