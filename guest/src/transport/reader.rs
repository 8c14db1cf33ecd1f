//! Reads a server's line, body or event, and finds out who must hear of what cannot be read.

use mcp_bridge_common::config::Config;

use crate::wire::{Collected, Fault, Frame, Malformed, Message, code, repair};

#[derive(Clone, Copy)]
pub(super) struct Reader {
    pub(super) max_depth: usize,
    is_lenient: bool,
}

pub(super) enum Received {
    /// Also the error that takes the place of an answer that cannot be read.
    Message(Message),
    /// The error that answers a request that cannot be read.
    Refusal(Message),
    /// Nobody waits on account of it.
    Stray(Box<Malformed>),
}

impl Reader {
    pub(super) fn new(config: &Config) -> Self {
        Self { max_depth: config.limits.max_depth, is_lenient: config.server.lenient_json }
    }

    pub(super) fn read(self, collected: Collected) -> Frame {
        Frame::parse(if self.is_lenient { repair(collected) } else { collected }, self.max_depth)
    }
}

impl Received {
    pub(super) fn all_in(frame: Frame) -> impl Iterator<Item = Self> {
        frame.entries.into_iter().map(|entry| entry.map_or_else(Self::in_place_of, Self::Message))
    }

    fn in_place_of(malformed: Box<Malformed>) -> Self {
        match &malformed.id {
            Some(id) if malformed.is_answer => Self::Message(Message::error(id, &unreadable(&malformed))),
            Some(id) if malformed.has_method => Self::Refusal(Message::error(id, &malformed.fault)),
            _ => Self::Stray(malformed),
        }
    }
}

pub(super) fn unreadable(malformed: &Malformed) -> Fault {
    match malformed.fault.code {
        code::TOO_LARGE => {
            Fault::new(code::TOO_LARGE, format!("the server's answer was dropped: {}", malformed.fault.message))
        }
        code => {
            let advice = if code == code::PARSE_ERROR && malformed.is_answer { " (see --lenient-json)" } else { "" };
            let Malformed { fault, excerpt, .. } = malformed;
            Fault::new(code::BAD_REPLY, format!("the server sent {}{advice}: {excerpt}", fault.message))
        }
    }
}
