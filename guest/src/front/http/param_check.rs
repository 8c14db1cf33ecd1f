//! Checks a modern call's `Mcp-Param-*` headers against its arguments. That takes the tool's schema,
//! so the front lists the tools itself: before the first call, and again before it rejects one.

use std::time::Duration;

use super::backlog::StreamId;
use super::settings::ParamPolicy;
use crate::ids::{Client, ClientId, FrontTimer, TimerId, UpstreamId};
use crate::io::{Headers, Instant, Io, Timer};
use crate::json::Json;
use crate::map::Map;
use crate::upstream::{Content, Delivery, Upstreams};
use crate::wire::mirrored::{self, Catalog, Listing};
use crate::wire::{Fault, Id, Kind, Message, code};

/// A list this new is not read again on account of a mismatch.
const FRESH: Duration = Duration::from_secs(1);
/// A server that takes longer to list its tools is called with what is known.
const WAIT_FOR_LIST: Duration = Duration::from_secs(5);

pub(super) struct ParamCheck {
    policy: ParamPolicy,
    /// For each connection to the server, since their tools may differ.
    known: Map<UpstreamId, KnownTools>,
    /// By the client that we list the tools as.
    readings: Map<ClientId, Reading>,
}

pub(super) struct ToolCall {
    pub(super) client: Client,
    pub(super) stream: StreamId,
    pub(super) message: Message,
    pub(super) headers: Headers,
}

#[derive(Default)]
struct KnownTools {
    catalog: Catalog,
    listed_at: Option<Instant>,
    reader: Option<ClientId>,
}

struct Reading {
    client: Client,
    listing: Listing,
    calls: Map<StreamId, ToolCall>,
    _timeout: Timer,
}

impl ToolCall {
    fn submit(self, io: &mut Io, upstreams: &mut Upstreams) {
        upstreams.note_headers(&self.headers);
        upstreams.submit(io, self.client, self.stream, self.message);
    }
}

impl ParamCheck {
    pub(super) fn new(policy: ParamPolicy) -> Self {
        Self { policy, known: Map::new(), readings: Map::new() }
    }

    /// Submits the call or refuses it, now or when the tools have been listed.
    pub(super) fn submit(&mut self, io: &mut Io, upstreams: &mut Upstreams, call: ToolCall) {
        // A mismatch would show that there is such a tool.
        if call.message.subject().is_some_and(|tool| upstreams.access.hides(call.client.caller, None, &tool)) {
            return call.submit(io, upstreams);
        }
        let known = self.known.entry(call.client.upstream).or_default();
        let is_spared = self.policy == ParamPolicy::CallsWithParams && !mirrored::has_params(&call.headers);
        if is_spared
            || known
                .listed_at
                .is_some_and(|at| io.now < at + FRESH || known.catalog.check(&call.message, &call.headers).is_ok())
        {
            return self.judge(io, upstreams, call);
        }
        let id = *known.reader.get_or_insert_with(|| io.serial());
        let reading = self.readings.entry(id).or_insert_with(|| {
            let client = Client { id, ..call.client };
            let (listing, request) = Listing::begin(Id::number(io.serial()), &call.message);
            upstreams.submit_own(io, client, request);
            let mut timeout = io.timer(TimerId::Front(FrontTimer::ToolList(id)));
            timeout.after(WAIT_FOR_LIST);
            Reading { client, listing, calls: Map::new(), _timeout: timeout }
        });
        reading.calls.insert(call.stream, call);
    }

    /// Gives back a delivery that is not for our own listing.
    pub(super) fn continue_listing(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        delivery: Delivery,
    ) -> Option<Delivery> {
        let Some(reading) = self.readings.get_mut(&delivery.client) else { return Some(delivery) };
        let Content::Message(page) = delivery.content else { return None };
        if page.kind() == Kind::Response {
            let (client, next) = (reading.client, reading.listing.next_page(Id::number(io.serial()), &page));
            self.learn(client.upstream, &page);
            match next {
                Some(request) => upstreams.submit_own(io, client, request),
                None => {
                    self.end_listing(io, upstreams, client.id, page.fault().filter(|it| it.code == code::UNREACHABLE))
                }
            }
        }
        None
    }

    /// Judges the calls that have waited, or fails them if the server cannot be reached.
    pub(super) fn end_listing(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        reader: ClientId,
        outage: Option<Fault>,
    ) {
        let Some(Reading { client, calls, .. }) = self.readings.remove(&reader) else { return };
        upstreams.leave(io, client);
        let known = self.known.entry(client.upstream).or_default();
        (known.reader, known.listed_at) = (None, outage.is_none().then_some(io.now).or(known.listed_at));
        for call in calls.into_values() {
            match &outage {
                Some(fault) => upstreams.refuse(io, call.client, call.stream, call.message, fault),
                None => self.judge(io, upstreams, call),
            }
        }
    }

    pub(super) fn learn(&mut self, upstream: UpstreamId, list: &Message) {
        let catalog = &mut self.known.entry(upstream).or_default().catalog;
        // A tool with invalid annotations has nothing to be checked against.
        list.get(&["result", "tools"]).into_iter().flat_map(Json::items).for_each(|tool| _ = catalog.learn(tool));
    }

    pub(super) fn forget(&mut self, upstream: UpstreamId) {
        self.known.remove(&upstream);
    }

    /// Drops the call of a client that has gone, if it waits for a list.
    pub(super) fn withdraw(&mut self, stream: StreamId) {
        self.readings.values_mut().for_each(|reading| _ = reading.calls.remove(&stream));
    }

    fn judge(&mut self, io: &mut Io, upstreams: &mut Upstreams, call: ToolCall) {
        match self.known.entry(call.client.upstream).or_default().catalog.check(&call.message, &call.headers) {
            Ok(()) => call.submit(io, upstreams),
            Err(fault) => upstreams.refuse(io, call.client, call.stream, call.message, &fault),
        }
    }
}
