//! The request scope.

use std::future::pending;
use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{Cache, cacheable, depends_on, evicts, spawn};
use cache_tests::Redis;
use futures_util::FutureExt;
use tokio::sync::{Barrier, oneshot};

use crate::{Project, Service, elsewhere};

/// Stands for a read that sees the request's own transaction, or its memo.
#[cacheable(cluster = Project, ttl = "1h", skip(service, seen), cache = service.cache)]
async fn read(service: &Service, seen: u64) -> u64 {
    seen
}

async fn commit_within(writer: Service, reader: Service) {
    reader.cache_project().await;
    let request = async {
        writer.update_unseen().await;
        elsewhere(&reader, async |reader| reader.cache_project().await).await;
        writer.row.set(1);
    };
    writer.cache.request(request).await;
    assert_eq!(reader.project().await, 1);
}

#[tokio::test]
async fn a_commit_that_nothing_shows_is_seen_once_the_request_has_returned() {
    let service = Service::in_memory();
    commit_within(service.clone(), service).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn another_process_sees_it_too() {
    let redis = Redis::start();
    let (writer, reader) = Service::pair(&redis.url()).await;
    commit_within(writer, reader).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_first_request_of_a_process_stores_what_it_loads() {
    let redis = Redis::start();
    // A loaded machine can make Redis miss the short wait, so one of a few must do.
    let mut has_stored = false;
    for _ in 0..5 {
        let service = Service::on_redis(&redis.url(), &Default::default()).await;
        service.cache.evict(Project).await.unwrap();
        for _ in 0..2 {
            service.cache.request(service.project()).await;
        }
        has_stored |= service.cache.stats().loads == 1;
        service.cache.shutdown().await.unwrap();
    }
    assert!(has_stored);
}

#[tokio::test]
async fn after_a_write_its_clusters_are_neither_served_nor_stored_and_others_hit() {
    #[cacheable(cluster = none, ttl = "1h", skip(service, seen), cache = service.cache)]
    async fn undeclared(service: &Service, seen: u64) -> u64 {
        depends_on(Project);
        seen
    }
    let service = Service::in_memory();
    let others_see = async |seen| {
        let both = async move |s: Service| (read(&s, seen).await, undeclared(&s, seen).await);
        elsewhere(&service, both).await
    };
    service.cache_grants().await;
    let request = async {
        service.update_unseen().await;
        assert_eq!(
            (read(&service, 9).await, undeclared(&service, 9).await),
            (9, 9)
        );
        assert_eq!(others_see(0).await, (0, 0));
        assert_eq!(
            (read(&service, 9).await, undeclared(&service, 9).await),
            (9, 9)
        );
        assert!(service.hits(|| service.grants()).await);
    };
    service.cache.request(request).await;
}

#[tokio::test]
async fn a_read_beside_a_write_that_is_still_running_publishes_nothing() {
    #[evicts(Project, cache = service.cache)]
    async fn write(service: &Service, finish: oneshot::Receiver<()>) {
        finish.await.unwrap();
    }
    let (service, (finish, finished)) = (Service::in_memory(), oneshot::channel());
    let beside = async {
        assert_eq!(read(&service, 9).await, 9);
        assert_eq!(elsewhere(&service, async |s| read(&s, 0).await).await, 0);
        finish.send(()).unwrap();
    };
    let request = async { tokio::join!(biased; write(&service, finished), beside) };
    service.cache.request(request).await;
}

#[tokio::test]
async fn a_known_transaction_needs_no_hold_except_in_a_spawned_task() {
    let service = Service::in_memory();
    let write = async |s: Service| s.update(&mut s.row.begin(), 1).await;
    service.cache.request(write(service.clone())).await;
    assert!(service.hits(|| service.project()).await);
    let spawned = async { spawn(write(service.clone())).await.unwrap() };
    service.cache.request(spawned).await;
    assert!(!service.hits(|| service.project()).await);
}

#[tokio::test]
async fn a_write_in_a_spawned_task_or_an_inner_request_is_evicted_again_by_the_request() {
    for is_spawned in [true, false] {
        let service = Service::in_memory();
        let (writer, cache) = (service.clone(), service.cache.clone());
        let write = async move { writer.update_unseen().await };
        let request = async {
            match is_spawned {
                true => spawn(write).await.unwrap(),
                false => cache.request(write).await,
            }
            assert_eq!(read(&service, 9).await, 9);
            assert_eq!(elsewhere(&service, async |s| read(&s, 0).await).await, 0);
        };
        cache.request(request).await;
        assert_eq!(read(&service, 1).await, 1);
    }
}

#[tokio::test]
async fn an_inner_request_evicts_when_it_ends() {
    let service = Service::in_memory();
    let inner = commit_within(service.clone(), service.clone());
    service.cache.request(Box::pin(inner)).await;
    assert_eq!(service.cache.stats().evictions, 3);
}

#[tokio::test]
async fn a_connection_that_knows_of_no_transaction_is_not_taken_at_its_word() {
    struct AfterPlainBegin;
    impl cache_runtime::DatabaseHandle for AfterPlainBegin {
        fn in_transaction(&self) -> bool {
            false
        }
    }
    #[evicts(Project, cache = service.cache)]
    async fn write(service: &Service, _db: Option<&AfterPlainBegin>) {}

    let service = Service::in_memory();
    let request = async {
        write(&service, Some(&AfterPlainBegin)).await;
        assert_eq!(elsewhere(&service, async |s| read(&s, 0).await).await, 0);
    };
    service.cache.request(request).await;
    assert_eq!(read(&service, 1).await, 1);
}

#[tokio::test]
async fn a_row_that_the_request_read_before_another_ones_write_is_not_cached_again() {
    let service = Service::in_memory();
    let request = async {
        let memo = service.row.get();
        elsewhere(&service, async |writer| {
            writer.row.set(1);
            writer.cache.evict(Project).await.unwrap();
        })
        .await;
        assert_eq!(read(&service, memo).await, 0);
    };
    service.cache.request(request).await;
    assert_eq!(read(&service, 1).await, 1);
}

#[tokio::test]
async fn nor_is_it_handed_to_a_caller_that_waits_for_the_same_key() {
    #[cacheable(cluster = Project, ttl = "1h", skip(cache, seen, gate), cache = *cache)]
    async fn gated(cache: &Cache, seen: u64, gate: Option<&Barrier>) -> u64 {
        if let Some(gate) = gate {
            gate.wait().await;
        }
        seen
    }
    let (cache, gate) = (Cache::memory(), Barrier::new(2));
    let (go, may_go) = oneshot::channel();
    let mut first = Box::pin(gated(&cache, 0, Some(&gate)));
    assert!((&mut first).now_or_never().is_none());
    let mut with_memo = Box::pin(cache.request(async {
        may_go.await.unwrap();
        gated(&cache, 0, None).await
    }));
    assert!((&mut with_memo).now_or_never().is_none());
    cache.evict(Project).await.unwrap();
    go.send(()).unwrap();
    assert!((&mut with_memo).now_or_never().is_none());
    let mut later = Box::pin(gated(&cache, 1, None));
    assert!((&mut later).now_or_never().is_none());
    drop(first);
    assert_eq!(tokio::join!(biased; with_memo, later).1, 1);
}

#[tokio::test]
async fn a_dropped_request_evicts_at_once_and_again_for_a_commit_on_its_way() {
    let cache = TestCache::new();
    let service = Service::on(&cache);
    let request = cache.request(async {
        service.update_unseen().await;
        pending::<()>().await;
    });
    assert!(request.now_or_never().is_none());
    cache.advance(Duration::from_secs(3));
    service.cache_project().await;
    service.row.set(1);
    cache.advance(Duration::from_secs(2));
    assert_eq!(service.project().await, 1);
}

#[tokio::test]
async fn a_refill_after_a_known_commit_is_stored() {
    #[evicts(Project, in_transaction = false, refill = read(service, 7), cache = service.cache)]
    async fn write(service: &Service) {}
    let service = Service::in_memory();
    service.cache.request(write(&service)).await;
    assert_eq!(read(&service, 0).await, 7);
}

#[tokio::test]
async fn a_spawned_task_uses_the_scopes_cache_and_gives_its_clusters_to_the_outer_entry() {
    #[cacheable(cluster = Project, ttl = "1h")]
    async fn inner() {}
    #[cacheable(cluster = none, ttl = "1h")]
    async fn outer_of_spawn() {
        spawn(inner()).await.unwrap();
    }
    let cache = TestCache::new();
    cache.scope(outer_of_spawn()).await;
    assert_eq!(cache.stats().loads, 2);
    cache.evict(Project).await.unwrap();
    cache.scope(outer_of_spawn()).await;
    cache.assert_loads("outer_of_spawn", 2);
}
