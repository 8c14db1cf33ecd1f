//! The HTTP+SSE transport of 2024-11-05: one GET stream names an endpoint to POST to, and carries
//! all that the server says. The session lasts as long as that stream.

use std::time::Duration;

use mcp_bridge_common::config::Transport;

use super::exchanges::{ExchangeId, Exchanges, Progress, Purpose, Retry};
use super::session::{self, Mode, Session};
use super::status;
use crate::io::{Io, Timer, log};
use crate::wire::sse::{self, Cursor};
use crate::wire::{Fault, Kind, Message, Method, code};

/// From the head of the stream. A Streamable HTTP server may open a stream too, and say nothing.
const WAIT_FOR_ENDPOINT: Duration = Duration::from_secs(3);
/// Where no other transport is left to try.
const WAIT_FOR_LATE_ENDPOINT: Duration = Duration::from_secs(30);

pub(super) struct SseStream {
    choice: Transport,
    has_worked: bool,
    /// Whether the server has shown that it does not speak Streamable HTTP.
    is_certain: bool,
    exchange: Option<ExchangeId>,
    endpoint_due: Timer,
    /// Waits for the endpoint.
    queue: Vec<Message>,
    /// What Streamable HTTP said to `initialize`: the better error, if this transport fails too.
    first_refusal: Option<Message>,
}

pub(super) enum SseEvent {
    Data(sse::Event),
    /// The transport is settled, as this one or the other. `queue` can go, and a client is owed the `refusal`.
    Settled {
        queue: Vec<Message>,
        refusal: Option<Message>,
    },
    Failed {
        queue: Vec<Message>,
        fault: Fault,
    },
    /// It was connected, and has ended for this reason.
    Lost(String),
}

impl SseStream {
    pub(super) fn new(choice: Transport, endpoint_due: Timer) -> Self {
        let (has_worked, is_certain, exchange, queue, first_refusal) = Default::default();
        Self { choice, has_worked, is_certain, exchange, endpoint_due, queue, first_refusal }
    }

    pub(super) fn queued_count(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn fall_back(&mut self, io: &mut Io, session: &mut Session, refusal: Message, is_certain: bool) {
        log!(io, Debug, "initialize was refused; trying the HTTP+SSE transport");
        (session.mode, self.is_certain, self.first_refusal) = (Mode::Sse { endpoint: None }, is_certain, Some(refusal));
    }

    /// A request opens the stream if there is none.
    pub(super) fn enqueue(&mut self, io: &mut Io, exchanges: &mut Exchanges, message: Message) {
        if self.exchange.is_none() {
            if message.kind() != Kind::Request {
                return;
            }
            let request = session::get(Vec::new(), Cursor::default(), Retry::IfItDidNotRun);
            self.exchange = Some(exchanges.start(io, Purpose::SseStream, request, Duration::ZERO));
        }
        self.queue.push(message);
    }

    pub(super) fn handle(
        &mut self,
        io: &mut Io,
        exchanges: &mut Exchanges,
        session: &mut Session,
        progress: Progress,
    ) -> Option<SseEvent> {
        let fault = match progress {
            Progress::Heard => return None,
            Progress::Opened { is_stream: true, .. } => {
                let is_certain = self.is_certain || self.has_worked || self.choice == Transport::SseOnly;
                self.endpoint_due.set(io.now + if is_certain { WAIT_FOR_LATE_ENDPOINT } else { WAIT_FOR_ENDPOINT });
                return None;
            }
            Progress::Event(event) if event.name == "endpoint" => {
                let endpoint = String::from_utf8_lossy(event.data.ok()?.trim_ascii()).into_owned();
                (session.mode, self.has_worked, self.first_refusal) =
                    (Mode::Sse { endpoint: Some(endpoint) }, true, None);
                self.endpoint_due.stop();
                return Some(SseEvent::Settled { queue: std::mem::take(&mut self.queue), refusal: None });
            }
            Progress::Event(event) => return Some(SseEvent::Data(event)),
            Progress::Ended { broken, .. } if !session.awaits_endpoint() => {
                io.status.has_failed = true;
                return Some(SseEvent::Lost(broken.unwrap_or_else(|| "the server closed it".into())));
            }
            Progress::Opened { .. } | Progress::Ended { .. } => no_endpoint(),
            Progress::Rejected(rejection) => status::fault(rejection.status, &rejection.body),
            Progress::Failed(fault) => fault,
        };
        Some(self.fail(io, exchanges, session, fault))
    }

    pub(super) fn handle_timer(
        &mut self,
        io: &mut Io,
        exchanges: &mut Exchanges,
        session: &mut Session,
    ) -> Option<SseEvent> {
        self.endpoint_due.has_expired().then(|| self.fail(io, exchanges, session, no_endpoint()))
    }

    /// Returns what was waiting for the endpoint.
    pub(super) fn close(&mut self, io: &mut Io, exchanges: &mut Exchanges, session: &mut Session) -> Vec<Message> {
        self.exchange.take().into_iter().for_each(|exchange| exchanges.stop(io, exchange));
        self.endpoint_due.stop();
        if let Mode::Sse { endpoint } = &mut session.mode {
            *endpoint = None;
        }
        std::mem::take(&mut self.queue)
    }

    fn fail(&mut self, io: &mut Io, exchanges: &mut Exchanges, session: &mut Session, fault: Fault) -> SseEvent {
        let (mut queue, refusal) = (self.close(io, exchanges, session), self.first_refusal.take());
        let is_wrong_transport = !self.has_worked && fault.code != code::UNREACHABLE;
        if refusal.is_none() && !(is_wrong_transport && self.choice == Transport::SseFirst) {
            return SseEvent::Failed { queue, fault };
        }
        // The refusal answers `initialize`. A probe may have joined the queue meanwhile.
        queue.retain(|message| refusal.is_none() || !message.is_request(Method::Initialize));
        session.mode = Mode::Streamable;
        SseEvent::Settled { queue, refusal }
    }
}

fn no_endpoint() -> Fault {
    Fault::new(code::BAD_REPLY, "the server sent no endpoint event, so it does not speak the HTTP+SSE transport")
}
