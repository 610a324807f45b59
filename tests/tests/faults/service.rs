//! A small service, and what the tests do with it again and again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cache_runtime::{Builder, Cache, Cluster, cacheable, evicts};
use cache_tests::{Redis, eventually};
use tokio::sync::RwLock;

pub const LEASE: Duration = Duration::from_millis(500);
/// The builder's default.
pub const DEADLINE: Duration = Duration::from_millis(500);
/// How soon the cache must be whole again once Redis is.
pub const RECOVERY: Duration = Duration::from_secs(2);

/// The control keys that always exist.
pub const CONTROL_KEYS: [&str; 8] = [
    "state", "marks", "floors", "tokens", "readers", "rows", "holds", "held",
];

#[derive(Cluster)]
pub struct Row(pub u64);

#[derive(Cluster)]
pub struct Table;

/// Every write raises one version, so a read tells how old it is.
#[derive(Default)]
pub struct Database {
    pub version: AtomicU64,
    pub loads: AtomicU64,
    /// Loads wait while a test holds it.
    pub gate: RwLock<()>,
}

impl Database {
    async fn load(&self) -> u64 {
        self.loads.fetch_add(1, SeqCst);
        let _open = self.gate.read().await;
        self.version.load(SeqCst)
    }
}

/// Two services stand for two processes: their caches share nothing but Redis.
#[derive(Clone)]
pub struct Service {
    pub cache: Cache,
    pub database: Arc<Database>,
}

/// For the namespace `shop`, with a deadline that a busy machine does not run into.
pub fn builder(url: &str) -> Builder {
    let builder = Cache::builder().namespace("shop").redis(url);
    builder.timeout(Duration::from_secs(5))
}

/// Why `connect` fails.
pub async fn refusal(url: &str) -> String {
    let connected = builder(url).connect().await;
    connected.expect_err("a refusal").to_string()
}

pub fn control_key(name: &str) -> String {
    format!("shop:control:2:{{shop}}:{name}")
}

/// The processes that an eviction would wait for.
pub fn readers(redis: &Redis) -> usize {
    redis.query(&["ZCOUNT", &control_key("readers"), "0", "(+inf"])
}

pub fn epoch(redis: &Redis) -> Option<String> {
    redis.query(&["HGET", &control_key("state"), "epoch"])
}

pub async fn timed<T>(future: impl Future<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (future.await, start.elapsed())
}

impl Service {
    pub fn new(cache: Cache) -> Self {
        let database = Arc::default();
        Self { cache, database }
    }

    pub async fn connect(builder: Builder) -> Self {
        Self::new(builder.connect().await.unwrap())
    }

    /// Another process with the same database.
    pub async fn peer(&self, builder: Builder) -> Self {
        let (cache, database) = (builder.connect().await.unwrap(), self.database.clone());
        Self { cache, database }
    }

    #[cacheable(cluster = (Row(id), Table), ttl = "1h", early = false, skip(self), cache = self.cache)]
    pub async fn read(&self, id: u64) -> u64 {
        self.database.load().await
    }

    #[cacheable(cluster = Row(id), ttl = "1h", local, skip(self), cache = self.cache)]
    pub async fn read_local(&self, id: u64) -> u64 {
        self.database.load().await
    }

    #[cacheable(cluster = Row(id), ttl = "1h", offline = "3s", skip(self), cache = self.cache)]
    pub async fn read_offline(&self, id: u64) -> u64 {
        self.database.load().await
    }

    #[evicts(Row(id), in_transaction = false, cache = self.cache)]
    pub async fn write(&self, id: u64) -> u64 {
        self.change()
    }

    /// A write that the cache is not told of.
    pub fn change(&self) -> u64 {
        self.database.version.fetch_add(1, SeqCst) + 1
    }

    pub fn loads(&self) -> u64 {
        self.database.loads.load(SeqCst)
    }

    /// Reads until memory answers under a lease.
    pub async fn warm(&self, id: u64) {
        eventually("the row is served from memory", || async {
            let before = self.cache.stats().memory_hits;
            self.read(id).await;
            let stats = self.cache.stats();
            stats.leased && stats.memory_hits > before
        })
        .await;
    }

    /// Reads new rows until this service finds in Redis one that `other` has loaded.
    pub async fn share_with(&self, other: &Self) {
        eventually("a row is shared through Redis", || async {
            let (id, before) = (fastrand::u64(1 << 32..), self.cache.stats().redis_hits);
            other.read(id).await;
            self.read(id).await;
            self.cache.stats().redis_hits > before
        })
        .await;
    }

    pub async fn until_delivered(&self) {
        let is_empty = || async { self.cache.stats().retry_depth == 0 };
        eventually("the retries are delivered", is_empty).await;
    }

    /// Reads new rows until none has waited for Redis for two seconds, which a breaker that closes
    /// too soon does not allow. At most five may have waited by then.
    pub async fn until_calls_stop_paying(&self) {
        let (mut paid, mut calm_since) = (0, Instant::now());
        while calm_since.elapsed() < Duration::from_secs(2) {
            let (version, took) = timed(self.read(fastrand::u64(1 << 32..))).await;
            assert_eq!(version, self.database.version.load(SeqCst));
            assert!(took < DEADLINE * 3, "a call took {took:?}");
            if took > DEADLINE * 7 / 10 {
                (paid, calm_since) = (paid + 1, Instant::now());
            }
            assert!(paid <= 5, "calls keep paying for the outage");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Shares, locks, evicts and drains through `url`, and leaves.
pub async fn exercise(url: &str) {
    let one = Service::connect(builder(url)).await;
    let other = one.peer(builder(url)).await;
    let closed = one.database.gate.write().await;
    let open = async {
        let is_waiting = |service: &Service| service.cache.stats().lock_failures > 0;
        let has_met = || async { is_waiting(&one) || is_waiting(&other) };
        eventually("one loader waits for the other", has_met).await;
        drop(closed);
    };
    assert_eq!(tokio::join!(one.read(0), other.read(0), open), (0, 0, ()));
    assert_eq!(one.loads(), 1);
    for id in 0..8 {
        other.warm(id).await;
        let version = one.write(id).await;
        assert_eq!(other.read(id).await, version);
    }
    one.share_with(&other).await;
    one.cache.evict(Table).await.unwrap();
    let has_drained = || async { one.cache.stats().keys_deleted > 0 };
    eventually("evicted keys are deleted", has_drained).await;
    for service in [one, other] {
        service.cache.shutdown().await.unwrap();
        assert_eq!(service.cache.stats().failed_evictions, 0);
    }
}
