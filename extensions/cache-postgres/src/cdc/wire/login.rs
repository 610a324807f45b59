//! Logging in to the replication connection.

use std::io;

use bytes::{Buf, Bytes};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use sqlx::postgres::PgConnectOptions;

use super::{APPLICATION, Stream};

const DONE: u32 = 0;
const CLEAR_TEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;

impl Stream {
    pub(super) async fn log_in(
        &mut self,
        options: &PgConnectOptions,
        password: &[u8],
        is_raw: bool,
    ) -> io::Result<()> {
        let user = options.get_username();
        let parameters = [
            ("user", user),
            ("database", options.get_database().unwrap_or(user)),
            ("options", options.get_options().unwrap_or_default()),
            ("replication", "database"),
            ("application_name", APPLICATION),
            // These two decide how ids are written.
            ("client_encoding", if is_raw { "SQL_ASCII" } else { "UTF8" }),
            ("DateStyle", "ISO"),
        ];
        frontend::startup_message(parameters, &mut self.output)?;
        loop {
            match self.challenge().await? {
                (DONE, _) => break,
                (CLEAR_TEXT, _) => frontend::password_message(password, &mut self.output)?,
                (MD5, mut salt) => {
                    let hash =
                        md5_hash(user.as_bytes(), password, salt.try_get_u32()?.to_be_bytes());
                    frontend::password_message(hash.as_bytes(), &mut self.output)?;
                }
                (SASL, _) => {
                    let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
                    frontend::sasl_initial_response(
                        SCRAM_SHA_256,
                        scram.message(),
                        &mut self.output,
                    )?;
                    scram.update(&self.challenge().await?.1)?;
                    frontend::sasl_response(scram.message(), &mut self.output)?;
                    scram.finish(&self.challenge().await?.1)?;
                }
                _ => {
                    return Err(io::Error::other(
                        "Postgres asks for a login other than a password or a certificate",
                    ));
                }
            }
        }
        while self.receive().await?.0 != b'Z' {}
        Ok(())
    }

    /// Sends what is written, and returns what Postgres asks for next.
    async fn challenge(&mut self) -> io::Result<(u32, Bytes)> {
        self.send().await?;
        loop {
            if let (b'R', mut body) = self.receive().await? {
                return Ok((body.try_get_u32()?, body));
            }
        }
    }
}
