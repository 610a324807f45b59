//! What hits and entries allocate. This has its own binary because it replaces the allocator.

mod spare;

use std::hint::black_box;
use std::sync::Arc;

use cache_runtime::{Cache, CacheKey, Cluster, cacheable};
use cache_tests::{PATIENCE, Redis, eventually_blocking};
use futures_util::FutureExt;

#[derive(Cluster)]
struct Project(u64);

#[derive(Cluster)]
struct Tenant<'a>(&'a str);

#[derive(CacheKey)]
struct Query<'a> {
    text: &'a str,
    page: Option<u32>,
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn count(id: u64) -> u64 {
    id
}

#[cacheable(cluster = (Tenant(tenant), Project(7)), ttl = "1h")]
async fn search(tenant: &str, query: &Query<'_>) -> anyhow::Result<Option<Arc<str>>> {
    Ok(Some(query.text.into()))
}

#[cacheable(cluster = Project(7), ttl = "1h")]
async fn total(ids: &[u64]) -> u64 {
    ids.iter().sum()
}

async fn calls() {
    let query = Query {
        text: "the words that somebody searched for",
        page: Some(2),
    };
    black_box((count(1).await, search("acme", &query).await.unwrap()));
    black_box(total(&[3; 1000]).await);
}

fn hits_allocate_nothing(cache: &Cache) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    // On Redis a stall can cost the lease, and a hit without one does allocate.
    eventually_blocking("a thousand hits allocate nothing", || {
        runtime.block_on(cache.scope(calls()));
        let mut hits = 0;
        let counted = allocation_counter::measure(|| {
            let hit = |_| cache.scope(calls()).now_or_never();
            hits = (0..1000).map_while(hit).count();
        });
        hits == 1000 && counted.count_total == 0
    });
    let miss = || assert_eq!(runtime.block_on(cache.scope(count(2))), 2);
    assert!(allocation_counter::measure(miss).count_total > 0);
}

#[test]
fn a_hit_in_a_cache_of_one_process_allocates_nothing() {
    hits_allocate_nothing(&Cache::memory());
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_hit_in_front_of_redis_allocates_nothing() {
    let redis = Redis::start();
    let builder = Cache::builder().namespace("shop").redis(redis.url());
    hits_allocate_nothing(&builder.timeout(PATIENCE).connect_lazy().unwrap());
}
