//! Old values that stand in for a source that is failing, slow or out of reach.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{Cache, Cluster, cacheable};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::{ms, timed};

#[derive(Cluster)]
struct Rates;

/// Answers with its count of queries, after 1 s if it is slow.
#[derive(Clone, Default)]
struct Source(Arc<(AtomicU64, AtomicBool, AtomicBool)>);

impl Source {
    fn set(&self, is_slow: bool, is_failing: bool) {
        self.0.1.store(is_slow, SeqCst);
        self.0.2.store(is_failing, SeqCst);
    }

    fn queries(&self) -> u64 {
        self.0.0.load(SeqCst)
    }

    async fn query(&self) -> Result<u64, String> {
        let (number, fails) = (self.0.0.fetch_add(1, SeqCst), self.0.2.load(SeqCst));
        if self.0.1.load(SeqCst) {
            sleep(ms(1000)).await;
        }
        (!fails).then_some(number).ok_or("timed out".into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_source_is_probed_now_and_then_while_callers_get_the_old_value_at_once() {
    #[cacheable(cluster = Rates, ttl = "1s", stale_if_error = "1h", err_ttl = |_| Some(ms(60_000)), skip(source))]
    async fn rate(source: &Source) -> Result<u64, String> {
        source.query().await
    }
    let (cache, source) = (TestCache::new(), Source::default());
    assert_eq!(cache.scope(rate(&source)).await, Ok(0));
    source.set(true, true);
    sleep(ms(1000)).await;
    let call = async |index: u64| {
        sleep(ms(20 * index)).await;
        timed(cache.scope(rate(&source))).await
    };
    let calls = join_all((0..1000).map(call)).await;
    assert!(
        calls
            .iter()
            .all(|(rate, took)| *rate == Ok(0) && *took <= ms(1005))
    );
    let slow = calls[55..].iter().filter(|call| call.1 > Duration::ZERO);
    assert!(slow.count() as u64 <= source.queries());
    assert!((5..20).contains(&source.queries()));

    source.set(false, false);
    let calls = join_all((0..100).map(call)).await;
    assert_ne!(calls[55].0, Ok(0), "it recovers in about a second");
}

#[tokio::test(start_paused = true)]
async fn past_the_soft_timeout_callers_get_the_expired_value_and_the_load_goes_on() {
    #[cacheable(cluster = Rates, ttl = "10s", soft_timeout = "100ms", skip(source))]
    async fn quote(source: &Source) -> Result<u64, String> {
        source.query().await
    }
    let (cache, source) = (TestCache::new(), Source::default());
    let call = || timed(cache.scope(quote(&source)));
    call().await.0.unwrap();
    sleep(ms(10_000)).await;
    assert_eq!(call().await.0, Ok(1), "a quick load is waited for");

    source.set(true, false);
    sleep(ms(10_000)).await;
    for (quote, took) in join_all((0..10).map(|_| call())).await {
        assert!(quote == Ok(1) && (ms(100)..ms(110)).contains(&took));
    }
    sleep(ms(1000)).await;
    assert_eq!((call().await.0, source.queries()), (Ok(2), 3));

    sleep(ms(10_000)).await;
    cache.evict(Rates).await.unwrap();
    assert_eq!(call().await.0, Ok(3), "an evicted value is never served");
}

#[cacheable(cluster = Rates, ttl = "10s", stale_if_error = "1h", skip(source), entry = price_entry)]
async fn price(source: &Source) -> Result<u64, String> {
    source.query().await
}

#[tokio::test(start_paused = true)]
async fn a_refresh_that_fails_leaves_the_value_and_its_fallback() {
    let (cache, source) = (TestCache::new(), Source::default());
    let test = async {
        price(&source).await.unwrap();
        assert_eq!(price_entry(&source).refresh().await, Ok(1));
        source.set(false, true);
        assert!(price_entry(&source).refresh().await.is_err());
        assert_eq!(price_entry(&source).peek().await, Some(Ok(1)));
        sleep(ms(20_000)).await;
        assert_eq!(price(&source).await, Ok(1));
    };
    cache.scope(test).await;
}

#[tokio::test(start_paused = true)]
async fn a_refresh_does_not_hide_an_eviction_or_a_refresh_that_came_while_it_loaded() {
    for way in 0..3 {
        let (cache, source) = (TestCache::new(), Source::default());
        source.set(true, false);
        let meanwhile = async {
            sleep(ms(500)).await;
            source.set(false, false);
            match way {
                0 => price_entry(&source).evict().await.unwrap(),
                1 => cache.evict(Rates).await.unwrap(),
                _ => drop(price_entry(&source).refresh().await),
            }
        };
        let test = async {
            let (older, ()) = tokio::join!(price_entry(&source).refresh(), meanwhile);
            assert_eq!(older, Ok(0));
            assert_ne!(price(&source).await, Ok(0));
        };
        cache.scope(test).await;
    }
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_an_entry_hits_if_it_has_no_cluster_or_the_cache_accepts_that() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn unclustered() {}
    #[cacheable(cluster = Rates, ttl = "1h")]
    async fn clustered() {}

    for (offline, hits) in [(0, 0), (60_000, 1)] {
        let cache = TestCache::with(Cache::builder().offline(ms(offline)));
        let both = || cache.scope(async { tokio::join!(unclustered(), clustered()) });
        both().await;
        let _outage = cache.outage();
        both().await;
        sleep(ms(61_000)).await;
        both().await;
        cache.assert_hits("unclustered", 2);
        cache.assert_hits("clustered", hits);
    }
}
