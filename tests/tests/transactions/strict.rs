use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{Unavailable, cacheable, deferred, evicts};
use cache_tests::{Proxy, Redis, eventually};

use crate::{Grants, Row, Service, Transaction, elsewhere};

const SHORT: Duration = Duration::from_secs(1);

async fn write_shows_at_once(writer: Service, reader: Service) {
    #[cacheable(cluster = none, ttl = "1h", skip(service), cache = service.cache)]
    async fn page(service: &Service) -> u64 {
        service.grants().await
    }
    eventually("the page is cached", || reader.hits(|| page(&reader))).await;
    let write = writer.start_strict_write().await;
    for value in 1..4 {
        writer.row.set(value);
        assert_eq!((reader.grants().await, page(&reader).await), (value, value));
    }
    write.finish().await;
    reader.cache_grants().await;
}

#[tokio::test]
async fn a_write_shows_before_its_call_has_returned() {
    let service = Service::in_memory();
    write_shows_at_once(service.clone(), service).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_write_shows_in_another_process_before_its_call_has_returned() {
    let redis = Redis::start();
    let (writer, reader) = Service::pair(&redis.url()).await;
    write_shows_at_once(writer, reader).await;
}

/// A writer that reaches Redis through a proxy, and a reader that has the grants cached.
async fn behind_proxy(redis: &Redis) -> (Proxy, Service, Service) {
    let (proxy, row) = (Proxy::start(redis.port()), Row::default());
    let writer = Service::with_timeout(&proxy.url(), &row, SHORT).await;
    let reader = Service::on_redis(&redis.url(), &row).await;
    reader.cache_grants().await;
    (proxy, writer, reader)
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn without_redis_the_write_is_refused_and_leaves_no_hold_behind() {
    let redis = Redis::start();
    let (proxy, writer, reader) = behind_proxy(&redis).await;
    // The hold is placed, but the writer cannot know.
    proxy.stall_replies();
    let refused = writer.with_grants(async { writer.row.set(1) }).await;
    assert!(refused.is_err());
    assert_eq!(writer.row.get(), 0);

    proxy.heal();
    eventually("writes run again", async || {
        writer.with_grants(async {}).await.is_ok()
    })
    .await;
    let cached = tokio::time::timeout(Duration::from_secs(20), reader.cache_grants());
    cached.await.expect("the hold was left to run out");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_writer_that_loses_redis_before_it_evicts_leaves_nothing_stale() {
    let redis = Redis::start();
    let (proxy, writer, reader) = behind_proxy(&redis).await;
    let write = writer.start_strict_write().await;
    proxy.refuse();
    assert_eq!(reader.grants().await, 0);
    writer.row.set(1);
    write.finish().await;
    assert_eq!(reader.grants().await, 1);
    proxy.heal();
    reader.cache_grants().await;
}

#[tokio::test]
async fn inside_deferred_the_hold_lasts_until_after_the_commit() {
    #[evicts(Grants, cache = service.cache)]
    async fn revoke(service: &Service, tx: &mut Transaction) -> Result<(), Unavailable> {
        tx.value = 1;
        Ok(())
    }
    let service = Service::in_memory();
    let read = async || elsewhere(&service, async |reader| reader.grants().await).await;
    deferred(async {
        let mut tx = service.row.begin();
        revoke(&service, &mut tx).await.unwrap();
        assert_eq!(read().await, 0);
        tx.commit();
        assert_eq!(read().await, 1);
    })
    .await;
    service.cache_grants().await;
}

async fn late_commit_shows_at_once(cache: &TestCache, service: &Service) {
    cache.advance(Duration::from_secs(20));
    assert_eq!(service.grants().await, 0);
    service.row.set(1);
    assert_eq!(service.grants().await, 1);
    cache.advance(Duration::from_secs(11));
    assert!(service.hits(|| service.grants()).await);
}

#[tokio::test]
async fn a_statement_that_commits_long_after_its_caller_was_dropped_shows_at_once() {
    let cache = TestCache::new();
    let service = Service::on(&cache);
    let write = service.start_strict_write().await;
    write.task.abort();
    assert!(write.task.await.is_err());
    late_commit_shows_at_once(&cache, &service).await;
}

#[tokio::test]
async fn a_strict_value_is_never_served_expired() {
    #[cacheable(
        cluster = Grants, ttl = "20ms", stale_if_error = "1h", skip(service, answer), cache = service.cache
    )]
    async fn read(service: &Service, answer: Result<u64, ()>) -> Result<u64, ()> {
        answer
    }
    let service = Service::in_memory();
    assert_eq!(read(&service, Ok(1)).await, Ok(1));
    tokio::time::sleep(Duration::from_millis(50)).await;
    assert_eq!(read(&service, Err(())).await, Err(()));
}

#[tokio::test]
async fn a_statement_that_commits_long_after_its_call_timed_out_shows_at_once() {
    #[evicts(Grants, on = ok, cache = service.cache)]
    async fn refuse(service: &Service) -> anyhow::Result<()> {
        Err(anyhow::anyhow!("not allowed"))
    }
    #[evicts(Grants, cache = service.cache)]
    async fn time_out(service: &Service) -> anyhow::Result<()> {
        Err(anyhow::anyhow!("timed out"))
    }
    let cache = TestCache::new();
    let service = Service::on(&cache);
    refuse(&service).await.unwrap_err();
    assert!(service.hits(|| service.grants()).await);

    time_out(&service).await.unwrap_err();
    late_commit_shows_at_once(&cache, &service).await;
}
