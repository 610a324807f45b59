//! The replication slot and the publication of the same name.
//!
//! A slot that is new, or older than a change to its publication, has missed rows. The publication's
//! comment says that this has been made up for: it is cleared before either changes, and written
//! after the eviction, so a crash in between repeats the work. It also says if a second one is owed.

use std::collections::BTreeSet;
use std::time::Duration;

use cache_runtime::{Cache, Tag};
use sqlx::postgres::types::Oid;
use sqlx::{AssertSqlSafe, Executor, PgConnection, query, query_as, query_scalar};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use super::plan::{Field, Plan};
use super::{Error, in_time};

/// Ends the comment while whole kinds are still to be evicted again.
const OWED: &str = " again";

/// The second eviction of whole kinds, for what was loaded from a replica that lagged.
pub(super) struct Repeat {
    pub due: Instant,
    kinds: Vec<Tag>,
    comment: String,
}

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

    /// Whether the publication has every change to the plan's tables, and its comment.
    pub async fn publication(
        &self,
        sql: &mut PgConnection,
        plan: &Plan,
    ) -> Result<Option<String>, Error> {
        let found: Option<(Vec<Oid>, String)> = query_as(
            "SELECT ARRAY(SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid ORDER BY 1),
                    coalesce(obj_description(p.oid, 'pg_publication'), '')
             FROM pg_publication p
             WHERE pubname = $1 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot",
        )
        .bind(&self.0)
        .fetch_optional(sql)
        .await?;
        let is_complete = |tables: &[Oid]| tables.iter().map(|oid| &oid.0).eq(plan.members.keys());
        Ok(found.and_then(|(tables, comment)| is_complete(&tables).then_some(comment)))
    }

    /// Creates what is missing, and evicts whatever the stream will not account for.
    pub async fn prepare(
        &self,
        sql: &mut PgConnection,
        plan: &Plan,
        cache: &Cache,
        again_after: Duration,
    ) -> Result<Option<Repeat>, Error> {
        let slot = self.name();
        let found: Option<(bool, bool)> = query_as(
            "SELECT coalesce(plugin = 'pgoutput' AND database = current_database(), false),
                    coalesce(wal_status = 'lost', false)
             FROM pg_replication_slots WHERE slot_name = $1",
        )
        .bind(slot)
        .fetch_optional(&mut *sql)
        .await?;
        let comment = self.publication(sql, plan).await?;
        let (rules, partitions) = fingerprints(plan);
        let current = format!("{rules} {partitions}");
        let kinds = match (found, &comment) {
            (Some((false, _)), _) => {
                let problem = format!(
                    "the slot {slot} serves another database or program: choose another name"
                );
                return Err(Error::Unfit(vec![problem]));
            }
            (Some((_, false)), Some(comment)) if *comment == current => return Ok(None),
            (Some((_, false)), Some(comment)) if comment.starts_with(&rules) => {
                match comment.ends_with(OWED) {
                    true => &plan.kinds,
                    false => &plan.partitioned_kinds,
                }
            }
            _ => {
                match comment {
                    Some(_) => self.comment(sql, "").await?,
                    None => self.publish(sql, plan).await?,
                }
                self.create(sql).await?;
                &plan.kinds
            }
        };
        tracing::info!(
            slot,
            ?kinds,
            "evicting whole kinds, since the slot, the rules or the tables are new"
        );
        let kinds = Vec::from_iter(kinds.iter().map(|kind| Tag::kind(kind)));
        cache.evict(kinds.clone()).await?;
        if again_after.is_zero() {
            self.comment(sql, &current).await?;
            return Ok(None);
        }
        self.comment(sql, &format!("{current}{OWED}")).await?;
        Ok(Some(Repeat {
            due: Instant::now() + again_after,
            kinds,
            comment: current,
        }))
    }

    pub async fn repeat(
        &self,
        sql: &mut PgConnection,
        repeat: Repeat,
        cache: &Cache,
    ) -> Result<(), Error> {
        cache.evict(repeat.kinds).await?;
        in_time(self.comment(sql, &repeat.comment)).await
    }

    /// Partitions are published under their own names, or truncating one would not be.
    async fn publish(&self, sql: &mut PgConnection, plan: &Plan) -> Result<(), Error> {
        let name = self.name();
        let tables: Vec<_> = plan
            .members
            .values()
            .map(|table| format!("ONLY {table}"))
            .collect();
        let mut create = format!("CREATE PUBLICATION \"{name}\"");
        if !tables.is_empty() {
            create = format!("{create} FOR TABLE {}", tables.join(", "));
        }
        let both = format!("DROP PUBLICATION IF EXISTS \"{name}\"; {create}");
        match sql.execute(AssertSqlSafe(both)).await {
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("42501") => {
                let user: String = query_scalar("SELECT quote_ident(current_user)")
                    .fetch_one(sql)
                    .await?;
                Err(Error::Unfit(vec![format!(
                    "{}: as an administrator, run `DROP PUBLICATION IF EXISTS \"{name}\"; {create}; \
                     ALTER PUBLICATION \"{name}\" OWNER TO {user}`",
                    error.message()
                )]))
            }
            result => Ok(result.map(drop)?),
        }
    }

    /// Only a new slot is sure to have no transaction that wrote before its table was published.
    async fn create(&self, sql: &mut PgConnection) -> Result<(), Error> {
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
        Ok(())
    }

    async fn comment(&self, sql: &mut PgConnection, text: &str) -> Result<(), Error> {
        let statement = format!("COMMENT ON PUBLICATION \"{}\" IS '{text}'", self.0);
        sql.execute(AssertSqlSafe(statement)).await?;
        Ok(())
    }
}

/// One of the published tables with their targets, in any order, and one of their partitions.
fn fingerprints(plan: &Plan) -> (String, String) {
    let mut rules = BTreeSet::new();
    for (oid, targets) in plan
        .targets
        .iter()
        .filter(|(oid, _)| plan.members.contains_key(oid))
    {
        for target in targets {
            let fields = target.fields.iter().flatten().map(|field| match field {
                Field::Text(text) => format!(":'{text}'"),
                Field::Column { name, type_oid, .. } => format!(":{{{name}}}{type_oid}"),
            });
            let star = if target.fields.is_none() { ":*" } else { "" };
            rules.insert(format!(
                "{oid} {}{star}{}\n",
                target.kind,
                fields.collect::<String>()
            ));
        }
    }
    let partitions = plan.targets.keys().map(|oid| format!("{oid} "));
    let hash = |text: String| format!("{:016x}", xxh3_64(text.as_bytes()));
    (
        hash(rules.into_iter().collect()),
        hash(partitions.collect()),
    )
}
