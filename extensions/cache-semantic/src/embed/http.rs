use std::{error::Error as _, sync::Arc, time::Duration};

use rustls::crypto::{CryptoProvider, ring};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::Error;

/// A client that trusts the system's certificates.
pub(super) fn client() -> Result<reqwest::Client, Error> {
    let failed = |cause| Error::Load {
        what: "the HTTP client".into(),
        cause,
    };
    #[allow(
        deprecated,
        reason = "an application that wants post-quantum TLS installs its own provider"
    )]
    let provider = CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| Arc::new(ring::default_provider()));
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(BuilderVerifierExt::with_platform_verifier)
        .map_err(|error| failed(error.to_string()))?
        .with_no_client_auth();
    reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(300))
        .build()
        .map_err(|error| failed(describe(error)))
}

/// The error with its root cause, and without the URL, which may carry a key.
pub(super) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    match std::iter::successors(error.source(), |&cause| cause.source()).last() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}
