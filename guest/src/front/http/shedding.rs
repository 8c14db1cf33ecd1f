//! Takes back what clients that do not read, or have gone, keep from the others. Whoever holds the most goes first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::HttpFront;
use super::stream::{Purpose, StreamId};
use crate::front::gathered::Gathered;
use crate::io::{Instant, Io};
use crate::upstream::{ClientId, Upstreams};

/// A client that has lost its connection usually resumes sooner.
const ABSENCE: Duration = Duration::from_secs(5);
const BETWEEN_SEARCHES: Duration = Duration::from_secs(1);

/// Each search goes through all streams, so one that finds too little is not repeated at once.
#[derive(Default)]
pub(super) struct Shedding {
    bytes_left: usize,
    next_search: Instant,
}

impl HttpFront {
    pub(super) fn shed_bytes(&mut self, io: &mut Io) {
        let (limit, total) = (io.config.max_kept(), io.undelivered.total());
        self.shedding.bytes_left = self.shedding.bytes_left.min(total);
        if total <= limit.max(self.shedding.bytes_left + limit / 4) {
            return;
        }
        let mut by_client = BTreeMap::<ClientId, (usize, Vec<StreamId>)>::new();
        for (id, stream) in self.streams.iter().filter(|(_, stream)| stream.bytes() > 0) {
            let (bytes, streams) = by_client.entry(stream.client.id).or_default();
            *bytes += stream.bytes();
            streams.push(*id);
        }
        let mut holders = Vec::from_iter(by_client.into_values());
        holders.sort_by_key(|(bytes, _)| Reverse(*bytes));
        for id in holders.into_iter().flat_map(|(_, streams)| streams) {
            let is_needed = io.undelivered.total() > limit / 4 * 3;
            let Some(stream) = self.streams.get_mut(&id).filter(|_| is_needed) else { break };
            stream.gathered.iter_mut().for_each(Gathered::shed);
            stream.backlog.shed();
            // With nothing left to replay, a client that resumed it would wait for ever.
            if stream.due.is_empty() && stream.backlog.is_sent() && matches!(stream.purpose, Purpose::Reply { .. }) {
                self.streams.remove(&id);
            }
        }
        self.shedding.bytes_left = io.undelivered.total();
        io.log_refusal("dropped what was kept for the clients that read least", "it was too much (--max-memory)");
    }

    /// Ends a session that holds a large share of `--max-in-flight`, and has no connection to hear the answers on.
    pub(super) fn shed_calls(&mut self, io: &mut Io, upstreams: &mut Upstreams) {
        if io.now < self.shedding.next_search {
            return;
        }
        self.shedding.next_search = io.now + BETWEEN_SEARCHES;
        // With no session, nobody can come back for these.
        let unheard = self.streams.iter().filter(|(_, stream)| io.config.stateless && !stream.is_attached());
        for (id, client) in Vec::from_iter(unheard.map(|(id, stream)| (*id, stream.client))) {
            self.abort_stream(io, id, crate::front::farewell);
            upstreams.leave(io, client);
        }
        let mut by_client = BTreeMap::<ClientId, Option<usize>>::new();
        for stream in self.streams.values().filter(|stream| stream.is_attached() || !stream.due.is_empty()) {
            let calls = by_client.entry(stream.client.id).or_insert(Some(0));
            *calls = calls.filter(|_| !stream.is_attached()).map(|calls| calls + stream.due.len());
        }
        let absent = by_client.into_iter().filter(|(client, _)| self.sessions.has_been_idle(io, *client, ABSENCE));
        let largest = absent.filter_map(|(client, calls)| Some((calls?, client))).max();
        if let Some((calls, client)) = largest.filter(|(calls, _)| calls * 4 >= io.config.max_in_flight) {
            let reason =
                format!("its client has gone, and others need the room of its {calls} calls (--max-in-flight)");
            io.log_refusal("ended a session", &reason);
            self.end_session(io, upstreams, client, "its client has gone");
        }
    }
}
