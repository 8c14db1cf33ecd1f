//! HTTP exchanges with the server: sending, reading the reply, and trying again.
//!
//! A request is sent again only if it provably did not run, or does no harm when run twice.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, UNIX_EPOCH};

use mcp_bridge_common::config::OnError;
use mcp_bridge_common::redirect::{BODY_HEADERS, MAX_REDIRECTS, Redirect};

use super::cookies::Jar;
use super::settings::Settings;
use super::status;
use crate::ids::{TransportTimer, UpstreamId};
use crate::io::{BACK_END, Channel, Headers, Instant, Io, Timer};
use crate::machine::{Action, Event, Failure, FailureKind, Fetch, Level, Response};
use crate::transport::retries::Retries;
use crate::wire::sse::{self, Cursor};
use crate::wire::{Collector, Fault, Key, Method, code, header, is_media_type, mcp};

/// An error page is read only this far, and for this long.
const ERROR_BODY: (usize, Duration) = (256 * 1024, Duration::from_secs(2));

pub(super) type ExchangeId = u64;

#[derive(Clone, PartialEq)]
pub(super) enum Purpose {
    Call(Key),
    KeepAlive,
    SessionCheck,
    /// A notification or an answer, which gets no answer.
    OneWay(Method),
    /// The GET stream on which a server speaks of its own accord.
    Standalone,
    /// The GET stream of the HTTP+SSE transport.
    SseStream,
    /// Has given its answer. It is read to its end, so that the connection can be used again.
    Drain,
    Delete,
}

pub(super) struct Request {
    pub(super) method: &'static str,
    pub(super) target: Option<String>,
    pub(super) headers: Headers,
    pub(super) body: Vec<u8>,
    pub(super) retry: Retry,
    /// Where the stream that this continues had got to.
    pub(super) cursor: Cursor,
    pub(super) uses_cookies: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retry {
    Never,
    IfItDidNotRun,
    Always,
}

/// The last three end the exchange.
pub(super) enum Progress {
    Opened {
        status: u16,
        session: Option<String>,
        is_stream: bool,
    },
    /// An event, or a whole body that is no stream.
    Event(sse::Event),
    Heard,
    Ended {
        cursor: Cursor,
        broken: Option<String>,
    },
    Rejected(Box<Rejection>),
    Failed(Fault),
}

pub(super) struct Rejection {
    pub(super) status: u16,
    pub(super) error_headers: ErrorHeaders,
    pub(super) body: Vec<u8>,
    pub(super) request: Request,
}

/// What the headers of an error say.
#[derive(Clone, Copy)]
pub(super) struct ErrorHeaders {
    pub(super) retry_after: Option<Duration>,
    pub(super) wants_credentials: bool,
}

struct Exchange {
    purpose: Purpose,
    /// Dropped once it cannot be needed again.
    request: Option<Request>,
    channel: Option<Channel>,
    state: State,
    /// The jar's epoch when it was last sent, if it uses cookies.
    cookie_epoch: Option<u64>,
    redirects: usize,
    /// After a 303, whatever becomes of the GET for its outcome.
    has_run: bool,
    retries: Retries,
    expires: Option<Instant>,
    timer: Timer,
}

enum State {
    Waiting {
        until: Instant,
    },
    Sent,
    Stream(Box<sse::Parser>),
    Body(Collector),
    Error {
        status: u16,
        error_headers: ErrorHeaders,
        body: Vec<u8>,
        until: Instant,
    },
    /// It is kept until it is stopped, since its last progress has yet to be polled.
    Ended,
}

pub(super) struct Exchanges {
    upstream: UpstreamId,
    settings: Settings,
    open: BTreeMap<ExchangeId, Box<Exchange>>,
    channels: BTreeMap<Channel, ExchangeId>,
    one_way_count: usize,
    is_paused: bool,
    pub(super) may_retry: bool,
    pub(super) jar: Jar,
    progress: VecDeque<(ExchangeId, Progress)>,
}

impl Exchanges {
    pub(super) fn new(upstream: UpstreamId, settings: Settings) -> Self {
        let (open, channels, one_way_count, jar, progress) = Default::default();
        let may_retry = settings.on_error == OnError::Retry;
        Self { upstream, settings, open, channels, one_way_count, is_paused: false, may_retry, jar, progress }
    }

    pub(super) fn start(&mut self, io: &mut Io, purpose: Purpose, request: Request, delay: Duration) -> ExchangeId {
        let id = io.serial();
        self.one_way_count += usize::from(matches!(purpose, Purpose::OneWay(_)));
        let mut exchange = Box::new(Exchange {
            purpose,
            request: Some(request),
            channel: None,
            state: State::Waiting { until: io.now + delay },
            cookie_epoch: None,
            redirects: 0,
            has_run: false,
            retries: Retries::default(),
            expires: None,
            timer: io.timer(self.upstream.timer(TransportTimer::Exchange(id))),
        });
        let is_due = exchange.timer.is_due(io.now + delay);
        self.open.insert(id, exchange);
        if is_due {
            self.send(io, id);
        }
        id
    }

    /// Gives it another purpose, and stops it after `limit` if it has not ended by then.
    pub(super) fn wind_down(&mut self, id: ExchangeId, purpose: Purpose, limit: Duration) {
        let Some(exchange) = self.open.get_mut(&id) else { return };
        exchange.purpose = purpose;
        if !matches!(exchange.state, State::Ended) {
            exchange.expires = Some(exchange.timer.after(limit));
        }
    }

    /// Cuts an exchange off, or forgets one that has ended.
    pub(super) fn stop(&mut self, io: &mut Io, id: ExchangeId) {
        self.release_channel(io, id);
        let purpose = self.open.remove(&id).map(|exchange| exchange.purpose);
        self.one_way_count -= usize::from(matches!(purpose, Some(Purpose::OneWay(_))));
    }

    pub(super) fn stop_all(&mut self, io: &mut Io, is_unwanted: impl Fn(&Purpose) -> bool) {
        let unwanted = self.open.iter().filter(|(_, exchange)| is_unwanted(&exchange.purpose));
        for id in Vec::from_iter(unwanted.map(|(id, _)| *id)) {
            self.stop(io, id);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn one_way_count(&self) -> usize {
        self.one_way_count
    }

    /// Whether none of it has reached the server.
    pub(super) fn is_unsent(&self, id: ExchangeId) -> bool {
        self.open.get(&id).is_some_and(|exchange| matches!(exchange.state, State::Waiting { .. }) && !exchange.has_run)
    }

    pub(super) fn set_paused(&mut self, io: &mut Io, paused: bool) {
        self.is_paused = paused;
        self.channels.keys().for_each(|channel| io.set_paused(*channel, paused));
    }

    /// Of an exchange that has not been stopped.
    pub(super) fn poll(&mut self) -> Option<(ExchangeId, Purpose, Progress)> {
        std::iter::from_fn(|| self.progress.pop_front())
            .find_map(|(id, progress)| Some((id, self.open.get(&id)?.purpose.clone(), progress)))
    }

    pub(super) fn handle_event(&mut self, io: &mut Io, event: Event) {
        let Some(&id) = event.channel().and_then(|channel| self.channels.get(&channel)) else { return };
        match event {
            Event::Response(response) => self.handle_head(io, id, response),
            Event::Data(chunk) => self.handle_data(io, id, &chunk.bytes),
            Event::End(_) => self.handle_end(io, id, None),
            Event::Failed(failure) => self.handle_failure(io, id, failure),
            _ => {}
        }
    }

    pub(super) fn handle_timer(&mut self, io: &mut Io, id: ExchangeId) {
        let Some(Exchange { state, expires, timer, .. }) = self.open.get_mut(&id).map(Box::as_mut) else { return };
        match *state {
            _ if expires.is_some_and(|at| timer.is_due(at)) => self.stop(io, id),
            State::Waiting { until } if timer.is_due(until) => self.send(io, id),
            State::Error { until, .. } if timer.is_due(until) => self.handle_end(io, id, None),
            _ => {}
        }
    }

    fn send(&mut self, io: &mut Io, id: ExchangeId) {
        let Some(Exchange { request: Some(request), channel, state, cookie_epoch, .. }) =
            self.open.get_mut(&id).map(Box::as_mut)
        else {
            return;
        };
        let channel = *channel.insert(io.new_channel(self.upstream));
        *state = State::Sent;
        self.channels.insert(channel, id);
        let mut headers = request.headers.clone();
        headers.extend(request.cursor.last_id.clone().map(|last| ("last-event-id".to_owned(), last)));
        *cookie_epoch = (request.uses_cookies && !self.settings.remote.disable_cookies).then(|| self.jar.epoch());
        headers.extend(cookie_epoch.and_then(|_| self.jar.header(io.now)).map(|jar| ("cookie".to_owned(), jar)));
        let (method, target, body) = (request.method.to_owned(), request.target.clone(), Some(request.body.clone()));
        io.act(Action::Fetch(Fetch { channel, grant: BACK_END, method, target, headers, body }));
        if self.is_paused {
            io.set_paused(channel, true);
        }
    }

    fn handle_head(&mut self, io: &mut Io, id: ExchangeId, Response { status, headers, .. }: Response) {
        let Some(exchange) = self.open.get_mut(&id) else { return };
        if let Some(epoch) = exchange.cookie_epoch {
            self.jar.store(io.now, epoch, &headers);
        }
        // A host follows redirects itself. An edge runtime does not.
        if let (Some(redirect), Some(request)) = (Redirect::of(status), &mut exchange.request)
            && let Some(location) = header(&headers, "location").filter(|_| exchange.redirects < MAX_REDIRECTS)
        {
            request.target = Some(location.to_owned());
            exchange.redirects += 1;
            if redirect == Redirect::SeeOther && request.method != "GET" {
                (request.method, request.body, exchange.has_run) = ("GET", Vec::new(), true);
                request.headers.retain(|(name, _)| !BODY_HEADERS.contains(&name.as_str()));
            }
            self.release_channel(io, id);
            return self.send(io, id);
        }
        if !(200..300).contains(&status) {
            let retry_after = header(&headers, "retry-after").and_then(|value| retry_after(io.now, value.trim()));
            let error_headers =
                ErrorHeaders { retry_after, wants_credentials: header(&headers, "www-authenticate").is_some() };
            exchange.state =
                State::Error { status, error_headers, body: Vec::new(), until: exchange.timer.after(ERROR_BODY.1) };
            return;
        }
        let is_stream = header(&headers, "content-type").is_some_and(|value| is_media_type(value, sse::MEDIA_TYPE));
        let cursor = exchange.request.as_ref().map(|request| request.cursor.clone()).unwrap_or_default();
        exchange.request.take_if(|request| request.retry != Retry::Always || request.method == "GET");
        let limit = self.settings.max_message;
        exchange.state = if is_stream {
            State::Stream(Box::new(sse::Parser::new(limit, cursor)))
        } else {
            State::Body(Collector::new(limit))
        };
        let session = header(&headers, mcp::SESSION_HEADER).map(str::to_owned);
        self.progress.push_back((id, Progress::Opened { status, session, is_stream }));
    }

    fn handle_data(&mut self, io: &mut Io, id: ExchangeId, bytes: &[u8]) {
        let Some(exchange) = self.open.get_mut(&id) else { return };
        if self.settings.reports_activity {
            self.progress.push_back((id, Progress::Heard));
        }
        let has_read_enough = match &mut exchange.state {
            State::Stream(parser) => {
                let events = parser.push(bytes);
                exchange.request.take_if(|_| !events.is_empty());
                self.progress.extend(events.into_iter().map(|event| (id, Progress::Event(event))));
                false
            }
            State::Body(collector) => {
                collector.push(bytes);
                collector.has_overflowed()
            }
            State::Error { body, .. } => {
                body.extend_from_slice(bytes);
                body.len() > ERROR_BODY.0
            }
            State::Waiting { .. } | State::Sent | State::Ended => false,
        };
        if has_read_enough {
            self.handle_end(io, id, None);
        }
    }

    fn handle_failure(&mut self, io: &mut Io, id: ExchangeId, Failure { kind, reason, .. }: Failure) {
        let Some(exchange) = self.open.get(&id) else { return };
        let kind = if exchange.has_run { FailureKind::Broken } else { kind };
        let did_not_run = kind == FailureKind::Unsent;
        if matches!(exchange.state, State::Error { .. }) {
            return self.handle_end(io, id, None);
        }
        let has_head = !matches!(exchange.state, State::Sent);
        let is_final = matches!(kind, FailureKind::Refused | FailureKind::Unauthorized);
        if !is_final && self.retry(io, id, did_not_run, None, &reason) {
            return;
        }
        if has_head {
            return self.handle_end(io, id, Some(reason));
        }
        self.finish(io, id);
        let fault = match kind {
            FailureKind::Broken => Fault::new(
                code::CONNECTION_LOST,
                format!("the connection was lost, and the call may have run: {reason}"),
            ),
            FailureKind::Unauthorized => Fault::new(code::UNAUTHORIZED, reason),
            _ => Fault::new(code::UNREACHABLE, format!("cannot reach the server: {reason}")),
        };
        self.progress.push_back((id, Progress::Failed(fault)));
    }

    fn handle_end(&mut self, io: &mut Io, id: ExchangeId, broken: Option<String>) {
        if let Some(Exchange { state: State::Error { status, error_headers, body, .. }, .. }) =
            self.open.get(&id).map(Box::as_ref)
            && status::is_passing(*status, body)
            && self.retry(
                io,
                id,
                *status == status::TOO_MANY_REQUESTS,
                error_headers.retry_after,
                &format!("HTTP {status}"),
            )
        {
            return;
        }
        let has_run = self.open.get(&id).is_some_and(|exchange| exchange.has_run);
        let Some(remains) = self.finish(io, id) else { return };
        let last = match remains {
            (State::Error { status, body, .. }, _) if has_run => {
                let reason =
                    format!("the call has run, but its outcome is not there: {}", status::fault(status, &body).message);
                Progress::Failed(Fault::new(code::CONNECTION_LOST, reason))
            }
            (State::Error { status, error_headers, body, .. }, Some(request)) => {
                Progress::Rejected(Box::new(Rejection { status, error_headers, body, request }))
            }
            (State::Stream(parser), _) => Progress::Ended { cursor: parser.into_cursor(), broken },
            (State::Body(mut collector), _) if broken.is_none() => {
                self.progress
                    .push_back((id, Progress::Event(sse::Event { name: String::new(), data: collector.take() })));
                Progress::Ended { cursor: Cursor::default(), broken }
            }
            _ => Progress::Ended { cursor: Cursor::default(), broken },
        };
        self.progress.push_back((id, last));
    }

    /// Schedules another try, if one is safe and there is time left for it.
    fn retry(&mut self, io: &mut Io, id: ExchangeId, did_not_run: bool, asked: Option<Duration>, reason: &str) -> bool {
        let Some(exchange) = self.open.get_mut(&id).filter(|_| self.may_retry) else { return false };
        match exchange.request.as_ref().map(|request| request.retry) {
            Some(Retry::Always) => {}
            Some(Retry::IfItDidNotRun) if did_not_run => {}
            _ => return false,
        }
        let asked = asked.filter(|asked| !asked.is_zero());
        let Some(delay) = exchange.retries.next(io, self.settings.remote.retry_for, asked) else { return false };
        let level = if asked.is_some() { Level::Info } else { Level::Debug };
        io.log(level, format_args!("{reason}; trying again in {} ms", delay.as_millis()));
        exchange.state = State::Waiting { until: exchange.timer.after(delay) };
        self.release_channel(io, id);
        true
    }

    fn finish(&mut self, io: &mut Io, id: ExchangeId) -> Option<(State, Option<Request>)> {
        self.release_channel(io, id);
        let exchange = self.open.get_mut(&id)?;
        Some((std::mem::replace(&mut exchange.state, State::Ended), exchange.request.take()))
    }

    fn release_channel(&mut self, io: &mut Io, id: ExchangeId) {
        if let Some(channel) = self.open.get_mut(&id).and_then(|exchange| exchange.channel.take()) {
            self.channels.remove(&channel);
            io.close(channel);
        }
    }
}

fn retry_after(now: Instant, value: &str) -> Option<Duration> {
    let until_date =
        || Some(httpdate::parse_http_date(value).ok()?.duration_since(UNIX_EPOCH).ok()?.saturating_sub(now));
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}
