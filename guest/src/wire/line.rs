//! One line of traffic, which may or may not be a message. Interceptors and relays work on these.

use mcp_bridge_common::config::Limits;

use super::{Collector, Fault, Frame, Id, Key, Malformed, Message, code, excerpt};
use crate::machine::Direction;

#[derive(Clone)]
pub(crate) struct Line {
    pub(crate) direction: Direction,
    /// If it is one JSON-RPC message.
    pub(crate) message: Option<Message>,
    /// The bytes as they came, with their line ending if they had one. Without these, the line is
    /// its message.
    raw: Option<Vec<u8>>,
    /// The request on whose stream it came.
    pub(crate) origin: Option<Key>,
    pub(crate) is_made_up: bool,
}

impl Line {
    pub(crate) fn of_message(direction: Direction, message: Message, origin: Option<Key>) -> Self {
        Self { direction, message: Some(message), raw: None, origin, is_made_up: false }
    }

    pub(crate) fn of_text(direction: Direction, text: Vec<u8>) -> Self {
        Self { direction, message: None, raw: Some(text), origin: None, is_made_up: false }
    }

    pub(crate) fn of_bytes(direction: Direction, raw: Vec<u8>, max_depth: usize) -> Self {
        let may_be_message = direction != Direction::Diagnostics && raw.trim_ascii_end().ends_with(b"}");
        let message = may_be_message.then(|| Frame::parse(Ok(raw.clone()), max_depth).entries.pop()?.ok()).flatten();
        Self { message, ..Self::of_text(direction, raw) }
    }

    /// Another message in its place.
    pub(crate) fn with_message(&self, message: Message) -> Self {
        Self { is_made_up: self.is_made_up, ..Self::of_message(self.direction, message, self.origin.clone()) }
    }

    /// Other text in its place, with the same line ending.
    pub(crate) fn with_text(&self, text: &[u8], max_depth: usize) -> Self {
        let raw = [text, self.raw.as_ref().map_or(b"\n", |raw| &raw[self.text().len()..])].concat();
        // What the server could take for a message, later interceptors must too.
        let is_to_server = self.direction == Direction::ToServer;
        let line = if is_to_server {
            Self::of_bytes(self.direction, raw, max_depth)
        } else {
            Self::of_text(self.direction, raw)
        };
        Self { is_made_up: self.is_made_up, ..line }
    }

    /// Whether it was cut from a stream, and not read as a message within the limits.
    pub(crate) fn is_raw(&self) -> bool {
        self.raw.is_some()
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        self.raw.as_ref().is_some_and(|raw| !raw.ends_with(b"\n"))
    }

    /// Something that an interceptor says in the server's name, on account of request `cause`.
    pub(crate) fn made_up(mut self, cause: Option<&Id>) -> Self {
        (self.is_made_up, self.origin) = (true, cause.map(Id::key));
        self
    }

    pub(crate) fn error(id: &Id, fault: &Fault) -> Self {
        Self::of_message(Direction::FromServer, Message::error(id, fault), None).made_up(None)
    }

    /// The error for a message that was stopped on its way in `direction`. It goes on in the place
    /// of an answer, and otherwise back to the sender.
    pub(crate) fn failing(direction: Direction, is_answer: bool, id: Option<&Id>, fault: &Fault) -> Self {
        let is_for_server = (direction == Direction::ToServer) == is_answer;
        let direction = if is_for_server { Direction::ToServer } else { Direction::FromServer };
        Self::of_message(direction, Message::refusal(id, fault, None), None).made_up(None)
    }

    /// The same for what cannot be read. A server's stray text is owed nothing.
    pub(crate) fn in_place_of(direction: Direction, malformed: &Malformed) -> Option<Self> {
        let Malformed { fault, id, is_answer, has_method, .. } = malformed;
        if direction == Direction::ToServer {
            return Some(Self::failing(direction, *is_answer && id.is_some(), id.as_ref(), fault));
        }
        let code = if *is_answer && fault.code != code::TOO_LARGE { code::BAD_REPLY } else { fault.code };
        let fault = Fault::new(code, format!("the server's message was dropped: {}", fault.message));
        (id.is_some() && (*is_answer || *has_method)).then(|| Self::failing(direction, *is_answer, id.as_ref(), &fault))
    }

    /// Its one message, or the entries of a batch, or why it is neither. A blank line has none.
    pub(crate) fn into_messages(self, max_depth: usize) -> Vec<Result<Message, Box<Malformed>>> {
        match (self.message, self.raw) {
            (Some(message), _) => vec![Ok(message)],
            (None, Some(raw)) if !raw.trim_ascii().is_empty() => Frame::parse(Ok(raw), max_depth).entries,
            _ => Vec::new(),
        }
    }

    pub(crate) fn request_id(&self) -> Option<Id> {
        self.message.as_ref()?.request_id()
    }

    /// Its messages, if it is a batch of nothing else.
    pub(crate) fn batch(&self, max_depth: usize) -> Option<Vec<Message>> {
        let may_be_batch = self.direction != Direction::Diagnostics && self.text().trim_ascii_start().starts_with(b"[");
        may_be_batch
            .then(|| Frame::parse(Ok(self.text().to_vec()), max_depth).entries.into_iter().map(Result::ok).collect())?
    }

    /// The error for a line that was meant as a request, and cannot be read.
    pub(crate) fn refusal(&self, limits: &Limits) -> Option<Self> {
        let mut collector = Collector::new(limits.max_message);
        collector.push(self.text());
        let malformed = Frame::parse(collector.take(), limits.max_depth)
            .entries
            .pop()?
            .err()
            .filter(|malformed| malformed.has_method)?;
        Some(Self::error(&malformed.id?, &malformed.fault))
    }

    /// Without its line ending.
    pub(crate) fn text(&self) -> &[u8] {
        let Some(raw) = &self.raw else {
            return self.message.as_ref().map_or(b"", |message| message.text().as_bytes());
        };
        raw.strip_suffix(b"\n").map_or(raw, |line| line.strip_suffix(b"\r").unwrap_or(line))
    }

    /// As it is to be written to a stream.
    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.raw.unwrap_or_else(|| {
            let mut bytes = self.message.map(Message::into_bytes).unwrap_or_default();
            bytes.push(b'\n');
            bytes
        })
    }
}

/// What a request is called in a trace or an error: its method, and what it acts on.
pub(crate) fn title(message: &Message) -> String {
    let title = [Some(message.method_name()), message.subject()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    excerpt(title.as_bytes())
}
