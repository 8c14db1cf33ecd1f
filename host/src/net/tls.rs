//! The cryptography behind TLS, in both directions, the roots that users add, and advice on failures.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tracing::warn;

const EXTRA_ROOTS_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

type Certificate = CertificateDer<'static>;

/// Whom a client trusts, besides the [`extra_roots`].
pub(crate) struct Trust {
    pub(crate) roots: Vec<Certificate>,
    pub(crate) has_system_roots: bool,
}

impl Trust {
    /// It offers HTTP/2.
    pub(crate) fn client_config(self) -> Result<ClientConfig> {
        let (provider, roots) = (provider(), [extra_roots(), &self.roots].concat());
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let builder = if self.has_system_roots {
            let verifier = if roots.is_empty() {
                Verifier::new(provider)
            } else {
                Verifier::new_with_extra_roots(roots, provider)
            }?;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots);
            builder.with_root_certificates(store)
        };
        let mut config = builder.with_no_client_auth();
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        Ok(config)
    }
}

/// Also makes it the default, which is where the HTTP client looks.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    // ring has no post-quantum key exchange, but it cross-compiles with nothing but a C compiler.
    #[allow(deprecated)]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.clone().install_default();
    Arc::new(provider)
}

/// The certificates in a PEM file that can serve as roots.
pub(crate) fn read_roots(path: &Path) -> Result<Vec<Certificate>> {
    let context = || format!("cannot read certificates from {}", path.display());
    let bytes = std::fs::read(path).with_context(context)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().with_context(context)?;
    let roots = Vec::from_iter(found.into_iter().filter(|root| RootCertStore::empty().add(root.clone()).is_ok()));
    ensure!(!roots.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(roots)
}

/// Those that the environment adds for Node. As there, a file that cannot be read stops nothing.
pub(crate) fn extra_roots() -> &'static [Certificate] {
    static ROOTS: LazyLock<Vec<Certificate>> = LazyLock::new(|| {
        let Some(path) = std::env::var_os(EXTRA_ROOTS_VARIABLE).filter(|path| !path.is_empty()) else {
            return Vec::new();
        };
        let roots = read_roots(path.as_ref());
        roots.inspect_err(|error| warn!("{EXTRA_ROOTS_VARIABLE} is ignored: {error:#}")).unwrap_or_default()
    });
    &ROOTS
}

pub(crate) fn advice(error: &rustls::Error) -> &'static str {
    match error {
        // What `openssl req -x509` makes by default. rustls has no variant of its own for it.
        rustls::Error::InvalidCertificate(error) if error.to_string().contains("CaUsedAsEndEntity") => {
            "the server's certificate is marked as a certificate authority; make it with basicConstraints=CA:FALSE"
        }
        rustls::Error::InvalidCertificate(_) => {
            "check the URL's host name and the clock; trust a private authority with --ca-file"
        }
        _ => "if the server speaks plain HTTP, begin the URL with http://",
    }
}
