//! A batch of 100 ids beside 100 single calls in a row, with nothing kept in memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cache_runtime::{Cache, Cluster, cacheable};
use cache_tests::Redis;

const IDS: u64 = 100;
const ROUNDS: u64 = 101;

#[derive(Cluster)]
struct User(u64);

static IS_SLOW: AtomicBool = AtomicBool::new(false);

async fn select(ids: &[u64]) -> HashMap<u64, String> {
    if IS_SLOW.load(Relaxed) {
        std::thread::sleep(Duration::from_micros(250));
    }
    ids.iter().map(|&id| (id, format!("{id:0200}"))).collect()
}

#[cacheable(cluster = User(id), ttl = "5m")]
async fn one(id: u64) -> Option<String> {
    select(&[id]).await.remove(&id)
}

#[cacheable(batch(id in ids), cluster = User(*id), ttl = "5m")]
async fn many(ids: &[u64]) -> HashMap<u64, String> {
    select(ids).await
}

/// The two take turns, on the ids from `first` on.
async fn compare(case: &str, first: u64) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        let ids: Vec<_> = (first + round * IDS..).take(IDS as usize).collect();
        let start = Instant::now();
        for &id in &ids {
            ensure!(one(id).await.is_some());
        }
        times[0].push(start.elapsed());
        let start = Instant::now();
        ensure!(many(&ids).await.len() == ids.len());
        times[1].push(start.elapsed());
    }
    let [singles, batch] = times.map(|mut times| {
        times.sort_unstable();
        times[times.len() / 2].as_secs_f64() * 1e3
    });
    let ratio = singles / batch;
    println!("| {case} | {singles:.2} | {batch:.2} | {ratio:.1}x |");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let redis = Redis::start();
    let cache = Cache::builder().namespace("batch").redis(redis.url());
    let cache = cache.local_capacity(0).connect().await?;
    cache.install()?;
    println!("| 100 ids | Single calls, ms | One batch, ms | Faster by |\n|---|---|---|---|");
    compare("Cold, the query is free", 0).await?;
    let misses = cache.stats().misses;
    compare("In Redis", 0).await?;
    ensure!(cache.stats().misses == misses, "the calls were not hits");
    IS_SLOW.store(true, Relaxed);
    compare("Cold, a query takes 0.25 ms", ROUNDS * IDS).await?;

    let ids: Vec<_> = (1 << 32..).take(100_000).collect();
    for case in ["cold", "in Redis"] {
        let (misses, start) = (cache.stats().misses, Instant::now());
        ensure!(many(&ids).await.len() == ids.len());
        let (took, misses) = (start.elapsed(), cache.stats().misses - misses);
        println!("\n100,000 ids, {case}: {took:.2?}, {misses} loaded");
    }
    Ok(())
}
