//! The lines between a merger and a member: one message on each. A member's may follow the id of the call that it
//! belongs to, and a tab.

use mcp_bridge_common::config::Limits;

use super::{Frame, Id, Key, Kind, LineReader, Message};
use crate::json::Document;

/// Translation and renaming make a message a little larger, and deeper, than a peer may send it.
const SPARE_BYTES: usize = 1 << 20;
const SPARE_DEPTH: usize = 8;

pub(crate) struct Reader {
    lines: LineReader,
    max_depth: usize,
}

pub(crate) struct Received {
    pub(crate) message: Message,
    pub(crate) origin: Option<Key>,
}

impl Reader {
    pub(crate) fn new(limits: Limits) -> Self {
        let lines = LineReader::new(limits.max_message.saturating_add(SPARE_BYTES));
        Self { lines, max_depth: limits.max_depth + SPARE_DEPTH }
    }

    /// A line that is too large to read counts as an error for its id.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Vec<Received> {
        let read = |mut line: super::Collected| {
            let origin = line.as_mut().ok().filter(|line| !line.starts_with(b"{")).and_then(|line| {
                let id = Vec::from_iter(line.drain(..=memchr::memchr(b'\t', line)?));
                Key::of(Document::parse(id, 1).ok()?.root())
            });
            let entry = Frame::parse(line, self.max_depth).entries.pop()?;
            let message = entry.or_else(|it| it.id.as_ref().map(|id| Message::error(id, &it.fault)).ok_or(())).ok()?;
            Some(Received { message, origin })
        };
        self.lines.push(bytes).into_iter().filter_map(read).collect()
    }

    pub(crate) fn reset(&mut self) {
        self.lines.finish();
    }
}

/// Without its newline. `origin` is the call that the message answers or belongs to.
pub(crate) fn line(message: Message, origin: Option<&Id>) -> Vec<u8> {
    match origin.filter(|_| message.kind() != Kind::Response) {
        Some(id) => format!("{}\t{}", id.text(), message.text()).into(),
        None => message.into_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_that_is_not_json_counts_as_none() {
        for (id, origin) in [(r#""a""#, Some(Key::Text("a".into()))), (r#""\u12""#, None), ("\"", None), ("", None)] {
            let line = format!("{id}\t{}\n", r#"{"jsonrpc":"2.0","method":"a"}"#);
            assert_eq!(Reader::new(Limits::default()).push(line.as_bytes())[0].origin, origin);
        }
    }
}
