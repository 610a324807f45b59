use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{Cache, cacheable};
use cache_tests::{Redis, eventually};

use crate::capture::{self, logged};
use crate::on_redis;

/// Advice is given when the counts are published.
async fn review() {
    Cache::memory().shutdown().await.unwrap();
}

#[tokio::test]
async fn a_ttl_under_twice_the_load_time_is_pointed_out_once() {
    #[cacheable(cluster = none, ttl = "10ms")]
    async fn short_lived(_n: u32) {
        tokio::time::sleep(Duration::from_millis(6)).await;
    }

    capture::start();
    let cache = TestCache::new();
    for (n, warnings) in [0, 0, 1, 1, 1].into_iter().enumerate() {
        cache.scope(short_lived(n as u32)).await;
        review().await;
        assert_eq!(logged(&["short_lived", "twice"]).len(), warnings);
    }
}

#[tokio::test]
async fn entries_that_are_almost_never_hit_are_pointed_out_once_after_the_warm_up() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn always_new(_n: u32) {}
    #[cacheable(cluster = none, ttl = "1h")]
    async fn asked_twice(_n: u32) {}

    capture::start();
    let cache = TestCache::new();
    for n in 0..2000 {
        cache.scope(always_new(n / 2 + n % 2 * 1000)).await;
        cache.scope(asked_twice(n / 2)).await;
    }
    for warnings in [0, 1, 1] {
        review().await;
        assert_eq!(logged(&["almost never", "always_new"]).len(), warnings);
        cache.advance(Duration::from_secs(600));
    }
    assert_eq!(logged(&["almost never", "asked_twice"]), [""; 0]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_connected_cache_that_nothing_installs_or_uses_is_pointed_out() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn meant_to_be_shared() {}

    capture::start();
    let redis = Redis::start();
    let connect = async |namespace| on_redis(&redis.url(), namespace).connect().await.unwrap();
    let warnings = |namespace| logged(&["never installed", namespace]);
    let scoped = connect("only-scoped").await;
    scoped.scope(meant_to_be_shared()).await;
    drop(connect("thrown-away").await);
    let _kept = connect("left-aside").await;
    meant_to_be_shared().await;

    let has_noticed = || async { !warnings("left-aside").is_empty() };
    eventually("the cache is found unused", has_noticed).await;
    let counts = ["only-scoped", "thrown-away", "left-aside"].map(|name| warnings(name).len());
    assert_eq!(counts, [0, 1, 1]);
}
