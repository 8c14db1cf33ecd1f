//! An OAuth issuer's identifier, and where its metadata is. Logging in and checking tokens both need them.

use reqwest::Url;

/// Libraries add or drop a final slash, and either form leads to the same metadata.
pub(crate) fn is_same_issuer(one: &str, other: &str) -> bool {
    one.strip_suffix('/').unwrap_or(one) == other.strip_suffix('/').unwrap_or(other)
}

/// The places of RFC 8414 and OpenID Connect, in the order that MCP gives them.
pub(crate) fn metadata_urls(issuer: &Url) -> Vec<String> {
    let (origin, path) = (issuer.origin().ascii_serialization(), issuer.path().trim_end_matches('/'));
    let mut urls = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    urls.dedup();
    urls
}
