//! What memory keeps of a value that holds spare capacity.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cache_runtime::{Cache, cacheable};
use serde::{Deserialize, Serialize};

const CAPACITY: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Row {
    id: u64,
    name: Option<String>,
    is_open: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Page {
    rows: Arc<Vec<Row>>,
}

#[cacheable(cluster = none, ttl = "1h")]
async fn page(id: u64) -> Page {
    let mut rows = Vec::with_capacity(2000);
    rows.extend((0..10).map(|_| Row {
        id,
        name: Some("a row".into()),
        is_open: true,
    }));
    Page { rows: rows.into() }
}

#[cacheable(cluster = none, ttl = "1h")]
async fn retained(id: u64) -> HashMap<u64, u64> {
    let mut map = HashMap::with_capacity(4000);
    map.extend((0..40).map(|n| (n, id)));
    map.retain(|n, _| n % 2 == 0);
    map
}

fn stays_near_the_capacity<F: Future<Output: PartialEq + fmt::Debug>>(call: impl Fn(u64) -> F) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let cache = Cache::builder().local_capacity(CAPACITY).build().unwrap();
    // It stops short of the capacity, so that no entry is freed on another thread, uncounted.
    let held = allocation_counter::measure(|| {
        runtime.block_on(cache.scope(async {
            for id in (0..).take_while(|_| cache.stats().bytes < CAPACITY * 3 / 4) {
                assert_eq!(call(id).await, call(id).await);
            }
        }));
    });
    let stats = cache.stats();
    assert_eq!(stats.memory_hits, stats.loads);
    assert!(
        held.bytes_current < 2 * stats.bytes as i64,
        "{held:?} for {}",
        stats.bytes
    );
}

#[test]
fn shared_vectors_with_spare_capacity_take_about_what_they_are_charged() {
    stays_near_the_capacity(page);
}

#[test]
fn maps_that_were_once_large_take_about_what_they_are_charged() {
    stays_near_the_capacity(retained);
}

#[tokio::test]
async fn a_field_that_serde_equality_and_debug_all_overlook_is_still_in_the_hit() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Account {
        id: u64,
        #[serde(skip)]
        secret: String,
    }
    impl PartialEq for Account {
        fn eq(&self, other: &Self) -> bool {
            self.id == other.id
        }
    }
    impl fmt::Debug for Account {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "account {}", self.id)
        }
    }
    #[cacheable(cluster = none, ttl = "1h")]
    async fn accounts() -> Arc<Vec<Account>> {
        Arc::new(vec![Account {
            id: 1,
            secret: "kept".into(),
        }])
    }
    let cache = Cache::memory();
    for _ in 0..2 {
        assert_eq!(cache.scope(accounts()).await[0].secret, "kept");
    }
    assert_eq!(cache.stats().memory_hits, 1);
}

#[tokio::test]
async fn a_value_that_cannot_hold_spare_capacity_is_not_copied_through_serde() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn names() -> Vec<Arc<str>> {
        vec!["ada".into()]
    }
    let cache = Cache::memory();
    let (miss, hit) = (cache.scope(names()).await, cache.scope(names()).await);
    assert!(Arc::ptr_eq(&miss[0], &hit[0]));
}
