//! Which connection to the server a client gets, and the connections that belong to a caller.

use std::time::Duration;

use super::refusal::Refusal;
use super::settings::Isolation;
use crate::ids::{CallerId, Client, FrontTimer, TimerId, UpstreamId};
use crate::io::{Instant, Io, Timer, log};
use crate::map::Map;
use crate::upstream::Upstreams;
use crate::wire::Fault;

pub(super) struct CallerUpstreams {
    idle_timeout: Duration,
    /// Where each is a process.
    limit: Option<usize>,
    open: Map<CallerId, CallerUpstream>,
}

struct CallerUpstream {
    id: UpstreamId,
    idle_at: Instant,
    timer: Timer,
}

impl CallerUpstreams {
    pub(super) fn new(idle_timeout: Duration, limit: Option<usize>) -> Self {
        Self { idle_timeout, limit, open: Map::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn admit(&self, caller: CallerId) -> Result<(), Refusal> {
        let full = self.limit.filter(|limit| self.open.len() >= *limit && !self.open.contains_key(&caller));
        full.map_or(Ok(()), |limit| {
            Err(Refusal::new(503, Fault::too_many("callers have a process", limit, "--max-isolated")))
        })
    }

    pub(super) fn remove(&mut self, caller: CallerId) -> Option<UpstreamId> {
        self.open.remove(&caller).map(|upstream| upstream.id)
    }

    pub(super) fn session_client(&mut self, io: &mut Io, isolation: Isolation, caller: CallerId) -> Client {
        let id = io.serial();
        let upstream = match isolation {
            Isolation::Sessions | Isolation::SessionsAndCallers => UpstreamId::Client(id),
            Isolation::Callers if caller != 0 => self.touch(io, caller),
            Isolation::Callers | Isolation::None => UpstreamId::Shared,
        };
        Client { id, caller, upstream }
    }

    /// `admit` is asked before a caller gets a connection, with the number that have one.
    pub(super) fn sessionless_client(
        &mut self,
        io: &mut Io,
        isolation: Isolation,
        caller: CallerId,
        admit: impl FnOnce(usize) -> Result<(), Refusal>,
    ) -> Result<Client, Refusal> {
        if matches!(isolation, Isolation::None | Isolation::Sessions) || caller == 0 {
            return Ok(Client { id: io.serial(), caller, upstream: UpstreamId::Shared });
        }
        if !self.open.contains_key(&caller) {
            self.admit(caller)?;
            admit(self.open.len())?;
        }
        Ok(Client { upstream: self.touch(io, caller), id: io.serial(), caller })
    }

    /// The caller's connection, with its idle time started again.
    fn touch(&mut self, io: &mut Io, caller: CallerId) -> UpstreamId {
        let upstream = self.open.entry(caller).or_insert_with(|| {
            log!(io, Debug, "caller {caller} gets a connection to the server of its own");
            let timer = io.timer(TimerId::Front(FrontTimer::Caller(caller)));
            CallerUpstream { id: UpstreamId::Caller(io.serial()), idle_at: io.now, timer }
        });
        upstream.idle_at = upstream.timer.after(self.idle_timeout);
        upstream.id
    }

    /// Returns the connection if it has closed it.
    pub(super) fn close_if_idle(
        &mut self,
        io: &mut Io,
        upstreams: &mut Upstreams,
        caller: CallerId,
    ) -> Option<UpstreamId> {
        let upstream = self.open.get_mut(&caller)?;
        if !upstream.timer.is_due(upstream.idle_at) {
            return None;
        }
        if !upstreams.close_if_unused(io, upstream.id) {
            self.touch(io, caller);
            return None;
        }
        log!(io, Debug, "the connection of caller {caller} has ended: it was idle (--session-timeout)");
        self.remove(caller)
    }
}
