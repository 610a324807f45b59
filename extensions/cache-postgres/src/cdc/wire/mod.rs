//! The replication connection, which sqlx does not have.
//!
//! The crates that do bring in libpq or aws-lc for TLS. This one reads sqlx's options, so that one
//! URL means the same for both of a follower's connections.

mod login;
mod socket;

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use cache_runtime::extension::Socket;
use postgres_protocol::message::backend::Header;
use postgres_protocol::message::frontend;
use sqlx::postgres::PgConnectOptions;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

pub(super) use socket::NO_TLS;

pub(super) const APPLICATION: &str = "cache_cdc";
const READ: usize = 64 << 10;
/// Postgres answers each report, though only every 30 s while it decodes a long transaction.
const SILENCE: Duration = Duration::from_secs(90);

pub(super) enum Event {
    /// A message of `pgoutput`.
    Data(Bytes),
    Alive {
        sent: u64,
    },
}

/// Postgres ends a stream in UTF-8 at such a row, each time that it gets there.
#[derive(Debug, thiserror::Error)]
#[error("a row has text that Postgres cannot convert to UTF-8")]
pub(super) struct Unconvertible;

pub(super) struct Stream {
    socket: Box<dyn Socket>,
    input: BytesMut,
    output: BytesMut,
    heard: Instant,
}

impl Stream {
    /// With `is_raw`, Postgres sends text as it is stored, and does not convert it to UTF-8.
    pub async fn connect(options: &PgConnectOptions, is_raw: bool) -> io::Result<Self> {
        // A URL is the only way to get the password and the certificates back. Some names break it.
        let plain = options.clone().username("user").host("host");
        let url = sqlx::ConnectOptions::to_url_lossy(&plain);
        let parameter = |name: &str| {
            let mut pairs = url.query_pairs();
            pairs.find_map(|(key, value)| (key == name).then(|| value.into_owned()))
        };
        let mut stream = Self {
            socket: socket::open(options, parameter).await?,
            input: BytesMut::new(),
            output: BytesMut::new(),
            heard: Instant::now(),
        };
        let password = percent_encoding::percent_decode_str(url.password().unwrap_or_default());
        stream
            .log_in(options, &password.collect::<Vec<_>>(), is_raw)
            .await?;
        Ok(stream)
    }

    /// Streams from the slot's confirmed position.
    pub async fn start(&mut self, slot: &str) -> io::Result<()> {
        let command = format!(
            "START_REPLICATION SLOT \"{slot}\" LOGICAL 0/0 (proto_version '1', publication_names '\"{slot}\"')"
        );
        frontend::query(&command, &mut self.output)?;
        self.send().await?;
        while self.receive().await?.0 != b'W' {}
        Ok(())
    }

    /// Loses nothing if it is dropped.
    pub async fn next(&mut self) -> io::Result<Event> {
        loop {
            match self.receive().await? {
                (b'd', mut body) => match body.try_get_u8()? {
                    // After two positions and a time.
                    b'w' if body.len() > 24 => return Ok(Event::Data(body.slice(24..))),
                    b'k' => {
                        return Ok(Event::Alive {
                            sent: body.try_get_u64()?,
                        });
                    }
                    _ => return Err(io::Error::other("a message is malformed")),
                },
                (b'c' | b'C', _) => return Err(io::Error::other("Postgres ended the stream")),
                _ => {}
            }
        }
    }

    /// Lets Postgres forget what committed before `position`.
    pub async fn confirm(&mut self, position: u64) -> io::Result<()> {
        if self.heard.elapsed() > SILENCE {
            return Err(io::Error::other("Postgres has gone silent"));
        }
        let mut status = vec![b'r'];
        // Written, flushed, applied, and the client's clock.
        for number in [position, position, position, 0] {
            status.put_u64(number);
        }
        // Asks for an answer.
        status.put_u8(1);
        frontend::CopyData::new(&status[..])?.write(&mut self.output);
        self.send().await
    }

    async fn send(&mut self) -> io::Result<()> {
        self.socket.write_all_buf(&mut self.output).await?;
        self.socket.flush().await
    }

    /// The next message's tag and body.
    async fn receive(&mut self) -> io::Result<(u8, Bytes)> {
        loop {
            if let Some(header) = Header::parse(&self.input)?
                && self.input.len() > header.len() as usize
            {
                let body = self
                    .input
                    .split_to(header.len() as usize + 1)
                    .freeze()
                    .slice(5..);
                return match header.tag() {
                    b'E' => Err(refusal(&body)),
                    tag => Ok((tag, body)),
                };
            }
            self.input.reserve(READ);
            if self.socket.read_buf(&mut self.input).await? == 0 {
                return Err(io::Error::other("Postgres closed the connection"));
            }
            self.heard = Instant::now();
        }
    }
}

/// Only the message: an error's details can quote a row.
fn refusal(fields: &[u8]) -> io::Error {
    let field = |tag: &[u8]| {
        fields
            .split(|&byte| byte == 0)
            .find_map(|field| field.strip_prefix(tag))
    };
    let message = String::from_utf8_lossy(field(b"M").unwrap_or(b"Postgres refused"));
    match field(b"C") {
        Some(b"22021" | b"22P05") => io::Error::other(Unconvertible),
        Some([b'2', b'8', ..]) => io::Error::new(io::ErrorKind::PermissionDenied, message),
        _ => io::Error::other(message),
    }
}
