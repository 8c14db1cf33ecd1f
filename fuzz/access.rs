//! The files of `--access` and `--keys`, and the rights that come of them. What is denied is never allowed.

#![no_main]

extern crate self as mcp_bridge_process;

mod host;
mod input;

use config::access::{KeyFile, Roles};
use host::files::saved;
use host::*;
use mcp_bridge_common::glob::Glob;
use mcp_bridge_common::rights::Rights;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match input::split(&String::from_utf8_lossy(bytes)) {
        (file @ ("roles.json" | "roles.yaml" | "roles.toml"), [text, question]) => roles(file, text, question),
        (file @ ("keys.json" | "keys.yaml"), [text, _]) => keys(file, text),
        ("glob", [glob, name]) => assert_eq!(Glob::allowing(glob).matches(name), matches(glob, name)),
        _ => {}
    }
});

fn roles(file: &str, text: &str, question: &str) {
    let Ok(roles) = Roles::read(&saved(file, text)) else { return };
    let [caller, group, server, name] = input::lines(question);
    let rights = roles.of(caller, &[group.into()]).rights();
    let line = serde_json::to_vec(&rights).unwrap();
    assert_eq!(mcp_bridge_common::config::from_json(&line).as_ref(), Some(&rights), "the core would get other rights");
    assert!(roles.of(caller, &[]).rights().deny.iter().all(|it| rights.deny.contains(it)), "a group lifted a denial");

    for (server, name) in rights.deny.iter().map(|pattern| halves(pattern)) {
        assert!(!rights.at(server).allows(name), "{server}/{name} is denied in so many words");
    }
    let at_server = rights.at(server);
    if at_server.allows(name) {
        assert!(!at_server.is_empty());
        expect_allowed(&rights, server, name);
    }
}

fn expect_allowed(rights: &Rights, server: &str, name: &str) {
    // Only a plain server's name shows where a pattern is to be cut.
    if server.contains('/') {
        return;
    }
    let covers = |pattern: &str, spelt: fn(&str) -> String| {
        let (of_server, of_name) = halves(pattern);
        matches(&spelt(of_server), &spelt(server)) && matches(&spelt(of_name), &spelt(name))
    };
    assert!(rights.allow.iter().any(|pattern| covers(pattern, str::to_owned)), "nothing allows it");
    assert!(!rights.deny.iter().any(|pattern| covers(pattern, str::to_ascii_lowercase)), "it is denied");
}

fn halves(pattern: &str) -> (&str, &str) {
    pattern.split_once('/').unwrap_or((pattern, pattern))
}

/// By another method than the product's: which beginnings of the name the glob so far can stand for.
fn matches(glob: &str, name: &str) -> bool {
    let name = Vec::from_iter(name.chars());
    let mut fits = Vec::from_iter((0..=name.len()).map(|length| length == 0));
    for sign in glob.chars() {
        if sign == '*' {
            (1..fits.len()).for_each(|end| fits[end] |= fits[end - 1]);
        } else {
            (1..fits.len()).rev().for_each(|end| fits[end] = fits[end - 1] && (sign == '?' || sign == name[end - 1]));
            fits[0] = false;
        }
    }
    fits[name.len()]
}

/// Each key is found by its name, and is the same once the file has been written again.
fn keys(file: &str, text: &str) {
    let Ok(file) = KeyFile::read(&saved(file, text)) else { return };
    for (place, key) in file.keys.iter().enumerate() {
        assert_eq!(file.find(&key.name), Some(place));
        assert!(!key.name.contains(':'), "it could pass for a token's subject");
        assert_eq!(key.has_expired(u64::MAX), key.expires.is_some());
        assert!(file.keys[..place].iter().all(|earlier| earlier.digest() != key.digest()));
    }
    let copy = saved("copy.json", "");
    KeyFile::edit(&copy, |new| Ok(std::mem::replace(&mut new.keys, file.keys.clone()))).unwrap();
    let [before, after] = [file, KeyFile::read(&copy).unwrap()].map(|it| serde_json::to_string(&it.keys).unwrap());
    assert_eq!(before, after);
}
