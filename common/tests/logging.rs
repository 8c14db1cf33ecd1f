//! What is kept out of the log: secrets, and floods.

use std::time::Duration;

use mcp_bridge_common::Throttle;
use mcp_bridge_common::redaction::redact;

#[test]
fn secrets_that_overlap_are_redacted_whole_in_any_order() {
    for (text, secrets, expected) in [
        ("acme-prod, acme-prod_9f8e7d6c.", ["acme-prod", "acme-prod_9f8e7d6c"], "***, ***."),
        ("key 9f8e-acme-prod-7d6c!", ["acme-prod", "9f8e-acme-prod-7d6c"], "key ***!"),
        ("é123456789é", ["123456", "456789é"], "é***"),
        ("abcabcabc", ["abcabc", "absent"], "***"),
        ("short, 12345", ["short", "12345"], "short, 12345"),
    ] {
        assert_eq!(redact(text, secrets), expected);
        assert_eq!(redact(text, secrets.into_iter().rev()), expected);
    }
}

#[test]
fn a_secret_that_an_excerpt_cuts_short_is_redacted() {
    assert_eq!(redact("got sk-12345678… and sk-1234", ["sk-1234567890"]), "got ***… and sk-1234");
}

#[test]
fn a_flood_of_one_kind_is_counted_and_hides_no_other_kind() {
    let mut throttle = Throttle::new();
    let mut admit = |seconds, kind: &str| throttle.admit(Duration::from_secs(seconds), kind, || kind.into());
    assert_eq!((0..2000).filter_map(|number| admit(1, &format!("wrong key {number}"))).count(), 3);
    assert_eq!(admit(2, "wrong host").unwrap(), "wrong host (refusals not logged before this one: 1997)");
    assert_eq!(admit(11, "wrong key 1").unwrap(), "wrong key 1");
}
