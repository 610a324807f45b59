//! Delivering the rows that a crash or an outage left.

use std::convert::Infallible;
use std::time::Duration;

use cache_runtime::Cache;
use cache_runtime::extension::Heartbeat;
use cache_runtime::transaction::evict_committed;
use sqlx::PgPool;
use tokio::time::{Instant, sleep, timeout};

use super::rows;
use crate::Error;

const POLL: Duration = Duration::from_millis(500);
/// A connection that hangs without closing must not stop the relay for good.
const ROUND_LIMIT: Duration = Duration::from_secs(30);

/// Delivers one namespace's rows of an [`Outbox`](crate::Outbox), and never touches another's.
///
/// A row is deleted only after its eviction has taken effect, and no lock is held meanwhile. So any
/// number of relays can run, and one that dies or stalls holds up no other.
///
/// For a row that it cannot read, such as one in a later release's format, it evicts the whole namespace
/// and logs a warning.
///
/// ```no_run
/// # fn start(outbox: cache_postgres::Outbox, cache: cache_runtime::Cache) -> Result<(), cache_postgres::Error> {
/// tokio::spawn(outbox.relay(&cache)?.run());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Relay {
    pool: PgPool,
    cache: Cache,
    namespace: String,
    grace: Duration,
}

impl Relay {
    pub(super) fn new(pool: PgPool, cache: &Cache) -> Result<Self, Error> {
        Ok(Self {
            pool,
            namespace: cache.namespace().ok_or(Error::NotShared)?.to_owned(),
            cache: cache.clone(),
            grace: Duration::from_secs(1),
        })
    }

    /// How long a row is left to its writer. The default is 1 s. Less ends the staleness after a
    /// crash sooner, and evicts more targets twice.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Delivers the rows that are due, and returns how many it removed.
    ///
    /// # Errors
    /// If Postgres or Redis is unreachable, or the table is missing. No row is lost.
    pub async fn deliver(&self) -> Result<u64, Error> {
        let mut total = 0;
        loop {
            let (ids, targets) = rows::due(&self.pool, &self.namespace, self.grace).await?;
            if ids.is_empty() {
                return Ok(total);
            }
            evict_committed(&self.cache, targets).await?;
            match rows::delete(&self.pool, &self.namespace, &ids).await? {
                // Another relay is ahead. Should it die, the next call takes over.
                0 => return Ok(total),
                deleted => total += deleted,
            }
        }
    }

    /// Delivers twice a second until it is dropped. It outlasts outages, and logs each once.
    ///
    /// It keeps the gauges `cache_outbox_backlog` and `cache_outbox_oldest_age_seconds`, labelled
    /// with the `namespace`, up to date through the [`metrics`] facade. It shows in `cachectl` as the
    /// [`Worker`](cache_runtime::Worker) with the role `relay` and the name of its database.
    pub async fn run(self) -> Infallible {
        let namespace = &self.namespace;
        let mut is_failing = false;
        let options = self.pool.connect_options();
        let database = options.get_database().unwrap_or(options.get_username());
        let heartbeat = Heartbeat::new(&self.cache, "relay", database);
        loop {
            let began = Instant::now();
            let round = timeout(ROUND_LIMIT, async {
                let measured = self.measure().await;
                self.deliver().await.and(measured)
            });
            let round = round.await;
            match round {
                Ok(Ok(())) => heartbeat.working(began.elapsed()),
                _ => heartbeat.failing(),
            }
            match round {
                Ok(Err(error)) if !is_failing => {
                    is_failing = true;
                    tracing::warn!(namespace, %error, "the outbox relay cannot deliver, and keeps trying");
                }
                Ok(Ok(())) if is_failing => {
                    is_failing = false;
                    tracing::info!(namespace, "the outbox relay delivers again");
                }
                Ok(_) => {}
                // What it delivered stands.
                Err(_) => tracing::warn!(
                    namespace,
                    "the outbox relay took over 30 s, and starts again"
                ),
            }
            sleep(POLL).await;
        }
    }

    async fn measure(&self) -> Result<(), Error> {
        let backlog = rows::backlog(&self.pool, Some(&self.namespace)).await?;
        let (depth, age) = backlog
            .first()
            .map_or_else(Default::default, |own| (own.depth, own.oldest_age));
        let labels = [("namespace", self.namespace.clone())];
        metrics::gauge!("cache_outbox_backlog", &labels).set(depth as f64);
        metrics::gauge!("cache_outbox_oldest_age_seconds", &labels).set(age);
        Ok(())
    }
}
