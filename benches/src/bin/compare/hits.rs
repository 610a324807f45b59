//! Memory hits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cache_runtime::{Cache, cacheable};
use cached::macros::concurrent_cached;

use crate::report::{Better, Row};
use crate::timing::{Contender, RUNTIME, install, on_redis, per_call, race};
use crate::values::{Detail, Project};

pub const KEYS: u64 = 1000;
const CALLS: u64 = 200_000;

#[cacheable(cluster = Project(id), ttl = "1h")]
pub async fn number(id: u64) -> u64 {
    id
}

#[concurrent_cached(max_size = 100_000, ttl_secs = 3600)]
pub async fn cached_number(id: u64) -> u64 {
    id
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn shared(id: u64, locale: &str, page: u32) -> Arc<Detail> {
    Arc::new(Detail::new(id + locale.len() as u64 + u64::from(page)))
}

#[concurrent_cached(max_size = 100_000, ttl_secs = 3600, key = "(u64, String, u32)", convert = { (id, locale.to_owned(), page) })]
async fn cached_shared(id: u64, locale: &str, page: u32) -> Arc<Detail> {
    Arc::new(Detail::new(id + locale.len() as u64 + u64::from(page)))
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn detail(id: u64) -> Detail {
    Detail::new(id)
}

#[concurrent_cached(max_size = 100_000, ttl_secs = 3600)]
async fn cached_detail(id: u64) -> Detail {
    Detail::new(id)
}

pub fn moka<K, V>(capacity: u64) -> moka::future::Cache<K, V>
where
    K: std::hash::Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    moka::future::Cache::builder()
        .max_capacity(capacity)
        .time_to_live(Duration::from_secs(3600))
        .build()
}

pub fn time(work: impl Into<String>, contenders: &[Contender<'_>]) {
    Row::print(work, "ns", Better::Less, &race(21, contenders));
}

pub fn in_memory(_: &[String]) -> Result<()> {
    for (threads, name) in [(1, "1 thread"), (2, "2 threads")] {
        numbers(&format!("Memory hit, `u64`, {name}"), threads);
        let moka = moka(100_000);
        let load = |id| async move { Arc::new(Detail::new(id)) };
        time(
            format!("Memory hit, `(u64, &str, u32)` to `Arc`, {name}"),
            &[
                ("ours", &|| {
                    per_call(threads, KEYS, CALLS, |id| shared(id, "en-GB", 3))
                }),
                ("cached", &|| {
                    per_call(threads, KEYS, CALLS, |id| cached_shared(id, "en-GB", 3))
                }),
                ("moka", &|| {
                    per_call(threads, KEYS, CALLS / 4, |id| {
                        moka.get_with((id, "en-GB".to_owned(), 3), load(id))
                    })
                }),
            ],
        );
    }
    let details: Vec<_> = (0..KEYS).map(Detail::new).collect();
    time(
        "Memory hit, 1 KB struct cloned out",
        &[
            ("ours", &|| per_call(1, KEYS, CALLS / 10, detail)),
            ("the clone alone", &|| {
                per_call(1, KEYS, CALLS / 10, |id| {
                    std::future::ready(details[id as usize].clone())
                })
            }),
            ("cached", &|| per_call(1, KEYS, CALLS / 10, cached_detail)),
        ],
    );
    during_evictions("Memory hit during 1,000 evictions a second");
    Ok(())
}

pub fn with_redis_behind(_: &[String]) -> Result<()> {
    let redis = cache_tests::Redis::start();
    let cache = install(on_redis(&redis.url()))?;
    numbers("Memory hit, `u64`, Redis behind, 1 thread", 1);
    numbers("Memory hit, `u64`, Redis behind, 2 threads", 2);
    during_evictions("The same, Redis behind");
    ensure!(cache.stats().loads < 2 * KEYS, "the calls were not hits");
    Ok(())
}

fn numbers(work: &str, threads: u64) {
    let (moka, quick) = (moka(100_000), quick_cache::sync::Cache::new(100_000));
    (0..KEYS).for_each(|id| quick.insert(id, id));
    time(
        work,
        &[
            ("ours", &|| per_call(threads, KEYS, CALLS, number)),
            ("cached", &|| per_call(threads, KEYS, CALLS, cached_number)),
            ("moka", &|| {
                per_call(threads, KEYS, CALLS / 4, |id| {
                    moka.get_with(id, async move { id })
                })
            }),
            ("(quick_cache)", &|| {
                per_call(threads, KEYS, CALLS, |id| {
                    std::future::ready(quick.get(&id))
                })
            }),
        ],
    );
}

fn during_evictions(work: &str) {
    let hits = || per_call(1, KEYS, 10 * CALLS, number);
    let disturbed = || {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let started = Instant::now();
                for n in (0..).take_while(|_| !is_done.load(Relaxed)) {
                    std::thread::sleep(Duration::from_millis(n).saturating_sub(started.elapsed()));
                    let other = Project(fastrand::u64(KEYS..1 << 40));
                    RUNTIME
                        .block_on(Cache::current().evict(other))
                        .expect("Redis answers");
                }
            });
            let time = hits();
            is_done.store(true, Relaxed);
            time
        })
    };
    time(work, &[("ours", &disturbed), ("calm", &hits)]);
}
