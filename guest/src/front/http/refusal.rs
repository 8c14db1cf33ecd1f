//! Replies that are whole at once.

use crate::ids::CallerId;
use crate::io::{Channel, Headers, Io, log};
use crate::machine::{Action, Reply};
use crate::reports::report_refusal;
use crate::wire::{Fault, Id, Malformed, Message, Method, code, headers};

pub(super) const JSON: &str = "application/json";

/// An HTTP error whose body is a JSON-RPC error.
pub(crate) struct Refusal(Box<Details>);

struct Details {
    status: u16,
    fault: Fault,
    id: Option<Id>,
    revision: Option<String>,
    allowed_methods: Option<&'static str>,
    asked: Option<(CallerId, Method)>,
}

impl Refusal {
    pub(super) fn into_fault(self) -> Fault {
        self.0.fault
    }

    pub(crate) fn new(status: u16, fault: Fault) -> Self {
        Self(Box::new(Details { status, fault, id: None, revision: None, allowed_methods: None, asked: None }))
    }

    pub(super) fn invalid(status: u16, reason: &str) -> Self {
        Self::new(status, Fault::new(code::INVALID_REQUEST, reason))
    }

    pub(super) fn overloaded(reason: &str) -> Self {
        Self::new(503, Fault::new(code::OVERLOADED, reason))
    }

    pub(crate) fn method(allowed: &'static str) -> Self {
        let mut refusal = Self::invalid(405, &format!("method not allowed: use {allowed}"));
        refusal.0.allowed_methods = Some(allowed);
        refusal
    }

    pub(super) fn malformed(malformed: Malformed) -> Self {
        let status = if malformed.fault.code == code::TOO_LARGE { 413 } else { 400 };
        Self::new(status, malformed.fault).of(malformed.id.filter(|_| !malformed.is_answer))
    }

    /// Names the request that is refused, unless one is named already.
    pub(super) fn of(mut self, id: Option<Id>) -> Self {
        self.0.id = self.0.id.take().or(id);
        self
    }

    pub(super) fn by(mut self, asked: (CallerId, Method)) -> Self {
        self.0.asked = Some(asked);
        self
    }

    pub(super) fn in_revision(mut self, revision: Option<&str>) -> Self {
        self.0.revision = revision.map(Into::into);
        self
    }

    pub(crate) fn send(self, io: &mut Io, channel: Channel) {
        let Details { status, fault, id, revision, allowed_methods, asked } = *self.0;
        // Clients and our host send such a request just to learn what there is.
        if status != 405 && (status != 404 || asked.is_some()) {
            report_refusal(io, status, &fault, asked);
        }
        if fault.is_ours() || fault.message.ends_with("(--max-depth)") {
            io.log_refusal(&format!("refused a request with {status}"), &fault.message);
        } else {
            log!(io, Debug, "refused a request with {status}: {}", fault.message);
        }
        let mut fields = headers([("content-type", JSON)]);
        fields.extend(allowed_methods.map(|allowed| ("allow".to_owned(), allowed.to_owned())));
        reply(io, channel, status, fields, Message::refusal(id.as_ref(), &fault, revision.as_deref()).into_bytes());
    }
}

pub(super) fn reply(io: &mut Io, channel: Channel, status: u16, mut fields: Headers, body: Vec<u8>) {
    if status == 503 {
        fields.extend(headers([("retry-after", "1")]));
    }
    io.act(Action::Reply(Reply { channel, status, headers: fields, body: Some(body) }));
}

pub(super) fn reply_empty(io: &mut Io, channel: Channel, status: u16) {
    reply(io, channel, status, Vec::new(), Vec::new());
}
