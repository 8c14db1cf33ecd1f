//! The HTTP requests that the host reads itself: those for its pages, and those of a confined server to its proxy.

#![no_main]

mod input;
#[path = "../host/src/sandbox/request_target.rs"]
mod request_target;
#[path = "../host/src/inbound/http/site/visit.rs"]
mod visit;

use std::time::Duration;

use hyper::{Method, Request, Uri};
use visit::Visit;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match input::split(&String::from_utf8_lossy(bytes)) {
        ("proxy", [uri, _]) => [Method::GET, Method::CONNECT].iter().for_each(|method| proxied(method, uri)),
        ("form", [others, value]) => form(others, value),
        ("cookie", [others, host]) => cookie(others, host),
        _ => {}
    }
});

/// What is sent on names the origin that was judged, and no other.
fn proxied(method: &Method, uri: &str) {
    let Ok(uri) = Uri::try_from(uri) else { return };
    let Some(origin) = request_target::origin(method, &uri) else { return };
    assert_eq!(origin.as_str(), format!("{}/", origin.origin().ascii_serialization()), "{uri}");
    if let Ok(direct) = request_target::onward(&uri, &origin, false) {
        assert!(direct.authority().is_none() && direct.path().starts_with('/'), "{direct}");
    }
    if let Ok(onward) = request_target::onward(&uri, &origin, true) {
        assert_eq!(onward.authority().unwrap(), origin.authority(), "{uri}");
    }
}

/// No other field can take the place of one.
fn form(others: &str, value: &str) {
    let (head, ()) = Request::post("/?state=of-the-query").body(()).unwrap().into_parts();
    let own = form_urlencoded::Serializer::new(String::new()).append_pair("state", value).finish();
    let visit = Visit::new(&head, format!("{others}&{own}").into(), false);
    let is_repeated = form_urlencoded::parse(others.as_bytes()).any(|(name, _)| name == "state");
    assert_eq!(visit.field("state"), Some(value).filter(|_| !is_repeated && !value.is_empty()));
    assert_eq!(visit.has_field("state"), is_repeated || !value.is_empty());
}

/// A cookie that we set is found again, whatever the host's other sites have set.
fn cookie(others: &str, host: &str) {
    let head = |cookies: &str| {
        let request = Request::get("/").header("host", host).header("cookie", cookies).body(());
        request.ok().map(|request| request.into_parts().0)
    };
    let Some(first) = head(others) else { return };
    let first = Visit::new(&first, Default::default(), true);
    let (_, line) = first.set_cookie("session", "ours", Duration::ZERO);
    let second = head(&format!("{others}; {}", line.split_once(';').unwrap().0)).unwrap();
    let found = Visit::new(&second, Default::default(), true);
    assert_eq!(found.cookie("session"), first.cookie("session").or(Some("ours")));
}
