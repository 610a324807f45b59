//! Where one server listens.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use futures_util::FutureExt;
use futures_util::future::select_ok;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, lookup_host};

use crate::tls::Socket;

/// Load balancers and NAT gateways forget a connection that is idle for a few minutes, often without
/// telling either end. The next call on it would wait out its deadline.
const KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Address {
    pub(super) fn host(&self) -> Option<&str> {
        match self {
            Self::Tcp(host, _) => Some(host),
            Self::Unix(_) => None,
        }
    }

    pub(super) async fn open(&self) -> io::Result<Box<dyn Socket>> {
        match self {
            Self::Tcp(host, port) => Ok(Box::new(open_tcp(host, *port).await?)),
            #[cfg(unix)]
            Self::Unix(path) => Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
            #[cfg(not(unix))]
            Self::Unix(_) => Err(io::Error::other("this system has no Unix sockets")),
        }
    }
}

/// Tries all of the host's addresses at once, so that one that hangs costs nothing.
async fn open_tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let addresses = lookup_host((host, port)).await?;
    let attempts: Vec<_> = addresses.map(|to| TcpStream::connect(to).boxed()).collect();
    if attempts.is_empty() {
        return Err(io::Error::other("the host has no address"));
    }
    let (socket, _) = select_ok(attempts).await?;
    socket.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
    SockRef::from(&socket).set_tcp_keepalive(&keepalive.with_interval(KEEPALIVE / 3))?;
    Ok(socket)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_socket_is_kept_alive() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let socket = open_tcp("127.0.0.1", port).await.unwrap();
        assert!(SockRef::from(&socket).keepalive().unwrap());
    }
}
