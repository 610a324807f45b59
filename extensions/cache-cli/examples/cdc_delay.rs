//! Measures the time from a commit to the first fresh read, while 2,000 rows change a second.
//!
//! It starts its own servers, so `initdb`, `postgres` and `redis-server` must be on PATH.
//!
//! `cargo run -p cache-cli --example cdc_delay` commits for ten seconds, ten rows at a time. It times each
//! commit's return to the first read that misses in another cache, polling every millisecond. The manual's
//! figures are the range of three runs of a debug build on two AMD EPYC cores, with Postgres 15
//! (`fsync = off`) and Redis 7.0 on loopback. In that set-up, one update of a million rows raised the peak
//! memory (`VmHWM`) of `cachectl cdc` from 19 MB to 20 MB.

use std::time::{Duration, Instant};

use anyhow::Result;
use cache_postgres::cdc::Follower;
use cache_runtime::{Cache, Cluster, cacheable};
use cache_tests::{Postgres, Redis};
use sqlx::PgPool;

const ROWS_PER_COMMIT: i32 = 10;
const COMMITS: i32 = 2_000;
const PERIOD: Duration = Duration::from_millis(5);
const RULES: &str = "[[table]]\nname = 'items'\nevicts = ['item:{id}']";

#[derive(Cluster)]
struct Item(i32);

/// Changes when the item is evicted, at no cost to Postgres.
#[cacheable(cluster = Item(id), ttl = "1h", local, weight = |_| 16)]
async fn loaded_at(id: i32) -> Instant {
    Instant::now()
}

#[tokio::main]
async fn main() -> Result<()> {
    let (postgres, redis) = (Postgres::start(), Redis::start());
    let pool = PgPool::connect(&postgres.url()).await?;
    sqlx::query("CREATE TABLE items (id int PRIMARY KEY)")
        .execute(&pool)
        .await?;
    let connect = || {
        Cache::builder()
            .namespace("delay")
            .redis(redis.url())
            .timeout(Duration::from_secs(5))
            .connect()
    };
    connect().await?.install()?;
    let follower = Follower::builder(&connect().await?, postgres.url().parse()?, RULES.parse()?);
    tokio::spawn(follower.connect().await?.run());

    let mut ticks = tokio::time::interval(PERIOD);
    let (began, mut probes) = (Instant::now(), Vec::new());
    for commit in 0..COMMITS {
        ticks.tick().await;
        let id = commit * ROWS_PER_COMMIT;
        let before = loaded_at(id).await;
        let insert = sqlx::query("INSERT INTO items SELECT generate_series($1, $1 + $2 - 1)");
        insert.bind(id).bind(ROWS_PER_COMMIT).execute(&pool).await?;
        let committed = Instant::now();
        probes.push(tokio::spawn(async move {
            while loaded_at(id).await == before {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            committed.elapsed()
        }));
    }
    let rate = f64::from(COMMITS * ROWS_PER_COMMIT) / began.elapsed().as_secs_f64();
    let mut delays = Vec::new();
    for probe in probes {
        delays.push(probe.await?);
    }
    delays.sort();
    let [median, p99] = [50, 99].map(|share| delays[delays.len() * share / 100]);
    println!("{rate:.0} rows a second: median {median:.1?}, p99 {p99:.1?}");
    Ok(())
}
