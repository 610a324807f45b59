//! Functions that take their caller's transaction, called outside any scope.

use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{cacheable, evicts};
use cache_tests::Redis;

use crate::{Project, Service, Transaction};

async fn commit_unseen(writer: &Service, reader: &Service) {
    reader.cache_project().await;
    let mut tx = writer.row.begin();
    writer.update(&mut tx, 1).await;
    assert!(!reader.hits(|| reader.project()).await);
    tx.commit();
    assert_eq!(reader.project().await, 1);
}

#[tokio::test]
async fn its_clusters_stay_uncached_so_that_the_commit_shows() {
    let service = Service::in_memory();
    commit_unseen(&service, &service).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn its_clusters_stay_uncached_in_other_processes_even_after_a_shutdown() {
    let redis = Redis::start();
    let (writer, reader) = Service::pair(&redis.url()).await;
    commit_unseen(&writer, &reader).await;
    writer.cache.shutdown().await.unwrap();
    assert!(!reader.hits(|| reader.project()).await);
}

#[tokio::test]
async fn its_clusters_are_cached_again_after_thirty_seconds() {
    let cache = TestCache::new();
    let service = Service::on(&cache);
    service.update(&mut service.row.begin(), 1).await;
    cache.advance(Duration::from_secs(20));
    assert!(!service.hits(|| service.project()).await);
    cache.advance(Duration::from_secs(11));
    assert!(service.hits(|| service.project()).await);
}

#[tokio::test]
async fn a_function_that_is_said_to_be_in_no_transaction_just_evicts() {
    #[evicts(Project, in_transaction = false, cache = service.cache)]
    async fn write(service: &Service, tx: &mut Transaction) {
        tx.row.set(1);
    }
    let service = Service::in_memory();
    service.cache_project().await;
    write(&service, &mut service.row.begin()).await;
    assert_eq!(service.project().await, 1);
    assert!(service.hits(|| service.project()).await);
}

#[tokio::test]
async fn a_read_on_the_callers_connection_is_never_cached() {
    struct Connection(u64);
    #[cacheable(cluster = Project, ttl = "1h", skip(service, db), cache = service.cache)]
    async fn read(service: &Service, db: &mut Connection) -> u64 {
        db.0
    }
    let service = Service::in_memory();
    assert_eq!(read(&service, &mut Connection(1)).await, 1);
    assert_eq!(read(&service, &mut Connection(0)).await, 0);
}
