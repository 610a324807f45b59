//! The manual's way from sqlx's errors to a write-behind queue's, on real Postgres.

use std::time::Duration;

use cache_runtime::Cache;
use cache_runtime::write_behind::{Batch, FlushError};
use cache_tests::Postgres;
use sqlx::PgPool;

const SCHEMA: &str = "
    CREATE TABLE flushed_batches (id text PRIMARY KEY);
    CREATE TABLE pages (id bigint PRIMARY KEY, views int NOT NULL CHECK (views >= 0));
    INSERT INTO pages SELECT generate_series(1, 4), 0;";

async fn save(pool: PgPool, batch: Batch<i64, i64>) -> Result<(), FlushError> {
    let (pages, views): (Vec<i64>, Vec<i64>) = batch.writes.into_iter().unzip();
    let update = sqlx::query(
        "WITH new AS (INSERT INTO flushed_batches VALUES ($1) ON CONFLICT DO NOTHING RETURNING id)
         UPDATE pages SET views = pages.views + batch.views
         FROM new, unnest($2, $3) AS batch (id, views) WHERE pages.id = batch.id",
    );
    let update = update.bind(batch.id).bind(pages).bind(views);
    let saved = update.execute(&pool).await.map(drop);
    saved.map_err(|e| FlushError::from_sqlstate(e.as_database_error().and_then(|e| e.code()), &e))
}

#[tokio::test]
#[ignore = "needs Postgres: run scripts/test"]
async fn writes_that_break_a_constraint_or_overflow_are_set_aside_alone() {
    let database = Postgres::shared().database();
    database.sql(SCHEMA);
    let pool = PgPool::connect(&database.url()).await.unwrap();
    let builder = Cache::memory().write_behind("views");
    let builder = builder.interval(Duration::from_secs(3600));
    let flush = move |batch| save(pool.clone(), batch);
    let views = builder.start_in_memory(|sum, more| *sum += more, flush);
    let views = views.unwrap();
    for (page, count) in [(1, 5), (2, -1), (3, 1 << 40), (4, 7), (2, 3), (2, -9)] {
        views.push(page, count).await.unwrap();
    }
    views.drain().await.unwrap();

    let saved = database.sql("SELECT string_agg(views::text, ' ' ORDER BY id) FROM pages");
    assert_eq!(saved.trim(), "5 3 0 7");
    let mut aside = Vec::new();
    for batch in views.set_aside().await.unwrap() {
        aside.push(views.inspect(&batch.id).await.unwrap());
    }
    let bad = [(2, -1), (3, 1 << 40), (2, -9)];
    assert_eq!(aside, bad.map(|write| [Some(write)]));
}

#[tokio::test]
#[ignore = "needs Postgres: run scripts/test"]
async fn a_missing_table_or_a_closed_pool_rejects_nothing() {
    let database = Postgres::shared().database();
    let pool = PgPool::connect(&database.url()).await.unwrap();
    let batch = Batch {
        id: "0".repeat(32),
        sequence: 1,
        writes: vec![(1, 1)],
    };
    let saved = save(pool.clone(), batch.clone()).await;
    assert!(matches!(saved, Err(FlushError::Failed(why)) if why.contains("does not exist")));
    pool.close().await;
    let saved = save(pool, batch).await;
    assert!(matches!(saved, Err(FlushError::Failed(why)) if why.contains("closed")));
}
