//! What anybody can send to `--login`: a registration, a redirect URI, and a sealed value that they have changed.

#![no_main]

extern crate self as mcp_bridge_process;

#[path = "../host/src/access/login/clients.rs"]
mod clients;
mod host;
mod input;
#[path = "../host/src/store/seal.rs"]
mod seal;

use std::task::{Context, Poll, Waker};
use std::time::Duration;

use clients::{Client, Clients};
use host::*;
use reqwest::Url;
use seal::Seal;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match input::split(&String::from_utf8_lossy(bytes)) {
        ("register", [metadata, uri, change]) => registration(metadata, uri, change),
        ("seal", [value, purpose, change]) => sealed(value, purpose, change),
        _ => {}
    }
});

fn registration(metadata: &str, uri: &str, change: &str) {
    let options = config::login::LoginOptions { allows_private_clients: false, registration_timeout: Duration::ZERO };
    let clients = Clients::new(store::Store { seal: Seal::new("key") }, &options);
    let Some(answer) = serde_json::from_str(metadata).ok().and_then(|it| clients.register(&it).ok()) else { return };
    let (id, secret) = (answer["client_id"].as_str().unwrap(), answer["client_secret"].as_str());
    assert!(id.len() < 8000, "the id must fit in a URL");
    assert!(clients.authenticate(id, secret).is_ok());
    assert_eq!(clients.authenticate(id, None).is_ok(), secret.is_none());

    let client = find(&clients, id).unwrap();
    assert_eq!(Value::from(&client.redirect_uris[..]), answer["redirect_uris"]);
    assert!(client.redirect_uris.iter().all(|own| client.has(own)));
    let near = input::changed(&client.redirect_uris[0], change);
    for uri in client.redirect_uris.iter().map(String::as_str).chain([uri, &near]).filter(|uri| client.has(uri)) {
        expect_own(&client, uri);
    }
    let other = input::changed(id, change);
    assert_eq!(find(&clients, &other).is_some(), other.trim() == id);
}

/// A code may go only where the client said, as a browser reads it, and nobody on the way may see it.
fn expect_own(client: &Client, uri: &str) {
    let read = |uri: &str| {
        let mut url = Url::parse(uri).unwrap();
        if net::urls::is_loopback(&url) {
            _ = url.set_port(None);
        }
        url
    };
    let url = read(uri);
    assert!(client.redirect_uris.iter().any(|own| read(own) == url), "{uri} was not registered");
    assert!(url.fragment().is_none() && url.username().is_empty() && url.password().is_none(), "{uri}");
    assert!(!["javascript", "data", "file"].contains(&url.scheme()), "{uri}");
    assert!(url.scheme() != "http" || net::urls::is_loopback(&url), "{uri}");
}

fn find(clients: &Clients, id: &str) -> Option<Client> {
    let polled = std::pin::pin!(clients.find(id)).poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(found) = polled else { unreachable!("no stand-in waits") };
    found.ok()
}

fn sealed(value: &str, purpose: &str, change: &str) {
    let seal = Seal::new("key");
    let (text, open) =
        (seal.close(purpose, &value, u64::MAX), |purpose, text: &str| seal.open::<String>(purpose, text));
    assert_eq!(open(purpose, &text).as_deref(), Some(value));
    assert_eq!(open(change, &text).is_some(), change == purpose);
    assert_eq!(Seal::new("other key").open::<String>(purpose, &text), None);
    let other = input::changed(&text, change);
    assert_eq!(open(purpose, &other).is_some(), other.trim() == text);
}

// Nothing is stored or fetched.
mod store {
    use anyhow::Result;

    pub struct Store {
        pub(crate) seal: crate::Seal,
    }

    pub struct Slot;

    impl Store {
        pub fn slot(&self, _kind: &str, _key: &impl Sized) -> Slot {
            Slot
        }

        pub async fn exclusively(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
            work()
        }
    }

    impl Slot {
        pub fn read(&self) -> Result<Option<bool>> {
            Ok(None)
        }

        pub fn write(&self, _value: &bool, _expiry: u64) -> Result<()> {
            Ok(())
        }
    }
}

mod documents {
    pub struct Documents;

    impl Documents {
        pub fn new(_allows_private: bool) -> Self {
            Self
        }

        pub async fn fetch(&self, _id: &str, _url: &crate::Url, _is_known: bool) -> anyhow::Result<crate::Value> {
            anyhow::bail!("there is no network")
        }
    }
}

mod access {
    pub mod authorizations {
        pub fn hash(secret: &str) -> String {
            format!("hash of {secret}")
        }
    }
}
