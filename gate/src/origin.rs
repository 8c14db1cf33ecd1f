//! `Host`, `Origin` and CORS: what keeps a web page from using a bridge that it was not meant for.

use std::net::IpAddr;

use mcp_bridge_common::url::normalize_origin;

use crate::{Headers, Request, Rules};

pub(crate) fn is_allowed_host(rules: &Rules, host: Option<&str>) -> bool {
    rules.hosts.as_ref().is_none_or(|_| host.is_some_and(|host| is_own(rules, host)))
}

pub(crate) fn is_allowed_origin(rules: &Rules, origin: &str) -> bool {
    let is_own_page = || {
        normalize_origin(origin)
            .is_some_and(|origin| origin.split_once("://").is_some_and(|(_, host)| is_own(rules, host)))
    };
    is_listed(rules, origin) || is_own_page()
}

/// A page of this machine's may call, but reads the reply only if the user named its origin.
pub(crate) fn cors_headers(rules: &Rules, request: &Request) -> Headers {
    let Some(origin) = request.origin.filter(|origin| is_listed(rules, origin)) else { return Vec::new() };
    let mut headers = vec![
        ("access-control-allow-origin", if rules.allows_any_origin { "*" } else { origin }.to_owned()),
        (
            "access-control-expose-headers",
            "Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate, Retry-After".to_owned(),
        ),
        ("vary", "Origin".to_owned()),
    ];
    if request.method == "OPTIONS" {
        // `Mcp-Param-*` has no fixed names, so whatever is asked for is allowed.
        let usual = "Authorization, Content-Type, Last-Event-ID, MCP-Protocol-Version, Mcp-Method, Mcp-Name, Mcp-Session-Id, X-API-Key";
        headers.push(("access-control-allow-headers", request.requested_headers.unwrap_or(usual).to_owned()));
        headers.push(("access-control-allow-methods", "GET, POST, DELETE, OPTIONS".to_owned()));
        headers.push(("access-control-max-age", "600".to_owned()));
    }
    headers
}

fn is_listed(rules: &Rules, origin: &str) -> bool {
    rules.allows_any_origin || normalize_origin(origin).is_some_and(|origin| rules.origins.contains(&origin))
}

fn is_own(rules: &Rules, authority: &str) -> bool {
    let name = without_port(authority);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
        || rules.hosts.iter().flatten().any(|public| without_port(public).eq_ignore_ascii_case(name))
}

fn without_port(authority: &str) -> &str {
    let has_port = |(_, port): &(&str, &str)| port.bytes().all(|digit| digit.is_ascii_digit());
    let name = authority.rsplit_once(':').filter(has_port).map_or(authority, |(name, _)| name);
    name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name)
}
