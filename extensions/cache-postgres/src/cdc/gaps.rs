//! Evicts whole kinds for the changes to a table that the stream does not have.
//!
//! A table has a gap when its fingerprint is not in the saved progress: the slot or its rule is new,
//! it has just been published, or DDL has changed it. The gap is closed, and the fingerprint saved,
//! once its kinds have been evicted after the last transaction that may have written unstreamed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use cache_runtime::transaction::evict_committed;
use cache_runtime::{Cache, Tag};
use sqlx::PgConnection;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use super::plan::{Plan, Table};
use super::publication::{Outcome, Publication, Published};
use super::{Error, catalog, in_time};

/// How often the kinds of a table that cannot be published are evicted.
const UNSTREAMED_PERIOD: Duration = Duration::from_secs(5);

pub(super) struct Gaps {
    again_after: Duration,
    /// By the fingerprints of their tables. A gap stays until it is closed and saved.
    open: BTreeMap<u64, Gap>,
    next_unstreamed_eviction: Instant,
}

#[derive(Default)]
struct Gap {
    /// The transactions that were writing to the table at the gap's first eviction, and still are.
    /// It is `None` before that eviction.
    writers: Option<BTreeSet<String>>,
    /// When to evict a second time, for what was loaded from a replica that lagged.
    again_at: Option<Instant>,
}

impl Gap {
    fn is_closed(&self) -> bool {
        self.writers.as_ref().is_some_and(BTreeSet::is_empty) && self.again_at.is_none()
    }

    /// Whether unstreamed changes may have become visible since the last call.
    async fn has_new_changes(
        &mut self,
        sql: &mut PgConnection,
        publication: Publication<'_>,
        table: &Table,
    ) -> Result<bool, Error> {
        let current = in_time(catalog::writers(sql, &table.family)).await?;
        match &mut self.writers {
            None => self.writers = Some(current),
            Some(writers) if writers.is_subset(&current) => return Ok(false),
            Some(writers) => {
                if publication.invalidate(sql).await? != Outcome::Overtaken {
                    writers.retain(|writer| current.contains(writer));
                }
            }
        }
        Ok(true)
    }
}

impl Gaps {
    pub fn new(again_after: Duration) -> Self {
        Self {
            again_after,
            open: BTreeMap::new(),
            next_unstreamed_eviction: Instant::now(),
        }
    }

    /// Gives a table a gap that its fingerprint does not show.
    pub fn reopen(&mut self, table: &Table, published: &Published) {
        self.open
            .insert(fingerprint(table, published), Gap::default());
    }

    /// Evicts what is due, and returns the fingerprints of the tables that have no gap.
    pub async fn close(
        &mut self,
        sql: &mut PgConnection,
        cache: &Cache,
        publication: Publication<'_>,
        plan: &Plan,
        published: &Published,
    ) -> Result<BTreeSet<u64>, Error> {
        let fingerprinted = |table| (fingerprint(table, published), table);
        let tables = BTreeMap::from_iter(plan.tables.iter().map(fingerprinted));
        let is_saved = |key: &u64| {
            published
                .progress
                .tables
                .iter()
                .any(|saved| saved.contains(key))
        };
        let is_done = |key: &u64, gap: &Gap| gap.is_closed() && is_saved(key);
        self.open
            .retain(|key, gap| tables.contains_key(key) && !is_done(key, gap));
        for &key in tables.keys().filter(|key| !is_saved(key)) {
            self.open.entry(key).or_default();
        }

        let (now, mut kinds) = (Instant::now(), BTreeSet::new());
        for (key, gap) in &mut self.open {
            if gap.has_new_changes(sql, publication, tables[key]).await? {
                gap.again_at =
                    (!self.again_after.is_zero()).then(|| Instant::now() + self.again_after);
            } else if gap.again_at.take_if(|due| *due <= now).is_none() {
                continue;
            }
            kinds.extend(tables[key].kinds());
        }
        if !kinds.is_empty() {
            let slot = publication.0;
            tracing::info!(
                slot,
                ?kinds,
                "evicting whole kinds, since the slot, their rules or their tables are new"
            );
        }
        if self.next_unstreamed_eviction <= now {
            let unstreamed = tables.values().filter(|table| table.has_unstreamed_changes);
            kinds.extend(unstreamed.flat_map(|table| table.kinds()));
            self.next_unstreamed_eviction = now + UNSTREAMED_PERIOD;
        }
        if !kinds.is_empty() {
            let kinds = Vec::from_iter(kinds.into_iter().map(Tag::kind));
            evict_committed(cache, kinds).await?;
        }
        let has_no_gap = |key: &u64| self.open.get(key).is_none_or(Gap::is_closed);
        Ok(tables.into_keys().filter(has_no_gap).collect())
    }
}

/// A release that computes this in another way only evicts each kind once more.
fn fingerprint(table: &Table, published: &Published) -> u64 {
    let entry = |oid| published.members.get(oid).map(|member| member.entry_oid);
    let entries = Vec::from_iter(table.members.keys().map(entry));
    let definition = (
        &table.family,
        table.definition,
        table.has_unstreamed_changes,
    );
    xxh3_64(format!("{:?}", (&table.targets, definition, entries)).as_bytes())
}
