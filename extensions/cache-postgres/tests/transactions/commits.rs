//! `transaction`: what each outcome evicts.

use std::time::Duration;

use anyhow::{Result, bail};
use cache_postgres::transaction;
use cache_runtime::{cacheable, deferred, evicts};
use cache_tests::{Postgres, Proxy, eventually};
use sqlx::{PgConnection, PgPool};

use crate::{Item, Service, World, select, update};

/// Longer than the delay of a second eviction.
const A_WHILE: Duration = Duration::from_millis(1300);

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_value_loaded_before_the_commit_is_gone_after_it_by_one_eviction() {
    let world = World::start().await;
    let (writer, reader) = (world.writer.clone(), world.reader.clone());
    // In a task, to show that the future is `Send`.
    let write = tokio::spawn(async move {
        transaction(&writer.pool, async |tx| {
            writer.set(tx, 1, 5).await?;
            reader.fill(1).await;
            anyhow::Ok(())
        })
        .await
    });
    write.await.unwrap().unwrap();
    assert_eq!(world.reader.get(1).await, 5);
    tokio::time::sleep(A_WHILE).await;
    assert_eq!(world.writer.evictions(), 1);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_rollback_evicts_once_and_its_uncommitted_value_was_never_cached() {
    #[cacheable(cluster = Item(1), ttl = "1h", skip(cache, db), cache = *cache, in_transaction = false)]
    async fn read(cache: &cache_runtime::Cache, db: &mut PgConnection) -> i32 {
        select(db, 1).await
    }
    let World { writer, .. } = &World::start().await;
    let failed: Result<()> = transaction(&writer.pool, async |tx| {
        writer.set(tx, 1, 5).await?;
        assert_eq!(read(&writer.cache, tx).await, 5);
        bail!("no")
    })
    .await;
    assert_eq!(failed.unwrap_err().to_string(), "no");
    let refused = transaction(&writer.pool, async |tx| writer.set(tx, 1, -1).await).await;
    assert!(refused.is_err());

    let mut db = writer.pool.acquire().await.unwrap();
    assert_eq!(read(&writer.cache, &mut db).await, 0);
    tokio::time::sleep(A_WHILE).await;
    assert_eq!(writer.evictions(), 2, "one for each of the two rollbacks");
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_write_on_another_connection_is_evicted_despite_the_rollback() {
    #[evicts(Item(1), cache = service.cache)]
    async fn audit(service: &Service) -> Result<()> {
        update(&service.pool, 1, 5).await
    }
    let World { writer, reader, .. } = &World::start().await;
    reader.fill(1).await;
    reader.fill(2).await;
    let failed: Result<()> = transaction(&writer.pool, async |_| {
        audit(writer).await?;
        transaction(&writer.pool, async |other| writer.set(other, 2, 5).await).await?;
        bail!("no")
    })
    .await;
    assert!(failed.is_err());
    assert_eq!((reader.get(1).await, reader.get(2).await), (5, 5));
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_write_through_the_pool_inside_the_only_transaction_is_evicted_despite_its_rollback() {
    #[evicts(Item(1), cache = service.cache)]
    async fn set(service: &Service) -> Result<()> {
        transaction(&service.pool, async |_| {
            update(&service.pool, 1, 5).await?;
            bail!("no")
        })
        .await
    }
    let World { writer, reader, .. } = &World::start().await;
    reader.fill(1).await;
    set(writer).await.unwrap_err();
    assert_eq!(reader.get(1).await, 5);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn with_on_ok_a_body_that_is_one_transaction_evicts_only_if_it_commits() {
    #[evicts(Item(1), on = ok, cache = service.cache)]
    async fn set(service: &Service, value: i32) -> Result<()> {
        transaction(&service.pool, async |tx| update(&mut **tx, 1, value).await).await?;
        Ok(())
    }
    let World { writer, reader, .. } = &World::start().await;
    reader.fill(1).await;
    set(writer, -1).await.unwrap_err();
    assert_eq!(writer.evictions(), 0);
    set(writer, 5).await.unwrap();
    assert_eq!((writer.evictions(), reader.get(1).await), (1, 5));
}

#[evicts(Item(1), cache = service.cache)]
async fn set_inside(service: &Service, before: Option<i32>, value: i32) -> Result<()> {
    if let Some(value) = before {
        update(&service.pool, 1, value).await?;
    }
    transaction(&service.pool, async |tx| update(&mut **tx, 1, value).await).await
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn inside_an_evicts_body_a_rollback_still_evicts_what_ran_beside_it() {
    let World { writer, reader, .. } = &World::start().await;
    reader.fill(1).await;
    set_inside(writer, None, -1).await.unwrap_err();
    assert_eq!(writer.evictions(), 1);

    set_inside(writer, None, 5).await.unwrap();
    assert_eq!((writer.evictions(), reader.get(1).await), (2, 5));

    reader.fill(1).await;
    set_inside(writer, Some(6), -1).await.unwrap_err();
    assert_eq!(reader.get(1).await, 6);
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_savepoint_leaves_its_evictions_to_the_end_of_the_transaction() {
    let World { writer, reader, .. } = &World::start().await;
    reader.fill(1).await;
    for commits in [false, true] {
        let before = writer.evictions();
        let result = transaction(&writer.pool, async |tx| {
            transaction(&mut *tx, async |inner| writer.set(inner, 1, 5).await).await?;
            let undone: Result<()> = transaction(&mut *tx, async |inner| {
                writer.set(inner, 2, 5).await?;
                bail!("no")
            })
            .await;
            assert!(undone.is_err());
            assert_eq!(writer.evictions(), before);
            anyhow::ensure!(commits);
            Ok(())
        })
        .await;
        assert_eq!(result.is_ok(), commits);
        assert_eq!(writer.evictions(), before + 2);
    }
    assert_eq!((reader.get(1).await, reader.get(2).await), (5, 0));
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_savepoint_of_a_plain_transaction_is_not_taken_for_its_commit() {
    let World { writer, reader, .. } = &World::start().await;
    let write = async |id| {
        let mut tx = writer.pool.begin().await.unwrap();
        let savepoint = transaction(&mut tx, async |inner| writer.set(inner, id, 5).await);
        savepoint.await.unwrap();
        let reader = reader.clone();
        let read = tokio::spawn(async move { reader.get(id).await });
        assert_eq!(read.await.unwrap(), 0);
        tx.commit().await.unwrap();
    };
    reader.fill(1).await;
    deferred(write(1)).await;
    write(2).await;
    assert_eq!((reader.get(1).await, reader.get(2).await), (5, 5));
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_commit_whose_answer_is_lost_evicts_even_with_on_ok() {
    #[evicts(Item(1), on = ok, cache = service.cache)]
    async fn write(service: &Service, pool: &PgPool, proxy: &Proxy) -> Result<()> {
        transaction(pool, async |tx| {
            update(&mut **tx, 1, 5).await?;
            proxy.stall_replies();
            Ok(())
        })
        .await
    }
    let world = World::start().await;
    let World { writer, reader, .. } = &world;
    let port = Postgres::shared().port();
    let proxy = Proxy::start(port);
    let url = world.database.url();
    let url = url.replace(&format!(":{port}/"), &format!(":{}/", proxy.port()));
    let pool = PgPool::connect(&url).await.unwrap();
    reader.fill(1).await;
    let (result, ()) = tokio::join!(write(writer, &pool, &proxy), async {
        eventually("it commits", async || select(&reader.pool, 1).await == 5).await;
        proxy.cut();
    });
    assert!(result.is_err());
    assert_eq!(reader.get(1).await, 5);
}
