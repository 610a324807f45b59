//! A socket that has logged in, for a user that writes its own commands and parses their replies.

use std::any::Any;
use std::sync::Arc;

use ::redis::{RedisConnectionInfo, RedisResult};
use futures_util::future::BoxFuture;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::address::Address;
use super::dialer::Dialer;
use crate::tls::Socket;

/// The most bytes that are read of a reply to `AUTH` or `SELECT`.
const MAX_REPLY: u64 = 4096;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub(crate) struct BareSocket {
    pub reader: Reader,
    pub writer: Writer,
    /// Ends when the login changes. Some services close a connection that has only shown the old one.
    pub outdated: BoxFuture<'static, ()>,
}

impl BareSocket {
    pub(super) async fn open(dialer: Arc<Dialer>, address: &Address) -> RedisResult<Self> {
        let (socket, login) = dialer.dial(address, log_in).await?;
        let outdated = Box::pin(async move { drop(dialer.logins.successor(&login).await) });
        let (reader, writer) = split(socket);
        Ok(Self {
            reader,
            writer,
            outdated,
        })
    }
}

/// The halves of a plain TCP socket share no lock, so a read need not wait for a write to leave the kernel.
fn split(socket: Box<dyn Socket>) -> (Reader, Writer) {
    if (&*socket as &dyn Any).is::<TcpStream>() {
        let socket = (socket as Box<dyn Any>).downcast::<TcpStream>();
        let (reader, writer) = socket.expect("its type was just checked").into_split();
        return (Box::new(reader), Box::new(writer));
    }
    let (reader, writer) = tokio::io::split(socket);
    (Box::new(reader), Box::new(writer))
}

async fn log_in(
    settings: RedisConnectionInfo,
    mut socket: Box<dyn Socket>,
) -> RedisResult<Box<dyn Socket>> {
    if let Some(password) = settings.password() {
        let mut auth = ::redis::cmd("AUTH");
        auth.arg(settings.username()).arg(password);
        run(&mut socket, &auth).await?;
    }
    if settings.db() != 0 {
        run(&mut socket, ::redis::cmd("SELECT").arg(settings.db())).await?;
    }
    Ok(socket)
}

/// For a command whose reply is one line.
async fn run(socket: &mut Box<dyn Socket>, command: &::redis::Cmd) -> RedisResult<()> {
    socket.write_all(&command.get_packed_command()).await?;
    socket.flush().await?;
    let (mut reader, mut line) = (BufReader::new(socket.take(MAX_REPLY)), Vec::new());
    reader.read_until(b'\n', &mut line).await?;
    ::redis::parse_redis_value(&line)?.extract_error().map(drop)
}
