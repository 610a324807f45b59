//! Transactions and the outbox, on real Postgres and Redis.

mod commits;
mod crashes;
mod outbox;
mod pooler;
mod relay;
mod released;

use std::time::Duration;

use cache_postgres::{Outbox, Relay};
use cache_runtime::{Builder, Cache, Cluster, cacheable, evicts};
use cache_tests::{Database, PATIENCE, Postgres, Redis, eventually};
use sqlx::{PgConnection, PgExecutor, PgPool};

#[derive(Cluster)]
struct Item(i32);

/// A commit waits while anyone has advisory lock 1, and is refused if it leaves a negative value.
const SCHEMA: &str = "
    CREATE TABLE items (id int PRIMARY KEY, value int NOT NULL);
    INSERT INTO items SELECT generate_series(0, 9999), 0;
    CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_xact_lock_shared(1);
        IF NEW.value < 0 THEN RAISE check_violation; END IF;
        RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON items
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit();";

fn cache(namespace: &str, url: &str) -> Builder {
    let builder = Cache::builder().namespace(namespace).redis(url);
    builder.timeout(PATIENCE)
}

async fn select(db: impl PgExecutor<'_>, id: i32) -> i32 {
    let select = sqlx::query_scalar("SELECT value FROM items WHERE id = $1");
    select.bind(id).fetch_one(db).await.unwrap()
}

async fn update(db: impl PgExecutor<'_>, id: i32, value: i32) -> anyhow::Result<()> {
    let update = sqlx::query("UPDATE items SET value = $2 WHERE id = $1");
    update.bind(id).bind(value).execute(db).await?;
    Ok(())
}

/// One process of an application.
#[derive(Clone)]
struct Service {
    cache: Cache,
    pool: PgPool,
    outbox: Outbox,
}

impl Service {
    async fn connect(cache: Builder, database: &str) -> Self {
        let pool = PgPool::connect(database).await.unwrap();
        Self {
            cache: cache.connect().await.unwrap(),
            outbox: Outbox::new(pool.clone()),
            pool,
        }
    }

    #[cacheable(cluster = Item(id), ttl = "1h", skip(self), cache = self.cache)]
    async fn get(&self, id: i32) -> i32 {
        select(&self.pool, id).await
    }

    #[evicts(Item(id), cache = self.cache)]
    async fn set(&self, db: &mut PgConnection, id: i32, value: i32) -> anyhow::Result<()> {
        update(db, id, value).await
    }

    async fn is_hit(&self, id: i32) -> bool {
        let hits = || self.cache.stats().memory_hits + self.cache.stats().redis_hits;
        let before = hits();
        self.get(id).await;
        hits() > before
    }

    /// Caches an item, in a task that is outside the caller's scopes.
    async fn fill(&self, id: i32) {
        let this = self.clone();
        let fill = async move { eventually("the item is cached", || this.is_hit(id)).await };
        tokio::spawn(fill).await.unwrap();
    }

    fn evictions(&self) -> u64 {
        self.cache.stats().evictions
    }

    fn eager_relay(&self) -> Relay {
        let relay = self.outbox.relay(&self.cache).unwrap();
        relay.grace(Duration::ZERO)
    }

    async fn outbox_rows(&self) -> Vec<String> {
        let rows =
            sqlx::query_scalar("SELECT namespace || ' ' || tags FROM cache_outbox ORDER BY id");
        rows.fetch_all(&self.pool).await.unwrap()
    }

    async fn outbox_empties(&self) {
        let is_empty = async || self.outbox_rows().await.is_empty();
        eventually("the outbox is empty", is_empty).await;
    }

    /// Makes commits wait until the returned transaction ends.
    async fn block_commits(&self) -> sqlx::PgTransaction<'static> {
        let mut tx = self.pool.begin().await.unwrap();
        let lock = sqlx::query("SELECT pg_advisory_xact_lock(1)");
        lock.execute(&mut *tx).await.unwrap();
        tx
    }

    async fn sessions(&self, application: &str, waiting_for: &str) -> i64 {
        let count = sqlx::query_scalar(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
             AND application_name LIKE $1 AND coalesce(wait_event, '') LIKE $2",
        );
        let count = count.bind(application).bind(waiting_for);
        count.fetch_one(&self.pool).await.unwrap()
    }

    async fn a_commit_waits(&self) {
        let waits = async || self.sessions("%", "advisory").await > 0;
        eventually("a commit waits", waits).await;
    }
}

/// A database, a Redis, and two services that share nothing else.
struct World {
    redis: Redis,
    database: Database,
    writer: Service,
    reader: Service,
}

impl World {
    async fn start() -> Self {
        let (redis, database) = (Redis::start(), Postgres::shared().database());
        database.sql(SCHEMA);
        let connect = async || Service::connect(cache("test", &redis.url()), &database.url()).await;
        let (writer, reader) = tokio::join!(connect(), connect());
        writer.outbox.migrate().await.unwrap();
        Self {
            redis,
            database,
            writer,
            reader,
        }
    }
}
