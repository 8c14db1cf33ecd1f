//! A client's `traceparent`, and the lines in which a core reports to the host. The core may be anybody's.

#![no_main]

mod input;
mod io;
#[path = "../host/src/telemetry/activity/report.rs"]
mod report;
#[path = "../host/src/telemetry"]
mod telemetry {
    pub mod redaction;
}
#[path = "../guest/src/reports/trace.rs"]
mod trace;

use report::Report;
use reqwest::Url;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match input::split(&String::from_utf8_lossy(bytes)) {
        ("traceparent", [text]) => traceparent(text),
        ("report", [line]) => report(line),
        _ => {}
    }
});

fn traceparent(text: &str) {
    let Some(parent) = trace::parse(text) else { return };
    // It goes into JSON and into headers as it is.
    assert!(parent.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'));
    assert!(parent.split('-').map(str::len).eq([2, 32, 16, 2]));
    let child = trace::child(&mut io::Io, Some(parent), 0.5);
    assert_eq!(trace::parse(&child), Some(&*child));
    assert_eq!(child.split('-').nth(1), parent.split('-').nth(1), "it is in another trace");
}

fn report(line: &str) {
    let Ok(Report::Request(request)) = serde_json::from_str(line) else { return };
    _ = (request.named(), request.own_method(), request.trace_id());
    if let Some(url) = request.shown_subject().filter(|it| it.contains("://")).and_then(|it| Url::parse(&it).ok()) {
        assert_eq!((url.password(), url.query()), (None, None), "the audit would show a credential");
    }
}
