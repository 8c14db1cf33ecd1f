//! A whole list of servers, the hosts in its sandbox rules, and its references to callers' secrets.

#![no_main]

extern crate self as mcp_bridge_process;

mod host;
mod input;

use std::collections::{BTreeMap, BTreeSet};

use config::personal::{Credentials, secret_names, with_secrets};
use config::sandbox_rules::{Destination, destination};
use config::server_list::{self, EntryState, EntryTransport, ListContext, ListedServer};
use host::files::{FOLDER, saved};
use host::*;

/// A file's name tells its syntax and its editor.
const FILES: [&str; 6] = ["mcp.json", "mcp.yaml", "config.toml", ".mcp.json", ".claude.json", ".gemini/settings.json"];
/// The value of `${TOKEN}`.
const SECRET: &str = "kept-out-of-messages";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match input::split(&String::from_utf8_lossy(bytes)) {
        (file, [text, settings]) if FILES.contains(&file) => list(file, text, settings),
        ("hosts", [grants, host]) => hosts(input::lines(grants), host),
        ("secrets", [value, _]) => secrets(value),
        _ => {}
    }
});

fn list(file: &str, text: &str, settings: &str) {
    saved(".claude.json", "{}");
    saved(".claude/settings.json", if settings.is_empty() { "{}" } else { settings });
    saved(".env", "FROM_FILE=1");
    let context = ListContext { workspace: Some(FOLDER.clone()), variables: vec![("TOKEN".into(), SECRET.into())] };
    let Ok(entries) = server_list::read(&saved(file, text), &context) else { return };
    assert_eq!(BTreeSet::from_iter(entries.iter().map(|entry| &entry.name)).len(), entries.len());
    for entry in entries {
        let mut messages = entry.warnings;
        match entry.state {
            EntryState::On(listed) => server(&listed),
            EntryState::Off(cause) | EntryState::Skipped(cause) | EntryState::Wrong(cause) => messages.push(cause),
        }
        assert!(text.contains(SECRET) || !messages.concat().contains(SECRET), "{messages:?}");
    }
}

fn server(server: &ListedServer) {
    for glob in server.tools.allowed.iter().flatten().chain(&server.tools.denied) {
        mcp_bridge_common::check_tool_glob(glob).unwrap();
    }
    let (private, public) = match &server.transport {
        EntryTransport::Program(program) => {
            if let Ok(Some(rules)) = &program.sandbox.rules {
                assert!(rules.denied_hosts.is_empty() || rules.ports.is_empty(), "a port leads round a denial");
                assert!(!rules.denied_hosts.iter().any(|pattern| rules.grants_host(&pattern.replace('*', "a"), 443)));
            }
            (&program.env, &program.command[..])
        }
        EntryTransport::Endpoint(endpoint) => (&endpoint.headers, std::slice::from_ref(&endpoint.url)),
    };
    assert_eq!(public.iter().flat_map(|text| secret_names(text)).next(), None, "others could see that secret");
    let asked = if let Some(Credentials::Secrets(names)) = &server.credentials { &names[..] } else { &[] };
    let used = BTreeSet::from_iter(private.iter().flat_map(|(_, value)| secret_names(value)));
    assert!(used.iter().eq(asked), "callers are asked for {asked:?}, and not for {used:?}");
}

fn hosts(texts: [&str; 2], host: &str) {
    let [Some(one), Some(other)] = texts.map(grant) else { return };
    for port in [one.port, other.port, Some(1)].into_iter().flatten() {
        let is_in_both = one.covers(host, port) && other.covers(host, port);
        assert!(is_in_both || !one.intersection(&other).is_some_and(|both| both.covers(host, port)));
    }
}

fn grant(text: &str) -> Option<HostGrant> {
    let Ok(Destination::Host(grant)) = destination(text) else { return None };
    assert_eq!(grant.pattern.matches('*').count(), text.matches('*').count(), "{grant} has a wildcard of its own");
    assert_eq!(destination(&grant.to_string()), Ok(Destination::Host(grant.clone())));
    Some(grant)
}

/// Exactly the references that are named get filled, each once.
fn secrets(value: &str) {
    let filled = |secret: fn(&str) -> String| {
        with_secrets(value, &BTreeMap::from_iter(secret_names(value).map(|name| (name.into(), secret(name)))))
    };
    assert_eq!(with_secrets(value, &BTreeMap::new()), value);
    assert_eq!(filled(|name| format!("${{caller:{name}}}")), value);
    assert_eq!(filled(|name| format!("${{caller:{name}}}!")).len(), value.len() + secret_names(value).count());
}
