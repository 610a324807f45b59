//! Where one server listens.

use std::path::PathBuf;
use std::{fmt, io};

use futures_util::FutureExt;
use futures_util::future::select_ok;
use tokio::net::{TcpStream, lookup_host};

use crate::tls::Socket;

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
