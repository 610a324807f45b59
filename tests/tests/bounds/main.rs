//! Cluster sets and batches of reads stay bounded in Redis.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cache_runtime::{Cache, Cluster, cacheable};
use cache_tests::{PATIENCE, Redis, eventually};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

#[derive(Cluster)]
struct Catalog;

#[cacheable(cluster = Catalog, ttl = "1h")]
async fn text(id: u64, length: usize) -> String {
    "x".repeat(length)
}

async fn connect(redis: &Redis) -> Cache {
    let builder = Cache::builder().namespace("shop").redis(redis.url());
    let builder = builder.timeout(PATIENCE).local_capacity(0);
    builder.connect().await.unwrap()
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_wide_set_sheds_the_members_whose_entries_redis_has_dropped() {
    const CALLS: u64 = 12_000;
    let redis = Redis::with(&["maxmemory 6mb", "maxmemory-policy allkeys-lru"]);
    let cache = connect(&redis).await;
    let next = AtomicU64::new(0);
    let fill = |count| {
        let calls = stream::iter(0..count).map(|_| text(next.fetch_add(1, Relaxed), 2000));
        cache.scope(calls.buffer_unordered(32).count())
    };
    fill(CALLS).await;
    // Prunings come at random, and only while the set grows. Redis may also drop the set itself.
    eventually("the set is near the number of entries", || async {
        fill(100).await;
        let sets: Vec<String> = redis.query(&["KEYS", "shop:set:*"]);
        let members: u64 = sets
            .iter()
            .map(|set| redis.query::<u64>(&["ZCARD", set]))
            .sum();
        let entries = redis.query::<u64>(&["DBSIZE"]);
        entries < CALLS / 4 && (entries * 3 / 4..entries * 2).contains(&members)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn large_values_are_read_one_to_a_command_and_once_for_each_key() {
    const LENGTH: usize = 1 << 20;
    let redis = Redis::start();
    let read_all = || join_all((0..32).map(|call| text(call % 8, LENGTH)));
    connect(&redis)
        .await
        .scope(async { read_all().await })
        .await;
    redis.await_stores("shop");

    // The reader is new, and so has yet to learn that this function's values are large.
    let reader = connect(&redis).await;
    redis.command(&["CONFIG", "SET", "slowlog-max-len", "100000"]);
    redis.command(&["CONFIG", "SET", "slowlog-log-slower-than", "0"]);
    for _ in 0..2 {
        let values = reader.scope(async { read_all().await }).await;
        assert!(values.iter().all(|value| value.len() == LENGTH));
    }
    assert_eq!(reader.stats().redis_hits, 64);

    type Logged = (u64, u64, u64, Vec<Vec<u8>>, String, String);
    let log: Vec<Logged> = redis.query(&["SLOWLOG", "GET", "-1"]);
    let reads = log.iter().filter(|command| command.3[0] == b"MGET");
    let keys: Vec<_> = reads.map(|command| command.3.len() - 1).collect();
    assert!(keys.iter().all(|&count| count == 1), "{keys:?}");
    assert!((16..48).contains(&keys.len()), "{keys:?}");
}
