//! Asks Sentinel which server is the primary.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use ::redis::{RedisError, RedisResult};
use futures_util::{StreamExt, future::join};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::address::Address;
use super::dialer::{Dialer, misconfigured};
use super::session::Session;

/// How long to wait for the first answer.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long the other sentinels then have to name a newer primary.
const GRACE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Sentinels {
    pub(super) addresses: Vec<Address>,
    pub(super) service: String,
    dialer: Arc<Dialer>,
    /// One place for each address. The question comes every second, too often for a handshake.
    idle: Arc<[Mutex<Option<Session>>]>,
}

struct Answer {
    primary: Address,
    /// Rises with each failover.
    epoch: u64,
}

impl Sentinels {
    pub(super) fn new(addresses: Vec<Address>, service: String, dialer: Dialer) -> Self {
        let idle = addresses.iter().map(|_| Mutex::default()).collect();
        Self {
            addresses,
            service,
            dialer: dialer.into(),
            idle,
        }
    }

    /// Asks all the sentinels at once, and believes the one that knows of the
    /// latest failover: another may still name a deposed primary that accepts writes.
    pub(super) async fn primary(&self) -> RedisResult<Address> {
        let mut answers: futures_util::stream::FuturesUnordered<_> = (0..self.addresses.len())
            .map(|index| self.ask(index))
            .collect();
        let mut deadline = Instant::now() + PATIENCE;
        let mut newest: Option<Answer> = None;
        let mut failure: Option<RedisError> = None;
        while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
            match answer {
                Ok(answer) => {
                    deadline = deadline.min(Instant::now() + GRACE);
                    if newest
                        .as_ref()
                        .is_none_or(|newest| answer.epoch > newest.epoch)
                    {
                        newest = Some(answer);
                    }
                }
                // A refusal says more than a sentinel that is down.
                Err(error) if failure.is_none() || !error.is_io_error() => failure = Some(error),
                Err(_) => {}
            }
        }
        let silence = || io::Error::new(io::ErrorKind::TimedOut, "no sentinel answered").into();
        newest
            .map(|answer| answer.primary)
            .ok_or_else(|| failure.unwrap_or_else(silence))
    }

    /// A connection is put back only once it has answered, so one that hangs is dropped.
    async fn ask(&self, index: usize) -> RedisResult<Answer> {
        let idle = self.idle[index].lock().take();
        if let Some(connection) = idle
            && let Ok(answer) = self.query(&connection).await
        {
            *self.idle[index].lock() = Some(connection);
            return Ok(answer);
        }
        let connection = Session::open(&self.dialer, &self.addresses[index]).await?;
        let answer = self.query(&connection).await?;
        *self.idle[index].lock() = Some(connection);
        Ok(answer)
    }

    async fn query(&self, connection: &Session) -> RedisResult<Answer> {
        let sentinel = |question| {
            ::redis::cmd("SENTINEL")
                .arg(question)
                .arg(&self.service)
                .clone()
        };
        // The epoch is read first, so it is never newer than the address. MASTER has
        // an address too, but keeps the old one until the failover has ended.
        let (state, address) = join(
            sentinel("MASTER").query_async::<HashMap<String, String>>(&mut connection.clone()),
            sentinel("GET-MASTER-ADDR-BY-NAME").query_async::<Option<_>>(&mut connection.clone()),
        )
        .await;
        let (host, port) = address?.ok_or_else(|| {
            misconfigured(format!(
                "Sentinel knows no service named {:?}",
                self.service
            ))
        })?;
        let epoch = state?
            .get("config-epoch")
            .and_then(|epoch| epoch.parse().ok());
        Ok(Answer {
            primary: Address::Tcp(host, port),
            epoch: epoch.unwrap_or(0),
        })
    }
}
