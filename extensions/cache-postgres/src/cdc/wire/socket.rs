//! A socket to Postgres, with TLS as `sslmode` asks.

use std::io;

use bytes::BytesMut;
use cache_runtime::extension::{Socket, Tls, Verify};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(in crate::cdc) const NO_TLS: &str = "TLS to Postgres needs cache-postgres's feature `tls-ring`, or `tls` with your own \
                      rustls provider and a TLS feature of sqlx; to do without, set `sslmode=disable`";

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
        // Even `prefer` does not go on in the clear, for the application's other connections may not.
        (b'S', _) if !cfg!(feature = "tls") => Err(io::Error::other(NO_TLS)),
        (b'S', _) => settings(host, mode, parameter)?.connect(tcp).await,
        (b'N', PgSslMode::Prefer) => Ok(Box::new(tcp)),
        _ => Err(io::Error::other("Postgres does not offer TLS")),
    }
}

/// Checks the issuer from `verify-ca` up, and the name with `verify-full`, as sqlx does.
fn settings(
    host: &str,
    mode: PgSslMode,
    parameter: impl Fn(&str) -> Option<String>,
) -> io::Result<Tls> {
    // sqlx writes either the PEM text itself or `file: path`.
    let pem = |name| {
        let read = |value: String| {
            value
                .strip_prefix("file: ")
                .map_or(Ok(value.clone().into()), std::fs::read)
        };
        parameter(name).map(read).transpose()
    };
    let (verify, trusted) = match mode {
        PgSslMode::VerifyFull => (Verify::IssuerAndName, pem("sslrootcert")?),
        PgSslMode::VerifyCa => (Verify::Issuer, pem("sslrootcert")?),
        _ => (Verify::Nothing, None),
    };
    Ok(Tls {
        verify,
        // With no check of the name, any certificate of a public authority would pass.
        trusts_system: trusted.is_none() || matches!(mode, PgSslMode::VerifyFull),
        trusted,
        names: vec![host.into()],
        identity: pem("sslcert")?.zip(pem("sslkey")?),
    })
}
