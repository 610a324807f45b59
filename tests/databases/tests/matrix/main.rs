//! The promise through each database library, on real Postgres, with two instances that share Redis.
//!
//! `CACHE_TEST_WRITES` sets how many writes race reads in each test.

mod handles;
mod late;
mod libraries;
mod races;

use std::pin::Pin;

use cache_runtime::{Cache, Cluster, cacheable, evicts};
use cache_tests::{Database, PATIENCE, Postgres, Redis, eventually};

#[derive(Cluster)]
struct Item(i32);

type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Runs the two statements, on a pool or in a transaction.
trait Sql: Send {
    fn select(&mut self, id: i32) -> Boxed<'_, i32>;
    fn update(&mut self, id: i32, value: i32) -> Boxed<'_, ()>;
}

/// Holds its transaction where no argument shows it.
struct Repository<'a>(&'a mut dyn Sql);

impl Repository<'_> {
    #[cacheable(cluster = Item(id), ttl = "1h", skip(self))]
    async fn get(&mut self, id: i32) -> i32 {
        self.0.select(id).await
    }

    #[evicts(Item(id))]
    async fn set(&mut self, id: i32, value: i32) {
        self.0.update(id, value).await;
    }
}

/// How the annotated functions get at the database.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// As an argument, in the way that the library's manual shows.
    Argument,
    /// Through a [`Repository`].
    Hidden,
}

/// One transaction, which reads the row, sets it, reads it again, waits, and ends.
struct Write {
    id: i32,
    old: i32,
    value: i32,
    commits: bool,
    before_end: Boxed<'static, ()>,
}

trait Library: Clone + Send + Sync + 'static {
    async fn connect(url: &str) -> Self;
    fn read(&self, style: Style, id: i32) -> impl Future<Output = i32> + Send;
    fn write(&self, style: Style, write: Write) -> impl Future<Output = ()> + Send;
}

struct World {
    caches: [Cache; 2],
    database: Database,
    _redis: Redis,
}

impl World {
    async fn start(rows: i32) -> Self {
        let (redis, database) = (Redis::start(), Postgres::shared().database());
        database.sql(&format!(
            "CREATE TABLE items (id int PRIMARY KEY, value int NOT NULL);
             INSERT INTO items SELECT generate_series(0, {rows}), 0"
        ));
        let connect = async || {
            let builder = Cache::builder().namespace("test").redis(redis.url());
            let cache = builder.timeout(PATIENCE).connect().await.unwrap();
            eventually("it has a lease", async || {
                cache.request(async {}).await;
                cache.stats().leased
            })
            .await;
            cache
        };
        let caches = [connect().await, connect().await];
        // A new namespace's first eviction waits for a lease.
        caches[0].evict(Item(-1)).await.unwrap();
        Self {
            caches,
            database,
            _redis: redis,
        }
    }
}
