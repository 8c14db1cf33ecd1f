//! What a URL says of itself, with no name server involved.

use std::net::IpAddr;

use reqwest::Url;

pub(crate) fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Without the parts that may be credentials.
pub(crate) fn bare(url: &Url) -> String {
    url.origin().ascii_serialization() + if url.path() == "/" { "" } else { url.path() }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    url.domain() == Some("localhost") || literal(url).is_some_and(|address| address.to_canonical().is_loopback())
}

/// Whether what is sent there is safe from others on the network.
pub(crate) fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// The host, if it is written as an address.
pub(crate) fn literal(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_and_loopback_are_secure() {
        let secure = |url| is_secure(&Url::parse(url).unwrap());
        assert!(["https://example.com", "http://LOCALHOST:1", "http://[::1]"].into_iter().all(secure));
        let others = ["http://example.com", "http://localhost.example.com", "http://localhost@example.com"];
        assert!(!others.into_iter().chain(["file://localhost/a", "javascript:a"]).any(secure));
    }
}
