//! The loads that the backstop adds, on recorded traces and simulated time.
//!
//! The argument is the folder that holds the traces.

#[path = "compare/trace_file.rs"]
mod trace_file;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cache_runtime::testing::TestCache;
use cache_runtime::{Cluster, cacheable, evicts};
use trace_file::{TRACES, read_trace};

#[derive(Cluster)]
struct Product(u64);

/// Nothing expires during a run, so only first reads, writes and the backstop cause loads.
#[cacheable(cluster = Product(key), ttl = "24h")]
async fn product(key: u64) -> u64 {
    key
}

#[evicts(Product(key))]
async fn update(key: u64) {}

#[evicts(Product(key), in_transaction = false)]
async fn update_committed(key: u64) {}

/// Replays a trace at `rate` calls a second, of which one in a hundred is a write.
async fn loads(trace: &[u64], rate: u32, write: impl AsyncFn(u64)) -> u64 {
    let (cache, mut rng) = (TestCache::new(), fastrand::Rng::with_seed(1));
    let (started, mut advanced) = (Instant::now(), Duration::ZERO);
    let replay = async {
        for (index, &key) in (0..).zip(trace) {
            // The cache's clock also runs by itself, so it is advanced by only what is missing.
            let due = Duration::from_secs(index) / rate;
            let step = due.saturating_sub(started.elapsed() + advanced);
            cache.advance(step);
            advanced += step;
            match rng.u32(..100) {
                0 => write(key).await,
                _ => _ = product(key).await,
            }
        }
    };
    cache.scope(replay).await;
    cache.stats().loads
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let folder = std::env::args().nth(1).context("name the traces' folder")?;
    println!(
        "| Trace | Calls a second | Loads without | Loads with | More loads | For each write |"
    );
    println!("|---|---|---|---|---|---|");
    for name in TRACES {
        let trace = read_trace(&folder, name)?;
        for rate in [1_000, 10_000] {
            let without = loads(&trace, rate, update_committed).await;
            let with = loads(&trace, rate, update).await;
            let more = with as f64 - without as f64;
            println!(
                "| {name} | {rate} | {without} | {with} | {:.1}% | {:.2} |",
                100.0 * more / without as f64,
                100.0 * more / trace.len() as f64,
            );
        }
    }
    Ok(())
}
