//! Checks a modern call's `Mcp-Param-*` headers against its arguments. That takes the tool's schema,
//! so the front lists the tools itself: before the first call, and again before it rejects one.

use std::collections::BTreeMap;
use std::time::Duration;

use super::HttpFront;
use super::stream::StreamId;
use crate::io::{Alarm, Headers, Instant, Io};
use crate::json::Json;
use crate::upstream::{Client, ClientId, Content, Delivery, Owner, Upstreams};
use crate::wire::mirrored::{self, Catalog, Listing};
use crate::wire::{Fault, Id, Kind, Message, code};

/// A list this new is not read again on account of a mismatch.
const FRESH: Duration = Duration::from_secs(1);
/// A server that takes longer to list its tools is called with what is known.
const WAIT_FOR_LIST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct ParamCheck {
    /// For each connection to the server, since their tools may differ.
    known: BTreeMap<Owner, Known>,
    readings: BTreeMap<ClientId, Reading>,
    alarm: Alarm,
}

#[derive(Default)]
struct Known {
    catalog: Catalog,
    listed_at: Option<Instant>,
    reader: Option<ClientId>,
}

struct Reading {
    client: Client,
    listing: Listing,
    until: Instant,
    calls: BTreeMap<StreamId, (Message, Headers)>,
}

impl ParamCheck {
    pub(super) fn learn(&mut self, owner: Owner, list: &Message) {
        let catalog = &mut self.known.entry(owner).or_default().catalog;
        // A tool with invalid annotations has nothing to be checked against.
        list.get(&["result", "tools"]).into_iter().flat_map(Json::items).for_each(|tool| _ = catalog.learn(tool));
    }

    pub(super) fn forget(&mut self, owner: Owner) {
        self.known.remove(&owner);
    }

    /// Drops the call of a client that has gone, if it waits for a list.
    pub(super) fn withdraw(&mut self, owner: Owner, stream: StreamId) {
        if let Some(reading) = self.known.get(&owner).and_then(|known| self.readings.get_mut(&known.reader?)) {
            reading.calls.remove(&stream);
        }
    }
}

impl HttpFront {
    pub(super) fn check_params(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        stream: StreamId,
        call: Message,
        headers: &Headers,
    ) {
        let Some(sender) = self.streams.get(&stream).map(|stream| stream.client) else { return };
        let ParamCheck { known, readings, alarm } = &mut self.params;
        let known = known.entry(sender.upstream).or_default();
        // A replica would list the tools for every call, so it checks only the headers that were sent.
        let is_spared = io.config.is_replica && !mirrored::has_params(headers);
        if is_spared
            || known.listed_at.is_some_and(|at| io.now < at + FRESH || known.catalog.check(&call, headers).is_ok())
        {
            return self.judge(io, upstreams, stream, call, headers);
        }
        let id = *known.reader.get_or_insert_with(|| io.serial());
        let reading = readings.entry(id).or_insert_with(|| {
            let client = Client { id, caller: 0, ..sender };
            let (listing, request) = Listing::begin(Id::number(io.serial()), &call);
            upstreams.submit(io, client, 0, request);
            Reading { client, listing, until: alarm.after(io, WAIT_FOR_LIST), calls: BTreeMap::new() }
        });
        reading.calls.insert(stream, (call, headers.clone()));
    }

    /// Gives back a delivery that is not for our own listing.
    pub(super) fn continue_listing(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        delivery: Delivery,
    ) -> Option<Delivery> {
        let Some(reading) = self.params.readings.get_mut(&delivery.client) else { return Some(delivery) };
        let Content::Message(page) = delivery.content else { return None };
        if page.kind() == Kind::Response {
            let (client, next) = (reading.client, reading.listing.next_page(Id::number(io.serial()), &page));
            self.params.learn(client.upstream, &page);
            match next {
                Some(request) => upstreams.submit(io, client, 0, request),
                None => {
                    let outage = page.fault().filter(|fault| fault.code == code::UNREACHABLE);
                    self.end_listing(io, upstreams, client.id, outage);
                }
            }
        }
        None
    }

    pub(super) fn expire_listing(&mut self, io: &mut Io, upstreams: &mut Upstreams) {
        let ParamCheck { readings, alarm, .. } = &mut self.params;
        if alarm.rings(io) {
            let late = readings.iter().filter(|(_, reading)| alarm.is_due(io, reading.until));
            for reader in Vec::from_iter(late.map(|(reader, _)| *reader)) {
                self.end_listing(io, upstreams, reader, None);
            }
        }
    }

    /// Judges the calls that have waited, or fails them if the server cannot be reached.
    fn end_listing(&mut self, io: &mut Io, upstreams: &mut Upstreams, reader: ClientId, outage: Option<Fault>) {
        let Some(Reading { client, calls, .. }) = self.params.readings.remove(&reader) else { return };
        upstreams.leave(io, client);
        let known = self.params.known.entry(client.upstream).or_default();
        (known.reader, known.listed_at) = (None, outage.is_none().then_some(io.now).or(known.listed_at));
        for (stream, (call, headers)) in calls {
            match outage.as_ref().zip(call.id()) {
                Some((fault, id)) => self.answer(io, upstreams, stream, &id, Some(Message::error(&id, fault))),
                None => self.judge(io, upstreams, stream, call, &headers),
            }
        }
    }

    fn judge(&mut self, io: &mut Io, upstreams: &mut Upstreams, stream: StreamId, call: Message, headers: &Headers) {
        let Some((client, id)) = self.streams.get(&stream).map(|stream| stream.client).zip(call.id()) else { return };
        match self.params.known.entry(client.upstream).or_default().catalog.check(&call, headers) {
            Ok(()) => upstreams.submit(io, client, stream, call),
            Err(fault) => self.answer(io, upstreams, stream, &id, Some(Message::error(&id, &fault))),
        }
    }
}
