//! What decides where a confined server's package comes from: npm's and uv's settings, and a launcher's words.

#![no_main]

extern crate self as mcp_bridge_process;

#[path = "../host/src/sandbox/packages/arguments.rs"]
mod arguments;
mod host;
mod input;
#[path = "../host/src/sandbox/packages/npmrc.rs"]
mod npmrc;
#[path = "../host/src/sandbox/packages/specs.rs"]
mod specs;
#[path = "../host/src/sandbox/packages/uv_config.rs"]
mod uv_config;

use host::files::{FOLDER, saved};
use host::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match input::split(&String::from_utf8_lossy(bytes)) {
        ("npm", [file, variables, _]) => npm(file, &launch(variables)),
        ("uv", [file, variables, netrc]) => uv(file, netrc, &launch(variables)),
        ("words", [words, ..]) => options(&Vec::from_iter(words.split(' ').map(String::from))),
        ("spec", [spec, ..]) => package(spec),
        _ => {}
    }
});

fn launch(variables: &str) -> Launch {
    let env = input::variables(variables).into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    Launch { env, cwd: Some(FOLDER.clone()), sandbox: None }
}

fn npm(file: &str, launch: &Launch) {
    saved(".npmrc", file);
    let Ok(settings) = npmrc::Npmrc::read(&FOLDER, None, launch) else { return };
    let written = settings.to_text();
    for line in written.split_terminator(['\r', '\n']) {
        assert!(line.contains('=') && line.ends_with('"'), "a setting broke out of its line: {line}");
        assert!(!line.starts_with("script-shell") && !line.starts_with("node-options"), "{line}");
    }
    for registry in settings.registries().iter().filter(|registry| registry.authorization.is_some()) {
        let start = format!("//{}", registry.url.authority());
        assert!(written.lines().any(|line| line.starts_with(&start)), "{start} gets a token that is not its own");
        assert!(settings.has_credentials());
    }
}

fn uv(file: &str, netrc: &str, launch: &Launch) {
    saved(".config/uv/uv.toml", file);
    saved(".netrc", netrc);
    let Ok(settings) = uv_config::UvConfig::read(Vec::new(), launch) else { return };
    let access = settings.access();
    assert!(access.files.is_empty(), "the server chose what the fetch may read");
    assert!(access.env.iter().all(|(name, _)| name.starts_with("UV_")));
    let (_, logins) = access.home_files.iter().find(|(path, _)| path.ends_with(".netrc")).unwrap();
    for line in logins.lines() {
        let ["machine", host, "login", _, "password", _] = Vec::from_iter(line.split(' '))[..] else {
            panic!("{line}")
        };
        assert!(settings.indexes.iter().any(|index| index.url.host_str() == Some(host)), "{host} is no index");
        assert!(settings.has_credentials());
    }
}

/// They mean the same when each is written with its value attached.
fn options(words: &[String]) {
    let known = arguments::Known { switches: "-y --yes", with_value: "-p --registry" };
    let Ok(found) = known.split(words) else { return };
    assert!(!found.subject.starts_with('-') && words.ends_with(found.rest));
    assert_eq!(words[words.len() - found.rest.len() - 1], found.subject);
    let attached = |(name, value): &(&str, Option<&str>)| value.map_or(name.to_string(), |it| format!("{name}={it}"));
    let plain = Vec::from_iter(found.options.iter().map(attached).chain([found.subject.into()]));
    assert_eq!(known.split(&plain).unwrap().options, found.options);
}

/// A name is the start of its spec, and a list loses nothing but spaces.
fn package(spec: &str) {
    assert!(spec.starts_with(specs::npm_name(spec)) && specs::npm_name(spec).is_empty() == spec.is_empty());
    assert!(!specs::python_name(spec).contains('/'), "the program would lie outside its environment");
    assert_eq!(specs::python_name(&specs::requirement(spec)), specs::python_name(spec));
    let list = specs::split_requirements(spec);
    assert!(list.join(",").split(',').eq(spec.split(',').map(str::trim)));
    assert!(list.iter().all(|one| specs::split_requirements(one) == [one.as_str()]));
}

// The real files of these two do the fetching.
mod fetch {
    use std::path::PathBuf;

    pub struct RegistryAccess {
        pub hosts: Vec<crate::HostGrant>,
        pub env: Vec<(String, String)>,
        pub home_files: Vec<(PathBuf, String)>,
        pub files: Vec<PathBuf>,
    }
}

mod registry {
    pub struct Registry {
        pub url: reqwest::Url,
        pub authorization: Option<String>,
    }

    impl Registry {
        pub fn at(url: &str) -> Option<Self> {
            let mut url = crate::net::urls::web_url(url.trim())?;
            url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
            Some(Self { url, authorization: None })
        }

        pub fn has_credentials(&self) -> bool {
            self.authorization.is_some()
        }
    }
}
