//! The HTTP+SSE transport of 2024-11-05: one GET stream names an endpoint to POST to, and carries
//! all that the server says. The session lasts as long as that stream.

use std::time::Duration;

use super::exchanges::{ExchangeId, Progress, Retry};
use super::{Purpose, Remote, note_failure, status};
use crate::back::Notice;
use crate::config::Transport;
use crate::io::{Instant, Io, log};
use crate::wire::sse::Cursor;
use crate::wire::{Fault, Kind, Message, Method, code};

/// From the head of the stream. A Streamable HTTP server may open a stream too, and say nothing.
const WAIT_FOR_ENDPOINT: Duration = Duration::from_secs(3);
/// Where no other transport is left to try.
const WAIT_FOR_LATE_ENDPOINT: Duration = Duration::from_secs(30);

pub(super) struct OldSse {
    pub(super) is_in_use: bool,
    pub(super) endpoint: Option<String>,
    has_worked: bool,
    /// Whether the server has shown that it does not speak Streamable HTTP.
    is_certain: bool,
    stream: Option<ExchangeId>,
    endpoint_due: Option<Instant>,
    queue: Vec<Message>,
    /// What Streamable HTTP said to `initialize`: the better error, if this transport fails too.
    first_refusal: Option<Message>,
}

impl OldSse {
    pub(super) fn new(is_in_use: bool) -> Self {
        Self {
            is_in_use,
            endpoint: None,
            has_worked: false,
            is_certain: false,
            stream: None,
            endpoint_due: None,
            queue: Vec::new(),
            first_refusal: None,
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.endpoint.is_some()
    }

    pub(super) fn queued_count(&self) -> usize {
        self.queue.len()
    }
}

impl Remote {
    pub(super) fn may_fall_back(&self, io: &Io) -> bool {
        io.config.transport == Transport::HttpFirst && !self.old.is_in_use && !self.outlives_us(io)
    }

    pub(super) fn fall_back(&mut self, io: &mut Io, initialize: Message, refusal: Message, is_certain: bool) {
        log!(io, Debug, "initialize was refused; trying the HTTP+SSE transport");
        (self.old.is_in_use, self.old.is_certain, self.old.first_refusal) = (true, is_certain, Some(refusal));
        self.await_endpoint(io, initialize);
    }

    pub(super) fn await_endpoint(&mut self, io: &mut Io, message: Message) {
        if self.old.stream.is_none() {
            if message.kind() != Kind::Request {
                return;
            }
            let request = Self::get(Vec::new(), Cursor::default(), Retry::IfItDidNotRun);
            self.old.stream = Some(self.start(io, request, Duration::ZERO, Purpose::OldStream));
        }
        self.old.queue.push(message);
    }

    pub(super) fn handle_old_stream(&mut self, io: &mut Io, progress: Progress) {
        let fault = match progress {
            Progress::Heard => return,
            Progress::Opened { is_stream: true, .. } => {
                let is_certain =
                    self.old.is_certain || self.old.has_worked || io.config.transport == Transport::SseOnly;
                let wait = if is_certain { WAIT_FOR_LATE_ENDPOINT } else { WAIT_FOR_ENDPOINT };
                return self.old.endpoint_due = Some(self.alarm.after(io, wait));
            }
            Progress::Event(event) if event.name == "endpoint" => {
                let Ok(endpoint) = event.data else { return };
                self.old.endpoint = Some(String::from_utf8_lossy(endpoint.trim_ascii()).into_owned());
                (self.old.has_worked, self.old.endpoint_due, self.old.first_refusal) = (true, None, None);
                return std::mem::take(&mut self.old.queue).into_iter().for_each(|message| self.send(io, message));
            }
            Progress::Event(event) => return drop(self.receive(io, event, None)),
            Progress::Ended { broken, .. } if self.old.is_connected() => {
                io.note_connection_failure();
                return self.lose_old_stream(io, broken.as_deref().unwrap_or("the server closed it"));
            }
            Progress::Opened { .. } | Progress::Ended { .. } => no_endpoint(),
            Progress::Rejected(rejection) => status::fault(rejection.status, &rejection.body),
            Progress::Failed(fault) => fault,
        };
        self.fail_to_connect(io, &fault);
    }

    pub(super) fn expire_endpoint_wait(&mut self, io: &mut Io) {
        if self.old.endpoint_due.is_some_and(|due| self.alarm.is_due(io, due)) {
            self.fail_to_connect(io, &no_endpoint());
        }
    }

    pub(super) fn lose_old_stream(&mut self, io: &mut Io, reason: &str) {
        self.forget_session(io);
        self.exchanges.jar.clear();
        self.drop_old_stream(io);
        self.stop_all(io, |purpose| matches!(purpose, Purpose::Call(_)));
        let fault = Fault::new(
            code::CONNECTION_LOST,
            format!("the server's event stream ended, and open calls may have run: {reason}"),
        );
        self.notices.push_back(Notice::Down { fault, exit_code: None });
    }

    pub(super) fn drop_old_stream(&mut self, io: &mut Io) -> Vec<Message> {
        self.old.stream.take().and_then(|stream| self.stop(io, stream));
        (self.old.endpoint, self.old.endpoint_due) = (None, None);
        std::mem::take(&mut self.old.queue)
    }

    fn fail_to_connect(&mut self, io: &mut Io, fault: &Fault) {
        let queue = self.drop_old_stream(io);
        let is_wrong_transport = !self.old.has_worked && fault.code != code::UNREACHABLE;
        if let Some(refusal) = self.old.first_refusal.take() {
            self.old.is_in_use = false;
            self.notices.push_back(Notice::message(refusal, None));
            // A probe may have joined the queue meanwhile.
            for message in queue.into_iter().filter(|message| !message.is_request(Method::Initialize)) {
                self.send(io, message);
            }
        } else if is_wrong_transport && io.config.transport == Transport::SseFirst {
            self.old.is_in_use = false;
            queue.into_iter().for_each(|message| self.send(io, message));
        } else {
            note_failure(io, fault);
            let ids = queue.iter().filter_map(Message::request_id);
            self.notices.extend(ids.map(|id| Notice::message(Message::error(&id, fault), None)));
        }
    }
}

fn no_endpoint() -> Fault {
    Fault::new(code::BAD_REPLY, "the server sent no endpoint event, so it does not speak the HTTP+SSE transport")
}
