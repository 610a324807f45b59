//! The table `cache_outbox`: what its rows mean, and every statement on it.
//!
//! Releases that run side by side read each other's rows, so a change to `tags` takes a new format.

use std::time::Duration;

use cache_runtime::transaction::Owed;
use cache_runtime::{Tag, Targets};
use sqlx::{PgConnection, PgPool};

use super::Backlog;
use crate::Error;

const FORMAT: i16 = 1;
/// With the next, bounds what a relay holds in memory.
const TAGS_PER_ROW: usize = 1_000;
const ROWS_PER_BATCH: i64 = 256;
/// How long an `#[evicts]` call has, after a commit in its body, to name its `|ok|` targets.
const REST_OF_CALL: Duration = Duration::from_secs(30);
/// Keeps a delay within what a timestamp can hold.
const MAX_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// The namespaces and ids of the rows that their writer removes when it has evicted.
#[derive(Debug, Default)]
pub(crate) struct Rows(pub Vec<(String, i64)>);

impl Rows {
    pub async fn insert(db: &mut PgConnection, owed: Vec<Owed>) -> sqlx::Result<Self> {
        let mut rows = Vec::new();
        for owed in owed {
            let Some(namespace) = owed.cache.namespace() else {
                continue;
            };
            let tags: Vec<&str> = owed.targets.iter().map(Tag::as_str).collect();
            for tags in tags.chunks(TAGS_PER_ROW) {
                let tags = tags.join(" ");
                let id = insert(db, namespace, &tags, Duration::ZERO).await?;
                rows.push((namespace.to_owned(), id));
                // The writer may be gone by then, so this one is always left to a relay.
                if let Some(delay) = owed.again_after {
                    insert(db, namespace, &tags, delay).await?;
                }
            }
            if owed.is_incomplete {
                let id = insert(db, namespace, Tag::everything().as_str(), REST_OF_CALL).await?;
                rows.push((namespace.to_owned(), id));
            }
        }
        Ok(Self(rows))
    }
}

async fn insert(
    db: &mut PgConnection,
    namespace: &str,
    tags: &str,
    delay: Duration,
) -> sqlx::Result<i64> {
    sqlx::query_scalar(
        "INSERT INTO cache_outbox (namespace, format, tags, due_at)
         VALUES ($1, $2, $3, clock_timestamp() + make_interval(secs => $4)) RETURNING id",
    )
    .bind(namespace)
    .bind(FORMAT)
    .bind(tags)
    .bind(delay.min(MAX_DELAY).as_secs_f64())
    .fetch_one(db)
    .await
}

/// The first rows that have been due for `grace`, and what they evict.
pub(super) async fn due(
    pool: &PgPool,
    namespace: &str,
    grace: Duration,
) -> Result<(Vec<i64>, Targets), Error> {
    let rows: Vec<(i64, i16, String)> = sqlx::query_as(
        "SELECT id, format, tags FROM cache_outbox
         WHERE namespace = $1 AND due_at <= now() - make_interval(secs => $2) ORDER BY id LIMIT $3",
    )
    .bind(namespace)
    .bind(grace.min(MAX_DELAY).as_secs_f64())
    .bind(ROWS_PER_BATCH)
    .fetch_all(pool)
    .await
    .map_err(explain)?;
    let mut targets = Targets::new();
    for (id, format, tags) in &rows {
        let tags = read(*format, tags).unwrap_or_else(|| {
            tracing::warn!(
                namespace,
                id,
                format,
                "this release cannot read an outbox row, so it evicts the whole namespace"
            );
            vec![Tag::everything()]
        });
        targets.add(&tags);
    }
    Ok((rows.iter().map(|row| row.0).collect(), targets))
}

fn read(format: i16, tags: &str) -> Option<Vec<Tag>> {
    let tags = (format == FORMAT).then_some(tags)?.split_ascii_whitespace();
    tags.map(|tag| tag.parse().ok()).collect()
}

/// Skips the rows that someone else is deleting, so that deleters neither wait nor deadlock.
pub(super) async fn delete(pool: &PgPool, namespace: &str, ids: &[i64]) -> sqlx::Result<u64> {
    let deleted = sqlx::query(
        "DELETE FROM cache_outbox WHERE ctid = ANY(ARRAY(
             SELECT ctid FROM cache_outbox WHERE namespace = $1 AND id = ANY($2) FOR UPDATE SKIP LOCKED
         ))",
    );
    let deleted = deleted.bind(namespace).bind(ids).execute(pool).await?;
    Ok(deleted.rows_affected())
}

pub(super) async fn backlog(pool: &PgPool, only: Option<&str>) -> Result<Vec<Backlog>, Error> {
    let rows: Vec<(String, i64, f64)> = sqlx::query_as(
        "SELECT namespace, count(*), extract(epoch FROM now() - min(due_at))::float8 FROM cache_outbox
         WHERE due_at <= now() AND ($1::text IS NULL OR namespace = $1) GROUP BY 1 ORDER BY 1",
    )
    .bind(only)
    .fetch_all(pool)
    .await
    .map_err(explain)?;
    let backlog = rows.into_iter().map(|(namespace, depth, age)| Backlog {
        namespace,
        depth: depth.unsigned_abs(),
        oldest_age: Duration::try_from_secs_f64(age).unwrap_or(Duration::MAX),
    });
    Ok(backlog.collect())
}

fn explain(error: sqlx::Error) -> Error {
    const UNDEFINED_TABLE: &str = "42P01";
    let code = error.as_database_error().and_then(|error| error.code());
    match code.as_deref() {
        Some(UNDEFINED_TABLE) => Error::NoOutbox,
        _ => error.into(),
    }
}
