//! No line passes a plugin without its verdict, and a request gets one answer whatever the verdict is.

use mcp_bridge_guest::machine::{Chunk, Event, FailureKind};
use serde_json::json;

use super::{GRANT, assert_fails, relay, relay_through};
use crate::support::messages::{call, result};
use crate::support::plugin::{AFTER_STDERR, AFTER_STDOUT, BEFORE_STDIN, Verdict};
use crate::support::{Channel, Host, Random, STDIO, seconds, seeds};

fn with_plugin() -> (Host, Channel) {
    relay_through(json!({"kind": "plugin", "grant": GRANT, "name": "guard"}))
}

fn give(host: &mut Host, verdict: Verdict, text: &str) {
    host.feed(host.channel_of(GRANT), verdict.frame(text));
}

#[test]
fn each_line_goes_to_its_hook_and_waits_for_the_verdict() {
    let (mut host, child) = with_plugin();
    host.say(STDIO, "in");
    host.say(child, "out");
    host.step(vec![Event::Diagnostics(Chunk { channel: child, bytes: "error\n".into() })]);
    host.advance(seconds(100.0));
    let hooks = [(BEFORE_STDIN, "in"), (AFTER_STDOUT, "out"), (AFTER_STDERR, "error")];
    assert_eq!(host.plugin_lines(host.channel_of(GRANT)), hooks.map(|(hook, line)| (hook, line.into())));
    assert!(!host.has_output(child) && !host.has_output(STDIO));
    give(&mut host, Verdict::Pass, "");
    assert_eq!([host.read(child), host.read(STDIO)], ["in\n", ""]);
    give(&mut host, Verdict::Replace, "changed");
    assert_eq!(host.read(STDIO), "changed\n");
}

#[test]
fn verdicts_apply_in_order_however_their_frames_are_cut() {
    let frames = [
        Verdict::Pass.frame(""),
        Verdict::Replace.frame(&call(2, "other").to_string()),
        Verdict::Answer.frame(r#"{"from":"plugin"}"#),
        Verdict::Refuse.frame("not today"),
        Verdict::Failed.frame("trapped"),
    ];
    for seed in seeds() {
        let (mut host, child) = with_plugin();
        (1..=5).for_each(|id| host.say(STDIO, call(id, "tool")));
        let plugin = host.channel_of(GRANT);
        Random(seed).split(&frames.concat()).into_iter().for_each(|piece| host.feed(plugin, piece));
        assert_eq!(host.messages(child), [call(1, "tool"), call(2, "other")]);
        let [answered, refused, failed] = host.messages(STDIO).try_into().unwrap();
        assert_eq!(answered, result(&json!(3), json!({"from": "plugin"})));
        assert_fails(&refused, 4, "the plugin guard refused the message: not today");
        assert_fails(&failed, 5, "the plugin guard trapped");
    }
}

#[test]
fn a_verdict_that_breaks_its_rule_fails_the_call() {
    for (verdict, text, cause) in [
        (Verdict::Replace, &*call(2, "tool").to_string(), "kind, method or id"),
        (Verdict::Replace, "not JSON", "something that is none"),
        (Verdict::Answer, "[]", "no JSON object"),
    ] {
        let (mut host, child) = with_plugin();
        host.say(STDIO, call(1, "tool"));
        give(&mut host, verdict, text);
        assert_fails(&host.only(STDIO), 1, cause);
        assert!(!host.has_output(child));
    }
}

#[test]
fn a_refused_result_reaches_the_client_as_an_error() {
    let (mut host, child) = with_plugin();
    host.say(child, result(&json!(1), json!({"text": "secret"})));
    give(&mut host, Verdict::Refuse, "it leaks");
    assert_fails(&host.only(STDIO), 1, "it leaks");
}

#[test]
fn a_failed_channel_fails_what_waits_and_the_next_line_opens_another() {
    let (mut host, child) = with_plugin();
    host.say(STDIO, call(1, "tool"));
    let first = host.channel_of(GRANT);
    host.feed(first, &Verdict::Refuse.frame("cut off")[..7]);
    host.fail(first, FailureKind::Broken);
    assert_fails(&host.only(STDIO), 1, "out of reach");
    host.say(STDIO, call(2, "tool"));
    assert_ne!(host.channel_of(GRANT), first);
    give(&mut host, Verdict::Pass, "");
    assert_eq!(host.only(child), call(2, "tool"));
}

#[test]
fn a_childs_last_line_gets_its_verdict_before_the_exit() {
    let (mut host, child) = with_plugin();
    host.say(child, "last");
    host.crash(child);
    assert_eq!(host.exit_code, None);
    give(&mut host, Verdict::Pass, "");
    assert_eq!((host.read(STDIO), host.exit_code), ("last\n".into(), Some(3)));
}

#[test]
fn calls_meet_the_plugins_in_their_order_and_results_in_reverse() {
    let plugins = [1, 2].map(|grant| json!({"kind": "plugin", "grant": grant}));
    let (mut host, child) = relay(json!({"interceptors": plugins}));
    for (from, to, grants, expected) in [(STDIO, child, [1, 2], "line 1 2\n"), (child, STDIO, [2, 1], "line 2 1\n")] {
        host.say(from, "line");
        for grant in grants {
            let plugin = host.channel_of(grant);
            let [(_, line)] = host.plugin_lines(plugin).try_into().unwrap();
            host.feed(plugin, Verdict::Replace.frame(&format!("{line} {grant}")));
        }
        assert_eq!(host.read(to), expected);
    }
}
