//! A call that expects a hit in Redis reads before its search, and must still do all that a search would.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cache_runtime::{cacheable, evicts};
use cache_tests::{Proxy, Redis, eventually};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::service::{Row, Service, builder};
use crate::shared_reads::{ROWS, filled};

const SHORT_TTL: Duration = Duration::from_millis(100);
const LONG_TTL: Duration = Duration::from_secs(3600);

/// Memory keeps it as bytes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct NotClone(u64);

impl Service {
    /// Past `ROWS`, a row expires soon and stays in Redis.
    #[cacheable(
        cluster = Row(id),
        ttl = if id < ROWS { LONG_TTL } else { SHORT_TTL },
        stale_if_error = "1h",
        entry = version_entry,
        skip(self),
        cache = self.cache
    )]
    async fn version(&self, id: u64) -> Result<u64, ()> {
        Ok(self.database.version.load(SeqCst))
    }

    /// It has no cluster but those that it inherits. The backstop does not watch it.
    #[cacheable(cluster = none, ttl = "1h", sample = false, skip(self), cache = self.cache)]
    async fn page(&self, id: u64) -> u64 {
        self.read(id).await
    }

    #[cacheable(cluster = Row(id), ttl = ttl, early = false, skip(self, ttl), cache = self.cache)]
    async fn lasting(&self, id: u64, ttl: Duration) -> u64 {
        self.database.version.load(SeqCst)
    }

    #[cacheable(cluster = Row(id), ttl = "1h", none_ttl = "1h", skip(self), cache = self.cache)]
    async fn if_even(&self, id: u64) -> Option<NotClone> {
        self.database.loads.fetch_add(1, SeqCst);
        id.is_multiple_of(2).then_some(NotClone(id))
    }

    /// Its caller commits later.
    #[evicts(Row(id), cache = self.cache)]
    async fn begin_write(&self, id: u64) {}

    /// Has so many hits that the next call of the same function expects one too.
    async fn expect_hits<F: Future>(&self, call: impl Fn() -> F) {
        eventually("a hundred calls in a row are hits", || async {
            let before = self.cache.stats().redis_hits;
            for _ in 0..100 {
                call().await;
            }
            self.cache.stats().redis_hits == before + 100
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_hit_over_the_socket_is_kept_in_memory() {
    let redis = Redis::start();
    let writer = filled(&redis, builder(&redis.url())).await;
    let (reader, loads) = (writer.peer(builder(&redis.url())).await, writer.loads());
    for id in 0..ROWS {
        assert_eq!(reader.read(id).await, id);
    }
    eventually("memory answers every row", || async {
        let before = reader.cache.stats().memory_hits;
        let rows = join_all((0..ROWS).map(|id| reader.read(id))).await;
        assert!(rows.into_iter().eq(0..ROWS));
        reader.cache.stats().memory_hits == before + ROWS
    })
    .await;
    assert_eq!(reader.loads(), loads);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_call_that_expects_a_hit_sees_a_refresh_and_an_eviction() {
    let redis = Redis::start();
    let service = filled(&redis, builder(&redis.url())).await;
    let writer = service.peer(builder(&redis.url())).await;
    service.expect_hits(|| service.version(0)).await;
    let version = service.change();
    assert_eq!(service.version_entry(0).refresh().await, Ok(version));

    // Without its set, the old record stays in Redis after its eviction.
    service.expect_hits(|| service.version(0)).await;
    redis.command(&["DEL", "shop:set:1:row:0"]);
    let version = writer.write(0).await;
    assert_eq!(service.version(0).await, Ok(version));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_missing_or_expired_record_is_read_only_once_before_its_claim() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let service = filled(&redis, builder(&proxy.url())).await;
    for is_stored in [false, true] {
        eventually("the call waits for two round trips", || async {
            let id = fastrand::u64(ROWS..);
            if is_stored {
                service.version(id).await.unwrap();
                redis.await_stores("shop");
                tokio::time::sleep(SHORT_TTL).await;
            }
            service.expect_hits(|| service.version(0)).await;
            let version = service.change();
            proxy.round_trips(service.version(id)).await == (Ok(version), 2)
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_none_and_a_value_that_cannot_be_cloned_are_kept_in_memory_too() {
    let redis = Redis::start();
    let writer = filled(&redis, builder(&redis.url())).await;
    let ids = || 0..5 * ROWS;
    join_all(ids().map(|id| writer.if_even(id))).await;
    redis.await_stores("shop");
    let reader = writer.peer(builder(&redis.url())).await;
    reader.warm(0).await;
    let (loads, hits) = (reader.loads(), reader.cache.stats().redis_hits);
    for id in ids().chain(ids()) {
        assert_eq!(
            reader.if_even(id).await,
            (id % 2 == 0).then_some(NotClone(id))
        );
    }
    assert_eq!(reader.loads(), loads);
    assert_eq!(reader.cache.stats().redis_hits, hits + 5 * ROWS);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn an_outer_entry_inherits_the_clusters_of_an_expected_hit() {
    let redis = Redis::start();
    let service = filled(&redis, builder(&redis.url())).await;
    service.expect_hits(|| service.read(0)).await;
    assert_eq!(service.page(1).await, 1);
    redis.await_stores("shop");
    let version = service.write(1).await;
    assert_eq!(service.page(1).await, version);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_request_sees_its_own_write_although_another_process_has_cached_the_old_row() {
    let redis = Redis::start();
    let service = filled(&redis, builder(&redis.url())).await;
    let other = service.peer(builder(&redis.url())).await;
    other.warm(0).await;
    service.expect_hits(|| service.page(0)).await;
    let request = service.cache.request(async {
        service.begin_write(1).await;
        let outside = tokio::spawn(async move { other.page(1).await });
        outside.await.unwrap();
        redis.await_stores("shop");
        let uncommitted = service.change();
        assert_eq!(service.page(1).await, uncommitted);
    });
    request.await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_shorter_ttl_ends_an_expected_hit_in_redis_and_in_memory() {
    let redis = Redis::start();
    let writer = filled(&redis, builder(&redis.url())).await;
    let reader = writer.peer(builder(&redis.url())).await;
    reader.warm(0).await;
    join_all((2..3 * ROWS).map(|id| writer.lasting(id, LONG_TTL))).await;
    redis.await_stores("shop");
    for id in 2..3 * ROWS {
        reader.lasting(id, LONG_TTL).await;
    }
    writer.lasting(0, LONG_TTL).await;
    writer.lasting(1, LONG_TTL).await;
    redis.await_stores("shop");
    let (version, ttl) = (writer.change(), SHORT_TTL * 10);
    reader.lasting(0, ttl).await;
    tokio::time::sleep(ttl).await;
    assert_eq!(reader.lasting(1, ttl).await, version);
    assert_eq!(reader.lasting(0, ttl).await, version);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn expected_hits_are_sampled() {
    let redis = Redis::start();
    let writer = filled(&redis, builder(&redis.url())).await;
    writer.version(0).await.unwrap();
    redis.await_stores("shop");
    let reader = builder(&redis.url()).local_capacity(0).sample(1.0);
    let reader = writer.peer(reader).await;
    for _ in 0..5 {
        reader.expect_hits(|| reader.version(0)).await;
    }
    let stats = reader.cache.stats();
    assert_eq!(stats.samples, stats.redis_hits);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn expected_hits_show_that_a_write_evicted_before_its_commit() {
    let redis = Redis::start();
    let service = filled(&redis, builder(&redis.url())).await;
    let other = service.peer(builder(&redis.url())).await;
    other.warm(0).await;
    service.expect_hits(|| service.read(0)).await;
    eventually("the write is reported", || async {
        let id = fastrand::u64(ROWS..u64::MAX);
        other.begin_write(id).await;
        let old = other.read(id).await;
        other.change();
        // This process only ever hits: on the provisional entry, and then on its successor.
        redis.await_stores("shop");
        service.read(id).await;
        eventually("the row is loaded again", || async {
            other.read(id).await > old
        })
        .await;
        redis.await_stores("shop");
        service.read(id).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        service.cache.stats().stale_samples > 0
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_record_that_a_shorter_ttl_has_ended_is_read_only_once_before_its_claim() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let service = filled(&redis, builder(&proxy.url())).await;
    eventually("the call waits for two round trips", || async {
        let id = fastrand::u64(ROWS..);
        service.lasting(id, LONG_TTL).await;
        redis.await_stores("shop");
        tokio::time::sleep(SHORT_TTL).await;
        service.expect_hits(|| service.lasting(0, LONG_TTL)).await;
        let version = service.change();
        proxy.round_trips(service.lasting(id, SHORT_TTL)).await == (version, 2)
    })
    .await;
}
