//! One row, a Redis, and caches that reach it by different ways.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::transaction::evict_committed;
use cache_runtime::{Builder, Cache, Cluster, Target, cacheable};
use cache_tests::{PATIENCE, Proxy, Redis, eventually};
use futures_util::future::LocalBoxFuture;

/// Part of the protocol between releases.
pub const LEASE: Duration = Duration::from_millis(500);
pub const NAMESPACE: &str = "guards";

#[derive(Cluster)]
pub struct Row(pub u64);

#[derive(Default)]
pub struct Table(AtomicU64);

impl Table {
    pub async fn read(&self, cache: &Cache) -> u64 {
        self.read_around(cache, Box::pin(async {})).await
    }

    /// `meanwhile` runs on a miss, between the query and its answer.
    #[cacheable(cluster = Row(0), ttl = "1h", skip(self, cache, meanwhile), cache = cache)]
    pub async fn read_around(&self, cache: &Cache, meanwhile: LocalBoxFuture<'_, ()>) -> u64 {
        let version = self.0.load(SeqCst);
        meanwhile.await;
        version
    }

    pub fn commit(&self) {
        self.0.fetch_add(1, SeqCst);
    }
}

pub struct World {
    pub redis: Redis,
    pub writer: Cache,
    pub table: Table,
}

pub fn control_key(name: &str) -> String {
    format!("{NAMESPACE}:control:2:{{{NAMESPACE}}}:{name}")
}

pub async fn connect(builder: Builder, url: String) -> Cache {
    let builder = builder.namespace(NAMESPACE).timeout(PATIENCE);
    builder.redis(url).connect().await.unwrap()
}

pub async fn until_leased(cache: &Cache, is_leased: bool) {
    let what = format!("`leased` is {is_leased}");
    eventually(&what, || async { cache.stats().leased == is_leased }).await;
}

impl World {
    pub async fn start(writer: Builder) -> Self {
        let redis = Redis::with(&["enable-debug-command yes"]);
        let world = Self {
            writer: connect(writer, redis.url()).await,
            redis,
            table: Table::default(),
        };
        world.evict(Row(0)).await;
        world
    }

    /// A cache that has the row in memory, and its link to Redis.
    pub async fn reader(&self, builder: Builder) -> (Cache, Proxy) {
        let link = Proxy::start(self.redis.port());
        let reader = connect(builder, link.url()).await;
        self.warm(&reader).await;
        (reader, link)
    }

    pub async fn warm(&self, reader: &Cache) {
        eventually("the row is served from memory", || async {
            self.table.read(reader).await;
            let stats = reader.stats();
            stats.leased && stats.memory_hits > 0
        })
        .await;
    }

    pub async fn write(&self) {
        self.table.commit();
        self.evict(Row(0)).await;
    }

    /// It has no backstop, which would soon end a stale entry and so hide a broken guard.
    pub async fn evict(&self, targets: impl Target) {
        evict_committed(&self.writer, targets).await.unwrap();
    }

    /// Evicts so many other rows, after whatever was evicted before.
    pub async fn bury(&self, count: u64) {
        let others: Vec<_> = (1..=count).map(Row).collect();
        self.evict(others).await;
    }

    pub async fn assert_fresh(&self, cache: &Cache) {
        let version = self.table.0.load(SeqCst);
        assert_eq!(self.table.read(cache).await, version, "a stale read");
    }
}
