//! The bodies of POSTs, while they arrive.

use std::time::Duration;

use mcp_bridge_common::config::Limits;

use super::refusal::{JSON, Refusal};
use super::routes::Endpoint;
use crate::ids::{FrontTimer, TimerId};
use crate::io::{Channel, Io, Timer};
use crate::machine::Request;
use crate::map::Map;
use crate::wire::{Collector, header, is_media_type, mcp};

/// A body that is too large is searched for its id for this long.
const SEARCH_FOR_ID: Duration = Duration::from_secs(1);

pub(super) struct Uploads {
    limits: Limits,
    open: Map<Channel, Upload>,
    bytes: usize,
}

pub(super) struct Upload {
    pub(super) request: Request,
    pub(super) endpoint: Endpoint,
    pub(super) body: Collector,
    head_bytes: usize,
    /// Once it is too large.
    refusal: Option<Box<Timer>>,
}

impl Upload {
    fn bytes(&self) -> usize {
        self.head_bytes + self.body.len()
    }

    fn schedule_refusal(&mut self, io: &Io) {
        if self.body.has_overflowed() && self.refusal.is_none() {
            let timer = io.timer(TimerId::Front(FrontTimer::Upload(self.request.channel)));
            self.refusal.insert(Box::new(timer)).after(SEARCH_FOR_ID);
        }
    }
}

impl Uploads {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, open: Map::new(), bytes: 0 }
    }

    pub(super) fn begin(&mut self, io: &mut Io, request: Request, endpoint: Endpoint) -> Result<(), Refusal> {
        // A page on another site can send a form or plain text without asking first, but not JSON.
        if header(&request.headers, "content-type").is_none_or(|value| value != JSON && !is_media_type(value, JSON)) {
            let revision = header(&request.headers, mcp::VERSION_HEADER);
            return Err(Refusal::invalid(415, "the Content-Type must be application/json").in_revision(revision));
        }
        let fields = request.headers.iter().map(|(name, value)| name.len() + value.len());
        let (head_bytes, body) =
            (request.target.len() + fields.sum::<usize>(), Collector::new(self.limits.max_message));
        let mut upload = Upload { request, endpoint, body, head_bytes, refusal: None };
        let length = header(&upload.request.headers, "content-length").and_then(|length| length.parse::<u64>().ok());
        if length > Some(self.limits.max_message as u64) {
            upload.body.overflow();
            upload.schedule_refusal(io);
        }
        self.bytes += head_bytes;
        self.open.insert(upload.request.channel, upload);
        self.make_room(io);
        Ok(())
    }

    pub(super) fn push(&mut self, io: &mut Io, channel: Channel, bytes: Vec<u8>) -> Result<(), Refusal> {
        let Some(upload) = self.open.get_mut(&channel) else { return Ok(()) };
        self.bytes -= upload.body.len();
        upload.body.push(&bytes);
        self.bytes += upload.body.len();
        if upload.body.is_hopeless() {
            return self.refuse(channel);
        }
        upload.schedule_refusal(io);
        self.make_room(io);
        Ok(())
    }

    pub(super) fn remove(&mut self, channel: Channel) -> Option<Upload> {
        self.open.remove(&channel).inspect(|upload| self.bytes -= upload.bytes())
    }

    /// For one that is too large.
    pub(super) fn refuse(&mut self, channel: Channel) -> Result<(), Refusal> {
        let Some(Upload { request, mut body, .. }) = self.remove(channel) else { return Ok(()) };
        let revision = header(&request.headers, mcp::VERSION_HEADER);
        body.take().map(drop).map_err(|too_large| Refusal::malformed(*too_large).in_revision(revision))
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Channel> + use<> {
        self.bytes = 0;
        std::mem::take(&mut self.open).into_iter().map(|(channel, _)| channel)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Refuses the largest, so that a client that dawdles over its bodies does not keep smaller ones out.
    fn make_room(&mut self, io: &mut Io) {
        while self.bytes > self.limits.max_waiting()
            && self.open.len() > 1
            && let Some((&largest, _)) = self.open.iter().max_by_key(|(_, upload)| upload.bytes())
        {
            self.remove(largest);
            Refusal::overloaded("too many large requests are arriving at once (--max-message, --max-memory)")
                .send(io, largest);
        }
    }
}
