//! What clients call themselves. None of it reads a cookie, so any web page may.

use mcp_bridge_gate::Answer;
use serde_json::json;

use crate::access::login::{LoginServer, OAuthError};
use crate::inbound::http::site::page;
use crate::inbound::http::site::visit::Visit;

pub(super) const METADATA_PATH: &str = "/.well-known/oauth-authorization-server";

/// None for another path.
pub(super) async fn serve(server: &LoginServer, visit: &Visit<'_>) -> Option<Answer> {
    let (field, header) = (|name: &str| visit.field(name), visit.header("authorization"));
    let endpoint = visit.path.strip_prefix("/oauth/").filter(|name| ["register", "token", "revoke"].contains(name));
    let outcome = match (visit.method(), endpoint) {
        (_, None) if visit.path != METADATA_PATH => return None,
        ("OPTIONS", _) => Ok((200, json!({}))),
        ("GET", None) => Ok((200, server.metadata())),
        ("POST", Some("register")) => server.register(&visit.body).map(|body| (201, body)),
        ("POST", Some("token")) => server.issue(field, header).await.map(|body| (200, body)),
        ("POST", Some("revoke")) => server.revoke(field, header).await.map(|body| (200, body)),
        _ => Ok((405, json!({ "error": "invalid_request", "error_description": "the method is not allowed" }))),
    };
    let refusal =
        |error: OAuthError| (error.status(), json!({ "error": error.code, "error_description": error.reason }));
    let (status, body) = outcome.unwrap_or_else(refusal);
    let mut answer = page::json(status, &body);
    let allowed = [("access-control-allow-origin", "*"), ("access-control-allow-headers", "authorization, *")];
    let challenge = (status == 401 && header.is_some()).then_some(("www-authenticate", r#"Basic realm="mcp-bridge""#));
    answer.headers.extend(allowed.into_iter().chain(challenge).map(|(name, value)| (name, value.into())));
    Some(answer)
}
