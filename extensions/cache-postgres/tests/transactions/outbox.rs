//! What a transaction writes to the outbox, and when its writer removes it.

use std::time::Duration;

use anyhow::{Result, bail};
use cache_postgres::{Outbox, transaction};
use cache_runtime::{Cache, each, evicts};
use cache_tests::{Postgres, Proxy, eventually};
use futures_util::future::try_join_all;
use sqlx::PgPool;

use crate::{Item, Service, World, cache, select, update};

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn concurrent_writers_evict_and_remove_their_own_rows() {
    let World { writer, reader, .. } = &World::start().await;
    reader.fill(1).await;
    let writes = (0..50).map(|id| {
        let writer = writer.clone();
        tokio::spawn(async move {
            let write = writer
                .outbox
                .transaction(async |tx| writer.set(tx, id, 5).await);
            write.await.unwrap();
        })
    });
    try_join_all(writes).await.unwrap();
    assert_eq!(reader.get(1).await, 5);
    writer.outbox_empties().await;
    assert_eq!(writer.evictions(), 50);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn the_rows_name_what_the_transaction_evicts_for_each_shared_cache_until_it_is_evicted() {
    #[evicts(Item(1), |id| Item(*id), cache = writer.cache)]
    async fn write(writer: &Service, other: &Service) -> Result<i32> {
        let unshared = Service {
            cache: Cache::memory(),
            ..writer.clone()
        };
        let commit = writer.outbox.transaction(async |tx| {
            transaction(&mut *tx, async |inner| writer.set(inner, 2, 5).await).await?;
            let undone: Result<()> = transaction(&mut *tx, async |inner| {
                writer.set(inner, 3, 5).await?;
                bail!("no")
            })
            .await;
            assert!(undone.is_err());
            unshared.set(tx, 4, 5).await?;
            other.set(tx, 5, 5).await
        });
        commit.await?;
        tokio::time::sleep(Duration::from_millis(200)).await;
        let rows = writer.outbox_rows().await;
        assert_eq!(
            rows,
            ["test item:1 item:2 item:3", "test *", "other item:5"]
        );
        Ok(6)
    }
    let world = World::start().await;
    let other = Service::connect(cache("other", &world.redis.url()), &world.database.url()).await;
    write(&world.writer, &other).await.unwrap();
    world.writer.outbox_empties().await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_row_outlives_an_outage_of_redis_and_a_relay_delivers_it() {
    let world = World::start().await;
    let (proxy, reader) = (Proxy::start(world.redis.port()), &world.reader);
    let cache = cache("test", &proxy.url()).timeout(Duration::from_secs(1));
    let writer = Service::connect(cache, &world.database.url()).await;
    reader.fill(1).await;
    proxy.refuse();
    let write = writer
        .outbox
        .transaction(async |tx| writer.set(tx, 1, 5).await);
    write.await.unwrap();
    assert!(writer.eager_relay().deliver().await.is_err());
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(reader.outbox_rows().await, ["test item:1"]);

    assert_eq!(reader.eager_relay().deliver().await.unwrap(), 1);
    assert_eq!(reader.get(1).await, 5);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_commit_that_lands_long_after_its_caller_was_dropped_is_delivered() {
    let World { writer, reader, .. } = &World::start().await;
    let block = reader.block_commits().await;
    tokio::select! {
        _ = writer.outbox.transaction(async |tx| writer.set(tx, 1, 5).await) => unreachable!(),
        () = reader.a_commit_waits() => {}
    }
    eventually("it has evicted twice", async || writer.evictions() == 2).await;
    reader.fill(1).await;
    block.rollback().await.unwrap();
    eventually("it commits", async || select(&reader.pool, 1).await == 5).await;
    assert_eq!(reader.eager_relay().deliver().await.unwrap(), 1);
    assert_eq!(reader.get(1).await, 5);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_second_eviction_has_a_row_that_is_not_due_before_its_time() {
    #[evicts(Item(1), again_after = "1h", cache = service.cache)]
    async fn write(service: &Service) -> Result<()> {
        service.outbox.transaction(async |_| Ok(())).await
    }
    let world = World::start().await;
    let writer = &world.writer;
    write(writer).await.unwrap();
    eventually("one row is left", async || {
        writer.outbox_rows().await == ["test item:1"]
    })
    .await;
    assert_eq!(writer.outbox.backlog().await.unwrap(), []);
    assert_eq!(writer.eager_relay().deliver().await.unwrap(), 0);
    let an_hour_passes = "UPDATE cache_outbox SET due_at = due_at - interval '1h'";
    world.database.sql(an_hour_passes);
    assert_eq!(writer.eager_relay().deliver().await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn many_targets_are_spread_over_rows_of_bounded_size() {
    #[evicts(each((0..2_500).map(Item)), cache = service.cache)]
    async fn write(service: &Service) -> Result<Vec<String>> {
        let commit = service.outbox.transaction(async |_| anyhow::Ok(()));
        commit.await?;
        Ok(service.outbox_rows().await)
    }
    let World { writer, .. } = &World::start().await;
    let rows = write(writer).await.unwrap();
    let sizes: Vec<_> = rows
        .iter()
        .map(|row| row.matches("item:").count())
        .collect();
    assert_eq!(sizes, [1_000, 1_000, 500]);
    writer.outbox_empties().await;
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn without_its_table_nothing_commits_and_the_errors_name_it() {
    let world = World::start().await;
    let writer = &world.writer;
    world.database.sql("DROP TABLE cache_outbox");
    let write = writer.outbox.transaction(async |tx| {
        update(&mut **tx, 2, 5).await?;
        writer.set(tx, 1, 5).await
    });
    let error = write.await.unwrap_err().to_string();
    assert!(error.contains("cache_outbox"), "{error}");
    assert_eq!((select(&writer.pool, 2).await, writer.evictions()), (0, 1));
    let error = writer.eager_relay().deliver().await.unwrap_err();
    assert!(error.to_string().contains("Outbox::migrate"), "{error}");
}

#[tokio::test]
#[ignore = "needs Postgres: run scripts/test"]
async fn many_processes_can_migrate_at_once() {
    let pool = PgPool::connect(&Postgres::shared().database().url()).await;
    let outbox = Outbox::new(pool.unwrap());
    try_join_all((0..8).map(|_| outbox.migrate()))
        .await
        .unwrap();
    assert_eq!(outbox.backlog().await.unwrap(), []);
}
