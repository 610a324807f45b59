//! The HTTP client, its TLS, and how long to back off from a server that asks for it.

use std::error::Error as _;
use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{ClientBuilder, Response, StatusCode, Url};

use crate::Error;

const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// A client for `url`, which trusts the system's certificates.
pub(crate) fn client(url: &Url) -> Result<reqwest::Client, Error> {
    let failed = |cause| Error::Load {
        what: "the HTTP client".into(),
        cause,
    };
    if url.scheme() == "https" && !cfg!(feature = "tls") {
        return Err(failed(
            "an https address needs cache-semantic's feature `tls-ring`, or `tls` with your own provider".into(),
        ));
    }
    let builder = ClientBuilder::new()
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(300));
    #[cfg(feature = "tls")]
    let builder = builder.tls_backend_preconfigured(tls_config().map_err(failed)?);
    builder.build().map_err(|error| failed(describe(error)))
}

/// Uses the provider that the application installed or chose by a feature, and installs none.
#[cfg(feature = "tls")]
fn tls_config() -> Result<rustls::ClientConfig, String> {
    use rustls_platform_verifier::BuilderVerifierExt;

    let provider = rustls::crypto::CryptoProvider::get_default().cloned();
    #[cfg(feature = "tls-ring")]
    #[allow(
        deprecated,
        reason = "an application that wants post-quantum TLS installs its own provider"
    )]
    let provider = provider.or_else(|| Some(rustls::crypto::ring::default_provider().into()));
    let provider = provider.ok_or(
        "no TLS provider is installed; call rustls's `CryptoProvider::install_default` first, or turn on \
         cache-semantic's feature `tls-ring`",
    )?;
    let config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(BuilderVerifierExt::with_platform_verifier)
        .map_err(|error| error.to_string())?;
    Ok(config.with_no_client_auth())
}

/// How long to leave the server alone, if `response` is a 429. Without a `Retry-After` in seconds, the pause is
/// one second, and doubles with each of the `earlier` 429s in a row.
pub(crate) fn backoff(response: &Response, earlier: u32) -> Option<Duration> {
    let header = response.headers().get(RETRY_AFTER);
    let asked = header.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
    let pause = Duration::from_secs(asked.unwrap_or(2u64.saturating_pow(earlier)));
    (response.status() == StatusCode::TOO_MANY_REQUESTS).then_some(pause.min(MAX_BACKOFF))
}

/// The error with its root cause, and without the URL, which may carry a key.
pub(crate) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    match std::iter::successors(error.source(), |&cause| cause.source()).last() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}
