//! The requests of clients that are open, and the report of each when it ends.

use std::collections::BTreeMap;

use mcp_bridge_common::config::{Config, Reports};

use super::trace;
use crate::ids::{CallerId, ClientId, Ticket};
use crate::io::{Instant, Io};
use crate::json::{Document, Json, quote};
use crate::wire::{Fault, Id, Key, Message, Method, code, mcp};

const MAX_SUBJECT: usize = 1024;
const MAX_ARGUMENTS: usize = 64 * 1024;
const TRACEPARENT: &[&str] = &["params", "_meta", "traceparent"];

pub(crate) struct Requests {
    /// None if the host wants no report of requests.
    settings: Option<Reports>,
    is_search: bool,
    /// The last part of a key tells apart requests that have one id.
    open: BTreeMap<(ClientId, Ticket, Key, u64), Box<OpenRequest>>,
    /// Why calls are refused for now.
    outage: Option<String>,
    /// Of the HTTP request whose messages are being submitted.
    pub(crate) traceparent: Option<String>,
}

struct OpenRequest {
    id: Id,
    caller: CallerId,
    method: Method,
    since: Instant,
    bytes: usize,
    /// With the list in which it would stand.
    subject: Option<(Method, String)>,
    /// These four are JSON, or empty.
    other_method: String,
    parent: String,
    span: String,
    arguments: String,
}

pub(crate) enum Ending<'a> {
    Answered(&'a Message),
    Cancelled,
    /// Its client has gone, or the bridge is stopping.
    Abandoned,
}

/// Where a request has gone, as far as the stages after us can say.
#[derive(Default)]
pub(crate) struct Route {
    /// Of a merger: the member, and its own name for the subject.
    pub(crate) member: Option<(String, String)>,
    pub(crate) is_denied: bool,
}

impl Requests {
    pub(crate) fn new(config: &Config) -> Self {
        let (settings, is_search) =
            (config.reporting.reports.filter(|it| it.requests), config.merge.as_ref().is_some_and(|it| it.search));
        Self { settings, is_search, open: BTreeMap::new(), outage: None, traceparent: None }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.settings.is_some()
    }

    pub(crate) fn len(&self) -> usize {
        self.open.len()
    }

    /// Takes whole lines from the host. Returns whether one of them orders a restart.
    pub(crate) fn take_orders(&mut self, lines: &[u8]) -> bool {
        let mut must_restart = false;
        for order in lines.split(|byte| *byte == b'\n').filter_map(|line| Document::parse(line.into(), 2).ok()) {
            self.outage = order.get(&["refuse"]).and_then(Json::as_str).map(Into::into);
            must_restart |= order.get(&["restart"]).is_some_and(Json::is_true);
        }
        must_restart
    }

    /// Hands our span on in the message. After an error, the request must be answered with that.
    pub(crate) fn begin(
        &mut self,
        io: &mut Io,
        (client, caller, ticket): (ClientId, CallerId, Ticket),
        message: &mut Message,
    ) -> Result<(), Fault> {
        let Some((settings, id)) = self.settings.and_then(|settings| Some((settings, message.request_id()?))) else {
            return Ok(());
        };
        let (method, bytes) = (message.method(), message.len());
        let is_wrapped =
            self.is_search && method == Method::CallTool && message.subject().as_deref() == Some("call_tool");
        let subject =
            mcp::subject_of(message).filter(|(_, list)| *list != Method::ListTasks).and_then(|(place, list)| {
                let name = message.string(if is_wrapped { &["params", "arguments", "name"] } else { place })?;
                Some((list, name[..name.floor_char_boundary(MAX_SUBJECT)].to_owned()))
            });
        let given = message.string(TRACEPARENT);
        let parent = given.as_deref().and_then(trace::parse).or(self.traceparent.as_deref().and_then(trace::parse));
        let span = settings.sample_rate.map(|rate| quote(&trace::child(io, parent, rate))).unwrap_or_default();
        let parent = parent.map(quote).unwrap_or_default();
        let arguments =
            settings.arguments.then(|| message.get(&["params", "arguments"])).flatten().map(|it| match it.text() {
                text if text.len() > MAX_ARGUMENTS => r#""(too large)""#.into(),
                text => text.replace(['\n', '\r'], " "),
            });
        if !span.is_empty() && message.get(&["params"]).is_none_or(Json::is_object) {
            message.set(TRACEPARENT, &span);
        }
        let other_method =
            if method == Method::Other { quote(&format!("{:.200}", message.method_name())) } else { String::new() };
        let arguments = arguments.unwrap_or_default();
        let key = (client, ticket, id.key(), io.serial());
        let request =
            OpenRequest { id, caller, method, since: io.now, bytes, subject, other_method, parent, span, arguments };
        self.open.insert(key, request.into());
        let outage = self.outage.as_ref().filter(|_| !method.is_opener() && method != Method::Ping);
        outage.map_or(Ok(()), |cause| Err(Fault::new(code::OVERLOADED, cause)))
    }

    /// `route` is given the caller, and the subject with its list.
    pub(crate) fn end(
        &mut self,
        io: &mut Io,
        (client, ticket, id): (ClientId, Ticket, Id),
        ending: &Ending,
        route: impl FnOnce(CallerId, Method, &str) -> Route,
    ) {
        let keys = (client, ticket, id.key(), 0)..=(client, ticket, id.key(), u64::MAX);
        let Some((_, request)) = self.open.extract_if(keys, |_, _| true).next() else { return };
        let route = request.subject.as_ref().map(|(list, name)| route(request.caller, *list, name));
        request.report(io, ending, route.unwrap_or_default());
    }

    /// The open requests of one client, or of all.
    pub(crate) fn of(&self, client: Option<ClientId>) -> Vec<(ClientId, Ticket, Id)> {
        let from = (client.unwrap_or_default(), 0, Key::LEAST, 0);
        let open = self.open.range(from..).take_while(|(key, _)| client.is_none_or(|client| key.0 == client));
        open.map(|((client, ticket, ..), request)| (*client, *ticket, request.id.clone())).collect()
    }
}

impl OpenRequest {
    fn report(&self, io: &mut Io, ending: &Ending, Route { member, is_denied }: Route) {
        let answer = if let Ending::Answered(answer) = ending { Some(*answer) } else { None };
        let fault = answer.and_then(Message::fault);
        let is_unknown =
            |fault: &Fault| is_denied && matches!(fault.code, code::INVALID_PARAMS | code::RESOURCE_NOT_FOUND);
        let of_plugin = |fault: &Fault| fault.message.starts_with("the plugin ").then_some("plugin");
        let guard = fault.as_ref().and_then(|fault| {
            code::guard_in(&fault.message).or(of_plugin(fault)).or(is_unknown(fault).then_some("access"))
        });
        let outcome = match (ending, &fault) {
            (Ending::Cancelled, _) => r#""cancelled""#,
            (Ending::Abandoned, _) => r#""abandoned""#,
            _ if guard.is_some() => r#""refused""#,
            (_, Some(_)) => r#""error""#,
            (Ending::Answered(answer), _) if answer.get(&["result", "isError"]).is_some_and(Json::is_true) => {
                r#""tool_error""#
            }
            _ => r#""ok""#,
        };
        let (server, own) = member.unzip();
        let text = |text: Option<&str>| text.map(quote).unwrap_or_default();
        let mut digits = [(); 5].map(|()| itoa::Buffer::new());
        let [caller, start, micros, sent, received] = &mut digits;
        io.reports.write(
            "request",
            &[
                ("method", &quote(self.method.name())),
                ("otherMethod", &self.other_method),
                ("server", &text(server.as_deref())),
                ("subject", &text(own.as_deref().or(self.subject.as_ref().map(|(_, name)| &**name)))),
                ("caller", caller.format(self.caller)),
                ("outcome", outcome),
                ("code", &fault.map(|fault| fault.code.to_string()).unwrap_or_default()),
                ("guard", &text(guard)),
                ("start", start.format(self.since.as_micros() as u64)),
                ("micros", micros.format((io.now - self.since).as_micros() as u64)),
                ("requestBytes", sent.format(self.bytes)),
                ("responseBytes", received.format(answer.map_or(0, Message::len))),
                ("id", if self.span.is_empty() || self.id.text().len() > 128 { "" } else { self.id.text() }),
                ("parent", &self.parent),
                ("span", &self.span),
                ("arguments", &self.arguments),
            ],
        );
    }
}

/// Of an HTTP request that the front has refused. `asked` is its caller and its first method, if it came so far.
pub(crate) fn report_refusal(io: &mut Io, status: u16, fault: &Fault, asked: Option<(CallerId, Method)>) {
    let (caller, method) = asked.map(|(caller, method)| (caller.to_string(), quote(method.name()))).unwrap_or_default();
    // The text of any other may quote the request.
    let reason = if fault.is_ours() { quote(&fault.message) } else { String::new() };
    let fields = [
        ("status", status.to_string()),
        ("code", fault.code.to_string()),
        ("reason", reason),
        ("caller", caller),
        ("method", method),
    ];
    io.reports.write("refusal", &fields.each_ref().map(|(name, value)| (*name, &**value)));
}
