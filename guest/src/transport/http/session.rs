//! Where requests go, and the headers that tie them to a session.

use super::exchanges::{Request, Retry};
use crate::io::Headers;
use crate::wire::sse::{self, Cursor};
use crate::wire::{Message, headers, mcp};

pub(super) struct Session {
    pub(super) id: Option<String>,
    /// The revision that `initialize` agreed on.
    pub(super) version: Option<String>,
    /// Counts sessions, to tell what is about this one from what is about the last.
    pub(super) generation: u64,
    pub(super) mode: Mode,
}

#[derive(PartialEq)]
pub(super) enum Mode {
    Streamable,
    /// The HTTP+SSE transport, with the endpoint once the server has named it.
    Sse {
        endpoint: Option<String>,
    },
}

impl Session {
    pub(super) fn new(mode: Mode) -> Self {
        Self { id: None, version: None, generation: 0, mode }
    }

    pub(super) fn forget(&mut self) {
        (self.id, self.version, self.generation) = (None, None, self.generation + 1);
    }

    pub(super) fn is_established(&self) -> bool {
        self.version.is_some()
    }

    pub(super) fn is_sse(&self) -> bool {
        self.mode != Mode::Streamable
    }

    pub(super) fn awaits_endpoint(&self) -> bool {
        self.mode == Mode::Sse { endpoint: None }
    }

    pub(super) fn headers(&self) -> Headers {
        let fields = [(mcp::SESSION_HEADER, &self.id), (mcp::VERSION_HEADER, &self.version)];
        fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?))).collect()
    }

    pub(super) fn post(&self, mut fields: Headers, message: Message, retry: Retry) -> Request {
        fields
            .extend(headers([("content-type", "application/json"), ("accept", "application/json, text/event-stream")]));
        let target = if let Mode::Sse { endpoint } = &self.mode { endpoint.clone() } else { None };
        Request { target, body: message.into_bytes(), ..bodiless("POST", fields, retry) }
    }

    pub(super) fn delete(&self) -> Request {
        bodiless("DELETE", self.headers(), Retry::Never)
    }
}

pub(super) fn get(mut fields: Headers, cursor: Cursor, retry: Retry) -> Request {
    fields.extend(headers([("accept", sse::MEDIA_TYPE)]));
    Request { cursor, ..bodiless("GET", fields, retry) }
}

fn bodiless(method: &'static str, headers: Headers, retry: Retry) -> Request {
    Request { method, target: None, headers, body: Vec::new(), retry, cursor: Cursor::default(), uses_cookies: true }
}
