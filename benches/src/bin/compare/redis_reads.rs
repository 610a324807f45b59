//! Hits and fills on Redis, with nothing kept in memory.

use std::sync::OnceLock;

use anyhow::{Result, ensure};
use cache_runtime::{Cache, cacheable};
use cache_tests::{Distance, Redis};
use cached::AsyncRedisCache;
use cached::macros::concurrent_cached;

use crate::frameworks::Frameworks;
use crate::recipe::Recipe;
use crate::report::{Better, Row};
use crate::timing::{RUNTIME, install, on_redis, race, throughput};
use crate::values::{Detail, Project};

const KEYS: u64 = 10_000;

static URL: OnceLock<String> = OnceLock::new();

#[cacheable(cluster = Project(id / 10), ttl = "5m")]
pub async fn detail(id: u64) -> Detail {
    Detail::new(id)
}

#[concurrent_cached(
    map_error = |error| error.to_string(),
    ty = "AsyncRedisCache<u64, Detail>",
    create = r#"{
        let builder = AsyncRedisCache::builder("cached").ttl(std::time::Duration::from_secs(300));
        builder.connection_string(URL.wait()).build().await.expect("Redis answers")
    }"#
)]
async fn cached_detail(id: u64) -> Result<Detail, String> {
    Ok(Detail::new(id))
}

fn start(distance: Distance) -> Result<(Redis, Cache, &'static Recipe, &'static Frameworks)> {
    let redis = Redis::start();
    let url = distance.url(&redis)?;
    let url = URL.get_or_init(|| url);
    let cache = install(on_redis(url).local_capacity(0))?;
    Ok((
        redis,
        cache,
        Box::leak(Box::new(RUNTIME.block_on(Recipe::connect(url))?)),
        Box::leak(Box::new(RUNTIME.block_on(Frameworks::connect(url))?)),
    ))
}

pub fn hits(distance: Distance) -> Result<()> {
    let (_redis, cache, recipe, others) = start(distance)?;
    let ours = |n| detail(n % KEYS);
    let cached = |n| async move { cached_detail(n % KEYS).await.expect("Redis answers") };
    let by_hand = move |n| recipe.get(n % KEYS / 10, n % KEYS, move || Detail::new(n % KEYS));
    let hitbox = move |n| others.hitbox(n % KEYS);
    let cachet = move |n| others.cachet(n % KEYS);
    let cacheable = move |n| others.cacheable(n % KEYS);
    RUNTIME.block_on(async {
        for n in 0..KEYS {
            tokio::join!(
                ours(n),
                cached(n),
                by_hand(n),
                hitbox(n),
                cachet(n),
                cacheable(n)
            );
        }
    });
    for callers in [1, 64, 256] {
        let mut results = race(
            9,
            &[
                ("ours", &|| throughput(callers, ours)),
                ("cached", &|| throughput(callers, cached)),
                ("the recipe", &|| throughput(callers, by_hand)),
                ("hitbox", &|| throughput(callers, hitbox)),
                ("cachet", &|| throughput(callers, cachet)),
                ("cacheable", &|| throughput(callers, cacheable)),
            ],
        );
        if callers == 1 {
            results
                .iter_mut()
                .for_each(|(_, rate)| *rate = 1000.0 / *rate);
            Row::print(
                distance.label("Redis hit, 1 KB, one caller"),
                "µs",
                Better::Less,
                &results,
            );
        } else {
            Row::print(
                distance.label(&format!("Redis hit, 1 KB, {callers} callers")),
                "k/s",
                Better::More,
                &results,
            );
        }
    }
    ensure!(
        cache.stats().loads < KEYS + KEYS / 10,
        "the calls were not hits"
    );
    Ok(())
}

pub fn fills(distance: Distance) -> Result<()> {
    let (_redis, _cache, recipe, others) = start(distance)?;
    let results = race(
        9,
        &[
            ("ours", &|| throughput(64, detail)),
            ("the recipe", &|| {
                throughput(64, move |n| recipe.get(n / 10, n, move || Detail::new(n)))
            }),
            ("cacheable", &|| {
                throughput(64, move |n| others.cacheable(n))
            }),
            // These take no lock, and keep no list of a cluster's entries.
            ("(hitbox)", &|| throughput(64, move |n| others.hitbox(n))),
            ("(cachet)", &|| throughput(64, move |n| others.cachet(n))),
        ],
    );
    Row::print(
        distance.label("Miss and fill, 1 KB, 64 callers"),
        "k/s",
        Better::More,
        &results,
    );
    Ok(())
}
