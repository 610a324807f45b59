//! Memory per entry, and resident memory against the capacity.

use anyhow::{Context, Result};
use cache_runtime::Cache;
use cache_tests::Redis;
use futures_util::{StreamExt, stream};

use crate::child::Child;
use crate::hits::{moka, number};
use crate::recipe::Recipe;
use crate::redis_reads::detail;
use crate::report::{Better, Row};
use crate::timing::{RUNTIME, install, on_redis, per_call};
use crate::values::Detail;

const ENTRIES: u64 = 1_000_000;
const CAPACITY: usize = 64 << 20;

fn resident() -> Result<f64> {
    Ok(memory_stats::memory_stats()
        .context("this system does not report resident memory")?
        .physical_mem as f64)
}

/// Prints by how much filling a cache grew this process.
pub fn fill(args: &[String]) -> Result<()> {
    RUNTIME.block_on(async {});
    let before = resident()?;
    let moka = moka(2 * ENTRIES);
    let capacity = if args[0] == "ours" { 1 << 30 } else { CAPACITY };
    install(Cache::builder().local_capacity(capacity))?;
    match args[0].as_str() {
        "ours" => per_call(1, ENTRIES, ENTRIES, number),
        "moka" => per_call(1, ENTRIES, ENTRIES, |id| {
            moka.get_with(id, async move { id })
        }),
        "churn-small" => per_call(2, 4 * ENTRIES, ENTRIES, number),
        _ => per_call(2, ENTRIES, ENTRIES / 4, detail),
    };
    RUNTIME.block_on(moka.run_pending_tasks());
    println!("{}", resident()? - before);
    Ok(())
}

pub fn run(_: &[String]) -> Result<()> {
    let grown = |name: &str| {
        anyhow::Ok(
            Child::start("fill", &[name.into()])?
                .expect_line()?
                .parse::<f64>()?,
        )
    };
    let results = [
        ("ours", grown("ours")? / ENTRIES as f64),
        ("moka", grown("moka")? / ENTRIES as f64),
    ];
    Row::print(
        "Memory per `u64` entry, in process",
        "B",
        Better::Less,
        &results,
    );
    for (name, values) in [("churn-small", "`u64`"), ("churn-large", "1 KB")] {
        let results = [
            ("ours", grown(name)? / f64::from(1 << 20)),
            ("the capacity", (CAPACITY >> 20) as f64),
        ];
        Row::print(
            format!("Resident memory under churn of {values} values"),
            "MiB",
            Better::Less,
            &results,
        );
    }

    let redis = Redis::start();
    install(on_redis(&redis.url()).local_capacity(0))?;
    let recipe = RUNTIME.block_on(Recipe::connect(&redis.url()))?;
    let ours = per_entry(&redis, detail)?;
    let by_hand = per_entry(&redis, |id| {
        recipe.get(id / 10, id, move || Detail::new(id))
    })?;
    Row::print(
        "Memory per 1 KB entry in Redis, 10 to a cluster",
        "B",
        Better::Less,
        &[("ours", ours), ("the recipe", by_hand)],
    );
    Ok(())
}

fn per_entry<F: Future>(redis: &Redis, load: impl Fn(u64) -> F) -> Result<f64> {
    const COUNT: u64 = 50_000;
    let used = || {
        anyhow::Ok(
            redis
                .info("used_memory")
                .context("no used_memory")?
                .parse::<f64>()?,
        )
    };
    let before = used()?;
    RUNTIME.block_on(
        stream::iter(0..COUNT)
            .map(load)
            .buffer_unordered(64)
            .count(),
    );
    Ok((used()? - before) / COUNT as f64)
}
