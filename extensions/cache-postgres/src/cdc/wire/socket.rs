//! A socket to Postgres, with TLS as `sslmode` asks.

use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

/// `parameter` reads the options that have no getter.
pub(super) async fn open(
    options: &PgConnectOptions,
    parameter: impl Fn(&str) -> Option<String>,
) -> io::Result<Box<dyn Socket>> {
    let (host, port) = (
        options.get_host().trim_matches(['[', ']']),
        options.get_port(),
    );
    #[cfg(unix)]
    if let Some(directory) = options
        .get_socket()
        .cloned()
        .or_else(|| host.starts_with('/').then(|| host.into()))
    {
        let path = directory.join(format!(".s.PGSQL.{port}"));
        return Ok(Box::new(tokio::net::UnixStream::connect(path).await?));
    }
    let address = parameter("hostaddr").unwrap_or_else(|| host.into());
    let mut tcp = TcpStream::connect((address, port)).await?;
    tcp.set_nodelay(true)?;
    let mode = options.get_ssl_mode();
    if matches!(mode, PgSslMode::Disable | PgSslMode::Allow) {
        return Ok(Box::new(tcp));
    }
    let mut request = BytesMut::new();
    postgres_protocol::message::frontend::ssl_request(&mut request);
    tcp.write_all(&request).await?;
    match (tcp.read_u8().await?, mode) {
        (b'S', _) => {
            let config = config(mode, parameter).map_err(io::Error::other)?;
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            Ok(Box::new(
                TlsConnector::from(Arc::new(config))
                    .connect(name, tcp)
                    .await?,
            ))
        }
        (b'N', PgSslMode::Prefer) => Ok(Box::new(tcp)),
        _ => Err(io::Error::other("Postgres does not offer TLS")),
    }
}

fn config(
    mode: PgSslMode,
    parameter: impl Fn(&str) -> Option<String>,
) -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
    // sqlx writes either the PEM text itself or `file: path`.
    let pem = |name| {
        let read = |value: String| {
            value
                .strip_prefix("file: ")
                .map_or(Ok(value.clone().into()), std::fs::read)
        };
        parameter(name).map(read).transpose()
    };
    let certificates =
        |pem: &[u8]| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let mut roots = RootCertStore::empty();
    if matches!(mode, PgSslMode::VerifyCa | PgSslMode::VerifyFull) {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(certificates(&pem("sslrootcert")?.unwrap_or_default())?);
    }
    #[allow(
        deprecated,
        reason = "an application that wants post-quantum TLS installs its own"
    )]
    let provider = CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| crypto::ring::default_provider().into());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier {
            mode,
            roots,
            algorithms,
        }));
    Ok(match (pem("sslcert")?, pem("sslkey")?) {
        (Some(cert), Some(key)) => builder
            .with_client_auth_cert(certificates(&cert)?, PrivateKeyDer::from_pem_slice(&key)?)?,
        _ => builder.with_no_client_auth(),
    })
}

/// Checks the issuer from `verify-ca` up, and the name with `verify-full`, as sqlx does.
#[derive(Debug)]
struct Verifier {
    mode: PgSslMode,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !matches!(self.mode, PgSslMode::Prefer | PgSslMode::Require) {
            let cert = ParsedCertificate::try_from(cert)?;
            verify_server_cert_signed_by_trust_anchor(
                &cert,
                &self.roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if !matches!(self.mode, PgSslMode::VerifyCa) {
                verify_server_name(&cert, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, cert, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, cert, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
