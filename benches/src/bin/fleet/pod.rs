//! One process of the fleet. It is compiled against this release and against the last one.

use std::time::{Duration, Instant};

use cache_runtime::{Cache, Cluster, cacheable, evicts};
use cache_tests::Role;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until};

#[derive(Cluster)]
struct Row(u64);

#[cacheable(cluster = Row(id), ttl = "1h", local, skip(cache), cache = cache)]
async fn read(cache: &Cache, id: u64) -> u64 {
    id
}

#[evicts(Row(id), on = ok, cache = cache)]
async fn write(cache: &Cache, id: u64) -> Result<(), ()> {
    Ok(())
}

/// The role is `<caches> <URL>`. Each cache has its own connections and lease, as a process does.
/// The parent then sends `read`, or `write <a second> <count>`, where a rate of 0 means in turn.
pub fn play(role: &Role) {
    let (count, url) = role.name.split_once(' ').expect("a count and a URL");
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a runtime");
    let connect = |_| {
        let builder = Cache::builder().namespace("fleet").redis(url);
        let builder = builder.timeout(Duration::from_secs(5));
        runtime.block_on(builder.connect()).expect("Redis")
    };
    let caches: Vec<_> = (0..count.parse().expect("a count")).map(connect).collect();
    while let Some(order) = role.receive() {
        let numbers = order.split(' ').filter_map(|word| word.parse().ok());
        match numbers.collect::<Vec<u32>>()[..] {
            [rate, count] => role.send(runtime.block_on(time_writes(&caches, rate, count))),
            _ => {
                runtime.block_on(start_reading(&caches));
                role.send("leased");
            }
        }
    }
}

async fn start_reading(caches: &[Cache]) {
    for cache in caches {
        let cache = cache.clone();
        tokio::spawn(async move {
            loop {
                read(&cache, 0).await;
                sleep(Duration::from_millis(500)).await;
            }
        });
    }
    for cache in caches {
        while !cache.stats().leased {
            sleep(Duration::from_millis(5)).await;
        }
    }
}

/// Returns each write's time in microseconds.
async fn time_writes(caches: &[Cache], rate: u32, count: u32) -> String {
    let (began, mut writes, mut times) = (Instant::now(), JoinSet::new(), Vec::new());
    for (index, cache) in (0..count).zip(caches.iter().cycle().cloned()) {
        if rate > 0 {
            sleep_until((began + Duration::from_secs(1) * index / rate).into()).await;
        } else {
            times.extend(writes.join_next().await.map(|time| time.expect("a write")));
        }
        let started = Instant::now();
        writes.spawn(async move {
            let _ = write(&cache, fastrand::u64(1..10_000)).await;
            started.elapsed().as_micros().to_string()
        });
    }
    times.extend(writes.join_all().await);
    times.join(" ")
}
