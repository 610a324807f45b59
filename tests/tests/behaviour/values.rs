//! Which calls share an entry, which results are kept, and that a hit equals the miss.

use std::collections::HashMap;
use std::time::Duration;

use cache_runtime::{CacheKey, cacheable};
use cache_tests::eventually;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::source::Source;
use crate::world::{Tier, World, warns_once};

#[cacheable(cluster = none, ttl = "1h", skip(source, value))]
pub async fn echo<T>(source: &Source, value: T) -> T
where
    T: Serialize + DeserializeOwned + PartialEq + Clone + Send + Sync + 'static,
{
    source.read().await;
    value
}

async fn queries_that_mean_the_same_share_an_entry(world: World) {
    #[derive(CacheKey)]
    struct Query {
        filters: HashMap<u64, u64>,
        #[key(unordered)]
        labels: Vec<u64>,
        #[key(skip)]
        _trace: u64,
    }
    #[cacheable(cluster = none, ttl = "1h", skip(source))]
    async fn search(source: &Source, query: Query, sort: &[u8]) -> u64 {
        source.read().await
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let mut query = |size| {
        let mut labels: Vec<u64> = (0..size).collect();
        rng.shuffle(&mut labels);
        Query {
            filters: labels.iter().map(|&id| (id, id)).collect(),
            labels,
            _trace: rng.u64(..),
        }
    };
    let (source, peer) = (Source::default(), world.peer().await);
    for cache in [&world.cache, &peer].repeat(5) {
        cache.scope(search(&source, query(20), &[1, 2])).await;
    }
    assert_eq!(source.reads(), 1);
    assert!(!source.is_hit(search(&source, query(21), &[1, 2])).await);
    assert!(!source.is_hit(search(&source, query(20), &[2, 1])).await);
}

async fn key_adds_part_of_what_skip_leaves_out(_: World) {
    struct Site(&'static str, u64);
    impl Site {
        #[cacheable(cluster = none, ttl = "1h", skip(self), key(self.0))]
        async fn greeting(&self) -> u64 {
            self.1
        }
    }
    for (site, expected) in [(Site("en", 1), 1), (Site("en", 2), 1), (Site("ko", 3), 3)] {
        assert_eq!(site.greeting().await, expected);
    }
}

async fn errors_and_none_are_not_kept(_: World) {
    type Answer = Result<Option<u64>, std::io::Error>;
    #[cacheable(cluster = none, ttl = "1h", skip(answer))]
    async fn find(answer: Answer) -> Answer {
        answer
    }
    assert!(find(Err(std::io::Error::other("down"))).await.is_err());
    assert_eq!(find(Ok(None)).await.unwrap(), None);
    assert_eq!(find(Ok(Some(1))).await.unwrap(), Some(1));
    assert_eq!(find(Ok(None)).await.unwrap(), Some(1));

    let source = Source::default();
    assert!(!source.caches(|| echo(&source, Err::<u8, u8>(1))).await);
    assert!(source.caches(|| echo(&source, Ok::<u8, u8>(1))).await);
}

async fn unless_leaves_a_result_uncached(_: World) {
    #[cacheable(cluster = none, ttl = "1h", unless = |revision| *revision == 0, skip(source))]
    async fn published(source: &Source) -> Result<u64, ()> {
        Ok(source.read().await)
    }
    let source = Source::default();
    assert!(!source.caches(|| published(&source)).await);
    source.write();
    assert!(source.caches(|| published(&source)).await);
}

async fn the_ttl_can_come_from_the_result(_: World) {
    #[cacheable(cluster = none, ttl = |millis| Duration::from_millis(*millis), skip(source))]
    async fn token(source: &Source, millis: u64) -> u64 {
        source.read().await;
        millis
    }
    let source = Source::default();
    assert!(source.caches(|| token(&source, 3_600_000)).await);
    assert!(!source.caches(|| token(&source, 0)).await);
    token(&source, 200).await;
    let expired = async || !source.is_hit(token(&source, 200)).await;
    eventually("the short one expires", expired).await;
    assert!(source.is_hit(token(&source, 3_600_000)).await);
}

async fn no_tier_serves_an_entry_past_its_ttl(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    source.page(1, 0, 400).await;
    let expiry = tokio::time::Instant::now() + Duration::from_millis(400);
    tokio::time::sleep(Duration::from_millis(200)).await;
    // Copying it from Redis does not start its life again.
    if source.is_hit(peer.scope(source.page(1, 0, 400))).await {
        tokio::time::sleep_until(expiry).await;
        source.write();
        assert_eq!(peer.scope(source.page(1, 0, 400)).await, 1);
    }
    tokio::time::sleep(Duration::from_millis(400)).await;
    assert!(!source.is_hit(source.page(1, 0, 400)).await);
}

async fn a_hit_equals_the_miss_whatever_serde_does_with_the_value(world: World) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(i64),
        Text(String),
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Circle { radius: f64 },
        Point,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Loose {
        #[serde(flatten)]
        more: HashMap<String, Untagged>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        shapes: Vec<Tagged>,
    }
    let more = [
        ("a", Untagged::Number(-1)),
        ("b", Untagged::Text("1".into())),
    ];
    let loose = Loose {
        more: more.map(|(name, value)| (name.into(), value)).into(),
        note: None,
        shapes: vec![Tagged::Circle { radius: 0.1 }, Tagged::Point],
    };
    let json = serde_json::json!({"a": [1, -2, 0.5, null, u64::MAX], "b": {}});
    let value = (loose, json, rust_decimal::Decimal::new(1_500, 3), u128::MAX);
    let (source, peer) = (Source::default(), world.peer().await);
    for cache in [&world.cache, &world.cache, &peer] {
        let answer = cache.scope(echo(&source, value.clone())).await;
        assert_eq!((&answer, answer.2.scale()), (&value, 3));
    }
    assert_eq!(source.reads(), 1);
}

async fn a_value_that_serde_would_change_stays_in_its_process(world: World) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Session(u8, #[serde(skip)] u8);
    #[cacheable(cluster = none, ttl = "1h", skip(source))]
    async fn lossy_session(source: &Source) -> Session {
        source.read().await;
        Session(1, 2)
    }
    let (source, peer) = (Source::default(), world.peer().await);
    let is_kept = source.caches(|| lossy_session(&source)).await;
    assert_eq!(is_kept, world.tier != Tier::RedisAlone);
    for cache in [&world.cache, &world.cache, &peer] {
        assert_eq!(cache.scope(lossy_session(&source)).await, Session(1, 2));
        assert!(cache.scope(echo(&source, f64::NAN)).await.is_nan());
    }
    assert!(world.keys("*lossy_session*").is_empty());
    if world.tier != Tier::Memory {
        warns_once("lossy_session", "does not decode to an equal one").await;
    }
}

async fn a_value_needs_neither_clone_nor_with_trust_serde_equality(_: World) {
    #[derive(Serialize, Deserialize)]
    struct Bare(u64);
    mod facade {
        pub use cache_runtime as cache;
    }
    #[cacheable(cluster = none, ttl = "1h", trust_serde, crate = facade::cache)]
    async fn bare() -> Bare {
        Bare(fastrand::u64(..))
    }
    assert_eq!(bare().await.0, bare().await.0);
}

tests!(everywhere:
    queries_that_mean_the_same_share_an_entry,
    key_adds_part_of_what_skip_leaves_out,
    errors_and_none_are_not_kept,
    unless_leaves_a_result_uncached,
    the_ttl_can_come_from_the_result,
    no_tier_serves_an_entry_past_its_ttl,
    a_hit_equals_the_miss_whatever_serde_does_with_the_value,
    a_value_that_serde_would_change_stays_in_its_process,
    a_value_needs_neither_clone_nor_with_trust_serde_equality,
);
