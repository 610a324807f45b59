//! One key, 1,000 requests a second over four processes, and a load that takes 100 ms.

#[path = "compare/child.rs"]
mod child;

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use cache_runtime::{Cache, cacheable};
use cache_tests::Redis;
use child::{Child, wait_for_parent};
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;

const PROCESSES: u32 = 4;
const PERIOD: Duration = Duration::from_millis(PROCESSES as u64);
const RUN: Duration = Duration::from_secs(17);
const LOAD: Duration = Duration::from_millis(100);
const TTL: Duration = Duration::from_secs(2);
const STRATEGIES: [&str; 5] = [
    "unprotected",
    "early = false",
    "default",
    "refresh",
    "stale",
];

async fn query() -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    println!("query {}", now.as_micros());
    tokio::time::sleep(LOAD).await;
    42
}

#[cacheable(cluster = none, ttl = TTL, early = false)]
async fn single_flight() -> u64 {
    query().await
}

#[cacheable(cluster = none, ttl = TTL)]
async fn early() -> u64 {
    query().await
}

#[cacheable(cluster = none, ttl = TTL, refresh = "80%")]
async fn refresh() -> u64 {
    query().await
}

#[cacheable(cluster = none, ttl = TTL, stale = "10s")]
async fn stale() -> u64 {
    query().await
}

async fn unprotected(mut redis: MultiplexedConnection) -> Result<u64> {
    if let Some(value) = redis.get("unprotected").await? {
        return Ok(value);
    }
    let value = query().await;
    let () = redis.set_ex("unprotected", value, TTL.as_secs()).await?;
    Ok(value)
}

async fn request(strategy: &str, redis: MultiplexedConnection) -> Result<u64> {
    Ok(match strategy {
        "unprotected" => unprotected(redis).await?,
        "early = false" => single_flight().await,
        "default" => early().await,
        "refresh" => refresh().await,
        "stale" => stale().await,
        _ => bail!("no such strategy: {strategy}"),
    })
}

/// Requests arrive on a schedule, whether or not the earlier ones have been answered.
#[tokio::main(flavor = "current_thread")]
async fn serve(strategy: &'static str, url: &str) -> Result<()> {
    let cache = Cache::builder().namespace("stampede").redis(url);
    cache.connect().await?.install()?;
    let redis = redis::Client::open(url)?;
    let redis = redis.get_multiplexed_async_connection().await?;
    request(strategy, redis.clone()).await?;
    wait_for_parent()?;
    let (mut ticks, mut requests) = (tokio::time::interval(PERIOD), Vec::new());
    for _ in 0..RUN.as_micros() / PERIOD.as_micros() {
        ticks.tick().await;
        let (redis, start) = (redis.clone(), Instant::now());
        let timed = async move { request(strategy, redis).await.map(|_| start.elapsed()) };
        requests.push(tokio::spawn(timed));
    }
    for request in requests {
        println!("latency {}", request.await??.as_micros());
    }
    Ok(())
}

fn measure(strategy: &str) -> Result<()> {
    let redis = Redis::start();
    let start = |_| Child::start(strategy, &[redis.url()]);
    let mut children = (0..PROCESSES).map(start).collect::<Result<Vec<_>>>()?;
    for child in &mut children {
        while child.expect_line()? != "ready" {}
    }
    children.iter_mut().try_for_each(Child::signal)?;
    let (mut queries, mut latencies) = (Vec::<u128>::new(), Vec::<u128>::new());
    for mut child in children {
        while let Some(line) = child.line()? {
            match line.split_once(' ') {
                Some(("query", time)) => queries.push(time.parse()?),
                Some(("latency", span)) => latencies.push(span.parse()?),
                _ => bail!("a child said {line:?}"),
            }
        }
        child.finish()?;
    }
    queries.sort_unstable();
    latencies.sort_unstable();
    // Queries less than a quarter of the TTL apart belong to one expiry.
    let expiries = queries.chunk_by(|one, next| next - one < TTL.as_micros() / 4);
    let expiries = expiries.count();
    let waits = latencies.iter().filter(|&&l| l >= LOAD.as_micros() / 2);
    let at = |share: f64| latencies[((latencies.len() - 1) as f64 * share) as usize] as f64 / 1e3;
    println!(
        "| {strategy} | {expiries} | {:.1} | {:.1} | {:.2} | {:.2} | {:.1} |",
        queries.len() as f64 / expiries as f64,
        waits.count() as f64 / expiries as f64,
        at(0.5),
        at(0.99),
        at(1.0),
    );
    Ok(())
}

fn main() -> Result<()> {
    if let [_, _, strategy, url] = &std::env::args().collect::<Vec<_>>()[..] {
        return serve(strategy.clone().leak(), url);
    }
    println!(
        "| Strategy | Expiries | Queries per expiry | Callers over 50 ms per expiry | p50 ms | p99 ms | Max ms |"
    );
    println!("|---|---|---|---|---|---|---|");
    STRATEGIES.into_iter().try_for_each(measure)
}
