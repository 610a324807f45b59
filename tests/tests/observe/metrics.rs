use std::sync::Arc;

use cache_runtime::{Cache, Cluster, Tag, cacheable, evicts};
use cache_tests::{Process, Redis, Role, eventually};
use tokio::sync::Notify;

use crate::capture::{self, await_metric, logged, metric};
use crate::on_redis;

#[derive(Cluster)]
struct Shelf(u64);

#[cacheable(cluster = Shelf(id), ttl = "1h")]
async fn books(id: u64) -> Result<u64, ()> {
    id.checked_sub(1).ok_or(())
}

#[evicts(Shelf(id))]
async fn restock(id: u64) {}

fn named(name: &str) -> Cache {
    Cache::builder().namespace(name).connect_lazy().unwrap()
}

#[tokio::test]
async fn caches_of_one_name_add_up_and_a_dropped_one_loses_no_counts() {
    capture::start();
    let (kept, dropped) = (named("twins"), named("twins"));
    for cache in [&kept, &dropped] {
        for id in [1, 1, 1, 2, 0] {
            let _ = cache.scope(books(id)).await;
        }
    }
    dropped.scope(restock(1)).await;
    drop(dropped);

    let labels = [
        r#"cache="twins""#,
        r#"function="observe::metrics::books""#,
        r#"kind="shelf""#,
    ];
    await_metric("cache_hits_total", &labels, |hits| hits == 4.0).await;
    await_metric("cache_misses_total", &labels, |misses| misses == 6.0).await;
    await_metric("cache_load_errors_total", &labels, |errors| errors == 2.0).await;
    await_metric("cache_evictions_total", &[labels[0], labels[2]], |n| {
        n == 1.0
    })
    .await;
    await_metric("cache_memory_entries", &labels[..1], |entries| {
        entries == 2.0
    })
    .await;
    assert_eq!(
        metric("cache_load_duration_seconds_count", &labels),
        Some(6.0)
    );
    assert_eq!(
        metric("cache_eviction_duration_seconds_count", &labels[..1]),
        Some(1.0)
    );
    assert_eq!(metric("cache_stale_samples_total", &labels), Some(0.0));
    assert_eq!(metric("cache_redis_up", &labels[..1]), None);

    drop(kept);
    await_metric("cache_memory_entries", &labels[..1], |entries| {
        entries == 0.0
    })
    .await;
    assert_eq!(metric("cache_hits_total", &labels), Some(4.0));
}

#[tokio::test]
async fn a_recorder_installed_after_the_cache_gets_what_happens_from_then_on() {
    if Role::current().is_none() {
        return assert!(Process::spawn("with no recorder yet").finish().success());
    }
    let (cache, other) = (named("late"), named("other"));
    cache.scope(books(1)).await.unwrap();
    // Shutting any cache down publishes the counts of all.
    other.shutdown().await.unwrap();
    capture::start();
    cache.scope(books(2)).await.unwrap();
    cache.shutdown().await.unwrap();
    assert_eq!(metric("cache_loads_total", &["late"]), Some(1.0));
    assert_eq!(
        metric("cache_load_duration_seconds_count", &["late"]),
        Some(1.0)
    );
    assert!(capture::exposition().contains("# HELP cache_loads_total Bodies run"));
}

#[tokio::test]
async fn kinds_named_at_run_time_cannot_make_series_without_bound() {
    if Role::current().is_none() {
        return assert!(
            Process::spawn("with a recorder of its own")
                .finish()
                .success()
        );
    }
    capture::start();
    let cache = named("kinds");
    let tags = Vec::from_iter((0..3000).map(|n| Tag::kind(&format!("k{n}"))));
    cache.evict(tags).await.unwrap();
    cache.shutdown().await.unwrap();
    assert_eq!(metric("cache_evictions_total", &[]), Some(3000.0));
    assert_eq!(
        capture::exposition()
            .matches("cache_evictions_total{")
            .count(),
        1025
    );
}

#[tokio::test]
async fn callers_that_wait_for_a_load_are_counted_while_they_wait() {
    #[cacheable(cluster = none, ttl = "1h", wait = "1m", skip(go))]
    async fn slow(go: Arc<Notify>) {
        go.notified().await;
    }

    let (cache, go) = (Cache::memory(), Arc::new(Notify::new()));
    let calls = Vec::from_iter((0..4).map(|_| tokio::spawn(cache.scope(slow(go.clone())))));
    eventually("three wait", || async { cache.stats().waiters == 3 }).await;
    go.notify_one();
    futures_util::future::try_join_all(calls).await.unwrap();
    assert_eq!((cache.stats().waiters, cache.stats().shared_loads), (0, 3));
}

#[tokio::test]
async fn spans_cover_a_body_and_an_eviction() {
    #[cacheable(cluster = Shelf(id), ttl = "1h")]
    async fn talkative(id: u64) {
        tracing::info!("in the body");
    }
    #[evicts(Shelf(id), Shelf(id + 1))]
    async fn spanned(id: u64) {}

    capture::start();
    let cache = Cache::memory();
    for _ in 0..2 {
        cache.scope(talkative(1)).await;
    }
    cache.scope(spanned(1)).await;
    let load = r#"cache.load{function="observe::metrics::talkative" kind="shelf"}"#;
    let lines = logged(&["in the body"]);
    assert!(lines.len() == 1 && lines[0].contains(load), "{lines:?}");
    let eviction = r#"cache.evict{function="observe::metrics::spanned" kind="shelf" targets=2}"#;
    assert_eq!(logged(&[eviction, "close"]).len(), 1);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn redis_its_hits_and_an_outage_show_in_the_metrics() {
    capture::start();
    let mut redis = Redis::with(&["maxmemory 64mb"]);
    let builder = on_redis(&redis.url(), "remote").local_capacity(0);
    let cache = builder
        .timeout(std::time::Duration::from_secs(2))
        .connect()
        .await
        .unwrap();
    for id in [1, 1, 2] {
        cache.scope(books(id)).await.unwrap();
    }
    cache.scope(restock(1)).await;
    let remote = &[r#"cache="remote""#];
    await_metric("cache_hits_total", &[remote[0], r#"tier="redis""#], |n| {
        n == 1.0
    })
    .await;
    await_metric("cache_keys_deleted_total", remote, |keys| keys >= 1.0).await;
    await_metric("cache_lease_held", remote, |held| held == 1.0).await;
    await_metric("cache_redis_memory_bytes", remote, |bytes| bytes > 1e5).await;
    await_metric("cache_redis_max_memory_bytes", remote, |n| {
        n == f64::from(64 << 20)
    })
    .await;
    await_metric("cache_redis_keys", remote, |keys| keys >= 6.0).await;
    await_metric("cache_marks_span_seconds", remote, |span| span > 3e7).await;

    redis.stop();
    cache.scope(restock(2)).await;
    await_metric("cache_redis_up", remote, |up| up == 0.0).await;
    await_metric("cache_lease_held", remote, |held| held == 0.0).await;
    await_metric("cache_failed_evictions_total", remote, |n| n == 1.0).await;
    await_metric("cache_retry_backlog", remote, |depth| depth == 1.0).await;
    await_metric("cache_retry_oldest_age_seconds", remote, |age| age > 0.0).await;
    redis.restart();
    await_metric("cache_retry_backlog", remote, |depth| depth == 0.0).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_figures_of_a_redis_cluster_are_those_of_all_its_primaries() {
    let cluster = cache_tests::Cluster::start();
    for node in &cluster.nodes {
        node.command(&["CONFIG", "SET", "maxmemory", "100000000"]);
    }
    let cache = on_redis(&cluster.url(), "nodes").connect().await.unwrap();
    let limit = 100_000_000 * cluster.nodes.len() as u64;
    let is_summed = || async {
        cache
            .stats()
            .redis
            .is_some_and(|redis| redis.max_memory == limit)
    };
    eventually("the limits are summed", is_summed).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_time_that_a_write_waits_is_counted_for_the_host_of_the_reader() {
    capture::start();
    let redis = Redis::start();
    let builder = Cache::builder().namespace("waits").redis(redis.url());
    let cache = builder
        .timeout(cache_tests::PATIENCE)
        .connect()
        .await
        .unwrap();
    cache.scope(restock(1)).await;
    redis.command(&["ZADD", "waits:control:2:{waits}:readers", "0", "7-1@web-3"]);
    cache.scope(restock(1)).await;
    let labels = [r#"cache="waits""#, r#"host="web-3""#];
    await_metric("cache_reader_wait_milliseconds_total", &labels, |ms| {
        ms >= 500.0
    })
    .await;
}
