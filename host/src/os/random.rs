//! Secrets, from the system's randomness.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

pub(crate) fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    bytes
}

/// 256 bits, as text that is safe in a header or a URL.
pub(crate) fn secret() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes::<32>())
}
