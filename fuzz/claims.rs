//! The claims of a token that anybody can send. No key signs it, so the most that it can reach is that refusal.

#![no_main]

#[path = "../host/src/access/tokens/claims.rs"]
mod claims;
mod input;
#[path = "../host/src/net"]
mod net {
    pub mod issuer;
}

use std::task::{Context, Poll, Waker};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use claims::Claims;
use serde_json::{Map, Value};

const ISSUER: &str = "https://login.example";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (header, [payload, path]) = input::split(&text);
    let token = [header, payload, "unsigned"].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    let shown = claims::describe(&token);
    assert!(!shown.contains(['\r', '\n', '\x1b']) && shown.chars().count() < 1600, "{shown}");

    let verifying = std::pin::pin!(Claims::verify(&token, ISSUER, &keys::KeyCache));
    let Poll::Ready(Err(error)) = verifying.poll(&mut Context::from_waker(Waker::noop())) else {
        panic!("a token with no signature was not refused")
    };
    let lacks_only_keys = matches!(error, TokenError::Unavailable(_));
    let Ok(claims) = serde_json::from_str::<Map<String, Value>>(payload) else { return assert!(!lacks_only_keys) };
    if lacks_only_keys {
        assert!(claims["iss"] == ISSUER || claims["iss"] == format!("{ISSUER}/"));
        assert!(claims["exp"].as_f64().unwrap() > 1.7e9 && !claims.contains_key("cnf"));
    }
    expect_own_groups(Claims(claims), path);
});

/// Each group is a text that the token has under that very path.
fn expect_own_groups(claims: Claims, path: &str) {
    let Some(subject) = claims.subject(path) else { return };
    let mut texts = Vec::new();
    claims.0.iter().for_each(|(name, value)| collect(name.clone(), value, &mut texts));
    assert!(subject.groups.iter().all(|group| texts.contains(&(path.into(), group))));
    assert!(claims.has(path) || texts.iter().all(|(own, _)| own != path));
}

fn collect<'a>(path: String, value: &'a Value, texts: &mut Vec<(String, &'a str)>) {
    match value {
        Value::String(text) => texts.push((path, text)),
        Value::Array(items) => texts.extend(items.iter().filter_map(|item| Some((path.clone(), item.as_str()?)))),
        Value::Object(all) => all.iter().for_each(|(name, value)| collect(format!("{path}.{name}"), value, texts)),
        _ => {}
    }
}

enum TokenError {
    Invalid(&'static str),
    Unavailable(&'static str),
}

// An issuer whose keys cannot be fetched.
mod keys {
    use jsonwebtoken::{DecodingKey, Header};

    pub struct KeyCache;

    pub struct KeySnapshot {
        pub version: u64,
    }

    impl KeyCache {
        pub fn current(&self) -> KeySnapshot {
            KeySnapshot { version: 0 }
        }

        pub async fn fresh(&self, _suffice: impl Fn(&KeySnapshot) -> bool) -> Option<KeySnapshot> {
            None
        }
    }

    impl KeySnapshot {
        pub fn candidates(&self, _header: &Header) -> Vec<DecodingKey> {
            Vec::new()
        }

        pub fn has(&self, _header: &Header) -> bool {
            false
        }
    }
}

mod access {
    pub struct Subject {
        pub groups: Vec<String>,
    }

    impl Subject {
        pub fn new(_claim: (&str, &str), groups: Vec<String>, _issued: u64) -> Self {
            Self { groups }
        }
    }
}
