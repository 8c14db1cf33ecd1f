//! What a verdict makes of a line. Whatever a plugin says, a request still gets exactly one answer.

use mcp_bridge_common::config::Limits;

use crate::intercept::interceptor::Emitted;
use crate::json::Document;
use crate::machine::Direction;
use crate::wire::{Fault, Frame, Kind, Line, Message};

/// Of a reason that a plugin gives.
const MAX_REASON: usize = 4096;

pub(super) enum Verdict<'a> {
    Pass,
    Replace(&'a [u8]),
    Answer(&'a [u8]),
    Refuse(&'a [u8]),
    Failed(&'a [u8]),
}

impl<'a> Verdict<'a> {
    /// The next whole frame.
    pub(super) fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (&[tag, a, b, c, d], rest) = bytes.split_first_chunk()?;
        let text;
        (text, *bytes) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?;
        Some(match tag {
            0 => Self::Pass,
            1 => Self::Replace(text),
            2 => Self::Answer(text),
            3 => Self::Refuse(text),
            _ => Self::Failed(text),
        })
    }
}

/// An error is worded to follow the plugin's name. It quotes nothing, since that went unchecked.
pub(super) fn replacement(line: &Line, text: &[u8], limits: &Limits) -> Result<Line, String> {
    check_size(text, limits)?;
    let Some(old) = &line.message else {
        let is_one_line = !text.contains(&b'\n');
        return is_one_line.then(|| line.with_text(text, limits.max_depth)).ok_or("made several lines of one".into());
    };
    let new = Document::parse(text.to_vec(), limits.max_depth).ok().and_then(|json| Message::classify(json).ok());
    let new = new.ok_or("replaced a message with something that is none")?;
    if (new.kind(), new.method_name(), new.key(&["id"])) != (old.kind(), old.method_name(), old.key(&["id"])) {
        return Err("changed a message's kind, method or id".into());
    }
    // A plugin that parses and writes JSON may have spelt the id otherwise.
    Ok(line.with_message(if let Some(id) = old.id() { new.with_id(&id) } else { new }))
}

pub(super) fn answer(line: &Line, result: &[u8], limits: &Limits) -> Result<Line, String> {
    check_size(result, limits)?;
    let id = line.request_id().ok_or("answered something that is no request")?;
    let result = Document::parse(result.to_vec(), limits.max_depth).ok().filter(|json| json.root().is_object());
    Ok(reply(line, Message::result(&id, result.ok_or("answered with something that is no JSON object")?.text())))
}

/// Tells whoever waits on account of `line` that it goes no further.
pub(super) fn fail(line: &Line, fault: &Fault, limits: &Limits, out: &mut Emitted) {
    fail_frame(line, Frame::parse(Ok(line.text().to_vec()), limits.max_depth), fault, out);
}

/// `frame` is what the line held, which may be broken and still have an id.
pub(super) fn fail_frame(line: &Line, frame: Frame, fault: &Fault, out: &mut Emitted) {
    for entry in frame.entries.into_iter().filter(|_| line.direction != Direction::Diagnostics) {
        let (id, is_answer) = match entry {
            Ok(message) => (message.id(), message.kind() == Kind::Response),
            Err(broken) => (broken.id.filter(|_| broken.is_answer || broken.has_method), broken.is_answer),
        };
        out.extend(id.map(|id| Message::error(&id, fault)).map(|error| match is_answer {
            true => line.with_message(error).made_up(None),
            false => reply(line, error),
        }));
    }
}

pub(super) fn brief(reason: &[u8]) -> String {
    String::from_utf8_lossy(&reason[..reason.len().min(MAX_REASON)]).into_owned()
}

fn reply(request: &Line, answer: Message) -> Line {
    let back = if request.direction == Direction::ToServer { Direction::FromServer } else { Direction::ToServer };
    Line::of_message(back, answer, None).made_up(None)
}

fn check_size(text: &[u8], limits: &Limits) -> Result<(), &'static str> {
    if text.len() > limits.max_message { Err("made a message that is too large (--max-message)") } else { Ok(()) }
}
