//! Each feature at its usual size and at ten times that, on Redis with the default settings.
//! A feature whose cost grows with its work takes about ten times as long.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Ok, Result};
use cache_runtime::write_behind::Batch;
use cache_runtime::{
    Cache, Cluster, ReadThrough, WarmUp, cacheable, deferred, depends_on, each, evicts,
};
use cache_tests::Redis;
use futures_util::future::{join_all, try_join_all};

const ROUNDS: usize = 9;

#[derive(Cluster)]
struct Row(u64);
#[derive(Cluster)]
#[cluster(strict)]
struct Grant(u64);

type Rows = Arc<Vec<(u64, String)>>;

/// Ids that nothing has used yet.
fn fresh(count: u64) -> Vec<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let first = NEXT.fetch_add(count, Relaxed);
    let mut ids: Vec<_> = (first..first + count).collect();
    fastrand::shuffle(&mut ids);
    ids
}

#[cacheable(cluster = Row(id), ttl = "5m", entry = row_entry)]
async fn row(id: u64) -> u64 {
    id
}

#[cacheable(cluster = Row(id), ttl = "5m")]
async fn slow_row(id: u64) -> u64 {
    tokio::task::yield_now().await;
    id
}

#[cacheable(cluster = Row(id), ttl = "5m")]
async fn page(id: u64, rows: u64) -> Rows {
    Arc::new((0..rows).map(|n| (n, format!("{n:0100}"))).collect())
}

#[cacheable(cluster = none, ttl = "5m")]
async fn unordered(#[key(unordered)] ids: &[u64]) -> usize {
    ids.len()
}

#[cacheable(cluster = none, ttl = "5m")]
async fn filtered(#[key(serde)] filter: &BTreeMap<String, u64>) -> usize {
    filter.len()
}

#[cacheable(cluster = none, ttl = "5m")]
async fn sum(ids: &[u64]) -> u64 {
    join_all(ids.iter().copied().map(row)).await.iter().sum()
}

#[cacheable(cluster = none, ttl = "5m", skip(ids))]
async fn dependent(id: u64, ids: &[u64]) -> u64 {
    depends_on(each(ids.iter().copied().map(Row)));
    id
}

#[cacheable(batch(id in ids), cluster = Row(*id), ttl = "5m")]
async fn rows(ids: &[u64]) -> HashMap<u64, u64> {
    ids.iter().map(|&id| (id, id)).collect()
}

#[cacheable(cluster = Row(id), ttl = "5m", replicas = 3)]
async fn hot_row(id: u64) -> u64 {
    id
}

#[cacheable(cluster = Row(id), ttl = "5ms", stale = "5m")]
async fn stale_row(id: u64) -> u64 {
    id
}

#[cacheable(cluster = Row(id), ttl = "5m")]
fn synchronous_row(id: u64) -> u64 {
    id
}

#[derive(Clone, Debug, Hash, PartialEq, Eq)]
struct Selection(Vec<u64>);

#[cacheable(cluster = none, ttl = "5m", local)]
async fn selected(selection: &Selection) -> usize {
    selection.0.len()
}

#[evicts(each(ids.iter().copied().map(Row)))]
async fn write(ids: &[u64]) {}

#[evicts(Row(id), refill = page(id, rows))]
async fn write_through(id: u64, rows: u64) {}

#[evicts(each(ids.iter().copied().map(Grant)))]
async fn revoke(ids: &[u64]) -> Result<()> {
    Ok(())
}

async fn time(work: impl Future) -> Duration {
    let started = Instant::now();
    std::hint::black_box(work.await);
    started.elapsed()
}

/// `measure` gets that many fresh ids, and returns the time of the part that counts.
async fn line(feature: &str, usual: u64, measure: impl AsyncFn(&[u64]) -> Duration) {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (times, size) in times.iter_mut().zip([usual, usual * 10]) {
            times.push(measure(&fresh(size)).await);
        }
    }
    let [small, large] = times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
    let growth = large.div_duration_f64(small);
    println!("| {feature} | {usual} | {small:.1?} | {large:.1?} | {growth:.1}x |");
}

async fn reads(cache: &Cache, other: &Cache) {
    line("Hit, `unordered` ids in the key", 100, async |ids| {
        unordered(ids).await;
        time(unordered(ids)).await
    })
    .await;
    line("Hit, `serde` fields in the key", 10, async |ids| {
        let filter = ids.iter().map(|id| (format!("field {id}"), *id)).collect();
        filtered(&filter).await;
        time(filtered(&filter)).await
    })
    .await;
    line(
        "Hit, ids in a key with only `Hash` and `Eq`",
        100,
        async |ids| {
            let selection = Selection(ids.into());
            selected(&selection).await;
            time(selected(&selection)).await
        },
    )
    .await;
    line("Fills of a synchronous function", 100, async |ids| {
        time(async { ids.iter().copied().map(synchronous_row).sum::<u64>() }).await
    })
    .await;
    line("Hits in one request", 100, async |ids| {
        let read_all = || join_all(ids.iter().copied().map(row));
        read_all().await;
        time(cache.request(read_all())).await
    })
    .await;
    line("Fill, 100-byte rows in the value", 100, async |ids| {
        time(page(ids[0], ids.len() as u64)).await
    })
    .await;
    line("Redis hit, the same", 100, async |ids| {
        other.scope(page(ids[0], ids.len() as u64)).await;
        // The value is stored after its call has returned.
        tokio::time::sleep(Duration::from_millis(10)).await;
        time(page(ids[0], ids.len() as u64)).await
    })
    .await;
    line("Fill, nested calls that hit", 20, async |ids| {
        join_all(ids.iter().copied().map(row)).await;
        time(sum(ids)).await
    })
    .await;
    line("Fill, `depends_on` clusters", 20, async |ids| {
        time(dependent(ids[0], ids)).await
    })
    .await;
    line(
        "Its hit after another cluster's eviction",
        100,
        async |ids| {
            dependent(ids[0], ids).await;
            write(&fresh(1)).await;
            time(dependent(ids[0], ids)).await
        },
    )
    .await;
    line("Callers of one missing key", 100, async |ids| {
        time(join_all(ids.iter().map(|_| tokio::spawn(slow_row(ids[0]))))).await
    })
    .await;
    line("`batch` ids, missing", 100, async |ids| {
        time(rows(ids)).await
    })
    .await;
    line("`batch` ids, in memory", 100, async |ids| {
        rows(ids).await;
        time(rows(ids)).await
    })
    .await;
    line("`get_or_load` hits", 100, async |ids| {
        static FAMILY: ReadThrough<u64> = ReadThrough::new("family");
        let ttl = Duration::from_secs(300);
        let get = |id| cache.get_or_load(&FAMILY, id, Row(*id), ttl, || async { Ok(1u64) });
        join_all(ids.iter().map(get)).await;
        time(join_all(ids.iter().map(get))).await
    })
    .await;
    line("`peek` hits", 100, async |ids| {
        join_all(ids.iter().copied().map(row)).await;
        time(join_all(ids.iter().map(|&id| row_entry(id).peek()))).await
    })
    .await;
    line("Fills with `replicas = 3`", 100, async |ids| {
        time(join_all(ids.iter().copied().map(hot_row))).await
    })
    .await;
    line("`stale` hits that start reloads", 100, async |ids| {
        join_all(ids.iter().copied().map(stale_row)).await;
        tokio::time::sleep(Duration::from_millis(10)).await;
        time(join_all(ids.iter().copied().map(stale_row))).await
    })
    .await;
    line("Warm-up calls, 16 at once", 100, async |ids| {
        let calls = ids.iter().map(|&id| async move { Ok(row(id).await) });
        time(WarmUp::new(16).run(calls)).await
    })
    .await;
}

async fn writes(cache: &Cache) -> Result<()> {
    line("Targets of one eviction", 20, async |ids| {
        time(write(ids)).await
    })
    .await;
    line("Entries under `Kind::all()`", 100, async |ids| {
        rows(ids).await;
        time(cache.evict(Row::all())).await
    })
    .await;
    line("Mutations in `deferred`", 100, async |ids| {
        time(deferred(join_all(ids.chunks(1).map(write)))).await
    })
    .await;
    line("Mutations in one request", 100, async |ids| {
        time(cache.request(join_all(ids.chunks(1).map(write)))).await
    })
    .await;
    line("Strict clusters of one write", 10, async |ids| {
        time(revoke(ids)).await
    })
    .await;
    line("`refill`, rows in the value", 100, async |ids| {
        time(write_through(ids[0], ids.len() as u64)).await
    })
    .await;

    let flush = async |_: Batch<u64, u64>| Ok(());
    let queue = cache.write_behind("views");
    let queue = queue.start(|sum, more| *sum += more, flush).await?;
    line("Write-behind pushes, then `drain`", 1000, async |ids| {
        time(async {
            let pushes = try_join_all(ids.iter().map(|&id| queue.push(id, 1)));
            pushes
                .await
                .and(queue.drain().await)
                .expect("Redis answers");
        })
        .await
    })
    .await;

    let filter = cache.bloom_filter("rows", 1_000_000, 0.01)?;
    let filter = filter.longest_write(Duration::ZERO);
    line("Bloom filter, ids in a rebuild", 100_000, async |ids| {
        let rebuild = filter.rebuild(async |scan| {
            ids.iter().for_each(|id| scan.add(id));
            Ok(())
        });
        time(async { rebuild.await.expect("Redis answers") }).await
    })
    .await;
    line("Bloom filter, ids added", 100, async |ids| {
        time(async { filter.adding(ids, async {}).await.expect("Redis answers") }).await
    })
    .await;
    line("Bloom filter, ids asked for", 100, async |ids| {
        time(join_all(ids.iter().map(|id| filter.may_contain(id)))).await
    })
    .await;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let redis = Redis::start();
    let builder = || Cache::builder().namespace("features").redis(redis.url());
    let (cache, other) = (builder().connect().await?, builder().connect().await?);
    cache.install()?;
    // A new namespace makes its first eviction wait for a lease.
    write(&fresh(1)).await;
    println!("| Feature | Usual size | Time | At ten times | Growth |\n|---|---|---|---|---|");
    reads(&cache, &other).await;
    writes(&cache).await?;
    anyhow::ensure!(cache.stats().failed_evictions == 0, "an eviction failed");
    Ok(())
}
