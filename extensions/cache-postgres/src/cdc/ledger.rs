//! What is still to be evicted, and so which position may be confirmed.
//!
//! Postgres streams a commit once it is on disk, which is before other sessions can see it, and
//! long before if it waits for a synchronous standby. A reader can load the old row after such an
//! eviction. So a snapshot is taken before each one, and what it does not show is evicted again
//! when a later snapshot does.

use std::mem::take;
use std::time::Duration;

use cache_runtime::Cache;
use cache_runtime::transaction::evict_committed;
use sqlx::PgConnection;
use tokio::time::Instant;

use super::evictions::Evictions;
use super::{Error, in_time};

const POLL: Duration = Duration::from_millis(10);
/// Past this many, the ids that wait their turn are checked early. Each hidden one has a session.
const MAX_HIDDEN: usize = 100_000;

/// Committed transactions, up to a position.
#[derive(Default)]
pub(super) struct Batch {
    pub evictions: Evictions,
    /// Those of them that other sessions may not see yet.
    pub xids: Vec<u32>,
    pub end: u64,
}

#[derive(Default)]
pub(super) struct Ledger {
    again_after: Duration,
    /// The batch that is evicted again next, and when to try.
    waiting: Option<(Batch, Instant)>,
    /// All that came after it, merged, so that waiting takes bounded memory.
    behind: Batch,
    confirmed: u64,
}

impl Ledger {
    pub fn new(again_after: Duration) -> Self {
        Self {
            again_after,
            ..Self::default()
        }
    }

    /// Everything before this position is evicted for good.
    pub fn confirmed(&self) -> u64 {
        self.confirmed
    }

    /// When to call [`repeat`](Self::repeat).
    pub fn due(&self) -> Option<Instant> {
        self.waiting.as_ref().map(|(_, due)| *due)
    }

    pub async fn evict(
        &mut self,
        mut batch: Batch,
        sql: &mut PgConnection,
        cache: &Cache,
    ) -> Result<(), Error> {
        if !batch.evictions.is_empty() {
            keep_hidden(&mut batch.xids, sql).await?;
            evict_committed(cache, batch.evictions.targets()).await?;
            if !batch.xids.is_empty() || !self.again_after.is_zero() {
                self.behind.evictions.merge(batch.evictions);
                self.behind.xids.append(&mut batch.xids);
            }
        }
        if self.behind.xids.len() > MAX_HIDDEN {
            keep_hidden(&mut self.behind.xids, sql).await?;
        }
        self.behind.end = self.behind.end.max(batch.end);
        self.advance();
        Ok(())
    }

    pub async fn repeat(&mut self, sql: &mut PgConnection, cache: &Cache) -> Result<(), Error> {
        let Some((batch, due)) = &mut self.waiting else {
            return Ok(());
        };
        if !batch.xids.is_empty() {
            keep_hidden(&mut batch.xids, sql).await?;
            *due = Instant::now()
                + if batch.xids.is_empty() {
                    self.again_after
                } else {
                    POLL
                };
            return Ok(());
        }
        evict_committed(cache, batch.evictions.targets()).await?;
        self.confirmed = self.confirmed.max(batch.end);
        self.waiting = None;
        self.advance();
        Ok(())
    }

    fn advance(&mut self) {
        if self.waiting.is_some() {
            return;
        }
        let batch = take(&mut self.behind);
        if batch.evictions.is_empty() {
            self.confirmed = self.confirmed.max(batch.end);
        } else {
            let wait = if batch.xids.is_empty() {
                self.again_after
            } else {
                Duration::ZERO
            };
            self.waiting = Some((batch, Instant::now() + wait));
        }
    }
}

/// Keeps the transactions that a new session would not see.
async fn keep_hidden(xids: &mut Vec<u32>, sql: &mut PgConnection) -> Result<(), Error> {
    let snapshot = sqlx::query_as(
        "SELECT pg_snapshot_xmax(s)::text::int8, ARRAY(SELECT pg_snapshot_xip(s)::text::int8)
         FROM pg_current_snapshot() s",
    );
    let (next, running): (i64, Vec<i64>) = in_time(snapshot.fetch_one(sql)).await?;
    // The stream has the low half of each id, which wraps around.
    let is_later = |xid: u32| xid.wrapping_sub(next as u32).cast_signed() >= 0;
    xids.retain(|&xid| is_later(xid) || running.iter().any(|&other| other as u32 == xid));
    Ok(())
}
