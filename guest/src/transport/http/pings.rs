//! The bridge's own pings, which keep a session in use, or find out whether it still exists.

use std::time::Duration;

use super::exchanges::{ExchangeId, Exchanges, Progress, Purpose, Retry};
use super::session::Session;
use super::settings::Settings;
use super::status;
use crate::io::{Io, Timer, log};
use crate::json::Json;
use crate::map::Map;
use crate::wire::{Id, Key, Message, Method};

/// The mux gives a client's request another id if its own begins like this.
const ID_PREFIX: &str = "mcp-bridge-ping-";

pub(super) struct Pings {
    interval: Option<Duration>,
    timer: Timer,
    checks: Map<ExchangeId, UnauthorizedCall>,
}

/// It got a 401 with no word on why.
pub(super) struct UnauthorizedCall {
    pub(super) request: Message,
    /// Its error, unless the session is at fault.
    pub(super) refusal: Message,
    pub(super) generation: u64,
}

pub(super) struct PingOutcome {
    pub(super) is_session_lost: bool,
    /// The call that the ping was sent for.
    pub(super) call: Option<UnauthorizedCall>,
}

pub(super) fn is_pong(answer: &Message) -> bool {
    matches!(answer.answered(), Some(Key::Text(id)) if id.starts_with(ID_PREFIX))
}

impl Pings {
    pub(super) fn new(interval: Option<Duration>, timer: Timer) -> Self {
        Self { interval, timer, checks: Map::new() }
    }

    pub(super) fn schedule(&mut self, io: &Io) {
        self.interval.into_iter().for_each(|interval| self.timer.set(io.now + interval));
    }

    pub(super) fn unschedule(&mut self) {
        self.timer.stop();
    }

    pub(super) fn handle_timer(&mut self, io: &mut Io, exchanges: &mut Exchanges, session: &Session) {
        if self.timer.has_expired() {
            exchanges.stop_all(io, |purpose| *purpose == Purpose::KeepAlive);
            ping(io, exchanges, session, Purpose::KeepAlive);
            self.schedule(io);
        }
    }

    /// If even a ping is refused, it was not this call that the server objected to.
    pub(super) fn check_session(
        &mut self,
        io: &mut Io,
        exchanges: &mut Exchanges,
        session: &Session,
        call: UnauthorizedCall,
    ) {
        self.checks.insert(ping(io, exchanges, session, Purpose::SessionCheck), call);
    }

    /// None until the exchange has told all that it can. Its events are not for this.
    pub(super) fn handle(
        &mut self,
        io: &mut Io,
        settings: &Settings,
        exchange: ExchangeId,
        progress: Progress,
    ) -> Option<PingOutcome> {
        let is_check = self.checks.contains_key(&exchange);
        let is_session_lost = match progress {
            Progress::Heard | Progress::Event(_) => return None,
            Progress::Opened { .. } if !is_check => return None,
            Progress::Opened { .. } | Progress::Ended { .. } => false,
            Progress::Rejected(rejection) => {
                log!(io, Debug, "a ping was refused with HTTP {}", rejection.status);
                status::is_lost_session(rejection.status, &rejection.body)
                    || (rejection.status == status::UNAUTHORIZED && is_check)
            }
            Progress::Failed(fault) => {
                log!(io, Debug, "a ping failed: {}", settings.for_log(&fault));
                false
            }
        };
        Some(PingOutcome { is_session_lost, call: self.checks.remove(&exchange) })
    }
}

fn ping(io: &mut Io, exchanges: &mut Exchanges, session: &Session, purpose: Purpose) -> ExchangeId {
    let id = Id::of(Json::trusted(&format!("\"{ID_PREFIX}{}\"", io.serial()))).expect("a string is an id");
    let request = session.post(session.headers(), Message::request(&id, Method::Ping, "{}"), Retry::Never);
    exchanges.start(io, purpose, request, Duration::ZERO)
}
