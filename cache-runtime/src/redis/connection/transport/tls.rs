//! The certificates of a TLS connection.

use ::redis::{ClientTlsConfig, TlsCertificates};
use rustls::crypto::{CryptoProvider, ring};

/// The PEM files that a URL names. Without `ca`, the system's roots are trusted.
#[derive(Clone, Default)]
pub(super) struct Tls {
    pub(super) ca: Option<String>,
    /// The client's certificate and its key.
    pub(super) identity: Option<(String, String)>,
}

impl Tls {
    /// Reads the files anew, so that a reconnection picks up renewed certificates.
    pub(super) fn certificates(&self) -> Result<TlsCertificates, String> {
        let client_tls = match &self.identity {
            Some((cert, key)) => Some(ClientTlsConfig {
                client_cert: read_pem("cert", cert)?,
                client_key: read_pem("key", key)?,
            }),
            None => None,
        };
        let root_cert = self.ca.as_ref().map(|ca| read_pem("ca", ca)).transpose()?;
        Ok(TlsCertificates {
            client_tls,
            root_cert,
        })
    }
}

/// The path stays out of the message: people paste the key itself in its place.
fn read_pem(parameter: &str, path: &str) -> Result<Vec<u8>, String> {
    let text = std::fs::read(path)
        .map_err(|error| format!("cannot read the file that `{parameter}` names: {error}"))?;
    let text = String::from_utf8_lossy(&text);
    if !text.contains("-----BEGIN ") {
        return Err(format!(
            "the file that `{parameter}` names is not in PEM format"
        ));
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// `redis` uses the process's provider, and rustls panics if there is none and
/// the build contains two. One that the application has installed is kept.
pub(super) fn ensure_crypto_provider() {
    if CryptoProvider::get_default().is_none() {
        // Losing a race to install one is as good as winning it.
        #[allow(
            deprecated,
            reason = "an application that wants post-quantum TLS installs its own"
        )]
        let _ = ring::default_provider().install_default();
    }
}
