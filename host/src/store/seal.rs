//! Encrypts a value for one purpose, so that nobody can read it, change it, or use it for another.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use ring::hmac::{self, HMAC_SHA256};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::os::clock::now_seconds;
use crate::os::random;

const SALT: usize = 16;

pub(crate) struct Seal(hmac::Key);

impl Seal {
    pub(super) fn new(secret: &str) -> Self {
        Self(hmac::Key::new(HMAC_SHA256, secret.as_bytes()))
    }

    /// Safe in a URL, a cookie or a form. `expiry` is in seconds since the Unix epoch.
    pub(crate) fn close(&self, purpose: &str, value: &impl Serialize, expiry: u64) -> String {
        let (salt, mut bytes) = (random::bytes::<SALT>(), serde_json::to_vec(&(expiry, value)).expect("it is data"));
        let (key, nonce) = self.key(&salt);
        key.seal_in_place_append_tag(nonce, Aad::from(purpose), &mut bytes).expect("it is short");
        BASE64_URL_SAFE_NO_PAD.encode([&salt, &bytes[..]].concat())
    }

    /// None once it has expired.
    pub(crate) fn open<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        self.open_with_expiry(purpose, text).filter(|(expiry, _)| *expiry > now_seconds()).map(|(_, value)| value)
    }

    pub(crate) fn open_with_expiry<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<(u64, T)> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim()).ok()?;
        let (salt, sealed) = bytes.split_at_mut_checked(SALT)?;
        let (key, nonce) = self.key(salt);
        serde_json::from_slice(key.open_in_place(nonce, Aad::from(purpose), sealed).ok()?).ok()
    }

    /// A name that is always the same for `value`, and tells nothing of it.
    pub(crate) fn name(&self, value: &impl Serialize) -> String {
        let message = [b"name ", &serde_json::to_vec(value).expect("it is data")[..]].concat();
        const_hex::encode(&hmac::sign(&self.0, &message).as_ref()[..16])
    }

    /// Anybody can have values sealed without number, so each gets a key of its own, and no nonce comes twice.
    fn key(&self, salt: &[u8]) -> (LessSafeKey, Nonce) {
        let bytes = hmac::sign(&self.0, &[b"seal ", salt].concat());
        let key = UnboundKey::new(&CHACHA20_POLY1305, bytes.as_ref()).expect("both have 32 bytes");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key(Default::default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_unchanged_in_time_and_for_its_purpose() {
        let seal = Seal::new("one");
        let text = seal.close("session", &7, u64::MAX);
        assert_eq!(seal.open("session", &text), Some(7));
        assert_eq!(seal.open::<u8>("client", &text), None);
        assert_eq!(Seal::new("two").open::<u8>("session", &text), None);
        assert_eq!(seal.open::<u8>("session", &seal.close("session", &7, 1)), None);
        for place in 0..text.len() {
            let mut changed = text.clone();
            changed.replace_range(place..=place, if &text[place..=place] == "A" { "B" } else { "A" });
            assert_eq!(seal.open::<u8>("session", &changed).or(seal.open("session", &text[..place])), None);
        }
    }
}
