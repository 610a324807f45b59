//! What the outbox adds to a transaction that updates one row. It starts its own servers, so
//! `redis-server`, `initdb`, `postgres` and `psql` must be on the path.
//!
//! ```sh
//! cargo run --release -p cache-postgres --example outbox_cost
//! ```

use std::time::{Duration, Instant};

use cache_postgres::{Outbox, transaction};
use cache_runtime::{Cache, Cluster, evicts};
use cache_tests::{Postgres, Redis};
use sqlx::{PgConnection, PgPool};

const ROWS: i32 = 1_000;
const WARM_UP: usize = 200;
const ROUNDS: usize = 5_000;
const WAYS: [&str; 3] = ["sqlx alone", "transaction", "Outbox::transaction"];

#[derive(Cluster)]
struct Counter(i32);

async fn update(db: &mut PgConnection, id: i32) -> sqlx::Result<()> {
    let update = sqlx::query("UPDATE counters SET value = value + 1 WHERE id = $1");
    update.bind(id).execute(db).await.map(drop)
}

#[evicts(Counter(id))]
async fn update_and_evict(db: &mut PgConnection, id: i32) -> sqlx::Result<()> {
    update(db, id).await
}

/// The median time of each way. They run in a new order each round, so that they share any noise.
async fn measure(pool: &PgPool) -> anyhow::Result<[Duration; 3]> {
    let outbox = Outbox::new(pool.clone());
    outbox.migrate().await?;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut times = WAYS.map(|_| Vec::new());
    let mut order = [0, 1, 2];
    for _ in 0..WARM_UP + ROUNDS {
        rng.shuffle(&mut order);
        for way in order {
            let id = rng.i32(1..=ROWS);
            let start = Instant::now();
            match way {
                0 => {
                    let mut tx = pool.begin().await?;
                    update(&mut tx, id).await?;
                    tx.commit().await?;
                }
                1 => transaction(pool, async |tx| update_and_evict(tx, id).await).await?,
                _ => {
                    outbox
                        .transaction(async |tx| update_and_evict(tx, id).await)
                        .await?
                }
            }
            times[way].push(start.elapsed());
        }
    }
    Ok(times.map(|mut times| *times[WARM_UP..].select_nth_unstable(ROUNDS / 2).1))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let redis = Redis::start();
    let cache = Cache::builder().namespace("cost").redis(redis.url());
    cache.connect().await?.install()?;
    for fsync in ["fsync=on", "fsync=off"] {
        let postgres = Postgres::with(&[fsync]);
        let database = postgres.database();
        database.sql(&format!(
            "CREATE TABLE counters (id int PRIMARY KEY, value bigint NOT NULL);
             INSERT INTO counters SELECT generate_series(1, {ROWS}), 0"
        ));
        let medians = measure(&PgPool::connect(&database.url()).await?).await?;
        println!("{fsync}, median of {ROUNDS}");
        for (way, median) in WAYS.iter().zip(medians) {
            let ratio = median.div_duration_f64(medians[1]);
            println!("  {way:<20} {:>6} µs  {ratio:.2}", median.as_micros());
        }
    }
    Ok(())
}
