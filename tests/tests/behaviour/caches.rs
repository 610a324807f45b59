//! Choosing a cache, and its life from `install` to `shutdown`.

use cache_runtime::{Cache, Error, cacheable, evicts};
use cache_tests::{Process, Role};

use crate::source::{Project, Source};
use crate::world::{Tier, World, block_on};

#[cacheable(cluster = Project(1), ttl = "1h", cache = cache, skip(cache, answer))]
async fn read_from(cache: &Cache, answer: u64) -> u64 {
    answer
}

#[evicts(Project(1), cache = cache)]
async fn evict_from(cache: &Cache) {}

/// The default cache can be chosen once in a process.
fn in_a_new_process(test: impl Future<Output = ()>) {
    match Role::current() {
        Some(role) => {
            block_on(test);
            role.send("passed");
        }
        None => assert_eq!(Process::spawn("child").receive(), "passed"),
    }
}

#[test]
fn the_option_wins_over_the_scope_and_the_scope_over_the_default() {
    in_a_new_process(async {
        let [default, outer, inner, option] = [(); 4].map(|()| Cache::memory());
        let counts = || [&default, &outer, &inner, &option].map(|cache| cache.stats().misses);
        let source = Source::default();
        // Neither of these uses the default, so it is still free.
        outer.scope(read_from(&option, 0)).await;
        assert_eq!(counts(), [0, 0, 0, 1]);
        outer.scope(inner.scope(source.detail(1))).await;
        assert_eq!(counts(), [0, 0, 1, 1]);
        default.install().unwrap();
        source.detail(1).await;
        assert_eq!(counts(), [1, 0, 1, 1]);

        inner.scope(evict_from(&option)).await;
        assert_eq!(read_from(&option, 1).await, 1);
        assert!(source.is_hit(inner.scope(source.detail(1))).await);
        inner.scope(source.rename(1)).await;
        assert_eq!(inner.scope(source.detail(1)).await, 1);
        assert_eq!(source.detail(1).await, 0);
        assert!(matches!(outer.install(), Err(Error::AlreadyInstalled)));
    });
}

#[test]
fn with_no_set_up_calls_are_cached_and_it_is_too_late_to_install() {
    in_a_new_process(async {
        let source = Source::default();
        assert_eq!(source.evicted_by(source.rename(1)).await, [1]);
        let error = Cache::memory().install().unwrap_err();
        assert!(error.to_string().contains("`install`"), "{error}");
    });
}

#[tokio::test]
async fn a_disabled_cache_runs_every_body() {
    let (source, cache) = (Source::default(), Cache::disabled());
    assert!(!source.caches(|| cache.scope(source.detail(1))).await);
    assert_eq!(cache.scope(source.rename(1)).await, 1);
    cache.evict(Project(1)).await.unwrap();
    cache.shutdown().await.unwrap();
}

async fn after_shutdown_calls_run_their_bodies_and_writes_still_evict(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    assert!(source.caches(|| source.detail(1)).await);
    peer.scope(source.detail(1)).await;
    world.cache.shutdown().await.unwrap();
    assert!(!source.caches(|| source.detail(1)).await);
    assert_eq!(source.rename(1).await, peer.scope(source.detail(1)).await);
    world.cache.shutdown().await.unwrap();
}

async fn shutdown_makes_the_evictions_that_were_due_later(world: World) {
    #[evicts(Project(1), again_after = "1h")]
    async fn replicated() {}
    let (source, peer) = (Source::default(), world.peer().await);
    replicated().await;
    peer.scope(source.detail(1)).await;
    source.write();
    world.cache.shutdown().await.unwrap();
    assert_eq!(world.cache.stats().evictions, 2);
    assert_eq!(peer.scope(source.detail(1)).await, 1);
}

async fn a_cache_outlives_the_runtime_that_built_it(world: World) {
    let source = Source::default();
    let build = async {
        let cache = world.builder().connect().await.unwrap();
        cache.scope(source.detail(1)).await;
        cache
    };
    let cache = std::thread::scope(|threads| threads.spawn(|| block_on(build)).join().unwrap());
    assert!(source.is_hit(cache.scope(source.detail(1))).await);
    assert!(source.caches(|| cache.scope(source.detail(2))).await);
    let is_shared = source.is_hit(source.detail(2)).await;
    assert_eq!(is_shared, world.tier != Tier::Memory);
    let written = cache.scope(source.rename(1)).await;
    assert_eq!(cache.scope(source.detail(1)).await, written);
}

tests!(everywhere:
    after_shutdown_calls_run_their_bodies_and_writes_still_evict,
    shutdown_makes_the_evictions_that_were_due_later,
    a_cache_outlives_the_runtime_that_built_it,
);
