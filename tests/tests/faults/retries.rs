//! Evictions that cannot reach Redis.

use std::time::Duration;

use cache_runtime::{Error, Tag, each};
use cache_tests::{Proxy, Redis, eventually};

use crate::service::{DEADLINE, Row, Service, builder, control_key};

/// A writer that has just been cut off, and a reader that has not. Both have row 1 in memory.
struct Partition {
    redis: Redis,
    proxy: Proxy,
    writer: Service,
    reader: Service,
}

impl Partition {
    async fn start() -> Self {
        let redis = Redis::start();
        let proxy = Proxy::start(redis.port());
        let writer = Service::connect(builder(&proxy.url()).timeout(DEADLINE)).await;
        let reader = writer.peer(builder(&redis.url())).await;
        writer.warm(1).await;
        reader.warm(1).await;
        proxy.refuse();
        Self {
            redis,
            proxy,
            writer,
            reader,
        }
    }

    async fn until_reader_sees(&self, version: u64) {
        let sees = || async { self.reader.read(1).await == version };
        eventually("the reader sees the write", sees).await;
    }

    fn is_marked(&self, tag: &str) -> bool {
        let position: Option<u64> = self.redis.query(&["ZSCORE", &control_key("marks"), tag]);
        position.is_some()
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_failed_eviction_is_counted_kept_once_and_delivered() {
    let partition = Partition::start().await;
    let Partition { writer, reader, .. } = &partition;
    for version in 1..=3 {
        assert_eq!(writer.write(1).await, version);
        assert_eq!(writer.read(1).await, version);
    }
    let error = writer.cache.evict(Row(2)).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable(_)), "{error}");
    let stats = writer.cache.stats();
    assert_eq!((stats.failed_evictions, stats.retry_depth), (4, 2));
    assert!(stats.retry_age >= DEADLINE / 2, "{:?}", stats.retry_age);
    assert_eq!(reader.read(1).await, 0, "the limit that the manual states");

    // The old entry is in Redis and in memory, and the link returns before the retry is through.
    partition.proxy.heal();
    eventually("the retry is delivered", || async {
        assert_eq!(writer.read(1).await, 3);
        writer.cache.stats().retry_depth == 0
    })
    .await;
    partition.until_reader_sees(3).await;
    assert!(partition.is_marked("row:2"));
    let stats = writer.cache.stats();
    assert_eq!(
        (stats.failed_evictions, stats.retry_age),
        (4, Duration::ZERO)
    );
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn too_many_failed_evictions_widen_to_their_kind() {
    let partition = Partition::start().await;
    let writer = &partition.writer;
    let version = writer.write(1).await;
    let many = each((2..10_100).map(Row));
    writer.cache.evict(many).await.unwrap_err();
    assert_eq!(writer.cache.stats().retry_depth, 1);
    partition.proxy.heal();
    writer.until_delivered().await;
    partition.until_reader_sees(version).await;
    assert!(partition.is_marked("row:*") && !partition.is_marked("*"));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn too_many_kinds_widen_to_the_namespace() {
    let partition = Partition::start().await;
    let writer = &partition.writer;
    let version = writer.write(1).await;
    let many = each((0..10_100).map(|kind| Tag::cluster(&format!("kind{kind}"), [1])));
    writer.cache.evict(many).await.unwrap_err();
    assert_eq!(writer.cache.stats().retry_depth, 1);
    partition.proxy.heal();
    writer.until_delivered().await;
    partition.until_reader_sees(version).await;
    assert!(partition.is_marked("*"));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn shutdown_reports_what_it_cannot_deliver_and_delivers_what_it_can() {
    let partition = Partition::start().await;
    let writer = &partition.writer;
    writer.write(2).await;
    let version = writer.write(1).await;
    let error = writer.cache.shutdown().await.unwrap_err();
    assert!(matches!(error, Error::Undelivered(2)), "{error}");

    let (result, ()) = tokio::join!(writer.cache.shutdown(), async { partition.proxy.heal() });
    result.unwrap();
    assert!(partition.is_marked("row:1") && partition.is_marked("row:2"));
    partition.until_reader_sees(version).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_cache_that_is_dropped_still_delivers_its_evictions() {
    let mut partition = Partition::start().await;
    let version = partition.writer.write(1).await;
    partition.writer = partition.reader.clone();
    partition.proxy.heal();
    partition.until_reader_sees(version).await;
}
