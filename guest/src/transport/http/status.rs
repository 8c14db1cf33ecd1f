//! What an HTTP error from the server means.

use crate::wire::{Fault, Frame, Id, Message, code, excerpt};

pub(super) const ACCEPTED: u16 = 202;
pub(super) const UNAUTHORIZED: u16 = 401;
pub(super) const TOO_MANY_REQUESTS: u16 = 429;

/// Whether the same request may fare better later. A gateway's page may; the server's own error
/// is its answer.
pub(super) fn is_passing(status: u16, body: &[u8]) -> bool {
    status == TOO_MANY_REQUESTS || ((502..=504).contains(&status) && own_error(body).is_none())
}

/// The specification says 404. Servers that follow the SDKs' examples say 400 after a restart, and some say 401 or 410.
pub(super) fn is_lost_session(status: u16, body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body).to_ascii_lowercase();
    let phrases = [
        "session id",
        "session-id",
        "sessionid",
        "no session",
        "unknown session",
        "session not found",
        "session expired",
        "valid session",
        "expired session",
        "session has expired",
        "session terminated",
        "not initialized",
    ];
    let says_so = matches!(status, 400 | 401 | 404 | 410) && phrases.iter().any(|phrase| text.contains(phrase));
    // An error with an id shows that the server read the request. Then only the codes of a
    // transport count, since a tool that has run may speak of sessions too.
    match own_error(body).filter(|error| error.id().is_some()).and_then(|error| error.fault()) {
        Some(fault) => says_so && matches!(fault.code, code::INVALID_REQUEST | -32001..=-32000),
        None => status == 404 || says_so,
    }
}

/// Whether a refused `initialize` suggests the HTTP+SSE transport of 2024-11-05.
pub(super) fn suggests_old_transport(status: u16, body: &[u8]) -> bool {
    let code = own_error(body).and_then(|error| error.fault()).map(|fault| fault.code);
    matches!(status, 400 | 404 | 405 | 406 | 410 | 415 | 422 | 501)
        && !matches!(code, Some(code::UNSUPPORTED_VERSION | code::HEADER_MISMATCH))
}

/// The answer to give for a request that was rejected.
pub(super) fn answer(id: &Id, status: u16, body: &[u8]) -> Message {
    match own_error(body).filter(|_| !matches!(status, 401 | 403 | TOO_MANY_REQUESTS)) {
        Some(error) => error.with_id(id),
        None => Message::error(id, &fault(status, body)),
    }
}

pub(in crate::transport) fn fault(status: u16, body: &[u8]) -> Fault {
    let (code, hint) = match status {
        401 | 403 | 407 => (code::UNAUTHORIZED, " (unauthorized; check --auth and --header)"),
        413 => (code::TOO_LARGE, " (too large)"),
        TOO_MANY_REQUESTS => (code::OVERLOADED, " (too many requests)"),
        400..500 => (code::REFUSED, ""),
        _ => (code::BAD_REPLY, ""),
    };
    let detail = own_error(body).and_then(|error| error.fault()).map_or_else(|| excerpt(body), |fault| fault.message);
    let colon = if detail.is_empty() { "" } else { ": " };
    Fault::new(code, format!("the server answered HTTP {status}{hint}{colon}{detail}"))
}

fn own_error(body: &[u8]) -> Option<Message> {
    let error = Frame::parse(Ok(body.to_vec()), 64).entries.pop()?.ok()?;
    (error.get(&["jsonrpc"]).is_some() && error.get(&["error", "code"])?.as_i64().is_some() && error.fault().is_some())
        .then_some(error)
}
