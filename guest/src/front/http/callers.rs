//! Where sessions are isolated, requests that have no session get a connection to the server for each credential.

use std::collections::BTreeMap;
use std::time::Duration;

use super::HttpFront;
use super::refusal::Refusal;
use crate::io::{Alarm, Instant, Io, log};
use crate::upstream::{Client, Owner, Upstreams};

pub(super) struct Callers {
    /// With the time of each one's last request.
    connections: BTreeMap<u64, (Owner, Instant)>,
    alarm: Alarm,
}

impl Callers {
    pub(super) fn new() -> Self {
        Self { connections: BTreeMap::new(), alarm: Alarm::coarse(Duration::from_millis(200)) }
    }

    pub(super) fn len(&self) -> usize {
        self.connections.len()
    }
}

impl HttpFront {
    pub(super) fn sessionless_client(&mut self, io: &mut Io, caller: u64) -> Result<Client, Refusal> {
        // A replica serves one request, so it shares nothing.
        if !io.config.isolate || caller == 0 || self.replica.is_some() {
            return Ok(Client { id: io.serial(), caller, upstream: Owner::Shared });
        }
        if !self.callers.connections.contains_key(&caller) {
            self.check_room_for_session(io)?;
            log!(io, Debug, "caller {caller} gets a connection to the server of its own");
        }
        let (upstream, last_request) =
            self.callers.connections.entry(caller).or_insert_with(|| (Owner::Caller(io.serial()), io.now));
        *last_request = io.now;
        self.callers.alarm.after(io, io.config.session_timeout);
        Ok(Client { id: io.serial(), caller, upstream: *upstream })
    }

    pub(super) fn expire_callers(&mut self, io: &mut Io, upstreams: &mut Upstreams) {
        let Callers { connections, alarm } = &mut self.callers;
        if !alarm.rings(io) {
            return;
        }
        connections.retain(|caller, (owner, last_request)| {
            if !alarm.is_due(io, *last_request + io.config.session_timeout) {
                return true;
            }
            if !upstreams.close_if_unused(io, *owner) {
                *last_request = io.now;
                alarm.after(io, io.config.session_timeout);
                return true;
            }
            log!(io, Debug, "the connection of caller {caller} has ended: it was idle (--session-timeout)");
            self.params.forget(*owner);
            false
        });
    }
}
