//! The sessions of legacy clients: who holds one, and what each keeps.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use super::backlog::{RETENTION, StreamId};
use super::refusal::Refusal;
use super::settings::Settings;
use crate::ids::{CallerId, Client, ClientId, FrontTimer, TimerId};
use crate::io::{Instant, Io, Timer, log};
use crate::machine::Request;
use crate::wire::{Id, Message, header, mcp};

const TIMER_GRAIN: Duration = Duration::from_millis(200);

pub(super) struct Sessions {
    settings: Rc<Settings>,
    open: BTreeMap<ClientId, Box<Session>>,
    by_id: BTreeMap<Rc<str>, ClientId>,
    /// Of callers that have credentials.
    by_caller: BTreeSet<(CallerId, ClientId)>,
}

pub(super) struct Session {
    pub(super) id: Rc<str>,
    pub(super) client: Client,
    pub(super) revision: Option<&'static str>,
    /// Made when first needed, since most idle sessions have none.
    pub(super) standalone: Option<StreamId>,
    /// POSTs with answers due.
    pub(super) replies: BTreeSet<StreamId>,
    /// Finished streams that can still be resumed, oldest first.
    retired: VecDeque<RetiredStream>,
    retired_bytes: usize,
    pub(super) last_active: Instant,
    /// Those that the client has not answered.
    pub(super) server_requests: Vec<Id>,
    /// When they are refused, if the client has no stream open then.
    pub(super) reader_due: Instant,
    pub(super) timer: Timer,
}

struct RetiredStream {
    id: StreamId,
    bytes: usize,
    is_delivered: bool,
    until: Instant,
}

impl Session {
    /// Those that have not finished.
    pub(super) fn open_streams(&self) -> impl Iterator<Item = StreamId> {
        self.replies.iter().copied().chain(self.standalone)
    }

    pub(super) fn retired_streams(&self) -> impl Iterator<Item = StreamId> {
        self.retired.iter().map(|retired| retired.id)
    }

    /// Keeps a finished stream for a client that may have missed its end.
    pub(super) fn retire(&mut self, id: StreamId, bytes: usize, is_delivered: bool) {
        self.retired.push_back(RetiredStream { id, bytes, is_delivered, until: self.timer.after(RETENTION) });
        self.retired_bytes += bytes;
    }

    /// A retired stream that is too old, or that there is no room for.
    pub(super) fn evict(&mut self, settings: &Settings) -> Option<StreamId> {
        let limit = settings.http.resume_buffer;
        let index = if self.timer.is_due(self.retired.front()?.until) {
            0
        } else if self.retired_bytes > limit {
            // An answer that nobody has seen outlasts those that were sent, and may be of any size.
            let oldest_unseen = (self.retired_bytes > limit.saturating_add(settings.limits.max_message)).then_some(0);
            self.retired.iter().position(|retired| retired.is_delivered).or(oldest_unseen)?
        } else {
            return None;
        };
        let retired = self.retired.remove(index)?;
        self.retired_bytes -= retired.bytes;
        Some(retired.id)
    }
}

impl Sessions {
    pub(super) fn new(settings: Rc<Settings>) -> Self {
        Self { settings, open: BTreeMap::new(), by_id: BTreeMap::new(), by_caller: BTreeSet::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn insert(
        &mut self,
        io: &mut Io,
        client: Client,
        id: Rc<str>,
        revision: Option<&'static str>,
    ) -> Client {
        let Client { id: serial, caller, .. } = client;
        let mut timer = io.timer(TimerId::Front(FrontTimer::Session(serial))).coarse(TIMER_GRAIN);
        timer.after(self.settings.http.session_timeout);
        self.by_id.insert(id.clone(), serial);
        self.by_caller.extend((caller != 0).then_some((caller, serial)));
        let session = Session {
            id,
            client,
            revision,
            standalone: None,
            replies: BTreeSet::new(),
            retired: VecDeque::new(),
            retired_bytes: 0,
            last_active: io.now,
            server_requests: Vec::new(),
            reader_due: io.now,
            timer,
        };
        self.open.insert(serial, Box::new(session));
        log!(io, Debug, "the session of client {serial} has begun, for caller {caller}");
        client
    }

    pub(super) fn remove(&mut self, client: ClientId) -> Option<Box<Session>> {
        let session = self.open.remove(&client)?;
        self.by_id.remove(&session.id);
        self.by_caller.remove(&(session.client.caller, client));
        Some(session)
    }

    pub(super) fn of_caller(&self, caller: CallerId) -> impl Iterator<Item = &Session> {
        self.by_caller.range((caller, 0)..=(caller, ClientId::MAX)).filter_map(|(_, client)| self.get(*client))
    }

    pub(super) fn get(&self, client: ClientId) -> Option<&Session> {
        self.open.get(&client).map(Box::as_ref)
    }

    pub(super) fn get_mut(&mut self, client: ClientId) -> Option<&mut Session> {
        self.open.get_mut(&client).map(Box::as_mut)
    }

    /// The session, with its idle time started again.
    pub(super) fn touch(&mut self, io: &Io, client: ClientId) -> Option<&mut Session> {
        let session = self.get_mut(client)?;
        session.last_active = io.now;
        Some(session)
    }

    /// Somebody else's session is not found, just as one that has expired.
    pub(super) fn find(&mut self, io: &Io, id: &str, caller: CallerId) -> Result<&mut Session, Refusal> {
        let session = self.by_id.get(id).and_then(|client| self.open.get_mut(client));
        let session = session.filter(|session| session.client.caller == caller).ok_or_else(session_not_found)?;
        session.last_active = io.now;
        Ok(session)
    }

    pub(super) fn of_request(&mut self, io: &Io, request: &Request) -> Result<Client, Refusal> {
        let id = header(&request.headers, mcp::SESSION_HEADER).ok_or_else(|| {
            Refusal::invalid(400, "the Mcp-Session-Id header is missing: send initialize first, or use --stateless")
        })?;
        Ok(self.find(io, id, request.caller)?.client)
    }

    /// Whether its client takes an event that has no data.
    pub(super) fn knows_priming(&self, client: ClientId) -> bool {
        self.get(client).is_some_and(|session| session.revision >= Some(mcp::LATEST_LEGACY))
    }

    /// This and the next keep track of open server requests.
    pub(super) fn note_from_client(&mut self, client: ClientId, message: &Message) {
        if let Some(answered) = message.answered()
            && let Some(session) = self.get_mut(client)
        {
            session.server_requests.retain(|id| id.key() != answered);
        }
    }

    pub(super) fn note_from_server(&mut self, io: &Io, client: ClientId, message: &Message) {
        let Some(session) = self.open.get_mut(&client).filter(|_| self.settings.reader_timeout.is_some()) else {
            return;
        };
        if let Some(withdrawn) = message.cancelled() {
            session.server_requests.retain(|id| id.key() != withdrawn);
        } else if let Some(id) = message.request_id() {
            session.server_requests.push(id);
            self.await_reader(io, client);
        }
    }

    /// A server request that cannot be heard would keep its call, and other clients' turns, waiting.
    pub(super) fn await_reader(&mut self, io: &Io, client: ClientId) {
        let timeout = self.settings.reader_timeout.unwrap_or_default();
        if let Some(session) = self.touch(io, client).filter(|session| !session.server_requests.is_empty()) {
            session.reader_due = session.timer.after(timeout);
        }
    }
}

pub(crate) fn session_not_found() -> Refusal {
    Refusal::invalid(404, "session not found: initialize again")
}
