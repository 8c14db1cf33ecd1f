//! The bodies of POSTs, while they arrive.

use std::collections::BTreeMap;
use std::time::Duration;

use super::refusal::{JSON, Refusal};
use crate::io::{Alarm, Channel, Headers, Instant, Io};
use crate::machine::Request;
use crate::wire::{Collected, Collector, header, mcp, media_type, sse};

/// A body that is too large is searched for its id for this long.
const SEARCH_FOR_ID: Duration = Duration::from_secs(1);

pub(super) enum Endpoint {
    Streamable,
    /// With the session that the URL names.
    OldSse(Option<String>),
}

#[derive(Clone, Copy)]
pub(super) struct Accepts {
    pub(super) json: bool,
    pub(super) sse: bool,
}

pub(super) struct Post {
    pub(super) request: Request,
    pub(super) endpoint: Endpoint,
    pub(super) body: Collected,
}

struct Upload {
    request: Request,
    endpoint: Endpoint,
    body: Collector,
    refuse_at: Option<Instant>,
    head_bytes: usize,
}

impl Upload {
    fn bytes(&self) -> usize {
        self.head_bytes + self.body.len()
    }
}

#[derive(Default)]
pub(super) struct Uploads {
    open: BTreeMap<Channel, Upload>,
    bytes: usize,
    alarm: Alarm,
}

impl Accepts {
    pub(super) fn of(headers: &Headers) -> Self {
        let fields = headers.iter().filter(|(name, _)| name == "accept");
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

impl Uploads {
    pub(super) fn begin(&mut self, io: &mut Io, request: Request, endpoint: Endpoint) -> Result<(), Refusal> {
        // A page on another site can send a form or plain text without asking first, but not JSON.
        if header(&request.headers, "content-type").is_none_or(|value| value != JSON && media_type(value) != JSON) {
            let revision = header(&request.headers, mcp::VERSION_HEADER);
            return Err(Refusal::invalid(415, "the Content-Type must be application/json").in_revision(revision));
        }
        let fields = request.headers.iter().map(|(name, value)| name.len() + value.len());
        let (head_bytes, body) = (request.target.len() + fields.sum::<usize>(), Collector::new(io.config.max_message));
        let mut upload = Upload { request, endpoint, body, refuse_at: None, head_bytes };
        let length = header(&upload.request.headers, "content-length").and_then(|length| length.parse::<u64>().ok());
        if length > Some(io.config.max_message as u64) {
            upload.body.overflow();
            upload.refuse_at = Some(self.alarm.after(io, SEARCH_FOR_ID));
        }
        self.bytes += head_bytes;
        self.open.insert(upload.request.channel, upload);
        self.make_room(io);
        Ok(())
    }

    pub(super) fn push(&mut self, io: &mut Io, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        let Some(upload) = self.open.get_mut(&channel) else { return Ok(()) };
        self.bytes -= upload.body.len();
        upload.body.push(bytes);
        self.bytes += upload.body.len();
        if upload.body.is_hopeless() {
            return self.refuse(channel);
        }
        if upload.body.has_overflowed() && upload.refuse_at.is_none() {
            upload.refuse_at = Some(self.alarm.after(io, SEARCH_FOR_ID));
        }
        self.make_room(io);
        Ok(())
    }

    /// Refuses the largest, so that a client that dawdles over its bodies does not keep smaller ones out.
    fn make_room(&mut self, io: &mut Io) {
        while self.bytes > io.config.max_waiting()
            && self.open.len() > 1
            && let Some((&largest, _)) = self.open.iter().max_by_key(|(_, upload)| upload.bytes())
        {
            self.remove(largest);
            Refusal::overloaded("too many large requests are arriving at once (--max-message, --max-memory)")
                .send(io, largest);
        }
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Channel> + use<> {
        std::mem::take(self).open.into_keys()
    }

    pub(super) fn remove(&mut self, channel: Channel) -> Option<(Request, Endpoint, Collector)> {
        let upload = self.open.remove(&channel)?;
        self.bytes -= upload.bytes();
        Some((upload.request, upload.endpoint, upload.body))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn finish(&mut self, channel: Channel) -> Option<Post> {
        let (request, endpoint, mut body) = self.remove(channel)?;
        Some(Post { request, endpoint, body: body.take() })
    }

    pub(super) fn handle_timeout(&mut self, io: &mut Io) {
        if !self.alarm.rings(io) {
            return;
        }
        let overdue =
            self.open.iter().filter(|(_, upload)| upload.refuse_at.is_some_and(|at| self.alarm.is_due(io, at)));
        for channel in overdue.map(|(channel, _)| *channel).collect::<Vec<_>>() {
            self.refuse(channel).unwrap_or_else(|refusal| refusal.send(io, channel));
        }
    }

    fn refuse(&mut self, channel: Channel) -> Result<(), Refusal> {
        let Some(Post { request, body: Err(too_large), .. }) = self.finish(channel) else { return Ok(()) };
        Err(Refusal::malformed(too_large).in_revision(header(&request.headers, mcp::VERSION_HEADER)))
    }
}
