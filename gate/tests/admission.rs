//! Which requests the gate lets through, and what it says to the others.

use mcp_bridge_gate::{Answer, Gate, Request, Rules, Verdict, normalize_origin};

fn loopback() -> Rules {
    Rules { hosts: Some(Vec::new()), ..Rules::default() }
}

fn keyed() -> Rules {
    Rules { api_keys: vec!["first".into(), "second".into()], ..Rules::default() }
}

fn local() -> Request<'static> {
    Request { method: "POST", host: Some("localhost:8000"), ..Request::default() }
}

fn judge(rules: Rules, request: Request) -> Verdict {
    Gate::new(rules).judge(&request, 0.0)
}

fn status(verdict: &Verdict) -> u16 {
    if let Verdict::Answer(answer) = verdict { answer.status } else { 200 }
}

fn header<'a>(verdict: &'a Verdict, name: &str) -> Option<&'a str> {
    let (Verdict::Admit { headers, .. } | Verdict::Answer(Answer { headers, .. })) = verdict;
    headers.iter().find(|(field, _)| *field == name).map(|(_, value)| value.as_str())
}

fn names_flag(verdict: &Verdict, flag: &str) -> bool {
    matches!(verdict, Verdict::Answer(Answer { status: 403, body, .. }) if body.contains(flag))
}

#[test]
fn only_loopback_and_public_hosts_pass() {
    let rules = Rules { hosts: Some(vec!["mcp.example:443".into()]), ..Rules::default() };
    let judged = |host| judge(rules.clone(), Request { host, ..local() });
    for host in ["LOCALHOST", "127.0.0.1:1", "127.9.9.9", "[::1]", "[::1]:8000", "[::ffff:127.0.0.1]", "MCP.example"] {
        assert_eq!(status(&judged(Some(host))), 200, "{host}");
    }
    for host in
        ["", "other.example", "localhost.example", "127.0.0.1.example", "localhost:1@a.example", "a.mcp.example"]
    {
        assert!(names_flag(&judged(Some(host)), "--public-host"), "{host}");
    }
    assert_eq!(status(&judged(None)), 403);
    assert_eq!(status(&judge(Rules::default(), Request { host: Some("other.example"), ..local() })), 200);
}

#[test]
fn only_local_and_listed_origins_pass_and_only_listed_ones_may_read() {
    let rules = Rules { origins: vec!["https://app.example".into()], ..loopback() };
    let judged = |origin| judge(rules.clone(), Request { origin: Some(origin), ..local() });
    for origin in ["null", "", "http://app.example", "https://app.example:8443", "http://localhost.example"] {
        assert!(names_flag(&judged(origin), "--allow-origin"), "{origin}");
    }
    for (origin, reader) in [("http://localhost:5173", None), ("https://app.example", Some("https://app.example"))] {
        let verdict = judged(origin);
        assert_eq!((status(&verdict), header(&verdict, "access-control-allow-origin")), (200, reader));
    }
}

#[test]
fn origins_are_written_as_a_browser_would() {
    assert_eq!(normalize_origin(" HTTPS://App.example:443/").as_deref(), Some("https://app.example"));
    assert_eq!(normalize_origin("http://app.example:8080").as_deref(), Some("http://app.example:8080"));
    let more_or_less =
        ["app.example", "https://", "https://*.example", "https://app.example/page", "https://me@app.example"];
    let malformed = ["https://0\n/", "https://a\u{a0}/", "https://:443", "https://a:443:443"];
    for text in more_or_less.into_iter().chain(malformed) {
        assert_eq!(normalize_origin(text), None, "{text}");
    }
}

#[test]
fn a_preflight_needs_no_key_and_a_page_can_read_its_refusal() {
    let rules = Rules { allows_any_origin: true, ..keyed() };
    let post = Request { origin: Some("https://app.example"), ..local() };
    let preflight = judge(rules.clone(), Request { method: "OPTIONS", requested_headers: Some("mcp-param-a"), ..post });
    assert_eq!((status(&preflight), header(&preflight, "access-control-allow-headers")), (204, Some("mcp-param-a")));
    let refusal = judge(rules, post);
    assert_eq!((status(&refusal), header(&refusal, "access-control-allow-origin")), (401, Some("*")));
}

#[test]
fn each_key_is_a_caller_in_either_header() {
    let caller = |authorization, api_key| match judge(keyed(), Request { authorization, api_key, ..local() }) {
        Verdict::Admit { caller, .. } => Some(caller),
        refusal => {
            assert!(status(&refusal) == 401 && header(&refusal, "www-authenticate").is_some());
            None
        }
    };
    assert_eq!(caller(Some("bearer first"), None), Some(1));
    assert_eq!(caller(None, Some("first")), Some(1));
    assert_eq!(caller(Some("Bearer wrong"), Some("second")), Some(2));
    for wrong in [None, Some("first"), Some("Basic first"), Some("Bearer "), Some("Bearer firs"), Some("Bearer FIRST")]
    {
        assert_eq!(caller(wrong, Some("")), None, "{wrong:?}");
    }
}

#[test]
fn a_caller_gets_a_second_s_burst_and_then_the_rate() {
    let mut gate = Gate::new(Rules { rate_limit: Some(10.0), ..Rules::default() });
    let mut admitted =
        |peer, now| (0..50).filter(|_| status(&gate.judge(&Request { peer, ..local() }, now)) == 200).count();
    assert_eq!([admitted(1, 0.0), admitted(2, 0.0), admitted(1, 0.3), admitted(1, 1000.0)], [10, 10, 3, 10]);
}

#[test]
fn a_limit_follows_its_key_and_says_when_to_come_back() {
    let mut gate = Gate::new(Rules { rate_limit: Some(0.1), ..keyed() });
    let mut judged = |peer, now| gate.judge(&Request { peer, api_key: Some("first"), ..local() }, now);
    assert_eq!(status(&judged(1, 0.0)), 200);
    let refusal = judged(2, 2.5);
    assert_eq!((status(&refusal), header(&refusal, "retry-after")), (429, Some("8")));
    assert_eq!(status(&judged(3, 10.0)), 200);
}

#[test]
fn a_crowd_does_not_wipe_out_a_caller_s_debt() {
    let mut gate = Gate::new(Rules { rate_limit: Some(1.0), ..Rules::default() });
    assert!((0..5000).all(|peer| status(&gate.judge(&Request { peer, ..local() }, 0.0)) == 200));
    assert_eq!(status(&gate.judge(&local(), 0.5)), 429);
}

#[test]
fn wrong_keys_run_into_the_rate_and_lock_no_good_key_out() {
    let mut gate = Gate::new(Rules { rate_limit: Some(5.0), ..keyed() });
    let mut judged = |api_key| status(&gate.judge(&Request { api_key, ..local() }, 0.0));
    let statuses = Vec::from_iter((0..2000).map(|_| judged(Some("guess"))));
    assert_eq!(statuses, [&[401; 5][..], &[429; 1995]].concat());
    assert_eq!([judged(Some("first")), judged(None)], [200, 401]);
}

#[test]
fn an_identity_follows_its_key_and_not_its_place() {
    let (both, one) = (keyed(), Rules { api_keys: vec!["second".into()], ..Rules::default() });
    assert_eq!(both.identity(2), one.identity(1));
    assert_ne!(both.identity(1), one.identity(1));
    assert_eq!([both.identity(0), both.identity(1 << 63)], [0, 1 << 63]);
}
