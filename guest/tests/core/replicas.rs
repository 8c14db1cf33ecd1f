//! An edge instance, which lives for one request.

use mcp_bridge_guest::machine::FailureKind;
use serde_json::json;

use crate::support::messages::{self, LEGACY};
use crate::support::{Host, JSON, assert_took};

fn replica() -> Host {
    let secret = "s".repeat(32);
    let variables =
        [("TARGET_URL", "http://server/mcp"), ("MCP_BRIDGE_SECRET", &secret), ("MCP_BRIDGE_SERVER_ERA", "legacy")];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    Host::around(mcp_bridge_guest::for_request(&variables, &[0; 32]).unwrap())
}

fn sealed_session() -> String {
    let mut host = replica();
    let opening = host.post(None, &messages::initialize(LEGACY));
    let greeting = host.next_opened();
    host.respond(greeting, 200, &[JSON, ("mcp-session-id", "remote")]);
    host.feed(greeting, messages::initialize_result(&json!(0)).to_string());
    host.end(greeting);
    host.reply_header(opening, "mcp-session-id").unwrap().to_owned()
}

#[test]
fn a_client_that_leaves_before_its_stream_opens_takes_the_servers_stream_with_it() {
    let mut host = replica();
    let request = host.get(&sealed_session(), None);
    let upstream = host.next_opened();
    host.fail(request, FailureKind::Broken);
    assert!(host.wire(upstream).is_closed);
    assert_eq!(host.exit_code, Some(0));
}

#[test]
fn a_notification_is_still_delivered_when_its_client_has_left() {
    let mut host = replica();
    let request = host.post(Some(&sealed_session()), &messages::initialized());
    let upstream = host.next_opened();
    host.fail(request, FailureKind::Broken);
    assert!(!host.wire(upstream).is_closed);
    host.reply(upstream, 202, &[], "");
    assert_took(host.wait_for(|host| host.exit_code.is_some()), 0.0);
    assert_eq!(host.status(request), None);
}
