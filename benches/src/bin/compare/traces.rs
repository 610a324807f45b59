//! Throughput, stale reads and hit rates on recorded traces.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
use cache_runtime::{Cache, cacheable, evicts};
use cache_tests::{Distance, Redis};
use multi_tier_cache::serialization::MsgPackSerializer;
use multi_tier_cache::{
    CacheManager, CacheSerializer, CacheStrategy, InvalidationConfig, L1Cache, L2Cache,
    MokaCacheConfig,
};
use serde::{Deserialize, Serialize};

use crate::child::{Child, wait_for_parent};
use crate::frameworks::start_cacheable;
use crate::report::{Better, Row};
use crate::timing::{RUNTIME, median, on_redis};
use crate::trace_file::{TRACES, read_trace};
use crate::values::Project;

const PROCESSES: usize = 2;
const CALLERS: usize = 64;
/// Short traces are repeated, and long ones cut, to this many calls.
const CALLS: usize = 1_000_000;

fn now() -> u64 {
    UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_nanos() as u64)
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Product {
    read_at: u64,
    name: String,
    price: u32,
}

async fn load(key: u64) -> Product {
    let read_at = now();
    tokio::time::sleep(Duration::from_millis(1)).await;
    Product {
        read_at,
        name: format!("The product with the number {key}"),
        price: 1999,
    }
}

#[cacheable(cluster = Project(key), ttl = "5m")]
async fn product(key: u64) -> Product {
    load(key).await
}

#[evicts(Project(key))]
async fn update(key: u64) {}

/// A write is one key's, since the peers' memory tiers have no clusters. Each of those holds every key.
enum Contender {
    Ours,
    MultiTier(Box<CacheManager>),
    Cacheable {
        _installed: cacheable::CacheRuntimeGuard,
    },
}

impl Contender {
    async fn start(name: &str, url: &str) -> Result<Self> {
        if name == "ours" {
            let cache = on_redis(url).connect().await?;
            cache.install()?;
            update(u64::MAX).await;
            return Ok(Self::Ours);
        }
        if name == "cacheable" {
            let _installed = start_cacheable(url).await?;
            return Ok(Self::Cacheable { _installed });
        }
        let memory = L1Cache::new(MokaCacheConfig {
            max_capacity: 200_000,
            ..Default::default()
        })?;
        let (memory, redis) = (Arc::new(memory), Arc::new(L2Cache::with_url(url).await?));
        let mut manager =
            CacheManager::new_with_invalidation(memory, redis, url, InvalidationConfig::default())
                .await?;
        manager.set_serializer(CacheSerializer::MsgPack(MsgPackSerializer));
        Ok(Self::MultiTier(Box::new(manager)))
    }

    async fn read(&self, key: u64) -> Result<Product> {
        let name = || format!("product:{key}");
        Ok(match self {
            Self::Ours => product(key).await,
            Self::MultiTier(manager) => {
                let load = || async { Ok(load(key).await) };
                (manager.get_or_compute_typed(&name(), CacheStrategy::ShortTerm, load)).await?
            }
            Self::Cacheable { .. } => {
                let load = move || async move { Ok(load(key).await) };
                cacheable::get_or_load_2level("products", name(), 240_000, 300_000, load).await?
            }
        })
    }

    async fn write(&self, key: u64) -> Result<()> {
        match self {
            Self::Ours => update(key).await,
            Self::MultiTier(manager) => manager.invalidate(&format!("product:{key}")).await?,
            Self::Cacheable { .. } => {
                cacheable::apply_invalidation("products", &format!("product:{key}")).await?
            }
        }
        Ok(())
    }
}

/// For a write, when it committed and returned. For a read, when its value was read and it began.
type Call = (bool, u64, u64, u64);

/// One process's share of a trace. It prints the seconds that it took, then its calls.
pub fn replay(args: &[String]) -> Result<()> {
    let [folder, trace, name, url, index] = args else {
        anyhow::bail!("expected five arguments")
    };
    let index: usize = index.parse()?;
    let keys = read_trace(folder, trace)?
        .into_iter()
        .cycle()
        .take(CALLS)
        .skip(index)
        .step_by(PROCESSES);
    let keys: Arc<[u64]> = keys.collect();
    let contender = Arc::new(RUNTIME.block_on(Contender::start(name, url))?);
    wait_for_parent()?;
    let started = Instant::now();
    let caller = |caller: usize| {
        let (keys, contender) = (keys.clone(), contender.clone());
        RUNTIME.spawn(async move {
            let mut rng = fastrand::Rng::with_seed((index * CALLERS + caller) as u64);
            let mut calls = Vec::with_capacity(keys.len() / CALLERS + 1);
            for &key in keys.iter().skip(caller).step_by(CALLERS) {
                let began = now();
                calls.push(match rng.u8(..100) {
                    0 => contender
                        .write(key)
                        .await
                        .map(|()| (true, key, began, now()))?,
                    _ => (false, key, contender.read(key).await?.read_at, began),
                });
            }
            anyhow::Ok(calls)
        })
    };
    let calls = RUNTIME.block_on(futures_util::future::try_join_all((0..CALLERS).map(caller)))?;
    println!("{}", started.elapsed().as_secs_f64());
    // Leaving now would keep the other process's writes waiting for this one.
    wait_for_parent()?;
    let calls: Vec<Call> = calls.into_iter().collect::<Result<Vec<_>>>()?.concat();
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        serde_json::to_string(&calls)?
    )?)
}

/// Thousands of calls a second, and stale reads.
fn run(folder: &str, trace: &str, name: &str, distance: Distance) -> Result<(f64, usize)> {
    let redis = Redis::start();
    let url = distance.url(&redis)?;
    let start = |index: usize| {
        Child::start(
            "replay",
            &[folder, trace, name, &url, &index.to_string()].map(String::from),
        )
    };
    let mut children = (0..PROCESSES).map(start).collect::<Result<Vec<_>>>()?;
    let mut step = || {
        children
            .iter_mut()
            .try_for_each(|child| child.expect_line().map(drop))?;
        children.iter_mut().try_for_each(Child::signal)?;
        children
            .iter_mut()
            .map(Child::expect_line)
            .collect::<Result<Vec<_>>>()
    };
    let seconds = step()?
        .iter()
        .flat_map(|line| line.parse())
        .fold(0.0, f64::max);
    let calls = step()?
        .iter()
        .map(|line| serde_json::from_str::<Vec<Call>>(line))
        .collect::<Result<Vec<_>, _>>()?
        .concat();

    let mut writes = HashMap::<u64, Vec<(u64, u64)>>::new();
    for &(_, key, committed, returned) in calls.iter().filter(|call| call.0) {
        writes.entry(key).or_default().push((committed, returned));
    }
    let is_stale = |&&(is_write, key, read_at, began): &&Call| {
        let mut writes = writes.get(&key).into_iter().flatten();
        !is_write && writes.any(|&(committed, returned)| read_at < committed && returned < began)
    };
    Ok((
        CALLS as f64 / seconds / 1000.0,
        calls.iter().filter(is_stale).count(),
    ))
}

pub fn throughput(args: &[String], distance: Distance) -> Result<()> {
    const NAMES: [&str; 3] = ["ours", "multi-tier-cache", "cacheable"];
    for trace in TRACES {
        let (mut rates, mut stale) = (NAMES.map(|_| Vec::new()), NAMES.map(|_| Vec::new()));
        for index in [0, 1, 2].repeat(3) {
            let (rate, stale_reads) = run(&args[0], trace, NAMES[index], distance)?;
            ensure!(
                index > 0 || stale_reads == 0,
                "{stale_reads} of our reads were stale"
            );
            rates[index].push(rate);
            stale[index].push(stale_reads as f64);
        }
        let (rates, stale) = (rates.map(median), stale.map(median));
        let work = distance.label(&format!("Trace {trace}, 1% writes, two processes"));
        Row::print(
            work,
            "k/s",
            Better::More,
            &Vec::from_iter(NAMES.into_iter().zip(rates)),
        );
        let stale = [
            (NAMES[0], stale[0]),
            ("(multi-tier-cache)", stale[1]),
            ("(cacheable)", stale[2]),
        ];
        Row::print("Stale reads in its million calls", "", Better::Less, &stale);
    }
    Ok(())
}

/// The cluster's id has one length, so that all entries weigh the same.
#[cacheable(cluster = Project(key + (1 << 40)), ttl = "1h")]
async fn weighed(key: u64) -> u64 {
    key
}

pub fn hit_rates(args: &[String]) -> Result<()> {
    let sample = Cache::memory();
    RUNTIME.block_on(sample.scope(weighed(0)));
    for trace in TRACES {
        let keys = read_trace(&args[0], trace)?;
        let distinct = keys.iter().collect::<HashSet<_>>().len();
        let rate = |misses: u64| 100.0 - 100.0 * misses as f64 / keys.len() as f64;
        for percent in [1, 5, 20] {
            let entries = distinct * percent / 100;
            let cache = Cache::builder()
                .local_capacity(entries * sample.stats().bytes)
                .connect_lazy()?;
            RUNTIME.block_on(cache.scope(async {
                for &key in &keys {
                    weighed(key).await;
                }
            }));
            let moka = moka::sync::Cache::new(entries as u64);
            let moka_misses = keys
                .iter()
                .filter(|&&key| moka.entry(key).or_insert(()).is_fresh())
                .count();
            let results = [
                ("ours", rate(cache.stats().misses)),
                ("moka", rate(moka_misses as u64)),
            ];
            Row::print(
                format!("Hit rate, {trace}, room for {percent}% of its keys"),
                "%",
                Better::More,
                &results,
            );
        }
    }
    Ok(())
}
