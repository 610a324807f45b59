//! Memory hits with Redis behind, as the number of keys outgrows the processor's caches.

use std::sync::Arc;

use anyhow::{Result, ensure};
use cache_runtime::cacheable;
use cached::macros::concurrent_cached;

use crate::hits::time;
use crate::timing::{install, on_redis, per_call};
use crate::values::Project;

const CALLS: u64 = 100_000;

// `local` only spares the filling: a hit is the same with it and without.
#[cacheable(cluster = Project(id), ttl = "1h", local)]
async fn count(id: u64) -> u64 {
    id
}

#[concurrent_cached(max_size = 2_000_000, ttl_secs = 3600)]
async fn cached_count(id: u64) -> u64 {
    id
}

#[cacheable(cluster = Project(7), ttl = "1h", local)]
async fn user(email: &str) -> Option<Arc<str>> {
    Some(email.into())
}

#[concurrent_cached(max_size = 2_000_000, ttl_secs = 3600, key = "String", convert = { email.to_owned() })]
async fn cached_user(email: &str) -> Option<Arc<str>> {
    Some(email.into())
}

#[cacheable(cluster = Project(project), ttl = "1h", local)]
async fn title(project: u64, document: u128, is_draft: bool) -> Result<String, ()> {
    Ok(format!("Document {document} of {project}, {is_draft}"))
}

#[concurrent_cached(max_size = 2_000_000, ttl_secs = 3600)]
async fn cached_title(project: u64, document: u128, is_draft: bool) -> Result<String, ()> {
    Ok(format!("Document {document} of {project}, {is_draft}"))
}

/// Fills both caches with so many keys, and then reads them in a random order.
fn compare<A: Future, B: Future>(
    work: String,
    keys: u64,
    ours: impl Fn(u64) -> A + Sync,
    cached: impl Fn(u64) -> B + Sync,
) {
    per_call(1, keys, keys, &ours);
    per_call(1, keys, keys, &cached);
    let order = || Vec::from_iter((0..CALLS).map(|_| fastrand::u64(..keys)));
    let time_ours = || {
        let order = order();
        per_call(1, CALLS, CALLS, |call| ours(order[call as usize]))
    };
    let time_cached = || {
        let order = order();
        per_call(1, CALLS, CALLS, |call| cached(order[call as usize]))
    };
    time(work, &[("ours", &time_ours), ("cached", &time_cached)]);
}

pub fn run(_: &[String]) -> Result<()> {
    let redis = cache_tests::Redis::start();
    let cache = install(on_redis(&redis.url()).local_capacity(2 << 30))?;
    let emails = Vec::from_iter((0..1_000_000).map(|id| format!("user{id}@example.com")));
    let email = |id: u64| &*emails[id as usize];
    for (keys, name) in [(100, "100"), (10_000, "10,000"), (1_000_000, "a million")] {
        let work = |shape| format!("Memory hit, {shape}, {name} keys, Redis behind");
        compare(work("`u64`"), keys, count, cached_count);
        compare(
            work("`&str` to `Option<Arc>`"),
            keys,
            |id| user(email(id)),
            |id| cached_user(email(id)),
        );
        compare(
            work("three ids to `Result<String>`"),
            keys,
            |id| title(id / 10, id.into(), false),
            |id| cached_title(id / 10, id.into(), false),
        );
    }
    ensure!(cache.stats().loads < 3_100_000, "the calls were not hits");
    Ok(())
}
