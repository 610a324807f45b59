//! What a process keeps, how much of it, and for how long.

use std::sync::Arc;
use std::time::Duration;

use cache_runtime::cacheable;
use cache_tests::eventually;

use crate::source::{Project, Source};
use crate::world::{Tier, World};

const CAPACITY: usize = 1 << 20;

/// Has no serde. The count of the `Arc` shows how many copies exist.
#[derive(Clone)]
struct Handle(Arc<()>);

#[cacheable(cluster = Project(id), ttl = ttl, local, weight = |_| CAPACITY / 100, skip(token, ttl))]
async fn handle(token: &Arc<()>, id: u64, ttl: Duration) -> Handle {
    Handle(token.clone())
}

const HOUR: Duration = Duration::from_secs(3600);

async fn copies_fall_to(token: &Arc<()>, copies: usize) {
    let freed = async || Arc::strong_count(token) - 1 <= copies;
    eventually("the values are freed", freed).await;
}

async fn a_local_value_stays_here_and_is_evicted_from_anywhere(world: World) {
    let (first, second, peer) = (Arc::new(()), Arc::new(()), world.peer().await);
    handle(&first, 1, HOUR).await;
    assert!(Arc::ptr_eq(&handle(&second, 1, HOUR).await.0, &first));
    assert!(world.keys("1:*").is_empty());
    peer.evict(Project(1)).await.unwrap();
    assert!(Arc::ptr_eq(&handle(&second, 1, HOUR).await.0, &second));
}

async fn expired_and_evicted_values_are_freed_without_being_asked_for(world: World) {
    let [expired, evicted, kept] = [(); 3].map(Arc::new);
    for id in 0..20 {
        handle(&expired, id, Duration::from_millis(100)).await;
        handle(&evicted, 100 + id, HOUR).await;
    }
    handle(&kept, 200, HOUR).await;
    copies_fall_to(&expired, 0).await;
    assert_eq!(Arc::strong_count(&evicted), 21);
    let targets: Vec<_> = (100..120).map(Project).collect();
    world.peer().await.evict(targets).await.unwrap();
    copies_fall_to(&evicted, 0).await;
    assert_eq!(Arc::strong_count(&kept), 2);
}

async fn a_dropped_cache_frees_its_values(world: World) {
    let (token, cache) = (Arc::new(()), world.builder().connect().await.unwrap());
    cache.scope(handle(&token, 1, HOUR)).await;
    assert_eq!(Arc::strong_count(&token), 2);
    drop(cache);
    copies_fall_to(&token, 0).await;
}

async fn weight_counts_against_the_capacity(world: World) {
    let (token, builder) = (Arc::new(()), world.builder().local_capacity(CAPACITY));
    let cache = builder.connect().await.unwrap();
    for id in 0..500 {
        cache.scope(handle(&token, id, HOUR)).await;
    }
    assert!((50..100).contains(&cache.stats().entries));
    copies_fall_to(&token, 100).await;
}

async fn what_a_value_holds_on_the_heap_counts_against_the_capacity(world: World) {
    #[cacheable(cluster = none, ttl = "1h", skip(source))]
    async fn rows(source: &Source, page: u64) -> Vec<String> {
        source.read().await;
        vec!["r".repeat(CAPACITY / 200); 10]
    }
    let (source, builder) = (Source::default(), world.builder().local_capacity(CAPACITY));
    let cache = builder.connect().await.unwrap();
    for page in 0..100 {
        cache.scope(rows(&source, page)).await;
        assert!(cache.stats().bytes <= CAPACITY);
    }
    assert!((10..20).contains(&cache.stats().entries));
    for page in 0..100 {
        cache.scope(rows(&source, page)).await;
    }
    // Redis still has what memory had no room for.
    assert_eq!(source.reads() == 100, world.tier == Tier::Redis);
    assert!(cache.stats().entries < 20);
}

tests!(with_memory:
    a_local_value_stays_here_and_is_evicted_from_anywhere,
    expired_and_evicted_values_are_freed_without_being_asked_for,
    a_dropped_cache_frees_its_values,
    weight_counts_against_the_capacity,
    what_a_value_holds_on_the_heap_counts_against_the_capacity,
);
