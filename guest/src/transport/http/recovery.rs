//! What to do about a call that the server has rejected with an HTTP error.

use mcp_bridge_common::config::OnError;

use super::calls::HttpCall;
use super::exchanges::Rejection;
use super::pings::UnauthorizedCall;
use super::session::Session;
use super::settings::{SessionOwnership, Settings};
use super::status;
use crate::json::Document;
use crate::wire::{Fault, Message, Method, code, header, mcp};

pub(super) enum Recovery {
    /// The server did not read the request, since it does not know the session of this generation.
    NewSession(Message, u64),
    /// The client sent no `initialize`, and the server wants one.
    Handshake(Message),
    CheckSession(UnauthorizedCall),
    FallBack {
        initialize: Message,
        refusal: Message,
        is_certain: bool,
    },
    RefreshTools(Message),
    /// With the fault, unless a refusal of this kind is an ordinary answer.
    None {
        refusal: Message,
        fault: Option<Fault>,
    },
}

pub(super) fn choose(
    settings: &Settings,
    session: &Session,
    may_fall_back: bool,
    call: &HttpCall,
    Rejection { status, error_headers, body, request }: Rejection,
) -> Option<Recovery> {
    let refusal = status::answer(&call.id, status, &body);
    let had_session = session.is_sse() || header(&request.headers, mcp::SESSION_HEADER).is_some();
    let request = Message::classify(Document::trusted(String::from_utf8(request.body).ok()?)).ok()?;
    let (code, is_opener) = (refusal.fault().map(|fault| fault.code), call.method.is_opener());
    let generation = call.generation.unwrap_or(session.generation);
    let may_start_anew = had_session && !is_opener && settings.on_error == OnError::Retry;
    // Another call's refusal may have led to the handshake since.
    let preceded_handshake = !session.is_established() || generation != session.generation;
    let lacks_handshake = !had_session && preceded_handshake && !is_opener && !call.is_sessionless();
    let is_bare_401 = status == status::UNAUTHORIZED && !error_headers.wants_credentials;
    Some(if may_start_anew && status::is_lost_session(status, &body) {
        Recovery::NewSession(request, generation)
    } else if status == 400 && lacks_handshake && status::is_lost_session(status, &body) {
        Recovery::Handshake(request)
    } else if may_start_anew && is_bare_401 && settings.sessions == SessionOwnership::Owned {
        if generation == session.generation {
            Recovery::CheckSession(UnauthorizedCall { request, refusal, generation })
        } else {
            Recovery::NewSession(request, generation)
        }
    } else if call.initialize.is_some() && may_fall_back && status::suggests_old_transport(status, &body) {
        let is_certain = matches!(status, 404 | 405) && code == Some(code::REFUSED);
        Recovery::FallBack { initialize: request, refusal, is_certain }
    } else if call.is_sessionless()
        && call.may_refresh
        && call.method == Method::CallTool
        && code == Some(code::HEADER_MISMATCH)
    {
        Recovery::RefreshTools(request)
    } else {
        // A modern server's statuses only repeat its error, and a refused opener may have a sequel.
        let is_ordinary =
            matches!(status, 400 | 404 | 405) && (is_opener || (call.is_sessionless() && code != Some(code::REFUSED)));
        Recovery::None { refusal, fault: (!is_ordinary).then(|| status::fault(status, &body)) }
    })
}
