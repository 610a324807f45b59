//! What is evicted, and when, for each way that a write can end.

use std::panic::AssertUnwindSafe;
use std::pin::pin;

use cache_runtime::evicts;
use cache_tests::eventually;
use futures_util::FutureExt;

use crate::source::{Project, Source};
use crate::world::World;

type Outcome = Result<(), &'static str>;

#[evicts(Project(id))]
async fn write(id: u64, body: impl Future<Output = Outcome>) -> Outcome {
    body.await
}

#[evicts(Project(id), on = ok)]
async fn transaction(id: u64, body: impl Future<Output = Outcome>) -> Outcome {
    body.await
}

/// A commit lands after the first eviction, and after a reader has cached the old row again.
async fn is_evicted_again(source: &Source, id: u64, world: &World) {
    // Nothing is cached until Redis has the first eviction, which a drop does not wait for.
    let is_cached = async || source.is_hit(source.detail(id)).await;
    eventually("the old row is cached again", is_cached).await;
    let late = source.write();
    let evictions = || world.cache.stats().evictions;
    // A process that stalled may be past the second eviction already.
    if evictions() == 1 {
        eventually("the late commit shows", async || {
            source.detail(id).await == late
        })
        .await;
    }
    // A busy machine can also show the commit by a miss, before the second eviction is due.
    eventually("it is evicted again", async || evictions() >= 2).await;
}

/// With Redis a write waits for its intent to leave, so its first poll may not reach the body.
async fn drop_once_committed(write: impl Future, source: &Source) {
    let mut write = pin!(write);
    while (&mut write).now_or_never().is_none() && source.version() == 0 {
        tokio::task::yield_now().await;
    }
}

async fn a_failed_transaction_evicts_nothing(world: World) {
    let source = Source::default();
    let failed = async { assert_eq!(transaction(1, async { Err("no") }).await, Err("no")) };
    assert!(source.evicted_by(failed).await.is_empty());
    let committed = transaction(1, async { Ok(()) });
    assert_eq!(source.evicted_by(committed).await, [1]);
    // Shutting down makes whatever was due later.
    world.cache.shutdown().await.unwrap();
    assert_eq!(world.cache.stats().evictions, 1);
}

async fn an_error_evicts_at_once_and_again(world: World) {
    let source = Source::default();
    source.detail(1).await;
    assert_eq!(write(1, async { Err("lost") }).await, Err("lost"));
    assert!(!source.is_hit(source.detail(1)).await);
    is_evicted_again(&source, 1, &world).await;
}

async fn a_panic_evicts_at_once_and_again_even_in_a_transaction(world: World) {
    let source = Source::default();
    source.detail(1).await;
    let panics = AssertUnwindSafe(transaction(1, async { panic!("after the commit") }));
    assert!(panics.catch_unwind().await.is_err());
    assert!(!source.is_hit(source.detail(1)).await);
    is_evicted_again(&source, 1, &world).await;
}

async fn a_write_dropped_after_its_commit_evicts_at_once_and_again(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    assert_eq!(peer.scope(source.detail(1)).await, source.detail(1).await);
    let handler = transaction(1, async {
        source.write();
        std::future::pending().await
    });
    drop_once_committed(handler, &source).await;
    assert_eq!(source.detail(1).await, 1);
    eventually("the other process sees the write", async || {
        peer.scope(source.detail(1)).await == 1
    })
    .await;
    is_evicted_again(&source, 1, &world).await;
}

async fn a_write_dropped_while_it_evicts_still_does(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    peer.scope(source.detail(1)).await;
    drop_once_committed(source.rename(1), &source).await;
    assert_eq!(source.detail(1).await, 1);
    eventually("the other process sees the write", async || {
        peer.scope(source.detail(1)).await == 1
    })
    .await;
}

async fn a_write_that_never_began_evicts_nothing(_: World) {
    let source = Source::default();
    let unpolled = async { drop(source.rename(1)) };
    assert!(source.evicted_by(unpolled).await.is_empty());
}

async fn again_after_repeats_a_success_too(world: World) {
    #[evicts(Project(1), again_after = "1s", in_transaction = false)]
    async fn replicated() {}
    replicated().await;
    is_evicted_again(&Source::default(), 1, &world).await;
}

async fn the_eviction_follows_the_body(_: World) {
    let (source, commit) = (Source::default(), Source::default());
    commit.stall(1);
    let mut slow = pin!(write(1, async {
        commit.read().await;
        source.write();
        Ok(())
    }));
    commit.drive(&mut slow, 1).await;
    assert!(source.caches(|| source.detail(1)).await);
    commit.resume();
    slow.await.unwrap();
    assert_eq!(source.detail(1).await, 1);
}

async fn reads_inside_a_write_see_it_and_store_nothing(_: World) {
    let source = Source::default();
    source.detail(1).await;
    let rolled_back = transaction(1, async {
        source.write();
        assert_eq!([source.detail(1).await, source.detail(2).await], [1, 1]);
        Err("rolled back")
    });
    rolled_back.await.unwrap_err();
    assert_eq!(source.detail(1).await, 0);
    assert!(!source.is_hit(source.detail(2)).await);
}

async fn a_nested_write_evicts_at_once_and_when_the_outermost_ends(world: World) {
    let (source, commit) = (Source::default(), Source::default());
    source.detail(3).await;
    commit.stall(1);
    let mut outermost = pin!(transaction(1, async {
        write(2, async { source.rename(3).map(|_| Ok(())).await }).await?;
        world.cache.evict(Project(4)).await.unwrap();
        commit.read().await;
        Err("what the nested calls wrote may stand")
    }));
    commit.drive(&mut outermost, 1).await;
    assert_eq!(source.detail(3).await, 1);
    commit.resume();
    assert_eq!(source.evicted_by(outermost).await, [2, 3, 4]);
}

tests!(everywhere:
    a_failed_transaction_evicts_nothing,
    an_error_evicts_at_once_and_again,
    a_panic_evicts_at_once_and_again_even_in_a_transaction,
    a_write_dropped_after_its_commit_evicts_at_once_and_again,
    a_write_dropped_while_it_evicts_still_does,
    a_write_that_never_began_evicts_nothing,
    again_after_repeats_a_success_too,
    the_eviction_follows_the_body,
    reads_inside_a_write_see_it_and_store_nothing,
    a_nested_write_evicts_at_once_and_when_the_outermost_ends,
);
