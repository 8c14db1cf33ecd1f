//! Where sessions are isolated, requests that have no session get a connection to the server for each caller.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::ids::{CallerId, FrontTimer, TimerId, UpstreamId};
use crate::io::{Instant, Io, Timer, log};
use crate::upstream::Upstreams;

pub(super) struct CallerUpstreams {
    idle_timeout: Duration,
    open: BTreeMap<CallerId, CallerUpstream>,
}

struct CallerUpstream {
    id: UpstreamId,
    idle_at: Instant,
    timer: Timer,
}

impl CallerUpstreams {
    pub(super) fn new(idle_timeout: Duration) -> Self {
        Self { idle_timeout, open: BTreeMap::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn contains(&self, caller: CallerId) -> bool {
        self.open.contains_key(&caller)
    }

    /// The caller's connection, with its idle time started again.
    pub(super) fn touch(&mut self, io: &mut Io, caller: CallerId) -> UpstreamId {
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
        self.open.remove(&caller).map(|upstream| upstream.id)
    }
}
