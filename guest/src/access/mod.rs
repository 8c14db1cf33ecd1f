//! Roles. Every message between a front and an upstream passes here, whichever way it came in.

mod answers;
mod requests;

use mcp_bridge_common::config::{self, Back, Config, Grant};
use mcp_bridge_common::rights::{Buckets, CallerUpdate, DEFAULT_SERVER, Rights, ServerRights};
use requests::Subject;

use crate::ids::{CallerId, Client, ClientId, Ticket};
use crate::io::{Channel, Io};
use crate::json::{self, Json};
use crate::machine::{Action, Opening};
use crate::map::Map;
use crate::wire::{Fault, Id, Kind, Message, Method, code, mcp};

/// Beyond the reach of any serial.
pub(crate) const CALLERS: Channel = Channel::MAX - 2;

pub(crate) struct Access {
    grant: Option<Grant>,
    has_roles: bool,
    /// None for a merger, whose members judge the names.
    server: Option<String>,
    /// Whether a client can be told of a change.
    can_notify: bool,
    callers: Map<CallerId, Caller>,
    /// Of a caller that the host has not told of.
    default_rights: Rights,
    clients: Map<ClientId, KnownClient>,
}

struct Caller {
    rights: Rights,
    here: ServerRights,
    buckets: Buckets,
    in_flight: u32,
}

struct KnownClient {
    caller: CallerId,
    /// The lists that it was told may change.
    lists: Vec<Method>,
    /// Those that are counted, or whose answers need more than their own shape to be judged.
    open: Vec<OpenRequest>,
}

struct OpenRequest {
    ticket: Ticket,
    id: Id,
    is_counted: bool,
    subject: Option<Subject>,
    /// If it is a listen, the changes that it asks for.
    lists: Vec<Method>,
}

/// What follows from the host's news of callers.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) revoked: Vec<CallerId>,
    pub(crate) notifications: Vec<(ClientId, Option<Ticket>, Message)>,
}

impl Access {
    pub(crate) fn new(config: &Config) -> Self {
        let config::Access { callers_grant, roles, server_name, rights } = config.access.clone();
        Self {
            grant: callers_grant,
            has_roles: roles,
            server: (config.back != Back::Merge).then(|| server_name.unwrap_or(DEFAULT_SERVER.into())),
            can_notify: callers_grant.is_some() && config.http().is_some_and(|http| !http.stateless),
            callers: Map::new(),
            default_rights: rights.unwrap_or_default(),
            clients: Map::new(),
        }
    }

    pub(crate) fn start(&self, io: &mut Io) {
        self.grant.into_iter().for_each(|grant| io.act(Action::Open(Opening { channel: CALLERS, grant })));
    }

    /// Whole lines.
    pub(crate) fn update(&mut self, lines: &[u8]) -> Changes {
        let mut changes = Changes::default();
        for CallerUpdate { caller: id, rights } in lines.split(|byte| *byte == b'\n').filter_map(config::from_json) {
            let Some(rights) = rights else {
                self.callers.remove(&id);
                changes.revoked.push(id);
                continue;
            };
            let is_known = self.callers.contains_key(&id);
            let here = rights.at(self.server.as_deref().unwrap_or_default());
            let caller = self.caller(id);
            let has_changed = !std::mem::replace(&mut caller.here, here).is_like(&caller.here);
            caller.rights = rights;
            if is_known && has_changed && self.server.is_some() {
                let clients = self.clients.iter().filter(|(_, client)| client.caller == id);
                clients.for_each(|(id, client)| client.announce(*id, &mut changes));
            }
        }
        changes
    }

    pub(crate) fn max_sessions(&self, caller: CallerId) -> Option<u32> {
        self.callers.get(&caller)?.rights.sessions
    }

    /// Whether the caller must not learn that there is such a tool, prompt or resource at this server.
    pub(crate) fn hides(&mut self, caller: CallerId, server: Option<&str>, name: &str) -> bool {
        match (self.has_roles, server) {
            (false, _) => false,
            (true, Some(server)) => !self.caller(caller).rights.at(server).allows(name),
            (true, None) => self.server.is_some() && !self.caller(caller).here.allows(name),
        }
    }

    /// Gives the message as it may go on. The error is the answer in its place, if it needs one.
    pub(crate) fn admit(
        &mut self,
        io: &mut Io,
        client: Client,
        ticket: Ticket,
        mut message: Message,
    ) -> Result<Message, Option<Message>> {
        if !self.has_roles {
            return Ok(message);
        }
        let (id, judges_names) = (message.request_id(), self.server.is_some());
        let known = || KnownClient { caller: client.caller, lists: Vec::new(), open: Vec::new() };
        self.clients.entry(client.id).or_insert_with(known);
        let caller = self.caller(client.caller);
        let refusal = |fault: Fault| id.as_ref().map(|id| Message::error(id, &fault));
        let mut subject = None;
        if judges_names && !caller.here.is_unlimited() {
            (message, subject) = requests::check(io, &caller.here, message).map_err(refusal)?;
        }
        let method = message.method();
        let is_call = id.is_some() && (method.may_need_input() || method == Method::Other);
        let is_counted = is_call && caller.admit_call(io).map_err(refusal)?;
        let open = self.clients.get_mut(&client.id).map(|known| &mut known.open);
        if let Some((open, id)) = open.zip(id).filter(|_| is_counted || subject.is_some() || method == Method::Listen) {
            let filter = message.get(&["params", "notifications"]).filter(|_| method == Method::Listen);
            let is_wanted = |key: &str| filter.and_then(|filter| filter.get(key)).is_some_and(Json::is_true);
            let lists = mcp::CHANGING_LISTS.into_iter().filter(|(.., key)| is_wanted(key)).map(|(change, ..)| change);
            open.push(OpenRequest { ticket, id, is_counted, subject, lists: lists.collect() });
        }
        Ok(message)
    }

    /// Takes out of a message what its client may not see. Returns whether any of it is left.
    pub(crate) fn screen(&mut self, client: ClientId, ticket: Option<Ticket>, message: &mut Message) -> bool {
        if !self.has_roles {
            return true;
        }
        let request =
            message.id().filter(|_| message.kind() == Kind::Response).and_then(|id| self.end(client, ticket, &id));
        // One that is not known is the bridge itself, or has left.
        let Some(known) = self.clients.get_mut(&client).filter(|_| self.server.is_some()) else { return true };
        let nobody = ServerRights::default();
        let rights = self.callers.get(&known.caller).map_or(&nobody, |caller| &caller.here);
        match message.method() {
            _ if message.kind() == Kind::Response => {
                answers::screen(rights, request.and_then(|request| request.subject), message);
                if self.can_notify {
                    answers::promise_changes(message).into_iter().for_each(|lists| known.lists = lists);
                }
            }
            Method::ResourceUpdated => return message.subject().is_some_and(|uri| rights.allows(&uri)),
            Method::Acknowledged => {
                let wanted = known.open.iter().filter(|it| Some(it.ticket) == ticket).flat_map(|it| &it.lists);
                for (.., key) in
                    mcp::CHANGING_LISTS.into_iter().filter(|it| wanted.clone().any(|change| *change == it.0))
                {
                    message.set(&["params", "notifications", key], "true");
                }
            }
            _ => {}
        }
        true
    }

    pub(crate) fn note_cancelled(&mut self, client: ClientId, ticket: Option<Ticket>, id: &Id) {
        self.end(client, ticket, id);
    }

    pub(crate) fn leave(&mut self, client: ClientId) {
        let Some(known) = self.clients.remove(&client) else { return };
        self.release(known.caller, known.open.iter().filter(|request| request.is_counted).count());
    }

    fn end(&mut self, client: ClientId, ticket: Option<Ticket>, id: &Id) -> Option<OpenRequest> {
        let known = self.clients.get_mut(&client)?;
        let place = known.open.iter().position(|request| Some(request.ticket) == ticket && request.id == *id)?;
        let (caller, request) = (known.caller, known.open.swap_remove(place));
        self.release(caller, request.is_counted.into());
        Some(request)
    }

    fn release(&mut self, caller: CallerId, calls: usize) {
        if let Some(caller) = self.callers.get_mut(&caller) {
            caller.in_flight = caller.in_flight.saturating_sub(calls as u32);
        }
    }

    fn caller(&mut self, id: CallerId) -> &mut Caller {
        self.callers.entry(id).or_insert_with(|| {
            let (rights, server) = (self.default_rights.clone(), self.server.as_deref().unwrap_or_default());
            Caller { here: rights.at(server), rights, buckets: Buckets::default(), in_flight: 0 }
        })
    }
}

impl Caller {
    /// Returns whether it counts as in flight.
    fn admit_call(&mut self, io: &Io) -> Result<bool, Fault> {
        if let Some(limit) = self.rights.in_flight.filter(|limit| self.in_flight >= *limit) {
            let reason = format!("your role allows {limit} calls in flight; wait for one to end (--access)");
            return Err(Fault::new(code::OVERLOADED, reason));
        }
        self.buckets.take(&self.rights.rates, io.now).map_err(|([calls, seconds], wait)| {
            let wait = wait.as_secs() + 1;
            let reason = format!("your role allows {calls} calls in {seconds} s; try again in {wait} s (--access)");
            Fault::new(code::OVERLOADED, reason).with_data(json::object([("retryAfter", wait.to_string())]))
        })?;
        self.in_flight += u32::from(self.rights.in_flight.is_some());
        Ok(self.rights.in_flight.is_some())
    }
}

impl KnownClient {
    fn announce(&self, id: ClientId, changes: &mut Changes) {
        let of_session = self.lists.iter().map(|change| (None, Message::notification(*change, "{}")));
        let of_listens = self.open.iter().flat_map(|listen| {
            listen.lists.iter().map(|change| {
                let mut notification = Message::notification(*change, "{}");
                notification.set(mcp::NOTIFIED_SUBSCRIPTION, listen.id.text());
                (Some(listen.ticket), notification)
            })
        });
        changes.notifications.extend(of_session.chain(of_listens).map(|(ticket, message)| (id, ticket, message)));
    }
}
