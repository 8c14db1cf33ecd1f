//! Whether there is room for a request or a session. Room is made by taking back what clients that do not read,
//! or have gone, keep from the others. Whoever holds the most goes first.

use std::cmp::Reverse;
use std::rc::Rc;
use std::time::Duration;

use mcp_bridge_common::in_order;

use super::backlog::StreamId;
use super::clients::Clients;
use super::post::Load;
use super::refusal::Refusal;
use super::settings::Settings;
use super::stream_table::StreamTable;
use crate::front::answers::Answers;
use crate::front::{cut_short, shutting_down};
use crate::heap;
use crate::ids::{CallerId, ClientId};
use crate::io::{Instant, Io};
use crate::map::Map;
use crate::upstream::Upstreams;
use crate::wire::{Fault, code};

/// Larger ones may be kept while they run, so they leave room for the answers.
const SMALL_REQUEST: usize = 16 * 1024;
/// A client that has lost its connection usually resumes sooner.
const ABSENCE: Duration = Duration::from_secs(5);
/// Editors restart without ending their sessions. One that has been left for so long gives way to its caller's next.
const ABANDONMENT: Duration = Duration::from_secs(60);
const BETWEEN_SEARCHES: Duration = Duration::from_secs(1);

pub(super) struct Admission {
    settings: Rc<Settings>,
    pub(super) is_draining: bool,
    /// Each search goes through all streams, so one that finds too little is not repeated at once.
    bytes_left: usize,
    next_search: Instant,
}

impl Admission {
    pub(super) fn new(settings: Rc<Settings>) -> Self {
        Self { settings, is_draining: false, bytes_left: 0, next_search: Instant::ZERO }
    }

    pub(super) fn admit_requests(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        clients: &mut Clients,
        load: Load,
    ) -> Result<(), Refusal> {
        let (max_in_flight, max_listens) = (self.settings.limits.max_in_flight, self.settings.http.max_sessions());
        let is_full = |clients: &Clients| clients.streams.open_requests().calls + load.requests > max_in_flight;
        if load.requests == 0 {
            return Ok(());
        }
        if is_full(clients) {
            self.shed_calls(io, upstreams, clients);
        }
        if self.is_draining {
            Err(Refusal::new(503, shutting_down()))
        } else if load.has_listen && clients.streams.open_requests().listens >= max_listens {
            Err(Refusal::new(503, Fault::too_many("listen streams", max_listens, "--max-sessions")))
        } else if is_full(clients) {
            Err(Refusal::new(503, Fault::too_many("calls are in flight", max_in_flight, "--max-in-flight")))
        } else if (load.has_listen || load.bytes > SMALL_REQUEST) && !heap::is_half_free(load.bytes)
            || !heap::has_room(0)
        {
            Err(Refusal::overloaded("no memory is free for this request (--max-memory)"))
        } else {
            Ok(())
        }
    }

    /// `open` also counts the callers that have a connection to the server of their own.
    pub(super) fn admit_session(&self, open: usize) -> Result<(), Refusal> {
        let limit = self.settings.http.max_sessions();
        if open >= limit {
            Err(Refusal::new(503, Fault::too_many("sessions", limit, "--max-sessions")))
        } else if !heap::is_half_free(0) {
            Err(Refusal::overloaded("no memory is free for another session (--max-memory)"))
        } else {
            Ok(())
        }
    }

    /// Within what the caller's roles allow.
    pub(super) fn admit_session_of(
        &self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        clients: &mut Clients,
        caller: CallerId,
    ) -> Result<(), Refusal> {
        let is_reached = |limit: &u32| clients.sessions.of_caller(caller).count() >= *limit as usize;
        let Some(limit) = upstreams.access.max_sessions(caller).filter(is_reached) else { return Ok(()) };
        let is_attached = |id| clients.streams.get(id).is_some_and(|stream| stream.is_attached());
        let left = clients
            .sessions
            .of_caller(caller)
            .find(|it| it.last_active + ABANDONMENT <= io.now && !it.open_streams().any(is_attached));
        let full = || {
            Refusal::new(
                429,
                Fault::new(
                    code::OVERLOADED,
                    format!("your role allows no more sessions than {limit}; end one first (--access)"),
                ),
            )
        };
        clients.end_session(io, upstreams, left.ok_or_else(full)?.client.id, "its caller needs the room");
        Ok(())
    }

    pub(super) fn shed_bytes(&mut self, io: &mut Io, streams: &mut StreamTable) {
        let (limit, undelivered) = (self.settings.limits.max_kept(), &self.settings.undelivered);
        self.bytes_left = self.bytes_left.min(undelivered.total());
        if undelivered.total() <= limit.max(self.bytes_left + limit / 4) {
            return;
        }
        let mut by_client = Map::<ClientId, (usize, Vec<StreamId>)>::new();
        for stream in streams.iter().filter(|stream| stream.bytes() > 0) {
            let (bytes, ids) = by_client.entry(stream.client.id).or_default();
            *bytes += stream.bytes();
            ids.push(stream.id);
        }
        let holders = in_order(by_client.into_values().map(|(bytes, ids)| (Reverse(bytes), ids)));
        for id in holders.flat_map(|(_, ids)| ids) {
            let Some(stream) = streams.get_mut(id).filter(|_| undelivered.total() > limit / 4 * 3) else { break };
            stream.answers.iter_mut().for_each(Answers::shed);
            stream.backlog.shed();
            // With nothing left to replay, a client that resumed it would wait for ever.
            if stream.is_answered() && stream.backlog.is_sent() {
                streams.remove(id);
            }
        }
        self.bytes_left = undelivered.total();
        io.log_refusal("dropped what was kept for the clients that read least", "it was too much (--max-memory)");
    }

    /// Ends a session that holds a large share of `--max-in-flight`, and has no connection to hear the answers on.
    fn shed_calls(&mut self, io: &mut Io, upstreams: &mut Upstreams, clients: &mut Clients) {
        if io.now < self.next_search {
            return;
        }
        self.next_search = io.now + BETWEEN_SEARCHES;
        // With no session, nobody can come back for these.
        let unheard = clients.streams.iter().filter(|stream| self.settings.http.stateless && !stream.is_attached());
        for (id, client) in Vec::from_iter(unheard.map(|stream| (stream.id, stream.client))) {
            clients.streams.abort(io, id, cut_short);
            upstreams.leave(io, client);
        }
        let mut by_client = Map::<ClientId, Option<usize>>::new();
        for stream in clients.streams.iter().filter(|stream| stream.is_attached() || !stream.due.is_empty()) {
            let calls = by_client.entry(stream.client.id).or_insert(Some(0));
            *calls = calls.filter(|_| !stream.is_attached()).map(|calls| calls + stream.due.len());
        }
        let is_absent =
            |client| clients.sessions.get(client).is_some_and(|session| session.last_active + ABSENCE <= io.now);
        let absent = by_client.into_iter().filter(|(client, _)| is_absent(*client));
        let largest = absent.filter_map(|(client, calls)| Some((calls?, client))).max();
        if let Some((calls, client)) = largest.filter(|(calls, _)| calls * 4 >= self.settings.limits.max_in_flight) {
            let reason =
                format!("its client has gone, and others need the room of its {calls} calls (--max-in-flight)");
            io.log_refusal("ended a session", &reason);
            clients.end_session(io, upstreams, client, "its client has gone");
        }
    }
}
