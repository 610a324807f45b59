//! Evictions that come before their commits, with no scope and no handle to tell.

use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::transaction::evict_committed;
use cache_runtime::{cacheable, evicts};
use cache_tests::{Redis, eventually};

use crate::{Project, Service};

const WINDOW: Duration = Duration::from_secs(1);

#[tokio::test]
async fn what_was_loaded_in_the_second_after_the_eviction_ends_with_that_second() {
    #[cacheable(cluster = none, ttl = "1h", stale = "1h", skip(service), cache = service.cache)]
    async fn page(service: &'static Service) -> u64 {
        service.project().await
    }
    let cache = TestCache::new();
    let service = Box::leak(Box::new(Service::on(&cache)));
    service.update_unseen().await;
    assert_eq!(page(service).await, 0);
    service.row.set(1);
    cache.advance(WINDOW);
    assert_eq!((page(service).await, service.project().await), (1, 1));

    cache.reset_counts();
    cache.advance(10 * WINDOW);
    page(service).await;
    cache.assert_loads("page", 0);
}

#[tokio::test]
async fn a_load_that_began_in_that_second_and_ends_after_it_is_not_kept() {
    #[cacheable(cluster = Project, ttl = "1h", skip(service, cache), cache = service.cache)]
    async fn slow(service: &Service, cache: &TestCache) -> u64 {
        let value = service.row.get();
        cache.advance(5 * WINDOW);
        value
    }
    let cache = TestCache::new();
    let service = Service::on(&cache);
    service.update_unseen().await;
    assert_eq!(slow(&service, &cache).await, 0);
    service.row.set(1);
    assert_eq!(slow(&service, &cache).await, 1);
}

#[tokio::test]
async fn only_a_write_that_is_not_known_to_be_committed_costs_another_load() {
    #[evicts(Project, on = ok, cache = service.cache)]
    async fn one_transaction(service: &Service) -> Result<(), ()> {
        Ok(())
    }
    #[evicts(Project, in_transaction = is_open, cache = service.cache)]
    async fn told(service: &Service, is_open: bool) {}

    async fn loads_after(write: impl AsyncFnOnce(&Service)) -> u64 {
        let cache = TestCache::new();
        let service = Service::on(&cache);
        write(&service).await;
        for _ in 0..3 {
            service.project().await;
            cache.advance(WINDOW);
        }
        cache.stats().loads
    }
    assert_eq!(
        loads_after(async |s| one_transaction(s).await.unwrap()).await,
        1
    );
    assert_eq!(loads_after(async |s| told(s, false).await).await, 1);
    let committed = async |s: &Service| evict_committed(&s.cache, Project).await.unwrap();
    assert_eq!(loads_after(committed).await, 1);
    assert_eq!(loads_after(async |s| s.update_unseen().await).await, 2);
    assert_eq!(
        loads_after(async |s| s.cache.evict(Project).await.unwrap()).await,
        2
    );
    assert_eq!(loads_after(async |s| told(s, true).await).await, 3);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn it_heals_other_processes_and_newcomers_after_the_writer_has_gone() {
    let redis = Redis::start();
    let (writer, reader) = Service::pair(&redis.url()).await;
    let newcomer = Service::on_redis(&redis.url(), &writer.row).await;
    reader.cache_project().await;
    writer.update_unseen().await;
    let reads = [newcomer.project().await, reader.project().await];
    writer.row.set(1);
    writer.cache.shutdown().await.unwrap();
    assert_eq!(reads, [0, 0]);
    for reader in [reader, newcomer] {
        eventually("it has healed", async || reader.project().await == 1).await;
    }
}
