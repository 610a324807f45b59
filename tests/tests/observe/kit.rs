use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{Cluster, Unavailable, cacheable, evicts};

#[derive(Cluster)]
struct Room(u64);

#[derive(Cluster)]
#[cluster(strict)]
struct Door(u64);

#[cacheable(cluster = Room(id), ttl = "1h")]
async fn size(id: u64) -> u64 {
    id
}

#[cacheable(cluster = Room(id), ttl = "1h", offline = "1m")]
async fn colour(id: u64) -> u64 {
    id
}

#[evicts(Room(id), again_after = "1m", in_transaction = false)]
async fn paint(id: u64) {}

#[evicts(Door(id))]
async fn lock(id: u64) -> Result<(), Unavailable> {
    Ok(())
}

/// The message with which `assertion` panics.
pub fn failure(assertion: impl FnOnce()) -> String {
    let panic = catch_unwind(AssertUnwindSafe(assertion)).expect_err("the assertion passed");
    let literal = panic.downcast_ref::<&str>().map(|text| text.to_string());
    literal.unwrap_or_else(|| *panic.downcast().unwrap())
}

#[tokio::test]
async fn the_clock_expires_entries_and_brings_delayed_evictions() {
    let cache = TestCache::new();
    cache.scope(paint(1)).await;
    cache.reset_counts();
    for (seconds, loads) in [(0, 1), (50, 1), (15, 2), (3000, 2), (601, 3)] {
        cache.advance(Duration::from_secs(seconds));
        cache.scope(size(1)).await;
        cache.assert_loads("size", loads);
    }
    cache.assert_hits("kit::size", 2);
    cache.assert_evicted(Room(1));
}

#[tokio::test]
async fn a_wrong_assertion_says_what_happened() {
    let cache = TestCache::new();
    cache.scope(size(1)).await;
    cache.scope(paint(1)).await;
    assert_eq!(
        failure(|| cache.assert_hits("size", 1)),
        "`size` had 0 hit(s), expected 1"
    );
    assert_eq!(
        failure(|| cache.assert_loads("size", 0)),
        "`size` had 1 load(s), expected 0"
    );
    assert!(failure(|| cache.assert_loads("ize", 0)).contains("is called `ize`"));
    assert_eq!(
        failure(|| cache.assert_evicted([Room(1), Room(2)])),
        "not evicted: room:2"
    );
    assert_eq!(
        failure(|| cache.assert_evicted(Room::all())),
        "not evicted: room:*"
    );
    assert_eq!(
        failure(|| cache.assert_not_evicted(Room::all())),
        "evicted: room:*"
    );
    assert!(failure(|| cache.assert_nothing_stale()).contains("TestCache::sampling()"));

    cache.evict(Room::all()).await.unwrap();
    cache.assert_evicted((Room(2), Room::all()));
    cache.assert_not_evicted(Door::all());
    cache.reset_counts();
    cache.assert_not_evicted(Room::all());
    cache.assert_loads("size", 0);
}

#[tokio::test]
async fn in_an_outage_bodies_run_and_strict_writes_are_refused() {
    let cache = TestCache::new();
    let read = || cache.scope(async { (size(1).await, colour(1).await) });
    read().await;

    let outage = cache.outage();
    cache.reset_counts();
    read().await;
    read().await;
    cache.assert_loads("size", 2);
    cache.assert_hits("colour", 2);
    cache.advance(Duration::from_secs(61));
    read().await;
    cache.assert_loads("colour", 1);
    assert!(cache.scope(lock(1)).await.is_err());
    cache.scope(paint(1)).await;
    assert_eq!(
        (cache.stats().redis_up, cache.stats().leased),
        (Some(false), false)
    );

    drop(outage);
    cache.reset_counts();
    cache.scope(lock(1)).await.unwrap();
    read().await;
    read().await;
    cache.assert_loads("size", 1);
    cache.assert_hits("size", 1);
}
