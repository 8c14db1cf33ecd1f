//! Session ids that hold their session: XChaCha20-Poly1305 under a key that all replicas share.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, XNonce};
use sha2::{Digest, Sha256};

use crate::io::Io;

/// Replicas of two releases serve side by side during an upgrade, so the format has a version.
const PREFIX: &str = "v2.";
/// These were bound to a key's place in the list, which another key may take. They are only opened.
const FIRST_PREFIX: &str = "v1.";

pub(super) struct Sealer {
    /// The first seals, and any opens.
    pub(super) secrets: Vec<String>,
    /// An id opens only at a bridge for the same server.
    pub(super) audience: String,
}

impl Sealer {
    /// None without a secret.
    pub(super) fn seal(&self, io: &mut Io, caller: u64, content: &str) -> Option<String> {
        let nonce = io.random_bytes::<24>();
        let payload = Payload { msg: content.as_bytes(), aad: &self.binding(PREFIX, caller) };
        let sealed = cipher(self.secrets.first()?).encrypt(&nonce.into(), payload).ok()?;
        Some(format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat())))
    }

    /// `caller` is an identity, and `place` the number that the gate gave the same caller.
    pub(super) fn open(&self, caller: u64, place: u64, id: &str) -> Option<String> {
        let (encoded, aad) = match id.strip_prefix(FIRST_PREFIX) {
            Some(encoded) => (encoded, &self.binding("", place)),
            None => (id.strip_prefix(PREFIX)?, &self.binding(PREFIX, caller)),
        };
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk::<24>()?;
        let open = |secret: &String| cipher(secret).decrypt(&XNonce::from(*nonce), Payload { msg: sealed, aad }).ok();
        String::from_utf8(self.secrets.iter().find_map(open)?).ok()
    }

    fn binding(&self, version: &str, caller: u64) -> Vec<u8> {
        [version.as_bytes(), &caller.to_be_bytes(), self.audience.as_bytes()].concat()
    }
}

fn cipher(secret: &str) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(&Sha256::new().chain_update("mcp-bridge session id ").chain_update(secret).finalize())
}
