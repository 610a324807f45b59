//! The outbox: evictions stored by the transaction that makes them necessary.

mod relay;
mod remover;
mod rows;

use std::sync::Arc;
use std::time::Duration;

use cache_runtime::Cache;
use cache_runtime::transaction::Delivery;
use sqlx::{PgPool, PgTransaction};

use crate::Error;
pub use relay::Relay;
use remover::Remover;
pub(crate) use rows::Rows;

/// Transactions whose evictions survive a crash, or an outage of Redis.
///
/// Each writes its targets to the table `cache_outbox` before it commits, evicts as
/// [`transaction`](crate::transaction()) does, and removes the row afterwards. A [`Relay`] delivers
/// the rows that are left. Clones are cheap.
///
/// ```no_run
/// use cache_postgres::Outbox;
/// use cache_runtime::{Cache, Cluster, evicts};
///
/// #[derive(Cluster)]
/// struct Project(i64);
///
/// #[evicts(Project(id))]
/// async fn archive(outbox: &Outbox, id: i64) -> sqlx::Result<()> {
///     outbox
///         .transaction(async |tx| {
///             let update = sqlx::query("UPDATE projects SET archived = true WHERE id = $1");
///             update.bind(id).execute(&mut **tx).await?;
///             Ok(())
///         })
///         .await
/// }
///
/// # async fn start(pool: sqlx::PgPool, cache: Cache) -> Result<(), cache_postgres::Error> {
/// let outbox = Outbox::new(pool);
/// outbox.migrate().await?;
/// tokio::spawn(outbox.relay(&cache)?.run());
/// archive(&outbox, 42).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Outbox {
    pool: PgPool,
    remover: Arc<Remover>,
}

/// The rows of one namespace that are due and not known to be delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// The namespace.
    pub namespace: String,
    /// How many rows.
    pub depth: u64,
    /// How long the oldest has been due, by the database's clock.
    pub oldest_age: Duration,
}

impl Outbox {
    /// The SQL that creates the table, for your own migration tool.
    pub const MIGRATION: &str = include_str!("../../migrations/cache_outbox.sql");

    /// The outbox in the pool's database. The table is found through the `search_path`.
    pub fn new(pool: PgPool) -> Self {
        let remover = Arc::new(Remover::new(pool.clone()));
        Self { pool, remover }
    }

    /// Creates the table unless it exists. Many processes may call it at once.
    ///
    /// # Errors
    /// If Postgres is unreachable, or the table is missing and the user may not create it.
    pub async fn migrate(&self) -> Result<(), Error> {
        // `IF NOT EXISTS` alone fails in a race, and needs the right to create even when it does not.
        let mut tx = self.pool.begin().await?;
        sqlx::query("SELECT pg_advisory_xact_lock(hashtext('cache_outbox'))")
            .execute(&mut *tx)
            .await?;
        let is_missing = sqlx::query_scalar("SELECT to_regclass('cache_outbox') IS NULL");
        if is_missing.fetch_one(&mut *tx).await? {
            sqlx::raw_sql(Self::MIGRATION).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }

    /// [`transaction`](crate::transaction()) on this outbox's pool, with one more statement before
    /// the commit. It stores the targets of the `#[evicts]` calls inside it, and of those around it.
    ///
    /// There is a row for each namespace and each 1,000 targets. `again_after`, or a call that fails inside
    /// a transaction which commits, adds a second row, which a relay delivers when it is due. The `|ok|`
    /// targets of a call around the transaction are unknown at the commit. They get a row that evicts the
    /// whole namespace after 30 s, unless the call has returned `Ok` and evicted by then.
    ///
    /// A cache that is not shared through Redis gets no rows, since it ends with its process.
    ///
    /// # Errors
    /// Also if the row cannot be written. The transaction is then rolled back.
    pub async fn transaction<T, E: From<sqlx::Error>>(
        &self,
        body: impl AsyncFnOnce(&mut PgTransaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        crate::transaction::run(self.pool.acquire(), Some(self), body).await
    }

    /// A relay for the rows of `cache`'s namespace. Each namespace needs at least one that runs.
    ///
    /// # Errors
    /// If the cache is not shared through Redis.
    pub fn relay(&self, cache: &Cache) -> Result<Relay, Error> {
        Relay::new(self.pool.clone(), cache)
    }

    /// The backlog of each namespace that has one, in order of their names.
    ///
    /// # Errors
    /// If Postgres is unreachable, or the table is missing.
    pub async fn backlog(&self) -> Result<Vec<Backlog>, Error> {
        rows::backlog(&self.pool, None).await
    }

    pub(crate) fn remove_once_delivered(&self, rows: Rows, delivery: Delivery) {
        if !rows.0.is_empty() {
            tokio::spawn(self.remover.clone().remove(rows, delivery));
        }
    }
}
