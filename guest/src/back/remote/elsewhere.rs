//! Calls whose answer does not come in the reply to their POST.
//!
//! Some servers say 202 and answer on the GET stream. Some of the HTTP+SSE transport open their stream for a POST.

use std::time::Duration;

use super::{Purpose, Remote};
use crate::io::Io;
use crate::wire::{Fault, code};

/// After an `endpoint` event in the reply to a POST, where a server of both transports may still answer.
pub(super) const WAIT_AFTER_ENDPOINT: Duration = Duration::from_millis(250);

impl Remote {
    pub(super) fn may_answer_on_stream(&self) -> bool {
        self.session.expects_stream && self.closing_until.is_none()
    }

    /// The GET stream has broken, and an answer may have gone with it. Each call that waits for one gets `grace`.
    pub(super) fn limit_waits_on_stream(&mut self, io: &mut Io, grace: Duration) {
        for purpose in self.purposes.values_mut() {
            if let Purpose::Accepted { deadline, .. } = purpose {
                let limit = self.alarm.after(io, grace);
                *deadline = Some(deadline.map_or(limit, |earlier| earlier.min(limit)));
            }
        }
    }

    /// The stream goes on from where it broke, so nothing was lost.
    pub(super) fn renew_waits_on_stream(&mut self) {
        for purpose in self.purposes.values_mut() {
            if let Purpose::Accepted { deadline, .. } = purpose {
                *deadline = None;
            }
        }
    }

    pub(super) fn expire_waits(&mut self, io: &mut Io) {
        let deadline = |purpose: &Purpose| match purpose {
            Purpose::Accepted { deadline, .. } => *deadline,
            Purpose::Call(call) => call.taken_for_old_at,
            _ => None,
        };
        let due = self.purposes.iter().filter(|(_, it)| deadline(it).is_some_and(|at| self.alarm.is_due(io, at)));
        for exchange in due.map(|(exchange, _)| *exchange).collect::<Vec<_>>() {
            match self.stop(io, exchange) {
                Some(Purpose::Call(call)) => self.handle_old_server(io, *call),
                Some(Purpose::Accepted { call, .. }) => {
                    let reason = "the server accepted the call (HTTP 202), which may have run, \
                                  but kept no stream open for the answer";
                    self.fail(io, &call, &Fault::new(code::CONNECTION_LOST, reason));
                }
                _ => {}
            }
        }
    }
}
