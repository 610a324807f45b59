//! The replication slot, which keeps the changes until a follower has evicted for them.

use std::collections::BTreeSet;

use sqlx::{PgConnection, query, query_scalar};
use xxhash_rust::xxh3::xxh3_64;

use super::progress::Progress;
use super::publication::Publication;
use super::{Error, in_time};

/// A name that needs no quoting inside a string.
#[derive(Clone, Debug)]
pub(super) struct Slot(String);

impl Slot {
    pub fn named(name: &str) -> Result<Self, Error> {
        let is_valid =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        match (1..=63).contains(&name.len()) && name.bytes().all(is_valid) {
            true => Ok(Self(name.into())),
            false => Err(Error::InvalidSlot(name.into())),
        }
    }

    /// Slots are named server-wide. A release that changed this would abandon the old slot.
    pub fn default_for(namespace: &str, database: &str) -> Self {
        let readable = namespace.to_ascii_lowercase().replace(['-', '.'], "_");
        let hash = xxh3_64(format!("{namespace}:{database}").as_bytes()) as u32;
        Self(format!("cache_{readable:.40}_{hash:08x}"))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn publication(&self) -> Publication<'_> {
        Publication(&self.0)
    }

    /// Keeps other followers from setting up, until [`release`](Self::release) or the connection's
    /// end. `false` if one of them has the slot.
    pub async fn claim(&self, sql: &mut PgConnection) -> Result<bool, Error> {
        let claim = "SELECT pg_try_advisory_lock(hashtextextended($1, 0)) AND NOT EXISTS (
            SELECT FROM pg_replication_slots
            WHERE slot_name = $1 AND active AND database = current_database())";
        Ok(query_scalar(claim).bind(&self.0).fetch_one(sql).await?)
    }

    pub async fn release(&self, sql: &mut PgConnection) -> Result<(), Error> {
        query("SELECT pg_advisory_unlock_all()")
            .execute(sql)
            .await?;
        Ok(())
    }

    /// Why the slot of this name cannot be this follower's, if it cannot.
    pub async fn problem(&self, sql: &mut PgConnection) -> Result<Option<String>, Error> {
        let is_taken = query_scalar(
            "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1
                AND (plugin = 'pgoutput' AND database = current_database()) IS NOT TRUE)",
        );
        let is_taken: bool = is_taken.bind(&self.0).fetch_one(sql).await?;
        let name = self.name();
        Ok(is_taken.then(|| {
            format!("the slot {name} serves another database or program: choose another name")
        }))
    }

    /// Replaces a slot that is missing, has lost WAL, or may be older than the publication, which
    /// would stop the stream. Every table then has a gap.
    pub async fn prepare(
        &self,
        sql: &mut PgConnection,
        progress: &mut Progress,
        rule_ids: BTreeSet<u64>,
    ) -> Result<(), Error> {
        let is_whole = query_scalar(
            "SELECT EXISTS (SELECT FROM pg_replication_slots
                WHERE slot_name = $1 AND wal_status IS DISTINCT FROM 'lost')",
        );
        let is_whole: bool = in_time(is_whole.bind(&self.0).fetch_one(&mut *sql)).await?;
        if is_whole && progress.tables.is_some() {
            return Ok(());
        }
        *progress = Progress {
            rules: Some(rule_ids),
            tables: None,
        };
        self.publication().save(sql, progress).await?;
        tracing::info!(
            slot = self.0,
            "creating the slot, which waits for open transactions to end"
        );
        for statement in [
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
            "SELECT FROM pg_create_logical_replication_slot($1, 'pgoutput')",
        ] {
            query(statement).bind(&self.0).execute(&mut *sql).await?;
        }
        progress.tables = Some(BTreeSet::new());
        self.publication().save(sql, progress).await
    }
}
