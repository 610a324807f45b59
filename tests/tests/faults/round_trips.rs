//! How many round trips a call waits for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cache_tests::{Proxy, Redis, eventually};

use crate::service::{Row, Service, builder};

/// A service that reaches Redis directly, and one behind a proxy.
async fn start(redis: &Redis) -> (Service, Service, Proxy) {
    let proxy = Proxy::start(redis.port());
    let near = Service::connect(builder(&redis.url())).await;
    let far = near.peer(builder(&proxy.url())).await;
    (near, far, proxy)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_miss_waits_for_one_round_trip_where_it_is_likely_and_else_for_two() {
    let redis = Redis::start();
    let (near, far, proxy) = start(&redis).await;
    let trips_of_miss = async |id| {
        let loads = far.loads();
        let (_, trips) = proxy.round_trips(far.read(id)).await;
        assert_eq!(far.loads(), loads + 1);
        trips
    };
    let after_hits = async || {
        for _ in 0..20 {
            far.share_with(&near).await;
        }
    };
    let new_row = || fastrand::u64(1 << 32..);
    eventually("among misses", async || trips_of_miss(new_row()).await == 1).await;
    eventually("among hits", async || {
        after_hits().await;
        trips_of_miss(new_row()).await == 2
    })
    .await;
    eventually("among hits, of a row that was evicted", async || {
        after_hits().await;
        far.warm(1).await;
        near.write(1).await;
        trips_of_miss(1).await == 1
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_new_process_hits_an_old_entry_in_one_round_trip_and_misses_an_evicted_one() {
    const ROWS: u64 = 50;
    let redis = Redis::start();
    let (near, far, proxy) = start(&redis).await;
    near.write(0).await;
    for id in 0..=ROWS {
        near.read(id).await;
    }
    redis.await_stores("shop");
    // The drain would delete it, and it is the marks that must refuse it.
    let key: String = (redis.query::<Vec<_>>(&["KEYS", "shop:1:row:0:*"])).remove(0);
    redis.command(&["COPY", &key, "old"]);
    let version = near.write(0).await;
    // These are more marks than a new process is sent.
    let others: Vec<_> = (1000..6000).map(Row).collect();
    near.cache.evict(others).await.unwrap();
    eventually("it is drained", async || {
        near.cache.stats().keys_deleted > 0
    })
    .await;
    redis.command(&["COPY", "old", &key]);

    far.warm(999).await;
    let next = AtomicU64::new(1);
    eventually("an old entry takes one round trip", async || {
        let (id, hits) = (next.fetch_add(1, Relaxed), far.cache.stats().redis_hits);
        assert!(id <= ROWS, "every hit took longer");
        let (_, trips) = proxy.round_trips(far.read(id)).await;
        assert_eq!(far.cache.stats().redis_hits, hits + 1);
        trips == 1
    })
    .await;
    assert_eq!(far.read(0).await, version);
}
