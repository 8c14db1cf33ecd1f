//! The endpoint's certificate, which is read again when its files change.

use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use crate::config::source::{FileWatch, POLL_INTERVAL};
use crate::net::tls;

#[derive(Debug)]
struct Current(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

pub(super) fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let files = [chain, key].map(FileWatch::new);
    let current = Arc::new(Current(RwLock::new(read(chain, key)?)));
    let builder = rustls::ServerConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions()?;
    let config = builder.with_no_client_auth().with_cert_resolver(current.clone());
    std::thread::Builder::new().spawn(move || follow(files, &current))?;
    Ok(Arc::new(config).into())
}

fn follow([mut chain, mut key]: [FileWatch; 2], current: &Current) {
    loop {
        std::thread::sleep(2 * POLL_INTERVAL);
        if chain.has_changed() | key.has_changed() {
            match read(chain.source.path(), key.source.path()) {
                Ok(new) => {
                    *current.0.write().unwrap_or_else(PoisonError::into_inner) = new;
                    info!("reloaded the certificate");
                }
                Err(error) => warn!("{error:#}; the certificate stays as it is"),
            }
        }
    }
}

fn read(chain: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.with_context(|| format!("cannot read certificates from {}", chain.display()))?;
    let private_key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a private key from {}", key.display()))?;
    let pair = CertifiedKey::from_der(certificates, private_key, &tls::provider());
    Ok(pair.with_context(|| format!("cannot use {} with {}", chain.display(), key.display()))?.into())
}
