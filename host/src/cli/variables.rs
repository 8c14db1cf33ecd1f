//! The environment variables that several verbs know.

pub(super) const API_KEY_VARIABLE: &str = "MCP_BRIDGE_API_KEY";
/// It guards npm's mcp-proxy, and must still hold when the bridge takes that one's place.
pub(super) const FOREIGN_KEY_VARIABLE: &str = "MCP_PROXY_API_KEY";
pub(super) const LOGIN_SECRET_VARIABLE: &str = "MCP_BRIDGE_LOGIN_CLIENT_SECRET";
pub(super) const STORE_KEY_VARIABLE: &str = "MCP_BRIDGE_LOGIN_STORE_KEY";
pub(super) const SECRET_VARIABLE: &str = "MCP_BRIDGE_SECRET";

/// A variable that is set to something.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
