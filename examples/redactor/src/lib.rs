//! Redacts secrets from all that a server says. Its config may add `patterns`, which are regular
//! expressions, and `secrets`, which are plain texts.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use exports::mcp_bridge::plugin::hooks::{Guest, Verdict};
use regex::Regex;
use serde_json::{Map, Value};

wit_bindgen::generate!({ path: "../../wit/plugin" });

const REDACTED: &str = "[redacted]";

const WELL_KNOWN: [&str; 7] = [
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
    r"(?-u:\b)(?:AKIA|ASIA)[A-Z0-9]{16}",                            // AWS
    r"(?-u:\b)(?:gh[pousr]|github_pat)_[A-Za-z0-9_]{30,}",           // GitHub
    r"(?-u:\b)xox[a-z]-[A-Za-z0-9-]{10,}",                           // Slack
    r"(?-u:\b)sk[-_][A-Za-z0-9_-]{20,}",                             // Many APIs
    r"(?-u:\b)eyJ[A-Za-z0-9_-]+\.eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+", // A JWT
    r"(?-u:\b)[Bb]earer [A-Za-z0-9._~+/=-]{20,}",
];

static SECRETS: OnceLock<Regex> = OnceLock::new();

struct Redactor;

export!(Redactor);

impl Guest for Redactor {
    fn configure(config: String) -> Result<(), String> {
        let mut patterns = WELL_KNOWN.map(String::from).to_vec();
        for (key, value) in serde_json::from_str::<Map<String, Value>>(&config).map_err(|error| error.to_string())? {
            let texts: Vec<String> =
                serde_json::from_value(value).map_err(|_| format!("`{key}` must be a list of texts"))?;
            match key.to_lowercase().as_str() {
                "patterns" => patterns.extend(texts),
                "secrets" => patterns.extend(texts.iter().map(|text| regex::escape(text))),
                _ => return Err(format!("`{key}` is neither `patterns` nor `secrets`")),
            }
        }
        let each = patterns.iter().map(|pattern| format!("(?:{pattern})"));
        let secrets = Regex::new(&Vec::from_iter(each).join("|")).map_err(|_| "a pattern is no regular expression")?;
        if secrets.is_match("") {
            return Err("a pattern or secret is empty, or matches what is".into());
        }
        SECRETS.get_or_init(|| secrets);
        Ok(())
    }

    fn before_stdin(_: String) -> Verdict {
        Verdict::Pass
    }

    fn after_stdout(line: String) -> Verdict {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&line).is_ok();
        verdict(&line, if is_json { redact_strings(&line).into() } else { redact_line(&line) })
    }

    fn after_stderr(line: String) -> Verdict {
        verdict(&line, redact_line(&line))
    }
}

fn verdict(line: &str, clean: Cow<str>) -> Verdict {
    if clean == line { Verdict::Pass } else { Verdict::Replace(clean.into_owned()) }
}

fn redact(text: &str) -> Cow<'_, str> {
    SECRETS.get().expect("configure comes first").replace_all(text, REDACTED)
}

/// A key that is printed spans lines.
fn redact_line(line: &str) -> Cow<'_, str> {
    static IS_IN_KEY: AtomicBool = AtomicBool::new(false);
    let was_in_key = IS_IN_KEY.load(Relaxed);
    let opens_key = line.contains("-----BEGIN") && line.trim_end().ends_with("PRIVATE KEY-----");
    IS_IN_KEY.store((was_in_key || opens_key) && !line.contains("-----END"), Relaxed);
    if was_in_key { REDACTED.into() } else { redact(line) }
}

/// Each string is decoded, since an escape can hide a secret. All else keeps its bytes.
fn redact_strings(mut json: &str) -> String {
    let mut clean = String::with_capacity(json.len());
    while let Some(start) = json.find('"') {
        let mut end = start + 1;
        while json.as_bytes()[end] != b'"' {
            end += if json.as_bytes()[end] == b'\\' { 2 } else { 1 };
        }
        let literal = &json[start..=end];
        clean += &json[..start];
        clean += &match serde_json::from_str::<String>(literal).as_deref().map(redact) {
            Ok(Cow::Owned(changed)) => Value::from(changed).to_string().into(),
            Ok(Cow::Borrowed(_)) => literal.into(),
            // Half of a surrogate pair cannot be decoded.
            Err(_) => redact(literal),
        };
        json = &json[end + 1..];
    }
    clean + json
}
