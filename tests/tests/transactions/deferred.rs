use std::panic::AssertUnwindSafe;

use cache_runtime::{cacheable, deferred, evicts};
use cache_tests::{Redis, eventually};
use futures_util::FutureExt;

use crate::{Project, Service, elsewhere};

async fn refill_before_the_commit(writer: Service, reader: Service) {
    deferred(async {
        let mut tx = writer.row.begin();
        writer.update(&mut tx, 1).await;
        elsewhere(&reader, async |reader| reader.cache_project().await).await;
        tx.commit();
    })
    .await;
    assert_eq!(reader.project().await, 1);
    reader.cache_project().await;
}

#[tokio::test]
async fn a_value_loaded_before_the_commit_is_gone_after_it() {
    let service = Service::in_memory();
    refill_before_the_commit(service.clone(), service).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_value_that_another_process_loaded_before_the_commit_is_gone_after_it() {
    let redis = Redis::start();
    let (writer, reader) = Service::pair(&redis.url()).await;
    refill_before_the_commit(writer, reader).await;
}

#[tokio::test]
async fn a_read_inside_sees_the_uncommitted_write_and_never_caches_it() {
    #[cacheable(cluster = Project, ttl = "1h", skip(service, seen), cache = service.cache)]
    async fn read(service: &Service, seen: u64) -> u64 {
        seen
    }
    let service = Service::in_memory();
    assert_eq!(read(&service, 0).await, 0);
    deferred(async {
        assert_eq!(read(&service, 1).await, 1);
        assert_eq!(elsewhere(&service, async |s| read(&s, 2).await).await, 0);
    })
    .await;
    assert_eq!(read(&service, 3).await, 0);
}

#[tokio::test]
async fn it_evicts_when_it_panics_or_is_dropped_after_the_commit() {
    let service = Service::in_memory();
    let write = async |value| {
        let mut tx = service.row.begin();
        service.update(&mut tx, value).await;
        tx.commit();
        assert_ne!(value, 1, "a panic after the commit");
        std::future::pending::<()>().await;
    };
    service.cache_project().await;
    let panicked = AssertUnwindSafe(deferred(write(1))).catch_unwind().await;
    assert!(panicked.is_err());
    assert_eq!(service.project().await, 1);

    service.cache_project().await;
    assert!(deferred(write(2)).now_or_never().is_none());
    assert_eq!(service.project().await, 2);
}

#[tokio::test]
async fn a_commit_that_lands_just_after_the_end_is_evicted_too() {
    let service = Service::in_memory();
    let mut tx = service.row.begin();
    deferred(service.update(&mut tx, 1)).await;
    assert_eq!(service.project().await, 0);
    tx.commit();
    eventually("it is evicted again", async || service.project().await == 1).await;
}

#[tokio::test]
async fn what_an_inner_scope_evicted_is_evicted_again_by_the_outer_one() {
    let service = Service::in_memory();
    deferred(async {
        let mut tx = service.row.begin();
        deferred(service.update(&mut tx, 1)).await;
        elsewhere(&service, async |reader| reader.cache_project().await).await;
        tx.commit();
    })
    .await;
    assert_eq!(service.project().await, 1);
}

#[tokio::test]
async fn an_evicts_body_that_owns_the_transaction_needs_no_deferred() {
    #[evicts(None::<Project>, cache = service.cache)]
    async fn write(service: &Service) {
        let mut tx = service.row.begin();
        service.update(&mut tx, 1).await;
        elsewhere(service, async |reader| reader.cache_project().await).await;
        tx.commit();
    }
    let service = Service::in_memory();
    write(&service).await;
    assert_eq!(service.project().await, 1);
    assert!(service.hits(|| service.project()).await);
}

#[tokio::test]
async fn each_cache_gets_its_own_evictions_once() {
    let (one, other) = (Service::in_memory(), Service::in_memory());
    deferred(async {
        for service in [&one, &other, &one] {
            service.update(&mut service.row.begin(), 1).await;
            assert_eq!(service.cache.stats().evictions, 0);
        }
    })
    .await;
    assert_eq!([one, other].map(|s| s.cache.stats().evictions), [1, 1]);
}
