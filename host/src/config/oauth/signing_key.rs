//! Proving who we are with a private key, and not with a secret (RFC 7523).

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use oauth2::CsrfToken;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use crate::os::clock::now_ms;

const LIFETIME_SECONDS: u64 = 120;

#[derive(Clone)]
pub(crate) struct SigningKey {
    pair: Arc<Pair>,
    id: Option<String>,
}

enum Pair {
    Ecdsa(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

impl SigningKey {
    pub(crate) fn from_pem(pem: &str, id: Option<String>) -> Result<Self> {
        let pair = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs8(key)) => {
                let der = key.secret_pkcs8_der();
                let ecdsa = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der, &SystemRandom::new());
                ecdsa.map(Pair::Ecdsa).or_else(|_| RsaKeyPair::from_pkcs8(der).map(Pair::Rsa)).ok()
            }
            _ => None,
        };
        Ok(Self { pair: Arc::new(pair.context("`private_key_pem` must be a P-256 or RSA key in PKCS #8")?), id })
    }

    /// A JWT for one request.
    pub(crate) fn assertion(&self, client_id: &str, issuer: &str) -> Result<String> {
        let mut header = json!({ "typ": "JWT", "alg": if let Pair::Rsa(_) = *self.pair { "RS256" } else { "ES256" } });
        if let Some(id) = &self.id {
            header["kid"] = json!(id);
        }
        let (now, unique) = (now_ms() / 1000, CsrfToken::new_random().into_secret());
        let claims = json!({
            "iss": client_id, "sub": client_id, "aud": issuer, "jti": unique, "iat": now, "exp": now + LIFETIME_SECONDS,
        });
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let random = SystemRandom::new();
        let signature = match &*self.pair {
            Pair::Ecdsa(pair) => pair.sign(&random, signed.as_bytes()).map(|signature| signature.as_ref().to_vec()),
            Pair::Rsa(pair) => {
                let mut signature = vec![0; pair.public().modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).map(|()| signature)
            }
        };
        Ok(format!("{signed}.{}", BASE64.encode(signature.map_err(|_| anyhow!("cannot sign with the private key"))?)))
    }
}
