//! Rare combinations, each of which could give an old or a wrong value, or none.

use std::time::Duration;

use cache_runtime::{cacheable, evicts};
use cache_tests::eventually;

use crate::source::{Project, Source};
use crate::world::{World, wait_behind};

async fn two_closures_of_one_function_do_not_share_an_entry(_: World) {
    #[cacheable(cluster = none, ttl = "1h", skip(make))]
    async fn made(make: impl Fn() -> u64) -> u64 {
        make()
    }
    assert_eq!((made(|| 1).await, made(|| 2).await), (1, 2));
}

async fn a_caller_is_not_stuck_behind_waiters_that_nobody_polls(_: World) {
    #[cacheable(cluster = none, ttl = "1h", wait = "2s", skip(source))]
    async fn read(source: &Source) -> u64 {
        source.read().await
    }
    let source = Source::default();
    source.stall(1);
    let mut leader = Box::pin(read(&source));
    source.drive(&mut leader, 1).await;
    let mut parked: Vec<_> = (0..12).map(|_| Box::pin(read(&source))).collect();
    wait_behind(
        &mut leader,
        &mut futures_util::future::select_all(&mut parked),
    )
    .await;
    assert_eq!(read(&source).await, 0);
}

async fn an_outer_entry_does_not_outlive_an_inner_value_that_was_not_kept(_: World) {
    #[cacheable(cluster = none, ttl = |_| Duration::ZERO)]
    async fn token() -> u64 {
        7
    }
    #[cacheable(cluster = none, ttl = "1h", skip(source))]
    async fn signed(source: &Source) -> u64 {
        source.read().await + token().await
    }
    let source = Source::default();
    signed(&source).await;
    assert!(!source.is_hit(signed(&source)).await);
}

async fn a_nested_call_evicts_again_while_the_outer_one_is_still_running(world: World) {
    #[evicts(Project(1), again_after = "50ms")]
    async fn inner() {}
    #[evicts(Project(2))]
    async fn outer(world: &World) {
        let before = world.cache.stats().evictions;
        inner().await;
        let is_repeated = async || world.cache.stats().evictions == before + 2;
        eventually("the second eviction", is_repeated).await;
    }
    outer(&world).await;
}

async fn a_failing_body_does_not_bring_back_a_value_that_was_evicted_meanwhile(world: World) {
    #[cacheable(cluster = Project(1), ttl = "20ms", stale_if_error = "1h", skip(source, fails))]
    async fn read(source: &Source, fails: bool) -> Result<u64, ()> {
        let version = source.read().await;
        if fails { Err(()) } else { Ok(version) }
    }
    let source = Source::default();
    read(&source, false).await.unwrap();
    eventually("a lease", async || world.cache.stats().leased).await;
    tokio::time::sleep(Duration::from_millis(30)).await;
    source.stall(1);
    let mut failing = Box::pin(read(&source, true));
    source.drive(&mut failing, 2).await;
    source.rename(1).await;
    source.resume();
    assert_eq!(failing.await, Err(()));
}

async fn a_second_eviction_that_shutdown_cannot_wait_for_keeps_its_cluster_uncached(world: World) {
    #[evicts(Project(1), again_after = "20s")]
    async fn write() {}
    let (source, peer) = (Source::default(), world.peer().await);
    write().await;
    world.cache.shutdown().await.unwrap();
    peer.scope(source.detail(1)).await;
    assert_eq!(source.write(), peer.scope(source.detail(1)).await);
}

tests!(everywhere:
    two_closures_of_one_function_do_not_share_an_entry,
    a_caller_is_not_stuck_behind_waiters_that_nobody_polls,
    an_outer_entry_does_not_outlive_an_inner_value_that_was_not_kept,
    a_nested_call_evicts_again_while_the_outer_one_is_still_running,
    a_failing_body_does_not_bring_back_a_value_that_was_evicted_meanwhile,
);

mod between_processes {
    use super::*;

    tests!(shared: a_second_eviction_that_shutdown_cannot_wait_for_keeps_its_cluster_uncached);
}
