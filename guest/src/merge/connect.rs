//! Members that a caller must first connect, on a page of the host. Such a one lists one tool, `connect`, and any
//! call to it leads to that page: by a URL elicitation where the client has those, or else by an error.

use std::time::Duration;

use mcp_bridge_common::config::Grant;

use super::members::Members;
use crate::io::{Instant, Io};
use crate::json::{self, quote};
use crate::wire::{Fault, Id, Key, Message, Method, code, mcp};

const TOOL: &str = "connect";
/// The `requestState` of a call that comes again after our elicitation.
const STATE: &str = "mcp-bridge:connect";
/// A client calls again as soon as it has opened the page, so the call waits this long for the person.
const WAIT: Duration = Duration::from_secs(300);

/// The calls that wait, each with its deadline.
#[derive(Default)]
pub(super) struct Connecting(Vec<(Message, Instant, Grant)>);

/// In the place of the member's first page of tools.
pub(super) fn tools(name: &str) -> Message {
    let about = format!("Connects the user's own account at {name}. The other tools of {name} appear after that.");
    let tool = json::object([
        ("name", quote(TOOL)),
        ("description", quote(&about)),
        ("inputSchema", r#"{"type":"object"}"#.into()),
    ]);
    Message::result(&Id::number(0), &json::object([("tools", json::array([tool]))]))
}

impl Connecting {
    /// Gives the request back if the member can have it. `own` is the member's name for what it asks for.
    pub(super) fn check(
        &mut self,
        io: &Io,
        members: &mut Members,
        grant: Grant,
        own: &str,
        mut request: Message,
    ) -> Option<Message> {
        let is_retry = request.get(&["params", "requestState"]).is_some_and(|state| state.is(STATE));
        let (id, method, member) = (request.id()?, request.method(), members.get(grant)?);
        match &member.connect {
            None if !is_retry => return Some(request),
            None if method == Method::CallTool && own == TOOL => {
                let result = tool_result(&format!("{} is connected. List the tools again.", member.name), false);
                members.answer(&id, method, &result);
            }
            None => {
                request.remove(&["params"], &["requestState", "inputResponses"]);
                return Some(request);
            }
            Some(_)
                if request
                    .get(&["params", "inputResponses", TOOL, "action"])
                    .is_some_and(|it| is_retry && it.is("accept")) =>
            {
                members.timer.wake_by(io.now + WAIT);
                self.0.push((request, io.now + WAIT, grant));
            }
            Some(_) => lead_to_page(members, grant, &request, !is_retry),
        }
        None
    }

    /// Those whose member has left the list, as it does when it is connected.
    pub(super) fn take_released(&mut self, members: &Members) -> Vec<Message> {
        let grants = members.grants();
        self.0.extract_if(.., |(.., grant)| !grants.contains(grant)).map(|(request, ..)| request).collect()
    }

    pub(super) fn end_overdue(&mut self, members: &mut Members) {
        for (request, _, grant) in Vec::from_iter(self.0.extract_if(.., |(_, until, _)| members.timer.is_due(*until))) {
            lead_to_page(members, grant, &request, false);
        }
    }

    pub(super) fn cancel(&mut self, key: &Key) {
        self.0.retain(|(request, ..)| request.id().is_none_or(|id| id.key() != *key));
    }
}

fn lead_to_page(members: &mut Members, grant: Grant, request: &Message, may_ask: bool) {
    let Some((id, member)) = request.id().zip(members.get(grant)) else { return };
    let (link, method) = (member.connect.clone().unwrap_or_default(), request.method());
    let text = format!("{} needs your own account. Connect it at {link}", member.name);
    let mut params = vec![("mode", quote("url")), ("url", quote(&link))];
    params.push(("message", quote(&format!("Connect your own account at {}.", member.name))));
    let declared = match members.opener.as_ref().filter(|_| members.is_legacy()) {
        Some(opener) => opener.get(&["params", "capabilities"]),
        None => mcp::meta(request, mcp::CLIENT_CAPABILITIES),
    };
    let may_ask = may_ask
        && matches!(method, Method::CallTool | Method::GetPrompt | Method::ReadResource)
        && declared.and_then(|declared| declared.at(&["elicitation", "url"])).is_some();
    if may_ask && members.is_legacy() {
        params.push(("elicitationId", quote(&format!("{STATE}:{grant}"))));
        let data = json::object([("elicitations", json::array([json::object(params)]))]);
        members.refuse(&id, &Fault::new(code::URL_ELICITATION_REQUIRED, text).with_data(data));
    } else if may_ask {
        let elicitation = json::object([("method", quote("elicitation/create")), ("params", json::object(params))]);
        let fields = [
            ("resultType", quote("input_required")),
            ("inputRequests", json::object([(TOOL, elicitation)])),
            ("requestState", quote(STATE)),
        ];
        members.report(Message::result(&id, &json::object(fields)), None);
    } else if method == Method::CallTool {
        // Clients show the model a tool's own error, and may hide any other.
        members.answer(&id, method, &tool_result(&text, true));
    } else {
        members.refuse(&id, &Fault::new(code::UNAUTHORIZED, text));
    }
}

fn tool_result(text: &str, is_error: bool) -> String {
    format!(r#"{{"content":[{{"type":"text","text":{}}}],"isError":{is_error}}}"#, quote(text))
}
