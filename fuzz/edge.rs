//! All that a replica starts from: its variables, its list of servers, the memo, and a sealed id with its cookies.

#![no_main]

#[path = "../guest/src/transport/http/cookies.rs"]
mod cookies;
#[path = "../guest/src/edge/environment.rs"]
mod environment;
mod input;
mod io;
#[path = "../guest/src/json/mod.rs"]
mod json;
#[path = "../guest/src/map.rs"]
mod map;
#[path = "../guest/src/edge/memo.rs"]
mod memo;
#[path = "../guest/src/edge/seal.rs"]
mod seal;
#[path = "../guest/src/edge/server_list.rs"]
mod server_list;
#[path = "../guest/src/edge/target.rs"]
mod target;

use cookies::Jar;
use environment::Environment;
use io::{Instant, Io};
use memo::Memo;
use reqwest::Url;
use seal::Sealer;
use target::Target;

const NOW: Instant = Instant::from_secs(1_000_000_000);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match input::split(&String::from_utf8_lossy(bytes)) {
        ("variables", [text, reference]) => variables(&input::variables(text), reference),
        ("memo", [text, _]) => memo(text),
        ("seal", [content, change]) => sealed(content, change),
        ("cookies", [fields, _]) => cookies(fields),
        _ => {}
    }
});

fn variables(variables: &[(String, String)], reference: &str) {
    let Ok(Environment { gate, targets, members, .. }) = Environment::read(variables) else { return };
    let value = |name| variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str());
    if let Some(gate) = gate.filter(|_| targets.iter().any(Target::has_credentials)) {
        let has_key = gate.rules.has_named_keys || gate.rules.api_keys.iter().any(|key| !key.is_empty());
        assert!(has_key || value("MCP_BRIDGE_NO_AUTH").is_some(), "anybody could use the credentials");
    }
    for glob in value("MCP_BRIDGE_DENY_TOOL").unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty())
    {
        assert!(members.iter().all(|(_, config)| config.policy.deny_tools.iter().any(|it| it == glob)), "{glob}");
    }
    for target in targets {
        assert!(target.headers.iter().all(|(name, value)| !format!("{name}{value}").contains(['\r', '\n', '\0'])));
        // The runtime's parser decides where a request goes.
        let host = |url: String| Url::parse(&url).ok().map(|url| url.host_str().map(String::from));
        if let Some((own, next)) = host(target.name()).zip(target.resolve(Some(reference)).ok().and_then(host)) {
            assert_eq!(own, next, "the credentials would go to another host");
        }
    }
}

/// One that holds is left alone, and any other is replaced by one that does.
fn memo(text: &str) {
    let memo = Memo::new(Some(text));
    memo.learn(NOW, true);
    match memo.take_update() {
        Some(update) => {
            assert_eq!((memo.has_sessions(NOW), Memo::new(Some(&update)).has_sessions(NOW)), (None, Some(true)))
        }
        None => assert!(memo.has_sessions(NOW).is_some()),
    }
}

fn sealed(content: &str, change: &str) {
    let sealer = |audience: &str| Sealer { secrets: vec!["new".into(), "old".into()], audience: audience.into() };
    let id = sealer("ours").seal(&mut Io, 1, content).unwrap();
    assert_eq!(sealer("ours").open(1, 1, &id).as_deref(), Some(content));
    assert_eq!(sealer("ours").open(2, 1, &id), None);
    assert_eq!(sealer(change).open(1, 1, &id).is_some(), change == "ours");
    let other = input::changed(&id, change);
    assert_eq!(sealer("ours").open(1, 1, &other).is_some(), other == id);
}

/// The next replica sends the same header.
fn cookies(fields: &str) {
    let (mut jar, mut next) = (Jar::default(), Jar::default());
    jar.store(NOW, 0, &fields.split('\n').map(|field| ("set-cookie".into(), field.into())).collect());
    let Some(header) = jar.header(NOW) else { return };
    assert!(header.is_ascii() && !header.contains(char::is_control), "{header:?}");
    next.restore(NOW, &header);
    assert_eq!(next.header(NOW), Some(header));
}
