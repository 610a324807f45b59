use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{Cache, Cluster, cacheable, evicts};
use cache_tests::{Redis, eventually};

use crate::capture::{self, logged};
use crate::kit::failure;
use crate::on_redis;

#[derive(Cluster)]
struct Account(u64);

/// One row of a database.
#[derive(Default)]
struct Row {
    value: AtomicU64,
    reads: AtomicU64,
}

const UNREADABLE: u64 = 999;

impl Row {
    #[cacheable(cluster = Account(id), ttl = "1h", skip(self))]
    async fn balance(&self, id: u64) -> Result<Option<u64>, ()> {
        self.reads.fetch_add(1, SeqCst);
        match self.value.load(SeqCst) {
            UNREADABLE => Err(()),
            value => Ok(Some(value).filter(|_| value != 404)),
        }
    }

    #[evicts(Account(id))]
    async fn deposit(&self, id: u64, meanwhile: impl Future<Output = ()>) {
        self.value.fetch_add(1, SeqCst);
        meanwhile.await;
    }

    /// The planted fault.
    fn withdraw_without_evicting(&self, left: u64) {
        self.value.store(left, SeqCst);
    }
}

#[tokio::test]
async fn a_mutation_that_lacks_its_eviction_is_found_logged_and_made_good() {
    capture::start();
    let (cache, row) = (TestCache::sampling(), Row::default());
    let read = || cache.scope(row.balance(71));
    read().await.unwrap();
    cache.scope(row.deposit(71, async {})).await;
    assert_eq!((read().await, read().await), (Ok(Some(1)), Ok(Some(1))));
    cache.assert_nothing_stale();

    row.withdraw_without_evicting(0);
    assert_eq!((read().await, read().await), (Ok(Some(1)), Ok(Some(0))));
    assert!(failure(|| cache.assert_nothing_stale()).contains("sampling::balance` served a stale"));
    assert_eq!(
        logged(&["WARN", "sampling::balance", "\"account:71\"", "#[evicts]"]).len(),
        1
    );
    let stats = cache.stats();
    assert_eq!(
        (
            stats.samples,
            stats.stale_samples,
            stats.memory_hits,
            stats.loads
        ),
        (2, 1, 2, 3)
    );
}

#[tokio::test]
async fn a_deleted_row_is_a_difference_and_a_failed_body_is_not() {
    let (cache, row) = (TestCache::sampling(), Row::default());
    for (value, stale) in [(5, 0), (UNREADABLE, 0), (404, 1)] {
        row.withdraw_without_evicting(value);
        assert_eq!(cache.scope(row.balance(1)).await, Ok(Some(5)));
        assert_eq!(cache.stats().stale_samples, stale);
    }
    assert_eq!(cache.stats().load_errors, 0);
}

#[tokio::test]
async fn the_chosen_share_of_hits_is_sampled_and_by_default_none() {
    let tenth = Cache::builder().sample(0.1).connect_lazy().unwrap();
    // Six standard deviations, which still tells a tenth from a draw made twice.
    for (cache, expected) in [(tenth, 370..=630), (Cache::memory(), 0..=0)] {
        let row = Row::default();
        for _ in 0..=5000 {
            cache.scope(row.balance(1)).await.unwrap();
        }
        let stats = cache.stats();
        assert!(expected.contains(&stats.samples), "{}", stats.samples);
        assert_eq!(
            (row.reads.load(SeqCst), stats.memory_hits),
            (1 + stats.samples, 5000)
        );
    }
    for share in [-0.1, 1.5, f64::NAN] {
        let error = Cache::builder().sample(share).connect_lazy().unwrap_err();
        assert!(error.to_string().contains("`sample`"), "{error}");
    }
}

#[tokio::test]
async fn results_that_may_differ_are_not_called_stale() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn only_expires() -> u64 {
        fastrand::u64(..)
    }
    #[cacheable(cluster = Account(1), ttl = "1h", sample = false)]
    async fn opted_out() -> u64 {
        fastrand::u64(..)
    }
    #[cacheable(cluster = Account(1), ttl = "1h")]
    async fn not_a_number() -> f64 {
        f64::NAN
    }
    #[cacheable(cluster = Account(1), ttl = "1h")]
    async fn built_on_them() -> (u64, u64) {
        (only_expires().await, opted_out().await)
    }
    #[cacheable(cluster = Account(1), ttl = "1h", local)]
    async fn in_any_order() -> std::collections::HashSet<u32> {
        (0..50).collect()
    }

    let cache = TestCache::sampling();
    for _ in 0..2 {
        let all = async {
            (
                built_on_them().await,
                not_a_number().await,
                in_any_order().await,
            )
        };
        cache.scope(all).await;
    }
    cache.assert_nothing_stale();
    assert_eq!(cache.stats().samples, 3);
}

#[tokio::test]
async fn a_stale_inner_entry_is_blamed_on_the_inner_function() {
    #[cacheable(cluster = none, ttl = "1h", skip(row), local)]
    async fn statement(row: &Row) -> String {
        format!("{:?}", row.balance(2).await)
    }

    let builder = Cache::builder().sample(0.05).sample_grace(Duration::ZERO);
    let (cache, row) = (builder.connect_lazy().unwrap(), Row::default());
    cache.scope(statement(&row)).await;
    row.withdraw_without_evicting(7);
    while cache.stats().samples == 0 {
        cache.scope(statement(&row)).await;
    }
    assert_eq!((cache.stats().samples, cache.stats().stale_samples), (2, 1));
    assert_eq!(cache.scope(statement(&row)).await, "Ok(Some(7))");
}

/// `reader` samples between a write's commit and its eviction, and then finds a planted fault.
async fn sample_during_a_write(reader: &Cache, writer: &Cache) {
    let (written, forgotten) = (Row::default(), Row::default());
    reader.scope(written.balance(1)).await.unwrap();
    reader.scope(forgotten.balance(2)).await.unwrap();

    let (committed, sampled) = (tokio::sync::Notify::new(), tokio::sync::Notify::new());
    let write = writer.scope(written.deposit(1, async {
        committed.notify_one();
        sampled.notified().await;
    }));
    tokio::join!(write, async {
        committed.notified().await;
        assert_eq!(reader.scope(written.balance(1)).await, Ok(Some(0)));
        sampled.notify_one();
    });
    assert_eq!(reader.stats().samples, 1);

    // Suspects are judged in their order, so the first is done with once this one is.
    forgotten.withdraw_without_evicting(3);
    let is_made_good = || async { reader.scope(forgotten.balance(2)).await == Ok(Some(3)) };
    eventually("the forgotten write shows", is_made_good).await;
    assert_eq!(reader.stats().stale_samples, 1);
}

const GRACE: Duration = Duration::from_secs(3);

#[tokio::test]
async fn a_write_that_has_committed_and_not_yet_evicted_is_no_fault() {
    let cache = Cache::builder()
        .sample(1.0)
        .sample_grace(GRACE)
        .connect_lazy()
        .unwrap();
    sample_during_a_write(&cache, &cache).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn nor_is_one_that_another_cache_makes_and_hits_in_redis_are_sampled_too() {
    let redis = Redis::start();
    let builder = on_redis(&redis.url(), "samples").local_capacity(0);
    let writer = builder.clone().connect().await.unwrap();
    let reader = builder
        .sample(1.0)
        .sample_grace(GRACE)
        .connect()
        .await
        .unwrap();
    sample_during_a_write(&reader, &writer).await;
}
