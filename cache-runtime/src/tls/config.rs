//! Turns the settings into a configuration of rustls.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};

use super::verifier::Verifier;
use super::{Tls, Verify};
use crate::fork::PerProcess;

/// Also returns the name to send. No error quotes a file, since it may hold a key.
pub(super) fn build(tls: &Tls) -> Result<(ClientConfig, ServerName<'static>), String> {
    let provider = provider()?;
    let names = tls.names.iter().cloned().map(ServerName::try_from);
    let names: Vec<_> = names.flatten().collect();
    let name = names.first().ok_or("TLS needs a valid host name")?.clone();
    let pinned = match &tls.trusted {
        Some(pem) => certificates(pem).ok_or("the trusted certificates cannot be read as PEM")?,
        None => Vec::new(),
    };
    let mut roots = match tls.trusts_system && tls.verify != Verify::Nothing {
        true => system_roots().clone(),
        false => RootCertStore::empty(),
    };
    roots.add_parsable_certificates(pinned.iter().cloned());
    let verifier = Verifier {
        verify: tls.verify,
        roots,
        pinned,
        names,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some((cert, key)) = &tls.identity else {
        return Ok((builder.with_no_client_auth(), name));
    };
    let chain = certificates(cert).ok_or("the client's certificate cannot be read as PEM")?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(key))
        .map_err(|_| "the client's key cannot be read as PEM, or has a passphrase")?;
    let config = builder
        .with_client_auth_cert(chain, key)
        .map_err(|error| format!("the client's certificate and key cannot be used: {error}"))?;
    Ok((config, name))
}

/// The provider that the application installed, or else the one that it chose by a feature.
fn provider() -> Result<Arc<CryptoProvider>, &'static str> {
    let installed = CryptoProvider::get_default().cloned();
    #[cfg(feature = "tls-ring")]
    #[allow(deprecated, reason = "for post-quantum TLS, install another provider")]
    let installed = installed.or_else(|| Some(rustls::crypto::ring::default_provider().into()));
    installed.ok_or(
        "TLS needs a provider: call rustls's `CryptoProvider::install_default` first, or turn on \
         the feature `tls-ring`",
    )
}

/// Reading them takes too long to repeat for each connection.
fn system_roots() -> &'static RootCertStore {
    static ROOTS: PerProcess<RootCertStore> = PerProcess::new();
    ROOTS.get_or_init(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots
    })
}

/// `None` unless there is at least one.
fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_bom(pem)).collect();
    all.ok().filter(|all| !all.is_empty())
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
