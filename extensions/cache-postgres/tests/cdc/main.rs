//! Change data capture, on real Postgres and Redis.

#![cfg(feature = "cdc")]

mod connections;
mod crashes;
mod ddl;
mod rows;
mod rules;
mod slots;
mod writes;

use std::time::Duration;

use cache_postgres::cdc::{Builder, Error, Follower};
use cache_runtime::{Cache, Tag, cacheable};
use cache_tests::{Database, PATIENCE, Postgres, Redis, eventually};
use sqlx::{AssertSqlSafe, PgPool};
use tokio::task::JoinHandle;

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, value int NOT NULL DEFAULT 0);
    INSERT INTO items SELECT generate_series(1, 9)";

fn rule(table: &str, targets: &str) -> String {
    let targets: Vec<_> = targets.split(", ").collect();
    format!("[[table]]\nname = {table:?}\nevicts = {targets:?}\n")
}

fn items() -> String {
    rule("items", "item:{id}")
}

async fn connect(redis: &str) -> Cache {
    let builder = Cache::builder()
        .namespace("shop")
        .redis(redis)
        .timeout(PATIENCE);
    builder.connect().await.unwrap()
}

/// A service that reads, and a database that others write to.
struct World {
    redis: Redis,
    database: Database,
    pool: PgPool,
    cache: Cache,
}

impl World {
    async fn new(schema: &str) -> Self {
        Self::on(Postgres::shared(), schema).await
    }

    async fn on(postgres: &Postgres, schema: &str) -> Self {
        Self::inside(postgres.database(), schema).await
    }

    async fn inside(database: Database, schema: &str) -> Self {
        let redis = Redis::start();
        let world = Self {
            pool: PgPool::connect(&database.url()).await.unwrap(),
            cache: connect(&redis.url()).await,
            redis,
            database,
        };
        world.sql(schema).await;
        world
    }

    async fn sql(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(&self.pool)
            .await
            .unwrap();
    }

    async fn holds(&self, condition: &str) -> bool {
        let query =
            sqlx::query_scalar::<_, Option<bool>>(AssertSqlSafe(format!("SELECT ({condition})")));
        query.fetch_one(&self.pool).await.unwrap() == Some(true)
    }

    /// Whether the condition holds for this database's slot.
    async fn slot(&self, condition: &str) -> bool {
        self.holds(&format!(
            "SELECT {condition} FROM pg_replication_slots WHERE database = current_database()"
        ))
        .await
    }

    /// A transaction that a new slot has to wait for.
    async fn open_transaction(&self) -> sqlx::PgTransaction<'static> {
        let mut open = self.pool.begin().await.unwrap();
        let take_an_id = sqlx::query("SELECT pg_current_xact_id()");
        take_an_id.execute(&mut *open).await.unwrap();
        open
    }

    async fn position(&self) -> String {
        let query = sqlx::query_scalar("SELECT pg_current_wal_lsn()::text");
        query.fetch_one(&self.pool).await.unwrap()
    }

    async fn await_confirmation(&self) {
        let condition = format!("confirmed_flush_lsn >= '{}'", self.position().await);
        eventually("the follower confirms", || self.slot(&condition)).await;
    }

    async fn builder(&self, url: &str, rules: &str) -> Builder {
        let cache = connect(&self.redis.url()).await;
        Follower::builder(&cache, url.parse().unwrap(), rules.parse().unwrap())
    }

    async fn try_follow(&self, url: &str, rules: &str) -> Result<Running, Error> {
        Ok(self.builder(url, rules).await.connect().await?.into())
    }

    async fn follow(&self, rules: &str) -> Running {
        self.try_follow(&self.database.url(), rules).await.unwrap()
    }

    async fn refusal(&self, rules: &str) -> String {
        let started = self.try_follow(&self.database.url(), rules).await;
        started.unwrap_err().to_string()
    }

    /// Runs DDL, and waits until the follower has saved that it has evicted for it.
    async fn settle(&self, ddl: &str) {
        let comment = "SELECT obj_description(oid, 'pg_publication') FROM pg_publication";
        let before = self.database.sql(comment);
        self.sql(ddl).await;
        let has_changed = format!("rtrim(({comment}), E'\\n') <> '{before}'");
        eventually("the follower notices", || self.holds(&has_changed)).await;
    }

    async fn stop(&self, follower: Running) {
        drop(follower);
        eventually("the slot is free", || self.slot("NOT active")).await;
    }

    #[cacheable(cluster = Tag::cluster("item", [id]), ttl = "1h", skip(self), cache = self.cache)]
    async fn value(&self, id: i32) -> i32 {
        let query = sqlx::query_scalar("SELECT value FROM items WHERE id = $1");
        query.bind(id).fetch_one(&self.pool).await.unwrap()
    }

    /// Stays the same until the cluster is evicted.
    #[cacheable(cluster = cluster.parse::<Tag>().unwrap(), ttl = "1h", skip(self), cache = self.cache)]
    async fn stamp(&self, cluster: &str) -> u64 {
        fastrand::u64(..)
    }

    /// Checks that `action` evicts the first clusters and spares the second.
    async fn check<T>(
        &self,
        action: impl Future<Output = T>,
        evicted: &[&str],
        spared: &[&str],
    ) -> T {
        // Without a lease, an entry may be kept only for the length of the backstop.
        eventually("the cache has a lease", || async {
            self.stamp("lease").await;
            self.cache.stats().leased
        })
        .await;
        let mut stamps = Vec::new();
        for &cluster in evicted.iter().chain(spared) {
            eventually("it is cached", || async {
                self.stamp(cluster).await == self.stamp(cluster).await
            })
            .await;
            stamps.push((cluster, self.stamp(cluster).await));
        }
        let output = action.await;
        for (cluster, stamp) in stamps {
            if evicted.contains(&cluster) {
                eventually(&format!("{cluster} is evicted"), || async {
                    self.stamp(cluster).await != stamp
                })
                .await;
            } else {
                assert_eq!(self.stamp(cluster).await, stamp, "{cluster} was evicted");
            }
        }
        output
    }

    /// Waits for the confirmation too, after which nothing is evicted again.
    async fn write(&self, sql: &str, evicted: &[&str], spared: &[&str]) {
        let action = async {
            self.sql(sql).await;
            self.await_confirmation().await;
        };
        self.check(action, evicted, spared).await;
    }
}

/// Stops its follower when it is dropped.
#[derive(Debug)]
struct Running(JoinHandle<std::convert::Infallible>);

impl From<Follower> for Running {
    fn from(follower: Follower) -> Self {
        Self(tokio::spawn(follower.run()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Long enough for a follower to report its position twice.
async fn let_it_report() {
    tokio::time::sleep(Duration::from_millis(1200)).await;
}
