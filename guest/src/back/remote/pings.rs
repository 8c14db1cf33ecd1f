//! The bridge's own pings, which keep a session in use, or find out whether it still exists.

use std::time::Duration;

use super::exchanges::{ExchangeId, Progress, Retry};
use super::{Purpose, Remote, status};
use crate::io::{Io, log};
use crate::json::Json;
use crate::wire::{Id, Message, Method};

/// The hub gives a client's request another id if its own begins like this.
const ID_PREFIX: &str = "mcp-bridge-ping-";

/// A call that got a 401 with no word on why.
pub(super) struct Doubted {
    pub(super) request: Message,
    /// Its error, unless the session is at fault.
    pub(super) refusal: Message,
    pub(super) generation: u64,
}

pub(super) fn is_pong(answer: &Message) -> bool {
    answer.string(&["id"]).is_some_and(|id| id.starts_with(ID_PREFIX))
}

impl Remote {
    pub(super) fn schedule_ping(&mut self, io: &mut Io) {
        let interval = io.config.ping_interval.filter(|_| !io.config.is_replica);
        self.session.ping_at = interval.map(|interval| self.alarm.after(io, interval));
    }

    pub(super) fn ping_if_due(&mut self, io: &mut Io) {
        if self.closing_until.is_none() && self.session.ping_at.is_some_and(|at| self.alarm.is_due(io, at)) {
            self.stop_all(io, |purpose| matches!(purpose, Purpose::KeepAlive));
            self.ping(io, Purpose::KeepAlive);
            self.schedule_ping(io);
        }
    }

    /// If even a ping is refused, it was not this call that the server objected to.
    pub(super) fn check_session(&mut self, io: &mut Io, call: Doubted) {
        if call.generation == self.session.generation {
            self.ping(io, Purpose::SessionCheck(Box::new(call)));
        } else {
            self.bounce(io, call.request, call.generation);
        }
    }

    pub(super) fn handle_ping(&mut self, io: &mut Io, exchange: ExchangeId, progress: Progress) {
        let is_keep_alive = matches!(self.purposes.get(&exchange), Some(Purpose::KeepAlive));
        let is_lost = match progress {
            Progress::Event(event) if !self.old.is_in_use => return drop(self.receive(io, event, None)),
            Progress::Heard | Progress::Event(_) => return,
            Progress::Opened { .. } if is_keep_alive => return,
            Progress::Opened { .. } | Progress::Ended { .. } => false,
            Progress::Rejected(rejection) => {
                log!(io, Debug, "a ping was refused with HTTP {}", rejection.status);
                status::is_lost_session(rejection.status, &rejection.body)
                    || (rejection.status == status::UNAUTHORIZED && !is_keep_alive)
            }
            Progress::Failed(fault) => {
                log!(io, Debug, "a ping failed: {}", status::for_log(&io.config, &fault));
                false
            }
        };
        match self.stop(io, exchange) {
            Some(Purpose::SessionCheck(call)) if is_lost => self.bounce(io, call.request, call.generation),
            Some(Purpose::SessionCheck(call)) => self.pass_refusal(io, call.refusal),
            _ if is_lost && (self.session.id.is_some() || self.old.is_in_use) => {
                io.note_connection_failure();
                self.lose_session(io, None);
            }
            _ => {}
        }
    }

    fn ping(&mut self, io: &mut Io, purpose: Purpose) {
        let id = Id::of(Json::trusted(&format!("\"{ID_PREFIX}{}\"", io.serial()))).expect("a string is an id");
        let request = self.post(self.session.headers(), Message::request(&id, Method::Ping, "{}"), Retry::Never);
        self.start(io, request, Duration::ZERO, purpose);
    }
}
