//! Lets jsonwebtoken check signatures with ring, which TLS has brought in already.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::signature::{Error, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use ring::signature::{
    self as scheme, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};

static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: |algorithm, key| Ok(Box::new(RingVerifier(*algorithm, key.clone()))),
    key_utils: KeyUtils::new_unimplemented(),
};

pub(super) fn install() {
    _ = PROVIDER.install_default();
}

struct RingVerifier(Algorithm, DecodingKey);

impl JwtVerifier for RingVerifier {
    fn algorithm(&self) -> Algorithm {
        self.0
    }
}

impl Verifier<Vec<u8>> for RingVerifier {
    /// HMAC is left out: a key that an issuer publishes is no secret.
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), Error> {
        let rsa = |parameters: &RsaParameters| {
            let DecodingKeyKind::RsaModulusExponent { n, e } = self.1.kind() else { return false };
            // Some issuers leave the sign byte on, which ring refuses.
            let n = n.strip_prefix(&[0]).unwrap_or(n);
            RsaPublicKeyComponents { n, e: e.as_slice() }.verify(parameters, message, signature).is_ok()
        };
        let curve = |algorithm: &'static dyn VerificationAlgorithm| {
            let point = self.1.try_get_as_bytes();
            point.is_ok_and(|point| UnparsedPublicKey::new(algorithm, point).verify(message, signature).is_ok())
        };
        let is_genuine = match self.0 {
            Algorithm::RS256 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA256),
            Algorithm::RS384 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA384),
            Algorithm::RS512 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA512),
            Algorithm::PS256 => rsa(&scheme::RSA_PSS_2048_8192_SHA256),
            Algorithm::PS384 => rsa(&scheme::RSA_PSS_2048_8192_SHA384),
            Algorithm::PS512 => rsa(&scheme::RSA_PSS_2048_8192_SHA512),
            Algorithm::ES256 => curve(&scheme::ECDSA_P256_SHA256_FIXED),
            Algorithm::ES384 => curve(&scheme::ECDSA_P384_SHA384_FIXED),
            Algorithm::EdDSA => curve(&scheme::ED25519),
            _ => false,
        };
        is_genuine.then_some(()).ok_or_else(Error::new)
    }
}
