//! Finding a write that evicts before its commit: in the log, and with the test kit.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{Cache, Cluster, cacheable, deferred, evicts};
use cache_tests::{PATIENCE, Redis, eventually};

use crate::capture::{self, logged};

#[derive(Cluster)]
struct Stock;

#[cacheable(cluster = Stock, ttl = "1h", skip(row))]
async fn stock(row: &AtomicU64) -> u64 {
    row.load(SeqCst)
}

#[evicts(Stock)]
async fn restock_unseen() {}

async fn restock_and_commit(row: &AtomicU64) {
    restock_unseen().await;
    row.fetch_add(1, SeqCst);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_process_that_served_the_old_value_logs_the_mutation() {
    #[evicts(Stock)]
    async fn restock_too_early() {}
    capture::start();
    let (redis, row) = (Redis::start(), AtomicU64::new(0));
    let connect = || Cache::builder().namespace("early").redis(redis.url());
    let writer = connect().timeout(PATIENCE).connect().await.unwrap();
    let reader = connect().timeout(PATIENCE).connect().await.unwrap();
    // On a loaded machine the read can miss the window, and then the test tries again.
    while reader.stats().stale_samples == 0 {
        writer.scope(restock_too_early()).await;
        reader.scope(stock(&row)).await;
        assert!(row.fetch_add(1, SeqCst) < 10, "nothing was reported");
        tokio::time::sleep(Duration::from_millis(1600)).await;
        reader.scope(stock(&row)).await;
        tokio::time::sleep(Duration::from_millis(700)).await;
    }
    let words = ["before its commit", "restock_too_early", "early::stock"];
    eventually("it is logged", async || logged(&words).len() == 1).await;
}

#[tokio::test]
async fn a_reload_that_is_the_same_or_that_another_eviction_explains_is_not_reported() {
    let (cache, row) = (TestCache::sampling(), AtomicU64::new(0));
    for has_second_write in [false, true] {
        cache.scope(restock_and_commit(&row)).await;
        cache.scope(stock(&row)).await;
        if has_second_write {
            cache.scope(restock_and_commit(&row)).await;
        }
        cache.advance(Duration::from_secs(2));
        cache.scope(stock(&row)).await;
    }
    cache.assert_nothing_stale();
}

#[tokio::test]
#[should_panic(expected = "served a stale value")]
async fn the_kit_fails_a_test_in_which_the_backstop_had_to_heal() {
    let (cache, row) = (TestCache::sampling(), AtomicU64::new(0));
    cache.scope(restock_unseen()).await;
    cache.scope(stock(&row)).await;
    row.store(1, SeqCst);
    cache.advance(Duration::from_secs(2));
    cache.scope(stock(&row)).await;
    cache.assert_nothing_stale();
}

#[tokio::test]
#[should_panic(expected = "evicts before its commit")]
async fn the_kit_races_a_write_and_fails_one_that_evicts_before_its_commit() {
    let (cache, row) = (TestCache::new(), AtomicU64::new(0));
    let write = restock_and_commit(&row);
    cache.assert_fresh_after(write, || stock(&row)).await;
}

#[tokio::test]
async fn the_kit_passes_the_same_write_in_a_scope() {
    let (cache, row) = (TestCache::new(), AtomicU64::new(0));
    let in_request = cache.request(restock_and_commit(&row));
    cache.assert_fresh_after(in_request, || stock(&row)).await;
    let in_deferred = deferred(restock_and_commit(&row));
    cache.assert_fresh_after(in_deferred, || stock(&row)).await;
}
