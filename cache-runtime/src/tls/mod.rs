//! The client's side of TLS, for Redis and for the extensions.
//!
//! Cargo unites features across a whole program, so a library that turns on a provider of rustls, or a
//! TLS feature of the `redis` crate, changes the application's own TLS. This module needs neither, and
//! never installs a provider.

#[cfg(feature = "tls")]
mod config;
#[cfg(feature = "tls")]
mod verifier;

use std::any::Any;
use std::io;

use tokio::io::{AsyncRead, AsyncWrite};

/// A connection to a server, encrypted or not.
pub trait Socket: Any + AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: Any + AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

/// What is checked of a server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verify {
    /// The connection is encrypted, but to whoever answers.
    Nothing,
    /// A trusted authority has issued it.
    Issuer,
    /// It also has the server's name.
    IssuerAndName,
}

/// The settings of a TLS connection. Certificates and keys are in PEM format.
pub struct Tls {
    /// What is checked.
    pub verify: Verify,
    /// Whether the system's authorities are trusted.
    pub trusts_system: bool,
    /// More authorities. A server's own certificate among them is pinned: it passes every check.
    pub trusted: Option<Vec<u8>>,
    /// The server's host names or addresses. Its certificate needs one, and the first is sent to it.
    pub names: Vec<String>,
    /// The client's certificate and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

#[cfg(feature = "tls")]
impl Tls {
    /// Finds what is wrong with the settings or the build, without a server.
    pub(crate) fn check(&self) -> Result<(), String> {
        config::build(self).map(drop)
    }

    /// Makes the handshake.
    pub async fn connect(&self, socket: impl Socket) -> io::Result<Box<dyn Socket>> {
        let (config, name) = config::build(self).map_err(io::Error::other)?;
        let connector = tokio_rustls::TlsConnector::from(std::sync::Arc::new(config));
        Ok(Box::new(connector.connect(name, socket).await?))
    }
}

#[cfg(not(feature = "tls"))]
impl Tls {
    const MISSING: &str =
        "TLS needs cache-runtime's feature `tls-ring`, or `tls` with your own rustls provider";

    pub(crate) fn check(&self) -> Result<(), String> {
        Err(Self::MISSING.into())
    }

    /// Fails with the name of the feature that is missing.
    pub async fn connect(&self, _: impl Socket) -> io::Result<Box<dyn Socket>> {
        Err(io::Error::other(Self::MISSING))
    }
}
