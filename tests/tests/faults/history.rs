//! Redis forgets evictions, or has no room for them.

use cache_tests::{Proxy, Redis, eventually};

use crate::service::{CONTROL_KEYS, Service, builder, control_key};

/// Neither a process that was there all along nor a new one may see an older version of row 1.
async fn assert_current(old: &Service, url: &str, version: u64) {
    let new = old.peer(builder(url)).await;
    for service in [&new, old] {
        assert_eq!(service.read(1).await, version);
        service.warm(1).await;
        assert_eq!(service.read(1).await, version);
    }
    new.cache.shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_restart_from_an_old_snapshot_brings_back_no_evicted_value() {
    let mut redis = Redis::start();
    let service = Service::connect(builder(&redis.url())).await;
    service.warm(1).await;
    redis.await_stores("shop");
    let snapshot = redis.snapshot();
    let version = service.write(1).await;
    redis.restart_from(&snapshot);
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "shop:1:*"]).len(), 1);
    assert_current(&service, &redis.url(), version).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_lagging_replica_that_is_promoted_brings_back_no_evicted_value() {
    let (mut primary, replica) = (Redis::start(), Redis::start());
    let (address, replication) = (Proxy::start(primary.port()), Proxy::start(primary.port()));
    replica.follow(replication.port());
    let service = Service::connect(builder(&address.url())).await;
    service.warm(1).await;
    let has_entry = || async { replica.query::<Vec<String>>(&["KEYS", "shop:1:*"]).len() == 1 };
    eventually("the replica has the entry", has_entry).await;

    replication.stall();
    let version = service.write(1).await;
    replica.promote();
    address.retarget(replica.port());
    primary.stop();
    assert!(has_entry().await);
    assert_current(&service, &address.url(), version).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_client_left_talking_to_a_read_only_replica_finds_the_primary() {
    let old = Redis::start();
    let (new, address) = (old.replica(), Proxy::start(old.port()));
    let writer = Service::connect(builder(&address.url())).await;
    let reader = writer.peer(builder(&address.url())).await;
    reader.warm(1).await;

    new.promote();
    address.retarget(new.port());
    old.follow(new.port());
    let version = writer.write(1).await;
    assert_eq!(writer.cache.stats().failed_evictions, 0);
    assert_current(&reader, &address.url(), version).await;
    reader.share_with(&writer).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn flushed_scripts_and_keys_fail_no_eviction() {
    let redis = Redis::start();
    let writer = Service::connect(builder(&redis.url())).await;
    let reader = writer.peer(builder(&redis.url())).await;
    for flush in [&["SCRIPT", "FLUSH"][..], &["FLUSHALL"]] {
        reader.warm(1).await;
        redis.command(flush);
        let version = writer.write(1).await;
        assert_eq!(reader.read(1).await, version);
    }
    assert_eq!(writer.cache.stats().failed_evictions, 0);
    reader.share_with(&writer).await;
}

/// `maxmemory` may choose any key, so each is dropped in turn.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn an_eviction_outlasts_the_loss_of_any_bookkeeping() {
    let redis = Redis::start();
    let service = Service::connect(builder(&redis.url())).await;
    for name in CONTROL_KEYS {
        service.warm(1).await;
        // Without its set, the cluster's entry stays in Redis.
        let drop_set = || async { redis.query(&["DEL", "shop:set:1:row:1"]) };
        eventually("the cluster's set is dropped", drop_set).await;
        let version = service.write(1).await;
        assert!(redis.query::<bool>(&["DEL", &control_key(name)]));
        assert_current(&service, &redis.url(), version).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn calls_succeed_and_evictions_take_effect_when_redis_is_full() {
    for policy in ["noeviction", "allkeys-lru"] {
        let redis = Redis::with(&[&format!("maxmemory-policy {policy}")]);
        let writer = Service::connect(builder(&redis.url())).await;
        let reader = writer.peer(builder(&redis.url())).await;
        reader.warm(1).await;
        redis.command(&["CONFIG", "SET", "maxmemory", "1"]);
        for _ in 0..2 {
            let version = writer.write(1).await;
            assert_eq!(reader.read(1).await, version, "{policy}");
        }
        assert_eq!(writer.cache.stats().failed_evictions, 0, "{policy}");
        if policy == "noeviction" {
            redis.await_stores("shop");
            assert!(redis.info("errorstat_OOM").is_some());
            reader.warm(2).await;
            builder(&redis.url()).connect().await.unwrap();
        }
        redis.command(&["CONFIG", "SET", "maxmemory", "0"]);
        reader.share_with(&writer).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_value_that_a_full_redis_refuses_costs_no_connection_and_keeps_no_lock() {
    #[cache_runtime::cacheable(cluster = crate::service::Table, ttl = "1h")]
    async fn large(id: u8) -> String {
        id.to_string().repeat(4 << 20)
    }

    let redis = Redis::with(&["maxmemory-policy noeviction"]);
    let cache = builder(&redis.url()).connect().await.unwrap();
    let number = |field| redis.info(field).unwrap().parse::<u64>().unwrap();
    // There is room for a lock, but not for a value.
    let limit = number("used_memory") + (2 << 20);
    redis.command(&["CONFIG", "SET", "maxmemory", &limit.to_string()]);
    let before = number("total_connections_received");
    for id in 0..10 {
        assert_eq!(cache.scope(large(id)).await.len(), 4 << 20);
    }
    cache.shutdown().await.unwrap();
    assert!(redis.info("errorstat_OOM").is_some());
    assert!(number("total_connections_received") < before + 10);
    let sets = redis.query::<Vec<String>>(&["KEYS", "shop:set:*"]);
    assert_eq!(sets, [""; 0], "what was not stored is not listed");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_full_redis_still_serves_its_entries() {
    let redis = Redis::with(&["maxmemory-policy noeviction"]);
    let one = Service::connect(builder(&redis.url())).await;
    let other = one.peer(builder(&redis.url())).await;
    one.warm(1).await;
    one.read(2).await;
    redis.await_stores("shop");
    redis.command(&["CONFIG", "SET", "maxmemory", "1"]);
    // The first read teaches that the entries are small, so the second tries plain commands.
    other.read(1).await;
    other.read(2).await;
    assert_eq!(one.loads(), 2);
}
