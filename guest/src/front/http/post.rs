//! What a POST holds, and whether its headers fit that.

use super::refusal::{JSON, Refusal};
use super::routes::Endpoint;
use super::uploads::Upload;
use crate::machine::{Headers, Request};
use crate::wire::{Frame, Kind, Malformed, Message, Method, header, mcp, mirrored, sse, validate};

pub(super) struct Post {
    pub(super) request: Request,
    pub(super) endpoint: Endpoint,
    pub(super) is_batch: bool,
    pub(super) entries: Vec<Result<Message, Box<Malformed>>>,
}

/// Of the requests in a POST.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) requests: usize,
    pub(super) bytes: usize,
    pub(super) has_listen: bool,
    has_initialize: bool,
}

/// What a POST's revision and client are known from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    NewSession,
    Session,
    /// It is modern, and says all itself.
    Request,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Accepts {
    pub(super) json: bool,
    pub(super) sse: bool,
}

impl Post {
    pub(super) fn parse(Upload { request, endpoint, mut body, .. }: Upload, max_depth: usize) -> Self {
        let Frame { is_batch, entries } = Frame::parse(body.take(), max_depth);
        Self {
            request,
            endpoint,
            is_batch,
            entries: entries.into_iter().map(|entry| entry.and_then(validate)).collect(),
        }
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.entries.iter().flatten()
    }

    pub(super) fn take_messages(&mut self) -> impl Iterator<Item = Message> + use<> {
        std::mem::take(&mut self.entries).into_iter().flatten()
    }

    /// If that is all that it holds.
    pub(super) fn take_malformed(&mut self) -> Option<Box<Malformed>> {
        self.entries.pop_if(|only| !self.is_batch && only.is_err())?.err()
    }

    pub(super) fn load(&self) -> Load {
        self.requests().fold(Load::default(), |load, request| Load {
            requests: load.requests + 1,
            bytes: load.bytes + request.len(),
            has_listen: load.has_listen || request.method() == Method::Listen,
            has_initialize: load.has_initialize || request.method() == Method::Initialize,
        })
    }

    /// For the Streamable HTTP endpoint.
    pub(super) fn check(&self, load: Load) -> Result<(Scope, Accepts), Refusal> {
        let accepts = Accepts::of(&self.request.headers);
        if (!accepts.json || load.has_listen) && !accepts.sse {
            return Err(Refusal::invalid(406, "the Accept header must allow application/json and text/event-stream"));
        }
        let revision = header(&self.request.headers, mcp::VERSION_HEADER);
        let scope = match load.has_initialize {
            _ if self.messages().any(mcp::is_modern) => Scope::Request,
            true => Scope::NewSession,
            false if revision.is_some_and(mcp::is_modern_revision) => Scope::Request,
            false => Scope::Session,
        };
        if self.is_batch && scope != Scope::Session {
            return Err(Refusal::invalid(400, "neither initialize nor a modern request can be part of a batch"));
        }
        if let Some(unknown) = revision.filter(|name| scope == Scope::Session && mcp::legacy_revision(name).is_none()) {
            return Err(Refusal::new(
                400,
                mcp::unsupported_version(unknown, &[&[mcp::MODERN][..], &mcp::LEGACY].concat()),
            ));
        }
        if let Some(only) = self.requests().next().filter(|_| scope == Scope::Request) {
            mcp::check_modern(only)
                .and_then(|()| mirrored::check_standard(only, &self.request.headers))
                .map_err(|fault| Refusal::new(400, fault))?;
            // Whether it speaks a later revision is for the server to say.
            if let Some(unknown) = revision.filter(|name| !mcp::is_modern_revision(name)) {
                return Err(Refusal::new(400, mcp::unsupported_version(unknown, &[mcp::MODERN])));
            }
        }
        Ok((scope, accepts))
    }

    /// Adds the id and the revision that a refusal of this POST is to have.
    pub(super) fn explain(&self, refusal: Refusal) -> Refusal {
        let id = self.messages().next().filter(|_| !self.is_batch).and_then(Message::request_id);
        refusal.of(id).in_revision(header(&self.request.headers, mcp::VERSION_HEADER))
    }

    fn requests(&self) -> impl Iterator<Item = &Message> {
        self.messages().filter(|message| message.kind() == Kind::Request)
    }
}

/// The revision of a GET or a DELETE, which only a session has.
pub(super) fn check_bodiless(revision: Option<&str>) -> Result<(), Refusal> {
    match revision {
        Some(name) if mcp::is_modern_revision(name) => Err(Refusal::method("POST")),
        Some(name) if mcp::legacy_revision(name).is_none() => {
            Err(Refusal::new(400, mcp::unsupported_version(name, &mcp::LEGACY)))
        }
        _ => Ok(()),
    }
}

impl Accepts {
    pub(super) fn of(headers: &Headers) -> Self {
        let fields = headers.iter().filter(|(name, _)| name == "accept");
        // What the specification asks for, and nearly every client sends. Only a field's first mention counts.
        if header(headers, "accept") == Some("application/json, text/event-stream") {
            return Self { json: true, sse: true };
        }
        let ranges = fields.flat_map(|(_, value)| value.split(',')).map(|range| range.split(';').map(str::trim_ascii));
        let is_zero = |parameter: &str| matches!(parameter.split_once('='), Some(("q" | "Q", weight)) if weight.trim_matches(['0', '.']).is_empty());
        // The most exact range decides.
        let accepts = |names: [&str; 3]| {
            let weigh = |name: &str| {
                ranges
                    .clone()
                    .find_map(|mut parts| parts.next()?.eq_ignore_ascii_case(name).then(|| !parts.any(is_zero)))
            };
            names.into_iter().find_map(weigh).unwrap_or_else(|| ranges.clone().next().is_none())
        };
        Self { json: accepts([JSON, "application/*", "*/*"]), sse: accepts([sse::MEDIA_TYPE, "text/*", "*/*"]) }
    }
}
