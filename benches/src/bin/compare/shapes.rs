//! Memory hits in shapes that nothing was tuned for.

use anyhow::Result;
use async_trait::async_trait;
use cache_runtime::{Cache, CacheKey, cacheable};
use cached::macros::concurrent_cached;

use crate::hits::{KEYS, cached_number, number, time};
use crate::timing::{install, per_call};
use crate::values::Project;

const CALLS: u64 = 100_000;
const MANY: u64 = 10_000_000;

#[cacheable(cluster = Project(1), ttl = "1h")]
async fn by_text(text: &str) -> usize {
    text.len()
}

#[concurrent_cached(max_size = 100_000, ttl_secs = 3600, key = "String", convert = { text.to_owned() })]
async fn cached_by_text(text: &str) -> usize {
    text.len()
}

#[cacheable(cluster = Project(1), ttl = "1h")]
async fn by_ids(ids: &[u64]) -> usize {
    ids.len()
}

#[concurrent_cached(max_size = 100_000, ttl_secs = 3600, key = "Vec<u64>", convert = { ids.to_vec() })]
async fn cached_by_ids(ids: &[u64]) -> usize {
    ids.len()
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn large(id: u64) -> String {
    id.to_string().repeat(1 << 20)
}

#[concurrent_cached(max_size = 100, ttl_secs = 3600)]
async fn cached_large(id: u64) -> String {
    id.to_string().repeat(1 << 20)
}

#[cacheable(cluster = Project(id / 10), ttl = "1h")]
async fn one_of_many(id: u64) -> u64 {
    id
}

#[concurrent_cached(max_size = 20_000_000, ttl_secs = 3600)]
async fn cached_one_of_many(id: u64) -> u64 {
    id
}

struct Service {
    cache: Cache,
}

impl Service {
    #[cacheable(cluster = Project(id), ttl = "1h", skip(self), cache = self.cache)]
    async fn own(&self, id: u64) -> u64 {
        id
    }

    #[cacheable(cluster = Project(1), ttl = "1h", skip(self))]
    async fn generic<K: CacheKey + Into<u64>>(&self, id: K) -> u64 {
        id.into()
    }
}

#[async_trait]
trait Numbers: Sync {
    async fn ours(&self, id: u64) -> u64;
    async fn cached(&self, id: u64) -> u64;
}

#[async_trait]
impl Numbers for Service {
    #[cacheable(cluster = Project(id), ttl = "1h", skip(self))]
    async fn ours(&self, id: u64) -> u64 {
        id
    }

    async fn cached(&self, id: u64) -> u64 {
        cached_number(id).await
    }
}

pub fn run(_: &[String]) -> Result<()> {
    install(Cache::builder().local_capacity(6 << 30))?;
    let texts: Vec<_> = (0..KEYS).map(|id| format!("{id:0>300}")).collect();
    time(
        "Memory hit, 300-byte string key",
        &[
            ("ours", &|| {
                per_call(1, KEYS, CALLS, |id| by_text(&texts[id as usize]))
            }),
            ("cached", &|| {
                per_call(1, KEYS, CALLS, |id| cached_by_text(&texts[id as usize]))
            }),
        ],
    );
    let lists: Vec<Vec<_>> = (0..100).map(|id| (id..id + 1000).collect()).collect();
    time(
        "Memory hit, key of 1,000 ids",
        &[
            ("ours", &|| {
                per_call(1, 100, CALLS / 10, |id| by_ids(&lists[id as usize]))
            }),
            ("cached", &|| {
                per_call(1, 100, CALLS / 10, |id| cached_by_ids(&lists[id as usize]))
            }),
        ],
    );
    let strings: Vec<_> = (0..10).map(|id| id.to_string().repeat(1 << 20)).collect();
    time(
        "Memory hit, 1 MB value cloned out",
        &[
            ("ours", &|| per_call(1, 10, 200, large)),
            ("the clone alone", &|| {
                per_call(1, 10, 200, |id| {
                    std::future::ready(strings[id as usize].clone())
                })
            }),
            ("cached", &|| per_call(1, 10, 200, cached_large)),
        ],
    );

    let service = Service {
        cache: Cache::memory(),
    };
    let cached = || per_call(1, KEYS, CALLS, cached_number);
    let in_scope = || {
        let all = |_| {
            service.cache.scope(async {
                for id in 0..KEYS {
                    std::hint::black_box(number(id).await);
                }
            })
        };
        per_call(1, 1, CALLS / KEYS, all) / KEYS as f64
    };
    time(
        "Memory hit in a `scope`",
        &[("ours", &in_scope), ("cached", &cached)],
    );
    time(
        "Memory hit with `cache =`",
        &[
            ("ours", &|| per_call(1, KEYS, CALLS, |id| service.own(id))),
            ("cached", &cached),
        ],
    );
    time(
        "Memory hit, generic method",
        &[
            ("ours", &|| {
                per_call(1, KEYS, CALLS, |id| service.generic(id))
            }),
            ("cached", &cached),
        ],
    );
    let numbers: &dyn Numbers = &service;
    time(
        "Memory hit, `#[async_trait]` method",
        &[
            ("ours", &|| per_call(1, KEYS, CALLS, |id| numbers.ours(id))),
            ("cached", &|| {
                per_call(1, KEYS, CALLS, |id| numbers.cached(id))
            }),
        ],
    );

    per_call(1, MANY, MANY, |id| async move {
        one_of_many(id).await + cached_one_of_many(id).await
    });
    time(
        "Memory hit, 10 million entries in a million clusters",
        &[
            ("ours", &|| {
                per_call(1, 1, CALLS, |_| one_of_many(fastrand::u64(..MANY)))
            }),
            ("cached", &|| {
                per_call(1, 1, CALLS, |_| cached_one_of_many(fastrand::u64(..MANY)))
            }),
        ],
    );
    Ok(())
}
