//! Judges what a client sends, for a caller that may use only a part of the server.

use mcp_bridge_common::rights::ServerRights;

use crate::io::Io;
use crate::wire::ambiguity::{check_keys, on_one_line};
use crate::wire::{Fault, Kind, Message, Method, code, mcp};

/// What a request is about.
pub(super) struct Subject {
    /// The list in which it would stand.
    pub(super) list: Method,
    pub(super) name: String,
    pub(super) is_modern: bool,
    /// The name of the argument that is to be completed, if that is what is asked.
    pub(super) argument: Option<String>,
}

impl Subject {
    /// The same for what is hidden and for what the server lacks.
    pub(super) fn unknown(&self) -> Fault {
        mcp::unknown(self.list, &self.name, self.is_modern)
    }
}

pub(super) fn check(
    io: &mut Io,
    rights: &ServerRights,
    mut message: Message,
) -> Result<(Message, Option<Subject>), Fault> {
    let unclear =
        |doubt| Fault::new(code::INVALID_REQUEST, format!("the message cannot be read with certainty: {doubt}"));
    check_keys(message.members(&[]), &["id", "method", "params"]).map_err(unclear)?;
    check_keys(message.members(&["params"]), &["name", "uri", "ref", "notifications"]).map_err(unclear)?;
    check_keys(message.members(&["params", "ref"]), &["type", "name", "uri"]).map_err(unclear)?;
    check_keys(message.members(&["params", "notifications"]), &["resourceSubscriptions"]).map_err(unclear)?;
    let method = message.method();
    // What we do not know might run a tool. So might a call with no id, which nobody could be refused.
    let is_known = match message.kind() {
        Kind::Request => method != Method::Other,
        Kind::Notification => method.name().starts_with("notifications/"),
        Kind::Response => true,
    };
    if !is_known {
        return Err(Fault::new(code::METHOD_NOT_FOUND, "Method not found"));
    }
    mcp::edit_items(&mut message, &["params", "notifications", "resourceSubscriptions"], |uri| {
        uri.as_str().is_some_and(|uri| rights.allows(&uri)).then(|| uri.text().into())
    });
    let Some((place, list)) = mcp::subject_of(&message).filter(|(_, list)| *list != Method::ListTasks) else {
        return Ok((on_one_line(message), None));
    };
    let missing = || Fault::new(code::INVALID_PARAMS, format!("{} must be a string", place.join(".")));
    let subject = Subject {
        list,
        name: message.string(place).ok_or_else(missing)?.into(),
        is_modern: mcp::is_modern(&message),
        argument: message
            .string(&["params", "argument", "name"])
            .filter(|_| method == Method::Complete)
            .map(Into::into),
    };
    // A reference may hold both a name and a URI, and a server may go by either.
    let others = ["name", "uri"].into_iter().filter_map(|key| message.string(&["params", "ref", key]));
    if !rights.allows(&subject.name) || !others.into_iter().all(|name| rights.allows(&name)) {
        io.log_refusal("refused a call", &format!("no role of its caller allows {:.200} (--access)", subject.name));
        return Err(subject.unknown());
    }
    Ok((on_one_line(message), Some(subject)))
}
