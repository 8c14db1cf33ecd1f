//! Following a server to another URL, and trying again.

use std::time::Duration;

use mcp_bridge_common::Backoff;
use mcp_bridge_common::url::{ServerUrl, UrlError};

fn resolve(given: &str, reference: &str) -> Result<String, UrlError> {
    ServerUrl::parse(given).unwrap().resolve(reference)
}

#[test]
fn a_redirect_may_change_the_scheme_only_to_stay_on_https_or_to_reach_it() {
    for (given, named, resolved) in [
        ("https://a.test/mcp/", "http://a.test/mcp", Some("https://a.test/mcp")),
        ("https://a.test:8443/mcp/?key=k", "http://A.test:8000/mcp", Some("https://a.test:8443/mcp?key=k")),
        ("https://[::1]/mcp/", "http://[::1]:80/mcp", Some("https://[::1]/mcp")),
        ("http://a.test/mcp", "https://a.test/mcp", Some("https://a.test/mcp")),
        ("https://a.test/mcp", "http://b.test/mcp", None),
        ("https://a.test/mcp", "//b.test/mcp", None),
        ("https://a.test/mcp", "http://a.test:1@b.test/mcp", None),
        ("https://a.test/mcp", "https://a.test:8443/mcp", None),
        ("http://a.test/mcp", "https://a.test:8443/mcp", None),
        ("http://a.test:81/mcp", "https://a.test:81/mcp", None),
    ] {
        assert_eq!(resolve(given, named).as_deref(), resolved.ok_or(&UrlError::OtherOrigin), "{named}");
    }
}

#[test]
fn a_reference_gets_those_of_our_parameters_that_it_lacks() {
    for (reference, resolved) in [
        ("", "/team/mcp?key=a%20b&flag"),
        ("next?id=1#part", "/team/next?id=1&key=a%20b&flag"),
        ("/next?key=theirs", "/next?key=theirs&flag"),
        ("//a.test", "/?key=a%20b&flag"),
    ] {
        let url = resolve("https://a.test/team/mcp?key=a%20b&flag", reference).unwrap();
        assert_eq!(url.strip_prefix("https://a.test"), Some(resolved));
    }
    assert_eq!(resolve("https://a.test", r"/\b.test"), Err(UrlError::Malformed));
}

#[test]
fn the_wait_doubles_up_to_its_limit_and_chance_takes_off_at_most_half() {
    let backoff = Backoff::up_to(Duration::from_secs(1));
    let waits = |random| [0, 1, 2, 3, 4, u32::MAX].map(|retries| backoff.delay(retries, random).as_millis());
    assert_eq!(waits(0), [50, 100, 200, 400, 500, 500]);
    assert_eq!(waits(u32::MAX), [99, 199, 399, 799, 999, 999]);
}
